"""Keypoint skeletons: the names, OKS sigmas and edges of each class's keypoints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from edgefirst_assets.schema.classes import class_key

ANY_CLASS = "*"
COCO_SHAPE = (17, 3)  # number of keypoints, values per keypoint


class Skeleton(NamedTuple):
    """The keypoints of one class. An unknown field is empty."""

    names: tuple[str, ...] = ()
    sigmas: tuple[float, ...] = ()  # as in COCO: the labelling spread, relative to the object's scale
    edges: tuple[tuple[int, int], ...] = ()  # pairs of indices into `names`, from 0

    def over(self, other: "Skeleton") -> "Skeleton":
        """Fill the empty fields from `other`, unless its keypoint names or their order differ."""
        if self.names and other.names and not same_names(self.names, other.names):
            return self
        return Skeleton(self.names or other.names, self.sigmas or other.sigmas, self.edges or other.edges)


_SIDED = {"eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072, "wrist": 0.062}
_SIDED |= {"hip": 0.107, "knee": 0.087, "ankle": 0.089}
COCO_PERSON = Skeleton(
    ("nose", *(f"{side}_{part}" for part in _SIDED for side in ("left", "right"))),
    (0.026, *(sigma for sigma in _SIDED.values() for _ in range(2))),
    (
        *((0, 1), (0, 2), (1, 2), (1, 3), (2, 4), (3, 5), (4, 6), (5, 6), (5, 7), (6, 8)),
        *((7, 9), (8, 10), (5, 11), (6, 12), (11, 12), (11, 13), (12, 14), (13, 15), (14, 16)),
    ),
)


@dataclass(frozen=True)
class Skeletons:
    """The skeletons from the config and from a session's labels, each keyed by class name or ANY_CLASS."""

    configured: Mapping[str, Skeleton] = field(default_factory=dict)
    declared: Mapping[str, Skeleton] = field(default_factory=dict)  # by a session's labels

    def stated(self, label: str | None) -> Skeleton:
        return _of_class(self.configured, label).over(_of_class(self.declared, label))

    def of(self, label: str | None, count: int) -> Skeleton:
        """Return a full skeleton for an object with `count` keypoints. Sigmas default to Ultralytics'."""
        is_like_coco = count == len(COCO_PERSON.names)
        skeleton = self.stated(label).over(COCO_PERSON if is_like_coco else Skeleton())
        return Skeleton(
            skeleton.names if len(skeleton.names) == count else tuple(map(str, range(1, count + 1))),
            skeleton.sigmas or (COCO_PERSON.sigmas if is_like_coco else (1 / count,) * count),
            tuple(edge for edge in skeleton.edges if max(edge) < count),
        )


def skeleton_from(
    names: Sequence[Any] = (), sigmas: Sequence[Any] = (), edges: Sequence[Sequence[Any]] = ()
) -> Skeleton:
    """Build a skeleton from user input, or raise ValueError.

    The ends of an edge are keypoint names or numbers. Numbers count from 1, unless one of them is 0.
    """
    names, sigmas = tuple(map(str, names)), tuple(map(float, sigmas))
    if not all(0 < sigma < float("inf") for sigma in sigmas):
        raise ValueError("each of the sigmas must be above 0")
    if names and sigmas and len(names) != len(sigmas):
        raise ValueError(
            f"there are {len(names)} names and {len(sigmas)} sigmas. Give one name and one sigma per keypoint"
        )
    keys, first = [*map(class_key, names)], int(not any(str(end) == "0" for edge in edges for end in edge))

    def place(end: object) -> int:
        if isinstance(end, str) and class_key(end) in keys:
            return keys.index(class_key(end))
        if not str(end).isdecimal() or int(str(end)) - first >= (len(names) or len(sigmas) or float("inf")):
            raise ValueError(
                f"the skeleton joins `{end}`, which is not a keypoint. Use a name, or a number from 1"
            )
        return int(str(end)) - first

    return Skeleton(names, sigmas, tuple((place(one), place(other)) for one, other in edges))


def skeletons_from_json(stored: Mapping[str, Sequence[Any]]) -> dict[str, Skeleton]:
    return {
        label: Skeleton(tuple(names), tuple(map(float, sigmas)), tuple((int(a), int(b)) for a, b in edges))
        for label, (names, sigmas, edges) in stored.items()
    }


def same_names(one: Sequence[str], other: Sequence[str]) -> bool:
    return [*map(class_key, one)] == [*map(class_key, other)]


def _of_class(skeletons: Mapping[str, Skeleton], label: str | None) -> Skeleton:
    own = (each for name, each in skeletons.items() if class_key(name) == class_key(label or ""))
    return next(own, skeletons.get(ANY_CLASS, Skeleton()))
