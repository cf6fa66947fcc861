"""One scene gives one set of metrics through the whole pipeline, whatever format its labels are in."""

import json
import random

import pytest

from edgefirst_assets_tests.captures.building import PHOTO, write
from edgefirst_assets_tests.captures.test_properties import CLASSES, WRITERS
from edgefirst_assets_tests.toy import numbers


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_every_format_gives_the_same_metrics(toy, no_report, seed):
    chance = random.Random(seed)

    def box():
        return [chance.randrange(500, 4500) / 100 for _ in range(4)]

    scene = [[(chance.randrange(3), *box()) for _ in range(count)] for count in (3, 0, 4)]
    results = [
        {
            "image_id": f"f{at}",
            "file_name": f"f{at}.jpg",
            "category_id": label,
            "bbox": found,
            "score": chance.random(),
        }
        for at, frame in enumerate(scene)
        for label, *true in [*frame, (0, *box())]
        for found in (box(), [value * chance.uniform(0.9, 1.1) for value in true])
    ]
    toy.configure(models=f'[models.device]\npredictions = "device"\nlabels = {json.dumps(CLASSES)}')
    (toy.folder / "device").mkdir()
    for writer in WRITERS:
        (toy.folder / "device" / f"{writer.__name__}.json").write_text(json.dumps(results))
        write(
            toy.sessions / writer.__name__,
            {f"images/f{at}.jpg": PHOTO for at in range(3)} | writer(scene, False),
        )

    outcome = toy.run_steps()
    assert outcome["incomplete"] == []
    slices = numbers(outcome)["models"]["device"]["slices"]
    first, *others = (slices[f"session={writer.__name__}"] for writer in WRITERS)
    for part in (first, *others):  # only some formats have tracks
        part["metrics"] = {
            name: value for name, value in part["metrics"].items() if not name.startswith("track.")
        }
    assert 0 < first["metrics"]["box.ap"] < 1
    assert others == [first] * len(others)
