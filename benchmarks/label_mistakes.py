"""Mistakes planted in the reference photos' labels, and how many of them each ranking puts first."""

import copy
import json
import subprocess
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
from hotcoco import mask as coco_mask

from benchmarks.measuring import CHECKOUT, SHARED, judge
from benchmarks.workloads import PHOTOS, run_here
from edgefirst_assets import open_results

DETECTORS = ("yolov8n-int8", "yolox_nano")
CLEANLAB = CHECKOUT / ".venv-cleanlab/bin/python"
_FIRST, _SEEDS = 50, range(100, 110)
_MIN_AREA = 32**2
_MIXES = {
    "15 large deleted, 15 relabelled": ({"missing": 15, "wrong_class": 15}, 96**2),
    "10 of each kind, medium or large": (
        dict.fromkeys(("missing", "wrong_class", "bad_box", "spurious"), 10),
        _MIN_AREA,
    ),
}

Mistake = tuple[str, int, list[list[float]]]  # its kind, its image, and the boxes that point at it


def planted(seed: int, counts: dict[str, int], least_area: int) -> tuple[dict, list[Mistake]]:
    document, chance = json.loads((PHOTOS / "instances.json").read_text()), np.random.default_rng(seed)
    sizes = {each["id"]: (each["width"], each["height"]) for each in document["images"]}
    rows = [
        {key: row[key] for key in ("id", "image_id", "category_id", "bbox", "area", "iscrowd")}
        for row in document["annotations"]
    ]
    eligible = [row for row in rows if row["area"] >= least_area and not row["iscrowd"]]
    victims = iter(chance.permutation(len(eligible)))
    categories, mistakes = [each["id"] for each in document["categories"]], []
    for kind in (kind for kind, count in counts.items() for _ in range(count)):
        row = eligible[next(victims)]
        before, (left, top, width, height) = row["bbox"], row["bbox"]
        if kind == "missing":
            rows.remove(row)
        elif kind == "wrong_class":
            row["category_id"] = int(
                chance.choice([each for each in categories if each != row["category_id"]])
            )
        elif kind == "bad_box":
            shift = chance.choice([-1, 1], 2) * chance.uniform(0.2, 0.35, 2) * (width, height)
            starts = np.clip(np.add((left, top), shift), 0, None)
            ends = np.minimum(np.add((left + width, top + height), shift), sizes[row["image_id"]])
            row["bbox"] = [*starts.tolist(), *(ends - starts).tolist()]
        else:
            row = copy.deepcopy(row) | {
                "id": max(each["id"] for each in rows) + 1,
                "image_id": int(chance.choice(list(sizes))),
            }
            sides = chance.uniform(0.15, 0.4, 2) * sizes[row["image_id"]]
            before = row["bbox"] = [
                *(chance.random(2) * (sizes[row["image_id"]] - sides)).tolist(),
                *sides.tolist(),
            ]
            row["area"] = float(sides.prod())
            rows.append(row)
        mistakes.append((kind, row["image_id"], [before, row["bbox"]]))
    return document | {"annotations": rows}, mistakes


def caught(mistakes: list[Mistake], suspects: list[tuple[str, int, list[float]]]) -> Counter[str]:
    """By kind. A suspect of any kind counts, for one mistake, if its box is on it."""
    found, left = Counter(), list(suspects[:_FIRST])
    for kind, image, boxes in mistakes:
        for suspect in left:
            if (
                suspect[1] == image
                and coco_mask.bbox_iou(np.array([suspect[2]]), np.array(boxes), [False] * 2).max() >= 0.5
            ):
                found[kind] += 1
                left.remove(suspect)
                break
    return found


def ours(project: Path, document: dict, detectors: tuple[str, ...]) -> list[tuple[str, int, list[float]]]:
    session = project / "sessions/photos"
    if not session.exists():
        session.mkdir(parents=True)
        for photo in (PHOTOS / "images").iterdir():
            (session / photo.name).symlink_to(photo)
        for name in detectors:
            (project / name).mkdir()
            (project / name / "photos.json").symlink_to(SHARED / f"data/detections/{name}.json")
        blocks = (f'[models.m{index}]\npredictions = "{name}"\n' for index, name in enumerate(detectors))
        (project / "edgefirst-assets.toml").write_text("".join(blocks))
    (session / "instances.json").write_text(json.dumps(document))
    run_here(project)
    ids = {Path(each["file_name"]).stem: each["id"] for each in document["images"]}
    return [
        (kind, ids[name], box)
        for kind, name, box in open_results(project).suspects(all=True).select("kind", "name", "box").rows()
    ]


def objectlab(labels: Path, detector: str) -> dict[str, list[tuple[str, int, list[float]]]]:
    """By the score that it takes for sure."""
    command = [
        CLEANLAB,
        CHECKOUT / "benchmarks/objectlab.py",
        labels,
        SHARED / f"data/detections/{detector}.json",
    ]
    return json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def suspects(scratch: Path, repeats: int) -> None:
    for title, (counts, least_area) in _MIXES.items():
        found = defaultdict(list)
        for seed in _SEEDS:
            document, mistakes = planted(seed, counts, least_area)
            found["ours, both"].append(caught(mistakes, ours(scratch / "both", document, DETECTORS)))
            for name in DETECTORS:
                found[f"ours, {name}"].append(caught(mistakes, ours(scratch / name, document, (name,))))
                labels = scratch / "both/sessions/photos/instances.json"
                tries = [caught(mistakes, each) for each in objectlab(labels, name).values()]
                found[f"ObjectLab as it comes, {name}"].append(tries[0])
                found[f"ObjectLab, {name}"].append(max(tries, key=Counter.total))
        print(f"  {title}: among the first {_FIRST}, means of {len(_SEEDS)} seeds")
        for name, trials in found.items():
            kinds = ", ".join(f"{kind} {fmean(each[kind] for each in trials):.1f}" for kind in counts)
            print(f"    {name}: {fmean(each.total() for each in trials):.1f} ({kinds})")
        rivals = zip(found["ours, both"], *(found[f"ObjectLab, {name}"] for name in DETECTORS), strict=True)
        lead = min(own.total() - max(each.total() for each in others) for own, *others in rivals)
        judge("the smallest lead over ObjectLab at its best, in any seed", lead, at_least=1)
