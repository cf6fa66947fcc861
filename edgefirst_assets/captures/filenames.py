"""What a file is, going by its name. Paths here are relative, with `/` between their parts."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path
from posixpath import basename, splitext

SETTINGS_NAME = "session.toml"
LMDB_NAME = "data.mdb"

# Those that cannot be decoded are listed too, so that they get a finding and are not passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".pnm", ".gif"}
    | {".heic", ".heif", ".avif", ".jxl", ".jp2", ".dng"}
)
MESSAGE_SUFFIXES = frozenset({".mcap", ".bag", ".db3"})
RECORDING_SUFFIXES = MESSAGE_SUFFIXES | {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mj2", ".mkv", ".webm", ".avi", ".divx"),
    *(".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".m1v", ".m2v", ".vob", ".mod", ".tod", ".flv"),
    *(".wmv", ".asf", ".wtv", ".ogv", ".mxf", ".gxf", ".nut", ".dv", ".rm", ".rmvb", ".dav", ".y4m"),
    *(".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".h263", ".ivf", ".obu", ".mjpeg", ".mjpg"),
}
TABLE_SUFFIXES = frozenset({".arrow", ".ipc", ".feather", ".parquet"})
NAMES_SUFFIXES = frozenset({".names", ".labels"})
LABEL_SUFFIXES = TABLE_SUFFIXES | NAMES_SUFFIXES | {".json", ".txt", ".yaml", ".yml", ".xml", ".csv", ".tsv"}

# Documents, code, logs, other sensors' data, and what cameras and trainers leave beside frames.
_HARMLESS_SUFFIXES = frozenset(
    {".toml", ".md", ".rst", ".pdf", ".html", ".htm", ".url", ".bib", ".cff", ".py", ".sh", ".ipynb", ".m"}
    | {".log", ".cache", ".cfg", ".conf", ".ini", ".md5", ".sha1", ".sha256", ".lock", ".dvc", ".xmp"}
    | {".pcd", ".ply", ".las", ".reflect", ".wav", ".mp3", ".flac", ".gpx", ".nmea", ".srt", ".thm", ".lrv"}
)
_HARMLESS_NAME = re.compile(
    r"readme|licen[cs]e|copying|notice|changelog|lock\.mdb|_?(ready|done|success)$", re.I
)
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


@lru_cache(maxsize=1 << 14)  # each format asks about each file
def suffix_of(path: str) -> str:
    return splitext(_unpacked(path))[1].lower()


def without_suffix(path: str) -> str:
    return splitext(_unpacked(path))[0]


def link_as(stem: Path, path: Path) -> None:
    """Give a file or a folder another stem, by a link that keeps the suffixes that tell its format."""
    suffix = "" if path.is_dir() else suffix_of(path.name) + ".gz" * is_gzipped(path.name)
    stem.with_name(stem.name + suffix).symlink_to(path)


def is_gzipped(path: str) -> bool:
    """A label file that is read as if it were unpacked."""
    return path.endswith((".gz", ".GZ")) and splitext(path[:-3])[1].lower() in LABEL_SUFFIXES


def _unpacked(path: str) -> str:
    return path[:-3] if is_gzipped(path) else path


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
    return suffix_of(path) in LABEL_SUFFIXES or path.lower().endswith((".mask.png", ".data", "seqinfo.ini"))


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


def is_unknown(path: str) -> bool:
    """Neither frames nor labels of a kind that is read, and not known to be harmless."""
    if holds_frames(path) or holds_labels(path) or suffix_of(path) in IMAGE_SUFFIXES:
        return False
    return suffix_of(path) not in _HARMLESS_SUFFIXES and not _HARMLESS_NAME.match(basename(path))


def sequence_of(stem: str) -> tuple[str, int] | None:
    """`s_001` may be frame 1 of the sequence `s`."""
    match = _NUMBERED.fullmatch(stem)
    return (match[1], int(match[2])) if match else None


def unnamed_frame(stem: str) -> int | None:
    """CVAT calls a video's first frame `frame_000000`, whatever the video's name."""
    match = re.fullmatch(r"frame_([0-9]{1,9})", stem)
    return int(match[1]) if match else None
