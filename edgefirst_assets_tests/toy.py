"""A small project whose right answers can be worked out by hand.

A frame is a grid of 4 x 4 cells. A red cell is a cat and a green one a dog, and the detector scores each
cell by how red or green it is. A scene is written like {0: "cat", 5: "dog"}.
"""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from edgefirst_assets.pipeline.planning import get_status
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.run import RunOptions, run_project

CLASSES = ["cat", "dog"]
CELL, GRID = 16, 4
SIDE = CELL * GRID
BIN = Path(sys.executable).parent
STOCK_COMMAND = [
    *("dagster", "asset", "materialize", "-m", "edgefirst_assets.definitions"),
    *("--select", "synced_sessions,validation_metrics"),
]
MODEL = '[models.toy]\npath = "toy.onnx"\ndecoder = "yolo"\nlabels = ["cat", "dog"]\n'
BLIND = MODEL.replace("models.toy", "models.blind").replace("toy.onnx", "blind.onnx")
TWIN = MODEL.replace("models.toy", "models.twin").replace("toy.onnx", "twin.onnx")


def gate(candidate, baseline="toy", more=""):
    rules = 'rules = [{ metric = "box.recall", max_drop = 0.3 }]'
    return f'[gate]\ncandidate = {json.dumps(candidate)}\nbaseline = "{baseline}"\n{more}\n{rules}\n'


def cell_box(cell):
    return [cell % GRID * CELL, cell // GRID * CELL, CELL, CELL]


def _patch(brightness, seed):
    """A cell with this mean. The usual one has a hole somewhere, or all sessions would look like copies."""
    if brightness != 230:
        return brightness
    patch = np.full((CELL, CELL), 255)
    row, column = np.random.default_rng(seed).integers(CELL - 5, size=2)
    patch[row : row + 5, column : column + 5], patch[-1, -1] = 0, 230
    return patch


def write_detector(path, *, channels=(0, 1)):
    """`channels` are those that score the two classes, so (0, 2) is blind to dogs."""
    boxes = np.array([cell_box(cell) for cell in range(GRID**2)], np.float32)
    boxes[:, :2] += CELL / 2
    constants = {"boxes": boxes.T[None], "channels": np.array(channels), "shape": np.array([1, 2, GRID**2])}
    nodes = [
        helper.make_node("AveragePool", ["images"], ["means"], kernel_shape=[CELL] * 2, strides=[CELL] * 2),
        helper.make_node("Gather", ["means", "channels"], ["picked"], axis=1),
        helper.make_node("Reshape", ["picked", "shape"], ["scores"]),
        helper.make_node("Concat", ["boxes", "scores"], ["output"], axis=1),
    ]
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, [1, 6, GRID**2])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)


class Toy:
    def __init__(self, folder, settings="", models=MODEL):
        self.folder = folder
        self.sessions = folder / "sessions"
        self.store = folder / "store"
        self.config = folder / "edgefirst-assets.toml"
        self.sessions.mkdir(parents=True)
        self._serial = itertools.count(1)
        write_detector(folder / "toy.onnx")
        self.configure(settings, models)

    def configure(self, settings="", models=MODEL):
        self.config.write_text(f"{settings}\n{models}")

    def write_frame(self, session, name, scene, *, brightness=230, seed=None):
        """Frames with one `seed` and one scene look the same."""
        pixels = np.zeros((SIDE, SIDE, 3), np.uint8)
        serial = next(self._serial)
        for cell, label in scene.items():
            x, y, width, height = cell_box(cell)
            pixels[y : y + height, x : x + width, CLASSES.index(label)] = _patch(
                brightness, [seed or serial, cell]
            )
        # A serial number in the blue channel makes every frame distinct.
        pixels[0, :16, 2] = np.unpackbits(np.array([serial], ">u2").view(np.uint8))
        (self.sessions / session).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(self.sessions / session / f"{name}.png")

    def write_labels(self, session, scenes):
        names = sorted({*CLASSES, *(label for scene in scenes.values() for label in scene.values())})
        objects = [(index, *item) for index, scene in enumerate(scenes.values()) for item in scene.items()]
        document = {
            "images": [
                {"id": index, "file_name": f"{name}.png", "width": SIDE, "height": SIDE}
                for index, name in enumerate(scenes)
            ],
            "categories": [{"id": index, "name": name} for index, name in enumerate(names)],
            "annotations": [
                {
                    "id": index + 1,
                    "image_id": image,
                    "category_id": names.index(label),
                    "bbox": cell_box(cell),
                }
                for index, (image, cell, label) in enumerate(objects)
            ],
        }
        self.labels(session).write_text(json.dumps(document))

    def labels(self, session):
        return self.sessions / session / "labels.json"

    def add_session(self, session, frames=2):
        """Frames with a cat and a dog each, labelled rightly. Returns their scenes."""
        scenes = {f"f{index:03}": {index % 8: "cat", 8 + index % 8: "dog"} for index in range(frames)}
        for name, scene in scenes.items():
            self.write_frame(session, name, scene)
        self.write_labels(session, scenes)
        return scenes

    def project(self):
        return Project(self.config)

    def get_status(self, *, wait_to_settle=False):
        return get_status(self.project(), wait_to_settle=wait_to_settle)

    def states(self, **options):
        return {name: status.state for name, status in self.get_status(**options).items()}

    def run_steps(self, *, wait_to_settle=False):
        """A whole run in this process and without Dagster, which is many times quicker."""
        run_project(self.project(), options=RunOptions(wait_to_settle))
        return self.results()

    def results(self):
        return read_results(self.folder)

    def metric(self, name, model="toy"):
        return self.results()["models"][model]["metrics"][name]

    def files(self):
        """Each stored output's identity, which changes when it is rewritten."""
        return {
            path.relative_to(self.store).as_posix(): (path.stat().st_ino, path.stat().st_mtime_ns)
            for path in self.store.rglob("*")
            if path.is_file()
            and path.relative_to(self.store).parts[0] not in ("memo", "locks", "dagster", "history")
        }

    def cli(self, *arguments, **options):
        return run_command(["edgefirst-assets", *arguments], self.folder, **options)


def read_results(folder):
    return json.loads((folder / "store/validation_metrics/metrics.json").read_text())


def numbers(results):
    """What must not depend on how the results came about."""
    models = {
        name: {key: model[key] for key in ("frames", "metrics", "slices")}
        for name, model in results["models"].items()
    }
    sessions = {name: (session["state"], session["frames"]) for name, session in results["sessions"].items()}
    return {"models": models, "sessions": sessions, "gate": results["gate"], "complete": results["complete"]}


def environment(**variables):
    return {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **variables}


def run_command(command, folder, **variables):
    """Returns the finished process, with all that it printed in `stdout`."""
    return subprocess.run(
        command,
        cwd=folder,
        env=environment(**variables),
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=600,
    )
