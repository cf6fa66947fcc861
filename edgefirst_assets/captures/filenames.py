"""What a file is, going by its name. Paths here are relative, with `/` between their parts."""

import re
import unicodedata
from posixpath import basename, splitext

SETTINGS_NAME = "session.toml"
LMDB_NAME = "data.mdb"

# Those that cannot be decoded are listed too, so that they get a finding and are not passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".pnm", ".gif"}
    | {".heic", ".heif", ".avif", ".jxl", ".jp2", ".dng"}
)
RECORDING_SUFFIXES = frozenset(
    {".mcap", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".h264", ".h265"}
)
TABLE_SUFFIXES = frozenset({".arrow", ".ipc", ".feather", ".parquet"})
NAMES_SUFFIXES = frozenset({".names", ".labels"})
LABEL_SUFFIXES = TABLE_SUFFIXES | NAMES_SUFFIXES | {".json", ".txt", ".yaml", ".yml", ".xml", ".csv", ".tsv"}

_LEFT_BY_SYSTEMS = frozenset(
    {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"}
    | {"lost+found", "@eadir", "#recycle", "icon\r"}
)
_SAYS_LABELS = re.compile(r"label|annot|instances|truth|(^|[\W_])(gt|coco|boxes)([\W_]|$)", re.IGNORECASE)
_LIKE_LABELS = re.compile(
    r"\.(nd|geo)?json|\.(csv|tsv|xml|arrow|parquet|xlsx?|ods|tfrecord)|\.txt.", re.IGNORECASE
)
_OTHER_SENSORS = (".mask", ".depth", ".radar", ".lidar")
_NUMBERED = re.compile(r"(.+)_([0-9]{1,9})", re.DOTALL)


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LEFT_BY_SYSTEMS


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def printable(path: str) -> str:
    """The path with any bytes that are not UTF-8 spelt out, so that a table can hold it."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def suffix_of(path: str) -> str:
    return splitext(path)[1].lower()


def without_suffix(path: str) -> str:
    return splitext(path)[0]


def stem_of(path: str) -> str:
    """The name of the frame that an image's path, or a label's reference to one, stands for."""
    name = basename(path)
    if suffix_of(name) in IMAGE_SUFFIXES:
        name = without_suffix(name)
    return composed(name.removesuffix(".camera"))


def is_other_sensor(path: str) -> bool:
    return path.lower().endswith(_OTHER_SENSORS)


def is_image(path: str) -> bool:
    return suffix_of(path) in IMAGE_SUFFIXES and not is_other_sensor(without_suffix(path))


def is_recording(path: str) -> bool:
    return suffix_of(path) in RECORDING_SUFFIXES


def is_archive(path: str) -> bool:
    return suffix_of(path) == ".zip"


def is_lmdb(path: str) -> bool:
    return basename(path) == LMDB_NAME


def holds_frames(path: str) -> bool:
    return is_image(path) or is_recording(path) or is_archive(path) or is_lmdb(path)


def holds_labels(path: str) -> bool:
    return suffix_of(path) in LABEL_SUFFIXES or path.lower().endswith(".mask.png")


def names_labels(path: str) -> bool:
    return bool(_SAYS_LABELS.search(path))


def is_stray(path: str) -> bool:
    """No reader opens it, and yet it may be labels: `labels.jsonl`, `day.json.bak`, `boxes.xlsx`."""
    if (
        holds_frames(path)
        or holds_labels(path)
        or suffix_of(path) in (*IMAGE_SUFFIXES, ".toml", ".cache", ".md")
    ):
        return False
    return names_labels(path) or bool(_LIKE_LABELS.search(basename(path)))


def sequence_of(stem: str) -> tuple[str, int] | None:
    """`s_001` may be frame 1 of the sequence `s`."""
    match = _NUMBERED.fullmatch(stem)
    return (match[1], int(match[2])) if match else None
