import json

from pycocotools import mask as coco_mask

from edgefirst_assets_tests.captures.building import Project, photo


def test_outlines_stay_with_their_rows_across_the_batches_that_they_are_read_in(tmp_path):
    corners = [(x, y) for x in range(95) for y in range(95)]
    # A long run of rows has no outline, so that some batches have none.
    rings = [[] if 3000 < n < 8500 else [[x, y, x + 5, y, x, y + 4]] for n, (x, y) in enumerate(corners)]
    document = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "segmentation": own, "bbox": [] if own else [x, y, 5, 4]}
            for (x, y), own in zip(corners, rings, strict=True)
        ],
    }
    files = {"labels.json": json.dumps(document), "a.jpg": photo(size=(100, 100))}
    rows = Project(tmp_path).read(files).annotations
    assert rows["box_pixels"].to_list() == [[x, y, 5, 4] for x, y in corners]
    expected = [coco_mask.frPyObjects(own, 100, 100)[0]["counts"].decode() if own else None for own in rings]
    assert rows["rle"].to_list() == expected
