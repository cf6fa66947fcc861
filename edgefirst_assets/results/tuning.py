"""A record of the frames that were used to tune a model, since a verdict on them is too optimistic.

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
        """Record the calibration frames by their `content` hash, replacing the model's previous export."""
        self._write(f"calibration-{model}", {"contents": sorted(contents)})

    def add_thresholds(self, setting: Mapping[str, float], sessions: Collection[str]) -> None:
        proposal = {name: value for name, value in setting.items() if name != DEFAULT_KEY}
        fields = {"thresholds": proposal, "sessions": sorted(sessions)}
        self._write(f"thresholds-{hash_value(fields)}", fields)

    def calibration_contents(self) -> list[str]:
        return sorted({content for entry in self._read("calibration") for content in entry["contents"]})

    def sessions_behind(self, thresholds: Thresholds) -> list[str]:
        """Return the sessions behind each proposal of which `thresholds` uses more than half the values."""
        sessions: set[str] = set()
        for entry in self._read("thresholds"):
            proposed = entry["thresholds"]
            pairs = zip(thresholds.for_classes(proposed), proposed.values(), strict=True)
            if 2 * sum(ours == theirs for ours, theirs in pairs) > len(proposed):
                sessions.update(entry["sessions"])
        return sorted(sessions)

    def _write(self, name: str, fields: Mapping[str, Any]) -> None:
        # Queries must still work on a read-only store.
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
