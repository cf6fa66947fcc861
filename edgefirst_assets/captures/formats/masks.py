"""Semantic masks: a PNG of class indices for each image."""

import re
from collections.abc import Sequence
from posixpath import dirname
from typing import Any

from edgefirst_assets.captures.filenames import is_image, suffix_of, without_suffix
from edgefirst_assets.captures.findings import Code, UnreadableFileError
from edgefirst_assets.captures.formats.cityscapes import GROUND_TRUTH
from edgefirst_assets.captures.formats.labels import LabelFormat, Labels, SessionView, label_rows
from edgefirst_assets.captures.formats.names_files import declared_colours, declared_names
from edgefirst_assets.captures.frames.pixel_checks import mask_like_folders
from edgefirst_assets.imaging.headers import ImageError, opened
from edgefirst_assets.schema.columns import Kind

_MASK_FOLDER = re.compile(
    r"(^|/)(SegmentationClass(PNG|Aug|Raw)?|masks|labels|annotations|ann_dir)(/|$)", re.I
)
# These could also be class names, so they count only if the session has a folder of images too.
_MAYBE_MASK_FOLDER = re.compile(r"(^|/)(mask|label|gt|seg|segmentations?)(/|$)", re.I)
_NAMED_FOR_MASKS = re.compile(r"(^|/)(Segmentation\w*|masks|ann_dir)(/|$)", re.I)
_IMAGE_FOLDER = re.compile(r"(^|/)(images?|imgs?|rgb|JPEGImages)(/|$)", re.I)
_PICTURE_FOLDER = re.compile(r"(^|/)Segmentation(Object\w*|ClassVisualization)(/|$)", re.I)
_ENDING = re.compile(r"[._-](mask|seg|label|gt)$", re.I)
_LARGEST_INDEX = 65535


def label_images(files: Sequence[str]) -> set[str]:
    """Return the images that are masks or visualisations of masks, and so are not frames."""
    return {
        *_masks(files),
        *(file for file in files if _PICTURE_FOLDER.search(dirname(file)) or GROUND_TRUTH.fullmatch(file)),
    }


def _masks(files: Sequence[str]) -> list[str]:
    images = [file for file in files if is_image(file) and not GROUND_TRUTH.fullmatch(file)]
    folders = set(map(dirname, images))
    patterns = (
        [_MASK_FOLDER, _MAYBE_MASK_FOLDER] if any(map(_IMAGE_FOLDER.search, folders)) else [_MASK_FOLDER]
    )
    mask_folders = {folder for folder in folders if any(pattern.search(folder) for pattern in patterns)}
    stems = set(map(without_suffix, images))

    def is_mask(file: str) -> bool:
        stem = without_suffix(file)
        return dirname(file) in mask_folders or (
            bool(_ENDING.search(stem)) and _ENDING.sub("", stem) in stems
        )

    masks = [file for file in images if suffix_of(file) == ".png" and is_mask(file)]
    return masks if len(masks) < len(images) else []


def find(session: SessionView) -> list[str]:
    """Return the mask files.

    EdgeFirst devices also name their own output `.mask.png`, so those files count only if `format` is set.
    """
    beside = [file for file in session.files.names if file.lower().endswith(".mask.png")]
    return _masks(session.files.names) or (beside if session.settings.format else [])


def read(session: SessionView, files: list[str]) -> Labels:
    names = declared_names(session)
    count = min(max(names, default=-1), _LARGEST_INDEX) + 1
    by_index = tuple(names.get(index, f"class {index}") for index in range(count))
    scored = {index: name for index, name in names.items() if index != session.settings.ignore_index}
    rows = label_rows(_record(session, file) for file in files)
    return Labels(rows, scored, semantic_labels=by_index, mask_colours=declared_colours(session))


def warn_if_masks(session: SessionView) -> None:
    """Warn of frames that look like masks. That happens if their images are missing or they are not PNG."""
    frames = [frame for frame in session.frames.all if is_image(frame.file)]
    named = {
        dirname(frame.file): frame.file
        for frame in reversed(frames)
        if _NAMED_FOR_MASKS.search(dirname(frame.file)) and suffix_of(frame.file) not in (".jpg", ".jpeg")
    }
    for folder, file in (named | mask_like_folders(frames)).items():
        cause = f"The images in {folder or 'the session'} look like masks, but are read as camera frames"
        remedy = (
            "Put the frames in `images` and their masks as PNGs in `masks`, or list the masks under "
            '`ignore_files` in session.toml. If they are frames, set `format` there, such as "images".'
        )
        session.findings.add(Code.DOUBTFUL, file, cause, remedy=remedy)


def _record(session: SessionView, file: str) -> dict[str, Any]:
    image = without_suffix(file)
    record = {"source": file, "image": image if session.frames.has(image) else _ENDING.sub("", image)}
    try:
        with opened(png := session.files.read(file)) as mask:
            size = {"declared_width": mask.width, "declared_height": mask.height}
    except UnreadableFileError as error:
        return record | {"fault": error.cause}
    except ImageError as error:
        return record | {"fault": f"The mask {error}"}
    return {**record, **size, "kind": Kind.SEMANTIC.value, "mask": png}


FORMAT = LabelFormat(find, read)
