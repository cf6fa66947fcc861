"""Build a session's annotation table and its findings."""

from collections import Counter
from pathlib import Path

import polars as pl

from edgefirst_assets.captures.annotations.capture import Capture
from edgefirst_assets.captures.annotations.coverage import LabelCoverage
from edgefirst_assets.captures.annotations.reading import read_session
from edgefirst_assets.captures.files.listing import Listing, list_session
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.config import Config
from edgefirst_assets.errors import SessionChangedError, SessionError
from edgefirst_assets.pipeline.facts import SessionFacts
from edgefirst_assets.pipeline.stored import StoredFile, Work
from edgefirst_assets.schema.columns import FRAME_KEY, SEVERITY_ORDER
from edgefirst_assets.storage.hashing import hash_bytes, hash_file, hash_value
from edgefirst_assets.storage.store import Stamp, publishing
from edgefirst_assets.storage.tables import read_table, with_shared_categories, write_table


def build_annotations(
    target: Path,
    inputs: dict[str, str],
    source: SessionSource,
    config: Config,
    listing: Listing,
    findings: StoredFile,
    previous: Stamp | None,
    *,
    only_labelled: bool,
) -> tuple[Stamp, Work]:
    store = findings.store
    if not listing.ready:
        raise SessionChangedError(f"{source.path} is still arriving: it has no {config.ready_marker} file.")
    earlier = previous.summary.get("coverage") if previous else None
    before = LabelCoverage.from_json(earlier) if earlier else None
    capture = read_session(source, listing, config, store.memo, before, only_labelled=only_labelled)
    if list_session(source, config).digest != listing.digest:
        raise SessionChangedError(f"{source.path} changed while it was read. Run again once it has settled.")

    findings.stamp()  # refuses to replace a newer format
    with publishing(findings.path) as partial:
        write_table(partial, [capture.findings], Stamp(inputs, {"excluded": capture.excluded}))
    if capture.failure is not None:
        raise SessionError(capture.failure)

    facts = _facts(capture)
    companions = {findings.path.relative_to(store.root).as_posix(): hash_file(findings.path)}
    stamp = Stamp(inputs, {**facts.to_json(), "rows": sum(map(len, capture.parts)), "companions": companions})
    write_table(target, with_shared_categories(capture.parts), stamp, capture.table_metadata())
    return stamp, Work(built=facts.frames)


def _groups(frames: pl.DataFrame) -> list[tuple[str | None, int, int]]:
    counts: Counter[str | None] = Counter()
    hashes: Counter[str | None] = Counter()
    for group, name, number, pixels in frames.select("group", *FRAME_KEY, "pixels").iter_rows():
        counts[group] += 1
        hashes[group] += int(hash_bytes(f"{name}/{number}/{pixels}".encode()), 16)
    return [(group, count, hashes[group]) for group, count in counts.items()]


def _model_labels(capture: Capture) -> list[tuple[str | None, str | None, int, int]]:
    frames: Counter[tuple[str | None, str | None]] = Counter()
    labels: Counter[tuple[str | None, str | None]] = Counter()
    for group, each in capture.corrections:
        frames[group, each.prelabelled_by] += 1
        labels[group, each.prelabelled_by] += sum(label.model_labelled for label in each.add)
    return [(*key, count, labels[key]) for key, count in frames.items()]


def _facts(capture: Capture) -> SessionFacts:
    frames, groups = capture.frames, _groups(capture.frames)
    return SessionFacts(
        format=capture.format,
        frames=frames.height,
        excluded=capture.excluded,
        labelled=capture.labelled,
        has_pixels=capture.has_pixels,
        groups=groups,
        labelled_groups=groups if frames["labelled"].all() else _groups(frames.filter("labelled")),
        corrected=_model_labels(capture),
        image_ids=hash_value([frames.select(*FRAME_KEY, "file", "image_id").rows(), capture.excluded_ids]),
        excluded_ids=capture.excluded_ids,
        classes=capture.classes,
        category_ids=capture.category_ids,
        bare_numbers=capture.bare_numbers,
        semantic_labels=capture.semantic_labels,
        ignore_index=capture.ignore_index,
        findings=dict(Counter(capture.findings["severity"])),
        coverage=capture.coverage,
        skeletons=capture.skeletons,
        used_classes=capture.used_classes,
    )


def read_findings(path: Path) -> pl.DataFrame:
    return read_table(path).sort(SEVERITY_ORDER, maintain_order=True)
