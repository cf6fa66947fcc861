"""A street seen from a camera that moves along it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgefirst_assets.demo.drawing import Image, Pen, Weather, colour_between
from edgefirst_assets.demo.road_users import ROAD_USERS

WIDTH, HEIGHT = 512, 288

_PIXELS_PER_FRAME = 24
_PIXELS_PER_METRE = (11.0, 34.0)  # at the buildings, and at the bottom of the frame
_MAX_HIDDEN = 0.45


class Label(NamedTuple):
    name: str
    box: tuple[float, float, float, float]  # left, top, width, height in pixels


def drive(seed: int, weather: Weather, frame_count: int) -> Iterator[tuple[Image, list[Label]]]:
    """Yield HEIGHT x WIDTH x 3 RGB frames with their labels.

    They share a street and its weather, as a real session's frames do.
    """
    rng = np.random.default_rng(seed)
    kerb = rng.uniform(0.46, 0.56)
    panorama = _panorama(rng, weather, kerb, WIDTH + _PIXELS_PER_FRAME * frame_count)
    for index in range(frame_count):
        image = panorama[:, index * _PIXELS_PER_FRAME :][:, :WIDTH].copy()
        labels = _traffic(rng, kerb)
        for name, box in labels:
            ROAD_USERS[name].draw(Pen(image, box, mirrored=rng.random() < 0.5), rng)
        yield weather.apply(image, rng), labels


def _panorama(rng: np.random.Generator, weather: Weather, kerb: float, width: int) -> Image:
    ground = kerb * HEIGHT
    sky = np.linspace(*weather.sky, int(ground), dtype=np.uint8)
    image = np.full((HEIGHT, width, 3), rng.integers(70, 115), np.uint8)
    image[: len(sky)] = sky[:, None]
    left = -20.0
    while left < width:
        across, up = rng.uniform(45, 110), rng.uniform(45, ground - 15)
        _building(Pen(image, (left, ground - up, across, up)), rng, weather)
        left += across + rng.choice([0, 0, 6, 30])
    street = Pen(image, (0, ground, width, HEIGHT - ground))
    street.rectangle(colour_between(rng, 150, 165), 0, 0, 1, 0.16)
    street.rectangle((205, 205, 200), 0, 0.16, 1, 0.175)
    for x in np.arange(0, width, 80) / width:
        street.rectangle((230, 225, 190), x, 0.55, x + 42 / width, 0.565)
    for x in rng.uniform(0, width, width // 110):
        tree = Pen(image, (x, ground - 56, 40, 60))
        tree.rectangle((85, 60, 40), 0.45, 0.5, 0.55, 1)
        for across, up in rng.uniform((0.25, 0.15), (0.75, 0.45), (4, 2)):
            tree.disc(colour_between(rng, (35, 95, 35), (80, 150, 70)), across, up, 0.2)
    return image


def _building(pen: Pen, rng: np.random.Generator, weather: Weather) -> None:
    shade = rng.uniform(95, 190)
    pen.rectangle(colour_between(rng, (shade, shade - 20, shade - 30), shade + 30), 0, 0, 1, 1)
    columns, floors = int(pen.box[2] // 17), int(pen.box[3] // 20)
    for column, floor in np.ndindex(columns, floors):
        glass = (255, 235, 150) if rng.random() < weather.lit_windows else (65, 85, 110)
        pen.rectangle(
            glass,
            (column + 0.28) / columns,
            (floor + 0.25) / floors,
            (column + 0.72) / columns,
            (floor + 0.7) / floors,
        )


def _traffic(rng: np.random.Generator, kerb: float) -> list[Label]:
    """Return random road users from far to near, with none mostly hidden by another."""
    labels: list[Label] = []
    for name in rng.choice(
        list(ROAD_USERS), rng.integers(3, 10), p=[user.share for user in ROAD_USERS.values()]
    ):
        user = ROAD_USERS[name]
        nearness = rng.uniform(user.farthest, 0.98)
        scale = np.interp(nearness, (0, 1), _PIXELS_PER_METRE)
        width, height = scale * rng.uniform(0.9, 1.1, 2) * (user.width, user.height)
        top = HEIGHT * (kerb + nearness * (1 - kerb)) - height
        x, y, w, h = np.round([rng.uniform(0, WIDTH - width), top, width, height], 1).tolist()
        label = Label(str(name), (x, y, w, h))
        if all(_overlap(label, other) <= _MAX_HIDDEN for other in labels):
            labels.append(label)
    return sorted(labels, key=lambda label: label.box[1] + label.box[3])


def _overlap(first: Label, second: Label) -> float:
    """Return the intersection of two boxes as a fraction of the smaller box's area."""
    boxes = np.array([first.box, second.box])
    shared = (boxes[:, :2] + boxes[:, 2:]).min(axis=0) - boxes[:, :2].max(axis=0)
    return float(shared.clip(0).prod() / boxes[:, 2:].prod(axis=1).min())
