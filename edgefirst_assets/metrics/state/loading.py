"""Reading the sessions' stored records into columns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa

from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.metrics.matching.records import Array, Records, unnest
from edgefirst_assets.metrics.state.columns import Detections, Matches, TrueObjects, split_rows
from edgefirst_assets.metrics.state.kinds import Instances
from edgefirst_assets.metrics.state.vocabulary import NO_LABEL, ClassNumbers

_FRAMES_PER_CHUNK = 2000


def load_frame_rows(paths: Sequence[Records], columns: Sequence[str]) -> pl.DataFrame:
    """Return one row per frame, with `session` as an index into `paths`."""
    sessions = list(parallel_map(lambda path: pa.concat_batches(_batches(path, columns)), paths))
    session = np.repeat(np.arange(len(paths), dtype=np.int32), list(map(len, sessions)))
    return _joined(sessions).with_columns(session=session)


def load_lists(
    paths: Sequence[Records], columns: Sequence[str], numbers: ClassNumbers
) -> list[dict[str, Array]]:
    """Flatten each column of lists of structs into one array per field, in canonical order.

    The array `frame` gives each item's frame. Text is read as a class name and becomes its number, and a null
    score becomes -inf. No file stays memory-mapped.
    """

    def as_array(values: pl.Series) -> Array | pl.Series:
        if values.dtype == pl.String:
            known = numbers.known_column(values)
            return values if known is None else known
        return (values.fill_null(-np.inf) if values.dtype.is_float() else values).to_numpy()

    def flatten(chunk: tuple[int, list[pa.RecordBatch]]) -> list[dict[str, Array | pl.Series]]:
        return [
            {"frame": rows.drop_in_place("position").to_numpy() + chunk[0]}
            | {values.name: as_array(values) for values in rows}
            for rows in map(unnest, _joined(chunk[1]))
        ]

    loaded: list[dict[str, _Column]] = [defaultdict(_Column) for _ in columns]
    for flattened in parallel_map(flatten, _chunks(paths, columns)):
        for parts, fields in zip(loaded, flattened, strict=True):
            for name, values in fields.items():
                # New names are numbered here, in order, so that a class's spelling does not depend on timing.
                parts[name].append(numbers.add_column(values) if isinstance(values, pl.Series) else values)
    return [{name: column.whole() for name, column in parts.items()} for parts in loaded]


class _Column:
    """An array that grows in one block of memory. Concatenating parts at the end would take twice as much."""

    def __init__(self) -> None:
        self._bytes, self._like = bytearray(), np.empty(0)

    def append(self, values: Array) -> None:
        if self._bytes and values.dtype != self._like.dtype:  # whole numbers with a null come as floats
            values, self._bytes = np.concatenate([self.whole(), values]), bytearray()
        self._bytes.extend(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        self._like = values

    def whole(self) -> Array:
        return np.frombuffer(self._bytes, self._like.dtype).reshape(-1, *self._like.shape[1:])


def _chunks(paths: Sequence[Records], columns: Sequence[str]) -> Iterator[tuple[int, list[pa.RecordBatch]]]:
    """Yield the records in chunks of similar size, each with the number of frames before it."""
    start, held = 0, 0
    batches: list[pa.RecordBatch] = []
    for path in paths:
        for batch in _batches(path, columns):
            if held >= _FRAMES_PER_CHUNK:
                yield start, batches
                start, held, batches = start + held, 0, []
            batches.append(batch)
            held += len(batch)
    yield start, batches


def records_table(records: Records) -> pa.Table:
    """Return the records as a table. A file is memory-mapped, so only the columns in use are read."""
    if isinstance(records, pa.Table):
        return records
    with pa.memory_map(str(records)) as source:
        return pa.ipc.open_file(source).read_all()


def without_rows(records: pa.Table, rows: Sequence[int]) -> pa.Table:
    """Drop `rows`, which must be in ascending order. The result shares the table's memory."""
    spans = zip([0, *(row + 1 for row in rows)], [*rows, len(records)], strict=True)
    return pa.concat_tables([records[:0], *(records[start:end] for start, end in spans if start < end)])


def _batches(path: Records, columns: Sequence[str]) -> list[pa.RecordBatch]:
    """Return at least one batch, in Arrow, since converting each one would cost more than reading it."""
    table = records_table(path).select(columns)
    return table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]


def _joined(batches: list[pa.RecordBatch]) -> pl.DataFrame:
    return pl.DataFrame(pa.concat_batches(batches))


def load_instances(
    paths: Sequence[Records], columns: Sequence[str], numbers: ClassNumbers
) -> tuple[TrueObjects, Detections, Matches]:
    """Load a detector's records. `columns` names its ground-truth, detection and match columns."""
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
    # Put the matches in the detections' order, so that every slice reads them sequentially.
    touching = np.flatnonzero(detections.match)
    rows = np.insert(detections.match.take(touching), 0, 0)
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
    """Return the stable descending order. Two vectorised unstable sorts beat NumPy's one stable sort."""
    order = np.argsort(-scores)
    ranked = scores.take(order)
    tie_group = np.cumsum(np.diff(ranked, prepend=ranked[:1]) != 0)
    return np.asarray(np.sort(tie_group << 32 | order) & 0xFFFFFFFF)
