"""Bring a labelling tool's export back as corrections."""

import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from edgefirst_assets.captures.annotations.capture import Capture
from edgefirst_assets.captures.annotations.overlay import labels_of
from edgefirst_assets.captures.annotations.reading import read_session
from edgefirst_assets.captures.corrections import BATCH_NAME, Batch, Label, SentFrame, read_file
from edgefirst_assets.captures.filenames import is_image, stem_of, without_tool_prefix
from edgefirst_assets.captures.files.listing import list_session
from edgefirst_assets.captures.files.session_files import SessionFiles
from edgefirst_assets.captures.files.settings import ReaderSettings
from edgefirst_assets.captures.files.source import SessionSource
from edgefirst_assets.captures.findings import Code, Findings, located
from edgefirst_assets.captures.formats.masks import label_images
from edgefirst_assets.captures.formats.registry import UNLABELLED
from edgefirst_assets.commands.correcting import CorrectionError, SessionLabels, writing_corrections
from edgefirst_assets.errors import ConfigError, EdgeFirstError, SessionError
from edgefirst_assets.insight.revising import revise
from edgefirst_assets.pipeline.project import Project
from edgefirst_assets.storage.memo import Memo

_ROBOFLOW_SUFFIX = re.compile(r"_(jpe?g|png)\.rf\.\w+$")
_EXPECTED = {
    each.text for each in (Code.LEFT_OUT, Code.UNLABELLED_IMAGE, Code.IDENTICAL_IMAGES, Code.ASSUMED)
}


@dataclass
class Imported:
    frames: Counter[str] = field(default_factory=Counter)  # train, test, changed, same and absent
    labels: Counter[str] = field(default_factory=Counter)  # added, changed, removed and model_labelled
    problems: list[str] = field(default_factory=list)  # what could not be placed
    warnings: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # those that were written


def import_labels(
    project: Project, folder: Path, export: Path, *, format_name: str | None = None, background: bool = False
) -> Imported:
    """Write corrections for the frames of `folder`. With `background`, any that `export` omits is empty."""
    if not (folder / BATCH_NAME).is_file():
        raise ConfigError(
            f"{folder} has no {BATCH_NAME}. Name a folder that `pick` or `suspects --send` wrote."
        )
    batch, done = read_file(folder / BATCH_NAME, Batch), Imported()
    capture, files = _read_export(project, folder, batch, export, format_name, background=background)
    for row in capture.findings.filter(~pl.col("code").is_in(_EXPECTED)).iter_rows(named=True):
        sentence = f"{located(row['file'] or export.name, row['line'])}: {row['cause']}"
        (done.problems if row["severity"] == "error" else done.warnings).append(sentence)
    kinds = set(capture.annotations["kind"].drop_nulls()) or {"object"}
    returned = capture.annotations.filter("labelled").partition_by("file", as_dict=True)
    by_session = defaultdict(list)
    for frame in batch.frames:
        rows = returned.pop((files[frame.image],), None)
        if rows is None:
            done.frames["absent"] += 1
        elif tuple(rows["size"][0]) != frame.size:
            done.problems.append(f"{frame.image} was resized. Export the labels without resizing the images.")
        else:
            labels = [
                each.model_copy(update={"id": None}) for each in labels_of(rows, capture.session_classes)
            ]
            by_session[frame.session].append((frame, labels))
    done.problems += [f"{file} is not one of the images in {folder}." for (file,) in returned]
    if not by_session:
        raise ConfigError(
            f"{export} has no usable labels for the images in {folder}. {' '.join(done.problems[:1])}".strip()
        )
    with writing_corrections(project):
        for session, frames in sorted(by_session.items()):
            try:
                labels_now = SessionLabels(project, session)
            except SessionError as error:
                done.problems += [f"{frame.image}: {error}" for frame, _ in frames]
                continue
            before = done.frames.total() - done.frames["same"]
            for frame, labels in frames:
                try:
                    _place(labels_now, batch, frame, labels, kinds, f"{batch.name}: {export.name}", done)
                except CorrectionError as error:
                    done.problems.append(f"{frame.image}: {error}.")
            labels_now.save(capture.classes)
            if done.frames.total() - done.frames["same"] > before:
                done.files.append(project.corrections.path_of(session))
    return done


