"""Read a cache that the pipeline wrote."""

import functools
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.cache import layout
from edgefirst_assets.cache.class_ids import NO_CLASS, ClassIds
from edgefirst_assets.cache.layout import FrameEntry
from edgefirst_assets.cache.sample import Sample
from edgefirst_assets.imaging.geometry import Fitted, Transform
from edgefirst_assets.imaging.masks import decode_class_map, masks_to_input
from edgefirst_assets.storage.lmdb_reading import LmdbFile


class SessionFile:
    def __init__(self, file: LmdbFile, version: str) -> None:
        header = json.loads(file.get(layout.META, layout.HEADER))
        self._file = file
        self._semantic_labels: list[str | None] = header["semantic_labels"]
        self.version = version
        self.session: str = header["session"]
        self.labels: list[str] = [*header["classes"], *filter(None, self._semantic_labels)]
        self.bare_numbers: bool = header["bare_numbers"]

    def frames(self) -> list[FrameEntry]:
        index = json.loads(self._file.get(layout.META, layout.INDEX))
        # Format 1 may lack `labelled`. A session's frames then all have labels, or none has.
        labelled = index.get("labelled") or [bool(self.labels or self.bare_numbers)] * len(index["name"])
        rows = zip(index["name"], index["frame"], index["group"], labelled, strict=True)
        return [
            FrameEntry(layout.position_key(position), name if frame is None else f"{name}_{frame}", *rest)
            for position, (name, frame, *rest) in enumerate(rows)
        ]

    def read(self, frame: FrameEntry, class_ids: ClassIds) -> Sample:
        ground_truth = json.loads(self._file.get(layout.TRUTHS, frame.key))
        image, transform = read_pixels(self._file, ground_truth["pixels"])
        ids_of = functools.partial(class_ids.of, bare_numbers=self.bare_numbers)
        objects = ground_truth["objects"]
        labels = ids_of(found["label"] for found in objects)
        rles = [found["rle"] for found in objects]
        decode_semantic = None
        if png := self._file.find(layout.SEMANTIC, frame.key):
            decode_semantic = functools.partial(_class_map, png, ids_of([*self._semantic_labels, None]))
        boxes = np.array([found["box"] for found in objects], np.float32).reshape(-1, 4)
        return Sample(
            session=self.session,
            name=frame.name,
            group=frame.group,
            labelled=frame.labelled,
            image=image,
            boxes=boxes,
            labels=labels,
            ignore=np.array([found["ignore"] for found in objects], bool) | (labels == NO_CLASS),
            has_mask=np.array([rle is not None for rle in rles], bool),
            frame_labels=ids_of(ground_truth["frame_labels"]),
            transform=transform,
            decode_masks=functools.partial(masks_to_input, rles, transform),
            decode_semantic=decode_semantic,
            **_optional_fields(objects, ground_truth.get("widths", {}), boxes, transform),
        )


def read_pixels(file: LmdbFile, pixels_id: str) -> Fitted:
    """Return a frame's read-only H x W x 3 RGB image and its transform."""
    key = pixels_id.encode()
    transform = layout.unpack_transform(file.get(layout.TRANSFORMS, key))
    return file.borrow(layout.PIXELS, key).reshape(*transform.input_size[::-1], 3), transform


def _optional_fields(
    objects: list[dict[str, Any]], widths: dict[str, int], boxes: NDArray[np.float32], transform: Transform
) -> dict[str, Any]:
    """Return the sample's corners, keypoints and tracks, with stored source pixels mapped to input pixels."""
    fields: dict[str, Any] = {}
    if "corners" in widths:
        fields["corners"] = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
        for corners, found in zip(fields["corners"], objects, strict=True):
            if found["corners"]:
                corners[:] = transform.points_to_input(np.reshape(found["corners"], (4, 2)))
    if "keypoints" in widths:
        fields["keypoints"] = np.zeros((len(objects), widths["keypoints"], 3), np.float32)
        for keypoints, found in zip(fields["keypoints"], objects, strict=True):
            own = transform.keypoints_to_input(np.reshape(found["keypoints"] or [], (-1, 3)))
            keypoints[: len(own)] = own * (own[:, 2:] > 0)
    if "track" in widths:
        fields["tracks"] = np.array(
            [-1 if each["track"] is None else each["track"] for each in objects], np.int64
        )
    return fields


def _class_map(png: bytes, ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """Decode a semantic mask to H x W class ids. Void values are beyond `ids`, and get its last entry."""
    return ids.take(decode_class_map(png), mode="clip")
