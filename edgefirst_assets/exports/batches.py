"""Write a folder of frames for a labelling tool, with all that is needed to bring their labels back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from edgefirst_assets.captures.corrections import BATCH_NAME, Batch, Label, Purpose, SentFrame
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.frames.loading import frame_refs, load_frames
from edgefirst_assets.concurrency.threads import parallel_map
from edgefirst_assets.exports.staging import FileNames, staging
from edgefirst_assets.exports.tool_files import ToolImage, tool_files
from edgefirst_assets.results.spreadsheet import as_csv
from edgefirst_assets.schema.columns import FRAME_KEY
from edgefirst_assets.storage.hashing import hash_bytes

Key = tuple[str, int | None]  # a frame's name and number


@dataclass(frozen=True)
class OutgoingFrames:
    """One session's part of a batch."""

    source: SessionSource
    frames: pl.DataFrame  # in canonical order, with FRAME_COLUMNS
    labels: Mapping[Key, Sequence[Label]]  # those that the frames have
    prelabels: Mapping[Key, Sequence[tuple[Label, float]]]  # a model's, with their scores


def write_batch(
    out: Path,
    listed: pl.DataFrame,
    listing: str,
    frames_in: Callable[[str], OutgoingFrames],
    classes: Sequence[str],
    *,
    model: str | None = None,
    purpose: Purpose | None = None,
    thumbnails: Mapping[tuple[object, ...], str] | None = None,
) -> Batch:
    """Write the frames of `listed`, which has `session` and FRAME_KEY, and that table as the file `listing`.

    The tool shows the pre-labels of `model`, or without one the frames' present labels. It offers `classes`,
    and any others that those use. `thumbnails` are by session, name and number.
    """
    sent: dict[tuple[object, ...], tuple[SentFrame, ToolImage]] = {}
    stems = FileNames()
    with staging(out) as scratch:
        folder = scratch / "batch"
        (folder / "images").mkdir(parents=True)
        for name in listed["session"].unique().sort():
            part = frames_in(name)
            images = parallel_map(
                lambda frame: frame.encoded(), load_frames(part.source, frame_refs(part.frames))
            )
            for row, (content, suffix) in zip(part.frames.iter_rows(named=True), images, strict=True):
                key = row["name"], row["frame"]
                image = stems.of(name, *key) + suffix
                (folder / "images" / image).write_bytes(content)
                labels, prelabels = part.labels.get(key, ()), part.prelabels.get(key, ())
                frame = SentFrame(
                    **{each: row[each] for each in ("file", "content", "size", "session")},
                    image=image,
                    image_hash=hash_bytes(content),
                    purpose=None if row["labelled"] else purpose,
                    thumbnail=(thumbnails or {}).get((name, *key)),
                    labels=tuple(labels),
                    prelabels=tuple(label for label, _ in prelabels),
                )
                shown = prelabels if model else [(each, None) for each in labels if is_shown(each)]
                sent[name, *key] = frame, ToolImage(image, frame.size, shown)
        rows = [sent[key] for key in listed.select("session", *FRAME_KEY).iter_rows()]
        distinct = list({frame.image: (frame, image) for frame, image in rows}.values())
        batch = Batch(name=out.resolve().name, model=model, frames=tuple(frame for frame, _ in distinct))
        used = sorted({str(label.label) for _, image in distinct for label, _ in image.labels})
        files = tool_files([image for _, image in distinct], list(dict.fromkeys([*classes, *used])), model)
        table = listed.select(pl.Series("file", [frame.image for frame, _ in rows], pl.String), pl.all())
        for name, content in (files | {listing: as_csv(table), BATCH_NAME: batch.to_bytes()}).items():
            (folder / name).write_bytes(content)
        folder.replace(out)
    return batch


def is_shown(label: Label) -> bool:
    """Return whether the tools' files can hold the label. Class maps and regions without a class cannot."""
    return label.label is not None and label.kind != "semantic"
