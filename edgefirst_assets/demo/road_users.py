"""The objects to detect. Each drawing fills its box, which is its label."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edgefirst_assets.demo.drawing import Pen, colour_between

_TYRE, _HUB, _GLASS, _LAMP, _BRAKE = (
    (22, 22, 26),
    (170, 170, 175),
    (150, 190, 215),
    (255, 250, 200),
    (225, 30, 30),
)


def _wheels(pen: Pen, radius: float, *places: float) -> None:
    for x in places:
        pen.disc(_TYRE, x, 1 - radius, radius)
        pen.disc(_HUB, x, 1 - radius, radius * 0.45)


def _car(pen: Pen, rng: np.random.Generator) -> None:
    rear = rng.uniform(0.04, 0.26)
    paint = colour_between(rng, 20, 240)
    pen.polygon(paint, 0, 0.82, 0, 0.42, rear, 0.38, rear + 0.1, 0, 0.62, 0, 0.76, 0.38, 1, 0.5, 1, 0.82)
    pen.polygon(_GLASS, rear + 0.06, 0.38, rear + 0.13, 0.1, 0.6, 0.1, 0.7, 0.38)
    pen.rectangle(paint, 0.46, 0.05, 0.48, 0.4)
    pen.rectangle(_LAMP, 0.95, 0.52, 1, 0.62)
    pen.rectangle(_BRAKE, 0, 0.46, 0.04, 0.58)
    _wheels(pen, 0.21, 0.2, 0.79)


def _truck(pen: Pen, rng: np.random.Generator) -> None:
    paint = colour_between(rng, 30, 230)
    pen.rectangle(_TYRE, 0.02, 0.7, 0.95, 0.84)
    pen.rectangle(colour_between(rng, 150, 245), 0, 0, 0.7, 0.72)
    pen.rectangle(paint, 0.06, 0.3, 0.64, 0.42)
    pen.polygon(paint, 0.72, 0.22, 0.91, 0.22, 1, 0.52, 1, 0.85, 0.72, 0.85)
    pen.polygon(_GLASS, 0.79, 0.29, 0.9, 0.29, 0.96, 0.5, 0.79, 0.5)
    pen.rectangle(_LAMP, 0.96, 0.68, 1, 0.75)
    _wheels(pen, 0.14, 0.14, 0.31, 0.84)


def _person(pen: Pen, rng: np.random.Generator) -> None:
    coat, trousers = colour_between(rng, 20, 245), colour_between(rng, 15, (80, 80, 130))
    skin = tuple((np.array([245, 200, 165]) * rng.uniform(0.4, 1)).tolist())
    step = rng.uniform(0, 0.24)
    pen.polygon(trousers, 0.25, 0.52, 0.55, 0.52, step + 0.22, 1, step, 1)
    pen.polygon(trousers, 0.45, 0.52, 0.75, 0.52, 1 - step, 1, 0.78 - step, 1)
    right_half = (0.8, 0.19, 1, 0.52, 0.85, 0.54, 0.76, 0.36, 0.75, 0.57)
    left_half = (0.25, 0.57, 0.24, 0.36, 0.15, 0.54, 0, 0.52)
    pen.polygon(coat, 0.2, 0.19, *right_half, *left_half)
    pen.disc(skin, 0.5, 0.09, 0.09)


def _cone(pen: Pen, rng: np.random.Generator) -> None:
    orange = colour_between(rng, (225, 80, 10), (255, 130, 40))
    pen.polygon(orange, 0.42, 0, 0.58, 0, 0.85, 0.9, 1, 0.9, 1, 1, 0, 1, 0, 0.9, 0.15, 0.9)
    pen.polygon((245, 245, 245), 0.32, 0.35, 0.68, 0.35, 0.73, 0.53, 0.27, 0.53)


class RoadUser(NamedTuple):
    draw: Callable[[Pen, np.random.Generator], None]
    width: float  # metres
    height: float
    share: float  # of all objects
    farthest: float  # from 0 at the buildings to 1 at the bottom of the frame


ROAD_USERS = {
    "car": RoadUser(_car, 4.1, 1.5, 0.34, 0.22),
    "truck": RoadUser(_truck, 5.6, 2.7, 0.12, 0.22),
    "person": RoadUser(_person, 0.75, 1.8, 0.36, 0.02),
    "cone": RoadUser(_cone, 0.62, 0.9, 0.18, 0.15),
}
