"""The examples in the documentation, and the project that they speak of."""

import json
import re
from pathlib import Path

from PIL import Image

from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets.pipeline.project import Project

DOCS = Path(__file__).parents[2] / "docs/reference"


def examples(page, *, with_torch):
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)
    return [block for block in blocks if ("from torch" in block) == with_torch]


def build_project(folder):
    coco = {
        "images": [{"id": n, "file_name": f"cam_{n}.jpg", "width": 320, "height": 180} for n in (1, 2)],
        "categories": [{"id": 1, "name": "car"}, {"id": 2, "name": "person"}],
        "annotations": [
            {"id": n, "image_id": 1, "category_id": n, "bbox": [60 * n, 40, 50, 30]} for n in (1, 2)
        ],
    }
    for session in ("north_gate", "south_gate"):
        (folder / "sessions" / session).mkdir(parents=True)
        (folder / "sessions" / session / "instances.json").write_text(json.dumps(coco))
        for image in coco["images"]:
            Image.new("RGB", (320, 180), 40 * image["id"]).save(
                folder / "sessions" / session / image["file_name"]
            )
    (folder / "edgefirst-assets.toml").touch()
    project = Project(folder / "edgefirst-assets.toml")
    for session in project.sessions:
        for step in session_plan(project, session).steps.values():
            step.ensure()
