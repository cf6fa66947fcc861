"""The demo's sessions, as the files that a capture team would hand over."""

import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2

from edgefirst_assets.demo.drawing import WEATHERS
from edgefirst_assets.demo.road_users import ROAD_USERS
from edgefirst_assets.demo.street import HEIGHT, WIDTH, Label, drive

FRAMES_PER_SESSION = 48

_CLASSES = list(ROAD_USERS)
_MISLABELLED_FRAME = 5

Files = Iterator[tuple[str, bytes]]  # relative path and content
_Labels = dict[str, list[Label]]  # by the frame's stem


def _coco(frames: _Labels) -> Files:
    objects = [(image_id, label) for image_id, labels in enumerate(frames.values(), 1) for label in labels]
    document = {
        "categories": [{"id": number, "name": name} for number, name in enumerate(_CLASSES, 1)],
        "images": [
            {"id": image_id, "file_name": f"{stem}.jpg", "width": WIDTH, "height": HEIGHT}
            for image_id, stem in enumerate(frames, 1)
        ],
        "annotations": [
            {
                "id": number,
                "image_id": image_id,
                "category_id": _CLASSES.index(name) + 1,
                "bbox": box,
                "area": round(box[2] * box[3], 2),
                "iscrowd": 0,
            }
            for number, (image_id, (name, box)) in enumerate(objects, 1)
        ],
    }
    yield "instances.json", json.dumps(document, indent=1).encode()


def _darknet(frames: _Labels) -> Files:
    yield "classes.txt", "".join(f"{name}\n" for name in _CLASSES).encode()
    for stem, labels in frames.items():
        lines = (
            f"{_CLASSES.index(name)} {(x + w / 2) / WIDTH:.6f} {(y + h / 2) / HEIGHT:.6f} "
            f"{w / WIDTH:.6f} {h / HEIGHT:.6f}\n"
            for name, (x, y, w, h) in labels
        )
        yield f"labels/{stem}.txt", "".join(lines).encode()


def _largest_last(labels: list[Label]) -> list[Label]:
    return sorted(labels, key=lambda label: label.box[2] * label.box[3])


def _forgotten(labels: list[Label]) -> list[Label]:
    return _largest_last(labels)[:-1]


def _misnamed(labels: list[Label]) -> list[Label]:
    *others, (name, box) = _largest_last(labels)
    return [*others, Label(_CLASSES[_CLASSES.index(name) - 1], box)]


def _misplaced(labels: list[Label]) -> list[Label]:
    *others, (name, (left, top, width, height)) = _largest_last(labels)
    return [*others, Label(name, (left, round(top - height / 2, 2), width, height))]


class DemoSession(NamedTuple):
    seed: int
    site: str
    conditions: str
    light: str
    write_labels: Callable[[_Labels], Files] | None
    mistake: Callable[[list[Label]], list[Label]] | None = None  # a mistake in the labels of one frame

    @property
    def name(self) -> str:
        return f"{self.site}_{self.conditions}"

    def files(self) -> Files:
        attributes = {"site": self.site, "conditions": self.conditions, "light": self.light}
        yield "session.toml", "".join(f'{key} = "{value}"\n' for key, value in attributes.items()).encode()
        frames = {}
        for index, (image, labels) in enumerate(
            drive(self.seed, WEATHERS[self.conditions], FRAMES_PER_SESSION)
        ):
            stem = f"{self.name}_{index:03}"
            frames[stem] = self.mistake(labels) if self.mistake and index == _MISLABELLED_FRAME else labels
            jpeg = cv2.imencode(
                ".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, 90)
            )[1]
            yield f"images/{stem}.jpg", jpeg.tobytes()
        yield from self.write_labels(frames) if self.write_labels else ()


SESSIONS = (
    DemoSession(1, "harbour", "day", "good", _coco, _forgotten),
    DemoSession(2, "harbour", "fog", "poor", _coco),
    DemoSession(3, "market", "dusk", "good", _coco, _misnamed),
    DemoSession(4, "market", "rain", "poor", _darknet),
    DemoSession(5, "station", "overcast", "good", _darknet, _misplaced),
    DemoSession(6, "station", "night", "poor", _coco),
    DemoSession(7, "station", "defocused", "good", None),
)
