"""A session's zones and lines, in source pixels. Planning reads this, so it imports no array library."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from edgefirst_assets.schema.classes import class_key

ZONE = "zone"  # the key of their slices

Points = tuple[tuple[float, float], ...]  # x, y

_POLYGON = "a polygon needs at least three [x, y] points, such as [[0, 0], [300, 0], [300, 400]]"
_LINE = "a line needs two different [x, y] points, such as [[100, 500], [800, 500]]"


class ZoneError(ValueError):
    """A zone or a line is malformed. `name` is its key, such as `zones.door`."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"`{name}`: {problem}. Correct it.")
        self.key = name.partition(".")[0].partition("[")[0]


@dataclass(frozen=True)
class Zones:
    zones: Mapping[str, Points] = field(default_factory=dict)  # each is a slice
    ignore_zones: tuple[Points, ...] = ()
    lines: Mapping[str, Points] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.zones or self.ignore_zones or self.lines)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """Read a session's settings, or raise ZoneError."""
        given = {key: value for key, value in settings.items() if is_geometry(key, value)}
        ignored = given.get("ignore_zones", [])
        if not isinstance(ignored, list):
            raise ZoneError(
                "ignore_zones", "it needs a list of polygons, such as [[[0, 0], [300, 0], [300, 400]]]"
            )
        if _is_point(next(iter(ignored), None)):  # one polygon without the list around it
            ignored = [ignored]
        return cls(
            {name: _polygon(f"zones.{name}", each) for name, each in _named("zones", given).items()},
            tuple(_polygon(f"ignore_zones[{index}]", each) for index, each in enumerate(ignored)),
            {name: _line(f"lines.{name}", each) for name, each in _named("lines", given).items()},
        )

    def shapes(self) -> Iterator[tuple[str, Points]]:
        """Yield each polygon and line, with its key."""
        yield from ((f"zones.{name}", each) for name, each in self.zones.items())
        yield from ((f"ignore_zones[{index}]", each) for index, each in enumerate(self.ignore_zones))
        yield from ((f"lines.{name}", each) for name, each in self.lines.items())


GEOMETRY_KEYS = tuple(each.name for each in fields(Zones))


def is_geometry(key: str, value: object) -> bool:
    """Return whether a key of session.toml holds shapes. `lines = 3` and `zones = ["a"]` are attributes."""
    values = value if isinstance(value, list) else [value]
    has_shapes = not values or any(isinstance(each, dict | list) for each in values)
    return key == "ignore_zones" or (key in GEOMETRY_KEYS and has_shapes)


def _named(key: str, given: Mapping[str, Any]) -> dict[str, Any]:
    shapes = given.get(key) or {}
    if not isinstance(shapes, dict):
        raise ZoneError(key, "each needs a name, as in { door = [[0, 0], ...] }")
    if len(set(map(class_key, shapes))) < len(shapes):
        raise ZoneError(key, "two names differ only in case or spacing")
    return shapes


def _polygon(name: str, value: object) -> Points:
    if len(set(points := _points(value))) < 3:
        raise ZoneError(name, _POLYGON)
    return points


def _line(name: str, value: object) -> Points:
    if not len(points := _points(value)) == len(set(points)) == 2:
        raise ZoneError(name, _LINE)
    return points


def _points(value: object) -> Points:
    """Return the points of a list, or none if it holds anything else."""
    if not isinstance(value, list) or not all(map(_is_point, value)):
        return ()
    return tuple((float(x), float(y)) for x, y in value)


def _is_point(value: object) -> bool:
    if not isinstance(value, list) or len(value) != 2:
        return False
    return all(type(each) in (int, float) and math.isfinite(each) for each in value)
