"""Loading the records of detections, and putting them in the order that every statistic needs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgefirst_assets.metrics.evidence.columns import Detections, Matches, TrueObjects, split_rows
from edgefirst_assets.metrics.evidence.kinds import Instances
from edgefirst_assets.metrics.evidence.loading import load_lists
from edgefirst_assets.metrics.evidence.vocabulary import NO_LABEL, ClassNumbers
from edgefirst_assets.metrics.matching.records import Array, Records
from edgefirst_assets.parallel import parallel_map


def load_instances(
    paths: Sequence[Records], columns: Sequence[str], numbers: ClassNumbers
) -> tuple[TrueObjects, Detections, Matches]:
    """`columns` are those of the truths, the detections and the matches."""
    truths, rows, bits = load_lists(paths, columns, numbers)
    truths |= dict(
        zip(("left", "top", "width", "height"), truths.pop("box_pixels").reshape(-1, 4).T.copy(), strict=True)
    )
    owners = rows["frame"].searchsorted(bits.pop("frame")) + bits.pop("detection")
    match = np.zeros(len(rows["frame"]), np.int32)
    match[owners] = np.arange(1, len(owners) + 1)
    matches = Matches(**{name: np.insert(bits[name], 0, 0) for name in bits})
    return TrueObjects(**truths), Detections(match=match, **rows), matches


def rank_instances(
    truths: TrueObjects,
    detections: Detections,
    matches: Matches,
    frames: Array,
    renumber: Array,
    classes: Sequence[str],
) -> Instances:
    """Keep the scored classes, and sort the detections by class and then by descending score.

    The columns are sorted in place, so that no second copy of them is held.
    """
    count = len(classes)
    confused, validator_confused = renumber[truths.confused_label], renumber[truths.validator_confused_label]
    truths = replace(
        truths,
        label=renumber[truths.label],
        confused=np.where(confused == NO_LABEL, -np.inf, truths.confused),
        confused_label=confused,
        validator_confused=np.where(validator_confused == NO_LABEL, -np.inf, truths.validator_confused),
        validator_confused_label=validator_confused,
    )
    labels = np.where(renumber == NO_LABEL, count, renumber).astype(np.min_scalar_type(count))
    detections = _sorted(replace(detections, label=labels[detections.label]), count)
    # Matches in the detections' order are read in sequence by every slice.
    touching = np.flatnonzero(detections.match)
    rows = np.append(0, detections.match.take(touching))
    detections.match[touching] = np.arange(1, len(rows))
    matches = Matches(*(bits.take(rows) for bits in vars(matches).values()))
    return Instances(frames, truths.where(truths.label != NO_LABEL), detections, matches, count)


def _sorted(detections: Detections, class_count: int) -> Detections:
    def by_score(rows: Array) -> Array:
        return rows.take(_descending(detections.score.take(rows)))

    def reorder(column: Array) -> None:
        column[: len(order)] = column.take(order)

    classes = split_rows(detections.label, class_count)
    order = np.concatenate([np.empty(0, int), *parallel_map(by_score, classes)])
    list(parallel_map(reorder, vars(detections).values()))
    return detections.between(0, len(order))


def _descending(scores: Array) -> Array:
    """The stable descending order. NumPy vectorises only its unstable sort, so two of those are faster."""
    order = np.argsort(-scores)
    ranked = scores.take(order)
    tie_group = np.cumsum(np.diff(ranked, prepend=ranked[:1]) != 0)
    return np.asarray(np.sort(tie_group << 32 | order) & 0xFFFFFFFF)