def _place(
    session: SessionLabels,
    batch: Batch,
    sent: SentFrame,
    returned: Sequence[Label],
    kinds: set[str],
    origin: str,
    done: Imported,
) -> None:
    frame = session.find(sent)
    present, earlier = session.present(frame.file), session.correction(frame)
    is_new = not session.is_labelled(frame.file)
    # What the tool never showed, or its export cannot hold, stays as it is.
    hidden = [each for each in sent.labels if each.kind not in kinds or each.label is None]
    offered = [each for each in sent.labels if each not in hidden]
    wanted = [*hidden, *revise(offered, returned, sent.prelabels).labels]
    change = revise(present, wanted, exact=True)
    if not (is_new or change.counts.total()):
        done.frames["same"] += 1
        return
    is_as_sent = not revise(present, sent.labels, exact=True).counts.total() and is_new == bool(sent.purpose)
    if not (is_as_sent or (earlier and earlier.batch == batch.id)):
        raise CorrectionError(
            f"the labels of {frame.file} in {sent.session} have changed since it was sent. Send it again"
        )
    session.change(frame, wanted, origin, purpose=sent.purpose, batch=batch.id, prelabelled_by=batch.model)
    done.frames[sent.purpose if is_new and sent.purpose else "changed"] += 1
    done.labels.update(
        change.counts, model_labelled=sum(each.model_labelled for each in wanted if each not in present)
    )


def _read_export(
    project: Project, folder: Path, batch: Batch, export: Path, format_name: str | None, *, background: bool
) -> tuple[Capture, dict[str, str]]:
    """Read the export as a session with the batch's images. Return it, and each image's file in it."""
    if not export.exists():
        raise ConfigError(
            f"{export} does not exist. Name the file or folder that the labelling tool exported."
        )
    config = project.config.model_copy(update={"max_excluded": 1.0, "ready_marker": None})
    preset = {"unlabelled_images": "background" if background else "skip", "group": "val"}
    with tempfile.TemporaryDirectory(prefix="edgefirst-import-") as scratch:
        root = Path(scratch, "export")
        root.mkdir()
        for path in export.resolve().iterdir() if export.is_dir() else [export.resolve()]:
            (root / path.name).symlink_to(path)
        source = SessionSource(
            "export", root, preset=preset | ({"format": format_name} if format_name else {})
        )
        try:
            listed = SessionFiles(source, list_session(source, config), ReaderSettings(), Findings(""))
            own = dict(_images_in(listed, batch))
            files = {each.image: own.get(stem_of(each.image), each.image) for each in batch.frames}
            for image in (image for image in files if stem_of(image) not in own):
                (root / Path(image).name).symlink_to((folder / "images" / image).resolve(strict=True))
            memo = Memo(Path(scratch, "memo"))
            capture = read_session(source, list_session(source, config), config, memo, corrected=False)
        except FileNotFoundError as error:
            raise ConfigError(
                f"{error.filename} is missing. Restore it, or export the labels with the images."
            ) from error
        except EdgeFirstError as error:
            capture = Capture(failure=str(error))
    if capture.failure and capture.format == "unknown":
        place = export if export.is_dir() else export.parent
        failure = capture.failure.replace(f"{root}/", f"{place}/").replace(str(root), str(export))
        raise ConfigError(re.sub(r"Name one as `format` in .*", "Name one with --format.", failure))
    if capture.format == UNLABELLED:
        raise ConfigError(
            f"{export} holds no labels in a known format. Export them as CVAT, COCO, YOLO or JSON."
        )
    if capture.bare_numbers:
        raise ConfigError(
            f"{export} has class numbers without names. Add a classes.txt that names them in order."
        )
    return capture, files


def _images_in(files: SessionFiles, batch: Batch) -> Iterator[tuple[str, str]]:
    """Yield each image of an export, after the stem that it had before the tool renamed it."""
    masks = label_images([*files.names, *(each.image for each in batch.frames)])
    for file in (file for file in files.names if is_image(file) and file not in masks):
        yield stem_of(file), file
        yield _ROBOFLOW_SUFFIX.sub("", without_tool_prefix(stem_of(file))), file
