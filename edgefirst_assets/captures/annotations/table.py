"""Turn checked label rows into the annotation table, a part at a time, so that few shapes are in memory."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from edgefirst_assets.captures.annotations.joining import assemble
from edgefirst_assets.captures.annotations.overlay import Corrector
from edgefirst_assets.captures.annotations.shapes import place_shapes
from edgefirst_assets.captures.findings import Code, Findings
from edgefirst_assets.captures.formats.labels import SessionView
from edgefirst_assets.schema.columns import frames_of
from edgefirst_assets.storage.spool import Spool

FRAMES_PER_PART = 1024  # at least, and fewer than twice as many


class AnnotationTable:
    def __init__(
        self, session: SessionView, rows: pl.DataFrame, corrector: Corrector, *, may_overhang: bool
    ) -> None:
        """`rows` are the labels of the usable frames, joined to those frames."""
        self.faulty: set[int] = set()  # the positions of the frames that were dropped
        self.kinds: set[str] = set()
        self.classes: set[str] = set()
        count, frames = rows["position"].n_unique() // FRAMES_PER_PART, []
        self.parts: Spool | list[pl.DataFrame] = Spool() if count > 1 else []
        for part in _split(rows, count) if count > 1 else [rows]:
            placed = place_shapes(session.rings.restore(part), session.findings, may_overhang=may_overhang)
            annotations = assemble(self._without_faulty_frames(placed, session.findings), session)
            annotations = corrector.apply(annotations)
            self.parts.append(annotations)
            frames.append(frames_of(annotations))
            self.kinds.update(annotations["kind"].drop_nulls().unique())
            self.classes.update(annotations["label"].drop_nulls().unique())
        self.frames = pl.concat(frames)

    def _without_faulty_frames(self, rows: pl.DataFrame, findings: Findings) -> pl.DataFrame:
        """Report each faulty row, and drop its frame."""
        faults = rows.filter(pl.col("fault").is_not_null())
        reported = faults.select("source", "line", "fault", "fault_code", "file")
        for source, line, cause, code, file in reported.iter_rows():
            findings.add(Code[code or "BAD_LABEL"], source, f"{cause}. This excludes {file}", line)
        self.faulty.update(faults["position"])
        return rows.join(faults.select("position"), on="position", how="anti", maintain_order="left")


def _split(rows: pl.DataFrame, count: int) -> Iterator[pl.DataFrame]:
    """Yield parts of whole frames, in canonical order."""
    frames = rows.select("position", "name", "number").filter(pl.col("position").is_first_distinct())
    for positions in np.array_split(frames.sort("name", "number")["position"].to_numpy(), count):
        yield rows.filter(pl.col("position").is_in(pl.Series(positions).implode()))
