"""Install one file of this folder as a plugin, for the commands that a test runs."""

import os
import shutil
from pathlib import Path


def install(folder, module, kind, registration, version="1.0"):
    """As pip would leave it. Returns the variables that put it on a command's path."""
    record = folder / f"{module}-0.dist-info"
    record.mkdir(parents=True, exist_ok=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: {version}\n")
    (record / "entry_points.txt").write_text(f"[edgefirst_assets.{kind}]\n{registration}\n")
    shutil.copy(Path(__file__).with_name(f"{module}.py"), folder)
    return on_path(folder)


def on_path(folder):
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}
