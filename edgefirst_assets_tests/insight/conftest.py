import json

import numpy as np
import pytest
from PIL import Image

from edgefirst_assets_tests.gate.rivals import Rivals


class Footage(Rivals):
    """Rivals whose sessions may lack labels, and may be sequences."""

    def add_raw(self, session, *, misses=(), frames=12):
        scenes = self.add(session, frames=frames, misses=misses)
        self.labels(session).unlink()
        return scenes

    def add_clip(self, session, frames, **tracks):
        """A MOTChallenge folder without labels. A model's tracks are lists of the frames that have them."""
        (self.sessions / session / "img1").mkdir(parents=True)
        (self.sessions / session / "seqinfo.ini").write_text(
            f"[Sequence]\nname={session}\nimDir=img1\nseqLength={frames}\nimWidth=64\nimHeight=64\nimExt=.png\n"
        )
        for number in range(1, frames + 1):
            noise = np.random.default_rng(next(self._serial)).integers(256, size=(64, 64, 3), dtype=np.uint8)
            Image.fromarray(noise).save(self.sessions / session / f"img1/{number:06}.png")
        for model, own in tracks.items():
            rows = sorted((number, index) for index, track in enumerate(own) for number in track)
            (self.folder / model).mkdir(exist_ok=True)
            (self.folder / model / f"{session}.txt").write_text(
                "".join(f"{number},-1,{number},{20 * index},16,16,0.9,-1,-1,-1\n" for number, index in rows)
            )

    def edit_labels(self, session, edit):
        document = json.loads(self.labels(session).read_text())
        edit(document["annotations"])
        self.labels(session).write_text(json.dumps(document))


@pytest.fixture
def footage(tmp_path, no_report):
    """No session yet."""
    return Footage(tmp_path / "project", sessions="")
