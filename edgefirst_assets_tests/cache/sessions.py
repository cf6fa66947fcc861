"""Small made-up sessions, and their caches."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from edgefirst_assets.cache.writer import write_cache
from edgefirst_assets.imaging.geometry import plan_transform
from edgefirst_assets.imaging.masks import encode_class_map, encode_rle
from edgefirst_assets.imaging.recipe import Recipe
from edgefirst_assets.schema.classes import SessionClasses
from edgefirst_assets.schema.columns import ANNOTATIONS
from edgefirst_assets.storage.hashing import hash_bytes
from edgefirst_assets.storage.store import Stamp, publishing

RECIPE = Recipe(32, 32)
STAMP = Stamp({"frames": "abc"}, {"frames": 2})


@dataclass
class Frame:
    """A 64 x 32 frame of one shade, with a white rectangle for each (label, xywh) in `objects`."""

    name: str
    shade: int = 0
    objects: list = field(default_factory=list)
    frame: int | None = None
    group: str | None = None
    label: str | None = None
    class_map: np.ndarray | None = None
    masks: bool = False
    size: tuple = (64, 32)

    def mask(self, box):
        mask = np.zeros(self.size[::-1], bool)
        mask[box[1] : box[1] + box[3], box[0] : box[0] + box[2]] = True
        return mask

    @property
    def image(self):
        image = np.full((*self.size[::-1], 3), self.shade, np.uint8)
        for _, box in self.objects:
            image[self.mask(box)] = 255
        return image

    @property
    def content(self):
        return hash_bytes(self.image.tobytes())

    def rows(self):
        rows = [
            {
                "kind": "object",
                "label": label,
                "ignore": label is None,
                "box_pixels": [float(value) for value in box],
                "rle": encode_rle(self.mask(box)) if self.masks else None,
            }
            for label, box in self.objects
        ]
        if self.label is not None:
            rows.append({"kind": "class", "label": self.label})
        if self.class_map is not None:
            rows.append({"kind": "semantic", "mask": encode_class_map(self.class_map)})
        shared = {"name": self.name, "frame": self.frame, "group": self.group, "size": list(self.size)}
        source = {"file": f"{self.name}.png", "content": self.content, "orientation": 1}
        return [{**shared, **source, **row} for row in rows or [{}]]


def named(*classes, semantic=(), ignore_index=None):
    return SessionClasses(list(classes), list(semantic), ignore_index, bare_numbers=False)


def build(path, frames, classes=None, *, recipe=RECIPE, reuse=None, rendered=None):
    """Publish a cache of the session `path.stem`. The files that get rendered are added to `rendered`."""
    by_content = {frame.content: frame for frame in frames}

    def render(missing):
        for content, file in missing.select("content", "file").iter_rows():
            if rendered is not None:
                rendered.append(file)
            frame = by_content[content]
            yield plan_transform(recipe, frame.size).image_to_input(frame.image, recipe)

    with publishing(path) as partial:
        return write_cache(
            partial,
            session=path.stem,
            recipe=recipe,
            annotations=pl.DataFrame([row for frame in frames for row in frame.rows()], ANNOTATIONS),
            classes=classes or named(),
            stamp=STAMP,
            reuse=reuse,
            render=render,
        )
