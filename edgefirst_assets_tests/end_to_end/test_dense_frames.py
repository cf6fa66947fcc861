import json
import sys

import pytest
from PIL import Image

from edgefirst_assets_tests.toy import run_command

pytestmark = pytest.mark.slow

# The peak of the largest process that the command started, since a limit on address space would also count
# what the libraries only reserve.
MEASURED = (
    "import resource, subprocess; code = subprocess.call(['edgefirst-assets', 'run']);"
    "print(code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def test_twenty_thousand_truths_and_results_on_a_frame_take_under_a_gigabyte(toy):
    boxes = [[10 * (n % 200), 10 * (n // 200), 9, 9] for n in range(20_000)]
    (toy.sessions / "a").mkdir()
    Image.new("RGB", (2000, 1000)).save(toy.sessions / "a/crowd.png")
    objects = [{"id": n, "image_id": 1, "category_id": 1, "bbox": box} for n, box in enumerate(boxes)]
    images, categories = [{"id": 1, "file_name": "crowd.png"}], [{"id": 1, "name": "head"}]
    toy.labels("a").write_text(
        json.dumps({"images": images, "categories": categories, "annotations": objects})
    )
    (toy.folder / "device").mkdir()
    results = [row | {"score": 0.9 if row["id"] % 4 else 0.1} for row in objects]
    (toy.folder / "device/a.json").write_text(json.dumps(results))
    toy.configure(models='[models.device]\npredictions = "device"')
    output = run_command([sys.executable, "-c", MEASURED], toy.folder).stdout
    code, kilobytes = map(int, output.splitlines()[-1].split())
    assert (code, toy.metric("box.recall", "device"), "could not be made" in output) == (0, 0.75, False)
    assert kilobytes < 1_000_000
