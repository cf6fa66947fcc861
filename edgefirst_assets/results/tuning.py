"""A record of the frames that were used to tune a model, which then flatter it in a verdict.

Planning reads this, so it imports no array library.
"""

import contextlib
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from edgefirst_assets.schema.thresholds import DEFAULT_KEY, Thresholds
from edgefirst_assets.storage.hashing import hash_value
from edgefirst_assets.storage.store import FORMAT_VERSION, Store, check_format, publish_bytes


class TuningLog:
    def __init__(self, store: Store) -> None:
        self._folder = store.tuning

    def add_calibration(self, model: str, contents: Collection[str]) -> None:
        """Record the frames, by their `content`, in place of the model's last export."""
        self._write(f"calibration-{model}", {"contents": sorted(contents)})

    def add_thresholds(self, setting: Mapping[str, float], sessions: Collection[str]) -> None:
        proposal = {name: value for name, value in setting.items() if name != DEFAULT_KEY}
        fields = {"thresholds": proposal, "sessions": sorted(sessions)}
        self._write(f"thresholds-{hash_value(fields)}", fields)

    def calibration_contents(self) -> list[str]:
        return sorted({content for entry in self._read("calibration") for content in entry["contents"]})

    def sessions_behind(self, thresholds: Thresholds) -> list[str]:
        """Return the sessions of each proposal of which `thresholds` has taken over more than half."""
        sessions: set[str] = set()
        for entry in self._read("thresholds"):
            proposed = entry["thresholds"]
            pairs = zip(thresholds.for_classes(proposed), proposed.values(), strict=True)
            if 2 * sum(ours == theirs for ours, theirs in pairs) > len(proposed):
                sessions.update(entry["sessions"])
        return sorted(sessions)

    def _write(self, name: str, fields: Mapping[str, Any]) -> None:
        # A store that can only be read must still answer questions.
        with contextlib.suppress(OSError):
            publish_bytes(
                self._folder / f"{name}.json", json.dumps({"format": FORMAT_VERSION, **fields}).encode()
            )

    def _read(self, kind: str) -> Iterator[dict[str, Any]]:
        for path in self._folder.glob(f"{kind}-*.json"):
            with contextlib.suppress(OSError, ValueError):
                entry = json.loads(path.read_bytes())
                check_format(entry["format"], path)
                yield entry
