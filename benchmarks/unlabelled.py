"""Drift and picking on the reference photos and videos."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
import polars as pl

from benchmarks.first_run import CASES, LABELS
from benchmarks.measuring import SHARED, judge
from benchmarks.workloads import PHOTOS, run_here
from edgefirst_assets import open_results
from edgefirst_assets.cache.reader import cached_pixels
from edgefirst_assets.commands.pick import pick_frames
from edgefirst_assets.insight.detections import RESULT_COLUMNS, DetectionFilter, detected
from edgefirst_assets.insight.drift import Reference
from edgefirst_assets.insight.pixels import pixel_stats
from edgefirst_assets.insight.profile import Profile, profile_of
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.pipeline.status import SessionStatus
from edgefirst_assets.schema.columns import frames_of
from edgefirst_assets.schema.thresholds import Thresholds
from edgefirst_assets.storage.tables import read_table

_MODELS = "".join(
    f'[models.{name}]\npath = "{case.model}"\nlabels = "{LABELS}"\nnms = "per_class"\n{case.settings}\n'
    for name, case in (("yolox", CASES["yolox-nano"]), ("v8", CASES["yolov8n-224"]))
)
_TRIALS, _CLIP_FRAMES = 60, 20
_CHANGES: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "darkened to 0.4": ("Darker", lambda image: (image * 0.4).astype(np.uint8)),
    "blurred by 2 px": ("More blurred", lambda image: cv2.GaussianBlur(image, (0, 0), 2)),
    "red and blue swapped": ("Bluer", lambda image: np.ascontiguousarray(image[..., ::-1])),
    "frozen half way": ("Frozen", lambda image: image),
}


class _Source:
    """One session that the pipeline has run, from whose frames any number of others are made up."""

    def __init__(self, status: SessionStatus) -> None:
        self.frames = frames_of(read_table(status.current("annotations")))
        self._cache = status.current("lmdb_cache_pad_416x416")
        self._results = {
            name: read_table(status.current(f"predictions_{name}"), RESULT_COLUMNS).filter(
                pl.col("score") >= 0.2
            )
            for name in ("yolox", "v8")
        }

    def profile(self, rows: np.ndarray, change: str | None = None) -> Profile:
        """A changed session has no results, so only its pixels can give it away."""
        frames = self.frames[np.sort(rows)]
        ids = frames["pixels"].to_list()
        if change == "frozen half way":
            ids[len(ids) // 2 :] = ids[len(ids) // 2 : len(ids) // 2 + 1] * (len(ids) - len(ids) // 2)
        pixels = cached_pixels(self._cache, ids)
        if change:
            changed = ((_CHANGES[change][1](image), transform) for image, transform in pixels)
            return profile_of(frames, pixel_stats(changed), {}, None)[1]()
        results = {
            name: detected([rows], frames, DetectionFilter(Thresholds(), {}, None))
            for name, rows in self._results.items()
        }
        return profile_of(frames, pixel_stats(pixels), results, "v8")[1]()


_Deal = list[tuple[_Source, np.ndarray]]  # sessions, of which the first is the new one


def _deals(
    photos: _Source, videos: list[_Source], chance: np.random.Generator
) -> Iterator[tuple[str, _Deal]]:
    def clip(video: _Source) -> tuple[_Source, np.ndarray]:
        return video, chance.integers(len(video.frames) - _CLIP_FRAMES) + np.arange(_CLIP_FRAMES)

    for labelled in (1, 3, 7):
        parts = np.array_split(chance.permutation(len(photos.frames)), labelled + 1)
        yield f"photos, {labelled} labelled", [(photos, rows) for rows in parts]
    video = videos[chance.integers(len(videos))]
    yield "clips of one video, 5 labelled", [clip(video) for _ in range(6)]
    yield "clips of any video, 10 labelled", [clip(videos[chance.integers(len(videos))]) for _ in range(11)]


def drift(scratch: Path, repeats: int) -> None:
    (scratch / "sessions").mkdir(exist_ok=True)
    folders = [
        PHOTOS,
        *(path for path in sorted((SHARED / "data/video").iterdir()) if any(path.glob("*.mp4"))),
    ]
    for folder in folders:
        if not (scratch / "sessions" / folder.name).exists():
            (scratch / "sessions" / folder.name).symlink_to(folder)
    (scratch / "edgefirst-assets.toml").write_text(_MODELS)
    statuses = run_here(scratch)
    photos, *videos = (_Source(statuses[folder.name]) for folder in folders)
    flagged, chance = defaultdict(Counter), np.random.default_rng(1)
    for _ in range(_TRIALS):
        for title, ((source, rows), *labelled) in _deals(photos, videos, chance):
            reference = Reference([each.profile(own) for each, own in labelled], "yolox")
            flagged[title]["unchanged"] += bool(reference.reasons(source.profile(rows)))
            for change, (words, _) in _CHANGES.items():
                reasons = reference.reasons(source.profile(rows, change))
                flagged[title][change] += any(reason.startswith(words) for reason in reasons)
    for title, counts in flagged.items():
        print(f"  {title}: " + ", ".join(f"{name} {count / _TRIALS:.0%}" for name, count in counts.items()))
    false_flags = fmean(counts["unchanged"] / _TRIALS for counts in flagged.values())
    judge(f"share of {_TRIALS * len(flagged)} unchanged sessions that are flagged", false_flags, at_most=0.05)


def picking(scratch: Path, repeats: int) -> None:
    """The photos are there twice: with labels to count the mistakes, and without to pick from."""
    labelled, hidden = scratch / "labelled", scratch / "hidden"
    (labelled / "sessions").mkdir(parents=True)
    (labelled / "sessions/photos").symlink_to(PHOTOS)
    for index, photo in enumerate(sorted((PHOTOS / "images").iterdir())):
        (hidden / f"sessions/s{index % 4}").mkdir(parents=True, exist_ok=True)
        (hidden / f"sessions/s{index % 4}" / photo.name).symlink_to(photo)
    for project in (labelled, hidden):
        (project / "edgefirst-assets.toml").write_text(_MODELS)
        run_here(project)
    results = open_results(labelled)
    for model, other in (("yolox", "v8"), ("v8", "yolox")):
        objects = results.objects(model)
        mistakes = Counter(objects.filter(pl.col("outcome").is_in(["missed", "false_alarm"]))["name"])
        crowds = Counter(objects.filter(pl.col("outcome").is_in(["found", "false_alarm"]))["name"])
        gate = f'[gate]\ncandidate = "{model}"\nbaseline = "{other}"\n'
        (hidden / "edgefirst-assets.toml").write_text(
            _MODELS + gate + 'rules = [{metric = "box.ap", min = 0}]'
        )
        run_here(hidden)
        project = Project(hidden / "edgefirst-assets.toml")
        for count in (10, 20, 40):
            picked = pick_frames(
                project, scratch / f"{model}{count}", count, sessions=None, model=None, seed=None
            )
            shutil.rmtree(project.corrections.folder)  # or the next round could not pick the same frames
            by_chance = count * mistakes.total() / len(list((PHOTOS / "images").iterdir()))
            crowded = sum(mistakes[name] for name, _ in crowds.most_common(count)) / by_chance
            what = f"{model}, {count} frames: times the mistakes of random ones (most crowded: {crowded:.2f})"
            judge(what, sum(mistakes[name] for name in picked.frames["name"]) / by_chance, at_least=1.5)
