"""A board that is another process on this machine, with folders of its own, behind relay.py."""

import json
import sys
from pathlib import Path

import polars as pl

from edgefirst_assets_tests.toy import MODEL, SIDE

FRAME_BYTES = 3 * 4 * SIDE**2


class Bench:
    def __init__(self, folder, python=sys.executable, prefix=()):
        self.folder = folder
        (folder / "site").mkdir(parents=True)
        places = [f"XDG_CACHE_HOME={folder}", f"TMPDIR={folder}", f"PYTHONPATH={folder / 'site'}"]
        relay = [sys.executable, "-S", Path(__file__).with_name("relay.py"), folder]
        self.runner = list(map(str, [*relay, *prefix, "env", *places, python]))
        self.key = f"runner = {json.dumps(self.runner)}\n"
        self.model = MODEL + self.key

    def sent(self):
        """The connections and the bytes since the last call."""
        log = self.folder / "sent"
        sizes = list(map(int, log.read_text().split())) if log.exists() else []
        log.unlink(missing_ok=True)
        return sizes.count(0), sum(sizes)

    def spoil(self, *faults):
        (self.folder / "faults").write_text("\n".join(faults))

    def switch(self, *, on):
        (self.folder / "off").unlink() if on else (self.folder / "off").touch()

    def customise(self, code):
        """Code that the board's Python runs first."""
        (self.folder / "site/sitecustomize.py").write_text(code)

    def before_each_inference(self, statement):
        self.customise(
            "import os, time, onnxruntime as ort\n"
            "run, calls = ort.InferenceSession.run, []\n"
            f"def first(*arguments):\n    calls.append(0)\n    {statement}\n    return run(*arguments)\n"
            "ort.InferenceSession.run = first\n"
        )

    def copies(self):
        return {path: path.stat().st_mtime_ns for path in self.folder.glob("edgefirst-assets/*/*")}


def predictions(folder, model):
    paths = sorted((folder / "store/predictions" / model).glob("*.arrow"))
    return pl.concat(pl.read_ipc(path).drop("timing").cast({"label": pl.String}) for path in paths)
