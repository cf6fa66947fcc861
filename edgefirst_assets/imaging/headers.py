"""An image's size, orientation and completeness, without decoding its pixels."""

import contextlib
import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

MAX_PIXELS = 80_000_000  # 8K has 33 million
PNG_DEPTH = 24  # the byte offset of the bit depth in a PNG's header

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF")
_JPEG_END = b"\xff\xd9"
_TOO_LARGE = f"more than the limit of {MAX_PIXELS:,} pixels"


class ImageError(ValueError):
    """The bytes are not a valid image. The message completes a sentence that starts with the file's name."""


@dataclass(frozen=True)
class Header:
    size: tuple[int, int]  # width, height as stored
    orientation: int  # EXIF, 1 to 8


def upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation >= 5 else size


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ImageError(f"claims to be {width} x {height}, {_TOO_LARGE}")


@contextlib.contextmanager
def opened(content: bytes) -> Iterator[ImageFile.ImageFile]:
    """Open an image lazily and check its size. Any problem with the image raises ImageError."""
    if not content:
        raise ImageError("is empty")
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            check_size(*image.size)
            yield image
    except ImageError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageError(f"claims to have {_TOO_LARGE}") from error
    except UnidentifiedImageError as error:
        raise ImageError(f"is damaged, or its format is not one of {', '.join(_FORMATS)}") from error
    except (OSError, SyntaxError, ValueError, EOFError, TypeError, IndexError, struct.error) as error:
        raise ImageError(f"is cut off or damaged ({error})") from error


def read_header(content: bytes) -> Header:
    """Return the size and orientation. A truncated image raises ImageError, even if it would decode."""
    with opened(content) as image:
        header = Header(image.size, orientation_of(image))
        if not _is_whole(image, content):
            raise ImageError("is cut off before the end of its pixels")
        return header


def orientation_of(image: Image.Image) -> int:
    """Return the EXIF orientation to apply. It is 1 for a TIFF, which Pillow rotates and sizes itself."""
    exif = Image.Exif()
    # Cameras write broken EXIF with valid pixels, and viewers show such images as stored.
    with contextlib.suppress(SyntaxError, ValueError, TypeError, OSError, struct.error):
        if image.format != "TIFF" and "exif" in image.info:
            exif.load(image.info["exif"])
            if (orientation := exif.get(ExifTags.Base.Orientation)) in range(1, 9):
                return int(orientation or 1)
    return 1


def _is_whole(image: ImageFile.ImageFile, content: bytes) -> bool:
    if image.format in ("JPEG", "MPO"):
        # Pillow stops reading at the first scan, past any thumbnail with an end marker of its own.
        scan = image.fp.tell() if image.fp else 0
        if content.endswith(_JPEG_END) and len(content) - len(_JPEG_END) > scan:
            return True
        return content.find(_JPEG_END, scan) >= 0
    if image.format == "PNG":
        image.verify()
    else:
        image.load()  # The rarer formats have no end marker or checksum, so decode them.
    return True
