"""What a file is, going by its name. Paths here are relative, with `/` between their parts."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path
from posixpath import basename, splitext

from edgefirst_assets.text.wording import words_of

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
SIDECAR_SUFFIXES = LABEL_SUFFIXES | {".toml"}  # of the files that go with a recording of the same stem

# Documents, code, logs, other sensors' data, and what cameras and trainers leave beside frames.
_HARMLESS_SUFFIXES = frozenset(
    {".toml", ".md", ".rst", ".pdf", ".html", ".htm", ".url", ".bib", ".cff", ".py", ".sh", ".ipynb", ".m"}
    | {".log", ".cache", ".cfg", ".conf", ".ini", ".md5", ".sha1", ".sha256", ".lock", ".dvc", ".xmp"}
    | {".pcd", ".ply", ".las", ".reflect", ".wav", ".mp3", ".flac", ".gpx", ".nmea", ".srt", ".thm", ".lrv"}
)
# Whole names only. `camera.yaml` is a calibration, but `camera_2_boxes.yaml` could be anything.
_HARMLESS_NAME = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog)([._ -].*)?|lock\.mdb|_?(ready|done|success)"
    r"|(notes|requirements|wnids|words|checksums|(md5|sha1|sha256)sums)(\.txt)?"
    r"|(gps|gnss|imu|odom|odometry|timestamps|times)[_-]?[0-9]*\.(csv|tsv|txt|json|jsonl)"
    r"|(calib|calibration|camera_info|intrinsics|extrinsics)[_-]?[0-9]*\.(txt|json|xml|ya?ml)"
    r"|(camera|metadata|args)\.ya?ml",
    re.IGNORECASE,
)
# The public detections of a MOTChallenge sequence, and VOC's lists of images.
_HARMLESS_PATH = re.compile(r"(^|/)(det/det\.txt$|ImageSets/)", re.IGNORECASE)
_LEFT_BY_SYSTEMS = frozenset(
    {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"}
    | {"lost+found", "@eadir", "#recycle", "icon\r"}
)
_OTHER_SENSORS = (".mask", ".depth", ".radar", ".lidar")
_NUMBERED = re.compile(r"(.+)_([0-9]{1,9})", re.DOTALL)

TRAIN = "train"
TRAIN_AND_VAL = "trainval"

_SPLIT = re.compile(r"(trainval|train|val|test)(?:ing|id|idation)?(?:list|set)?")
_FILLERS = re.compile(
    r"(obj|data|dataset|image|img|set|label|annotation|instance|list|split|file|coco|id|v"
    r"|aug|augmented|augmentation|extra|full|all|part|fold|batch|subset)s?"
)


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


def is_harmless(path: str) -> bool:
    """Return whether the file is known to hold neither frames nor labels."""
    is_named_so = _HARMLESS_NAME.fullmatch(basename(path)) or _HARMLESS_PATH.search(path)
    return bool(is_named_so) or suffix_of(path) in _HARMLESS_SUFFIXES


def is_unknown(path: str) -> bool:
    """Return whether no reader opens the file, and it is not known to be harmless."""
    return not (
        holds_frames(path) or holds_labels(path) or suffix_of(path) in IMAGE_SUFFIXES or is_harmless(path)
    )


def sequence_of(stem: str) -> tuple[str, int] | None:
    """`s_001` may be frame 1 of the sequence `s`."""
    match = _NUMBERED.fullmatch(stem)
    return (match[1], int(match[2])) if match else None


def unnamed_frame(stem: str) -> int | None:
    """CVAT calls a video's first frame `frame_000000`, whatever the video's name."""
    match = re.fullmatch(r"frame_([0-9]{1,9})", stem)
    return int(match[1]) if match else None


def is_split_name(name: str) -> bool:
    """Such as `Validation` or `train2017`."""
    words = words_of(name)
    return len(words) == 1 and bool(_SPLIT.fullmatch(words[0]))


def split_in(name: str) -> str | None:
    """`train`, `trainval`, `val` or `test`, from a name like `instances_val2017` but not `train_yard`."""
    words = [word for word in words_of(name) if not _FILLERS.fullmatch(word)]
    found = [match[1] for word in words if (match := _SPLIT.fullmatch(word))]
    if found == [TRAIN, "val"]:
        return TRAIN_AND_VAL
    return found[0] if len(found) == 1 and _SPLIT.fullmatch(words[-1]) else None
