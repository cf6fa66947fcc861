"""Cityscapes: a PNG of label ids for each image, scored on its 19 classes."""

import re

import numpy as np

from edgefirst_assets.captures.findings import UnreadableFileError
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.regions import Record
from edgefirst_assets.imaging.headers import ImageError, opened
from edgefirst_assets.imaging.masks import VOID, encode_class_map
from edgefirst_assets.schema.columns import Kind

# Everything that comes with an image: label ids, train ids, instance ids, a colour preview and polygons.
GROUND_TRUTH = re.compile(r"(.+)_gt(Fine|Coarse)_(\w+)\.(png|json)")
_CLASSES = {
    7: "road",
    8: "sidewalk",
    11: "building",
    12: "wall",
    13: "fence",
    17: "pole",
    19: "traffic light",
    20: "traffic sign",
    21: "vegetation",
    22: "terrain",
    23: "sky",
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
_TRAIN_IDS = np.full(256, VOID, np.uint8)
_TRAIN_IDS[list(_CLASSES)] = range(len(_CLASSES))


def find(session: SessionView) -> list[str]:
    """Return one file for each image: fine labels before coarse ones, and label ids before train ids."""
    found = [match for file in session.files.names if (match := GROUND_TRUTH.fullmatch(file))]
    session.used.update(match[0] for match in found)
    masks = [match for match in found if match[3] in ("labelIds", "labelTrainIds")]
    ranked = sorted(masks, key=lambda match: (match[2] == "Fine", match[3] == "labelIds"))
    return sorted({match[1].rpartition("/")[2]: match[0] for match in ranked}.values())


def read(session: SessionView, files: list[str]) -> Labels:
    names = tuple(_CLASSES.values())
    rows = label_rows(record for file in files if (record := _record(session, file)))
    return Labels(rows, dict(enumerate(names)), semantic_labels=names, ignore_index=VOID)


def _record(session: SessionView, file: str) -> Record | None:
    match = GROUND_TRUTH.fullmatch(file)
    assert match is not None
    record: Record = {"source": file, "image": f"{match[1].rpartition('/')[2]}_leftImg8bit"}
    try:
        with opened(session.files.read(file)) as image:
            values = np.asarray(image)
        if values.ndim != 2 or values.dtype != np.uint8:
            raise ImageError("is not a PNG of 8-bit ids")
    except (ImageError, UnreadableFileError) as error:
        return record | {
            "fault": error.cause if isinstance(error, UnreadableFileError) else f"The mask {error}"
        }
    ids = _TRAIN_IDS[values] if match[3] == "labelIds" else values
    if (ids == VOID).all():  # the test split's labels are withheld
        return None
    size = {"declared_width": ids.shape[1], "declared_height": ids.shape[0]}
    return record | size | {"kind": Kind.SEMANTIC.value, "mask": encode_class_map(ids)}


FORMAT = LabelFormat(find, read)
