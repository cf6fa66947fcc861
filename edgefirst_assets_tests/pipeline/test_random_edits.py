"""After any sequence of edits, the incremental result is that of a run from scratch."""

import random
import shutil

import polars as pl
import pytest

from edgefirst_assets import open_cache
from edgefirst_assets.metrics.state import shards
from edgefirst_assets.pipeline.cache_limit import keep_cache_limit, restore_cache
from edgefirst_assets.pipeline.sources import inference as predicting
from edgefirst_assets_tests.toy import CLASSES, MODEL, Toy, numbers, write_detector

ONE_SESSION = 180_000  # bytes of cache, for five or six frames
SETTINGS = ["", 'classes = ["cat"]', 'aliases = { fox = "dog" }', "max_excluded = 0.5", "workers = 1"]
MODEL_SETTINGS = ["", "threshold = 0.7", 'channels = "bgr"', "max_detections = 2", "window = [0, 0, 64, 48]"]


class Editor:
    def __init__(self, toy, seed, limit=""):
        self.toy, self.random, self.labels, self.limit = toy, random.Random(seed), {}, limit
        toy.configure(limit)
        self.add_session()

    def scene(self, classes=CLASSES):
        return {cell: self.random.choice(classes) for cell in self.random.sample(range(16), 3)}

    def session(self):
        return self.random.choice(sorted(self.labels))

    def frame(self, session):
        return self.random.choice(sorted(self.labels[session]))

    def put_frame(self, session, name):
        scene = self.scene()
        self.toy.write_frame(session, name, scene, brightness=self.random.choice([120, 170, 230]))
        self.relabel(session, name, scene | self.scene() if self.random.random() < 0.5 else scene)

    def relabel(self, session, name, scene):
        self.labels.setdefault(session, {})[name] = scene
        self.toy.write_labels(session, self.labels[session])

    def add_session(self):
        session = f"s{self.random.randrange(1000)}"
        for index in range(5):
            self.put_frame(session, f"f{index}")

    def remove_session(self):
        if len(self.labels) > 1:
            session = self.session()
            shutil.rmtree(self.toy.sessions / session)
            del self.labels[session]

    def add_frame(self):
        self.put_frame(self.session(), f"f{self.random.randrange(50)}")

    def replace_frame(self):
        session = self.session()
        self.put_frame(session, self.frame(session))

    def copy_frame(self):
        session = self.session()
        name, copy = self.frame(session), f"copy{self.random.randrange(1000)}"
        shutil.copy(self.toy.sessions / session / f"{name}.png", self.toy.sessions / session / f"{copy}.png")
        self.relabel(session, copy, self.scene())

    def remove_frame(self):
        session = self.session()
        if len(self.labels[session]) > 1:
            name = self.frame(session)
            (self.toy.sessions / session / f"{name}.png").unlink()
            del self.labels[session][name]
            self.toy.write_labels(session, self.labels[session])

    def edit_labels(self):
        session = self.session()
        self.relabel(session, self.frame(session), self.scene([*CLASSES, "fox"]))

    def remove_labels(self):
        self.toy.labels(self.session()).unlink(missing_ok=True)

    def empty_a_frame(self):
        session = self.session()
        (self.toy.sessions / session / f"{self.frame(session)}.png").write_bytes(b"")

    def edit_settings(self):
        settings = f"{self.limit}\n{self.random.choice(SETTINGS)}"
        self.toy.configure(settings, MODEL + self.random.choice(MODEL_SETTINGS))

    def replace_model(self):
        write_detector(self.toy.folder / "toy.onnx", channels=self.random.choice([(0, 1), (1, 0), (0, 2)]))

    def edit(self):
        edits = [
            *(self.add_session, self.remove_session, self.edit_labels, self.remove_labels),
            *(self.add_frame, self.replace_frame, self.copy_frame, self.remove_frame, self.empty_a_frame),
            *(self.edit_settings, self.edit_settings, self.replace_model),
        ]
        self.random.choice(edits)()


def current_contents(toy):
    contents = {}
    for session, status in toy.get_status().items():
        for name in status.steps:
            if (path := status.current(name)) and name.startswith("predictions"):
                contents[session, name] = pl.read_ipc(path.read_bytes()).drop("timing").rows()
            elif path and name.startswith("lmdb_cache"):
                path = restore_cache(toy.project(), session, path.parent.name)
                samples = open_cache(path)
                contents[session, name] = [(s.name, s.image.tobytes(), s.boxes.tolist()) for s in samples]
    return contents


@pytest.mark.parametrize(
    ("seed", "limit"),
    [
        pytest.param(
            seed, limit, marks=() if (seed, bool(limit)) in ((0, False), (2, True)) else pytest.mark.slow
        )
        for seed in range(6)
        for limit in ("", f'cache_limit = "{ONE_SESSION}B"')
    ],
)
def test_incremental_equals_from_scratch(toy, tmp_path, seed, limit, no_report, monkeypatch):
    monkeypatch.setattr(predicting, "BATCH_FRAMES", 2)  # so that reuse crosses batches
    editor = Editor(toy, seed, limit)
    toy.run_steps()
    for turn in range(6):
        for _ in range(editor.random.randint(1, 3)):
            editor.edit()
        fresh = Toy(tmp_path / f"fresh{turn}")
        shutil.copytree(toy.folder, fresh.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("store"))
        fresh.config.write_text(toy.config.read_text().removeprefix(limit))
        with monkeypatch.context() as small:
            small.setattr(shards, "FRAMES_PER_SHARD", 6)  # while the fresh store pools all sessions as one
            incremental = numbers(toy.run_steps())
        assert incremental == numbers(fresh.run_steps())
        assert not limit or len(list(toy.store.glob("lmdb_cache/*/*.db"))) <= 1
        assert current_contents(toy) == current_contents(fresh)
        keep_cache_limit(toy.project())
