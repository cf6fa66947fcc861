"""Detect frames that would be misread: multi-page files, low-contrast high-bit-depth images, and masks."""

import math
from collections import defaultdict
from collections.abc import Sequence
from posixpath import dirname

from edgefirst_assets.captures.files.settings import ReaderSettings
from edgefirst_assets.captures.findings import Code, Findings
from edgefirst_assets.captures.frames.inventory import Frame
from edgefirst_assets.imaging.decoding import PixelRange
from edgefirst_assets.text.wording import counted, some_of

# A frame is flat if it spans fewer of the 255 levels than this. The limit without `pixel_range` catches
# 14-bit data stored in 16 bits, which span 64 levels.
_MIN_LEVELS, _MIN_LEVELS_IF_SET = 65, 8


def range_of(frame: Frame, settings: ReaderSettings) -> PixelRange | None:
    """Return the values that become black and white, or None for 8 bits or the data type's full range."""
    values = frame.probe.traits.values
    if values is None:
        return None
    if settings.pixel_range != "auto":
        return settings.pixel_range
    return (values[0], values[1]) if values[0] < values[1] else None


def check_pixels(frames: Sequence[Frame], settings: ReaderSettings, findings: Findings) -> None:
    if paged := [frame for frame in frames if frame.probe.traits.pages > 1]:
        cause = f"Only the first of {paged[0].probe.traits.pages:,} pages is read"
        findings.add(
            Code.UNREAD_FRAMES, paged[0].file, f"{cause}, in {some_of([each.file for each in paged])}"
        )
    if flat := [frame for frame in frames if _has_low_contrast(frame, settings)]:
        ends = [end for frame in frames for end in frame.probe.traits.values or ()]
        low, high = _rounded(min(ends), max(ends))
        cause = (
            f"{counted(len(flat), 'frame')} of more than 8 bits would have almost no contrast. "
            f"The session's values run from {low:g} to {high:g}"
        )
        remedy = (
            f"Set the range that the device uses in session.toml, such as pixel_range = [{low:g}, {high:g}], "
            'or "auto" to stretch each frame.'
        )
        findings.add(Code.FLAT_FRAME, flat[0].file, cause, remedy=remedy)


def mask_like_folders(frames: Sequence[Frame]) -> dict[str, str]:
    """Map each folder in which most images look like masks to the first such image."""
    folders = defaultdict(list)
    for frame in frames:
        folders[dirname(frame.file)].append(frame)
    found = {
        folder: [each for each in all_ if each.probe.traits.is_like_a_mask]
        for folder, all_ in folders.items()
    }
    return {folder: masks[0].file for folder, masks in found.items() if 2 * len(masks) > len(folders[folder])}


def _has_low_contrast(frame: Frame, settings: ReaderSettings) -> bool:
    traits, chosen = frame.probe.traits, range_of(frame, settings)
    if traits.values is None or traits.full_range is None or traits.values[0] == traits.values[1]:
        return False
    (low, high), (black, white) = traits.values, chosen or traits.full_range
    shown = min(high, white) - max(low, black)
    min_levels = _MIN_LEVELS_IF_SET if chosen else _MIN_LEVELS
    return 255 * shown / (white - black) < min_levels or (not chosen and 2 * shown < high - low)


def _rounded(low: float, high: float) -> PixelRange:
    """Round the range outwards, to a step of at most a hundredth of its width."""
    step = 10.0 ** math.floor(math.log10(high - low) - 2)
    return math.floor(low / step) * step, math.ceil(high / step) * step
