"""Classify files by name. Paths here are relative, with `/` between their parts."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path
from posixpath import basename, splitext

from edgefirst_assets.text.wording import words_of

SETTINGS_NAME = "session.toml"
LMDB_NAME = "data.mdb"

# Formats that cannot be decoded are listed too, so that they get a finding instead of being skipped.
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
RAW_SUFFIXES = frozenset(
    {".raw", ".yuv", ".nv12", ".nv21", ".yuyv", ".yuy2", ".uyvy", ".rgb", ".bgr", ".gray"}
)
TABLE_SUFFIXES = frozenset({".arrow", ".ipc", ".feather", ".parquet"})
NAMES_SUFFIXES = frozenset({".names", ".labels"})
LABEL_SUFFIXES = TABLE_SUFFIXES | NAMES_SUFFIXES | {".json", ".txt", ".yaml", ".yml", ".xml", ".csv", ".tsv"}
SIDECAR_SUFFIXES = LABEL_SUFFIXES | {".toml"}  # of the files that go with a recording of the same stem

# Documents, code, logs, other sensors' data, and files that cameras and training tools leave beside frames.
_HARMLESS_SUFFIXES = frozenset(
    {".toml", ".md", ".rst", ".pdf", ".html", ".htm", ".url", ".bib", ".cff", ".py", ".sh", ".ipynb", ".m"}
    | {".log", ".cache", ".cfg", ".conf", ".ini", ".md5", ".sha1", ".sha256", ".lock", ".dvc", ".xmp"}
    | {".pcd", ".ply", ".las", ".reflect", ".wav", ".mp3", ".flac", ".gpx", ".nmea", ".srt", ".thm", ".lrv"}
)
# These match whole names only: `camera.yaml` is a calibration, but `camera_2_boxes.yaml` could be anything.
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
_SYSTEM_FILES = frozenset(
    {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"}
    | {"lost+found", "@eadir", "#recycle", "icon\r"}
)
_OTHER_SENSORS = (".mask", ".depth", ".radar", ".lidar")
_TOOL_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
_NUMBERED = re.compile(r"(.+)_([0-9]{1,9})", re.DOTALL)

TRAIN = "train"
TRAIN_AND_VAL = "trainval"

_SPLIT = re.compile(r"(trainval|train|val|test)(?:ing|id|idation)?(?:list|set)?")
_FILLERS = re.compile(
    r"(obj|data|dataset|image|img|set|label|annotation|instance|list|split|file|coco|id|v"
    r"|aug|augmented|augmentation|extra|full|all|part|fold|batch|subset)s?"
)


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILES


def to_nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def printable(path: str) -> str:
    """Return the path with any non-UTF-8 bytes escaped, so that a table can hold it."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


@lru_cache(maxsize=1 << 14)  # every format calls this for every file
def suffix_of(path: str) -> str:
    return splitext(_unpacked(path))[1].lower()


def without_suffix(path: str) -> str:
    return splitext(_unpacked(path))[0]


def link_as(stem: Path, path: Path) -> None:
    """Create a symlink to `path`, named `stem` plus the suffixes that identify the file's format."""
    suffix = "" if path.is_dir() else suffix_of(path.name) + ".gz" * is_gzipped(path.name)
    stem.with_name(stem.name + suffix).symlink_to(path)


def is_gzipped(path: str) -> bool:
    """Return whether the path is a gzipped label file, which is decompressed on reading."""
    return path.endswith((".gz", ".GZ")) and splitext(path[:-3])[1].lower() in LABEL_SUFFIXES


def _unpacked(path: str) -> str:
    return path[:-3] if is_gzipped(path) else path


def stem_of(path: str) -> str:
    """Return the frame name for an image path, or for a label's reference to an image."""
    name = basename(path)
    if suffix_of(name) in IMAGE_SUFFIXES or is_raw_dump(name):
        name = without_suffix(name)
    return to_nfc(name.removesuffix(".camera"))


def without_tool_prefix(stem: str) -> str:
    """Remove the id that Label Studio puts before the name of an uploaded or downloaded file."""
    return _TOOL_PREFIX.sub("", stem)


def is_other_sensor(path: str) -> bool:
    return path.lower().endswith(_OTHER_SENSORS)


def is_image(path: str) -> bool:
    return suffix_of(path) in IMAGE_SUFFIXES and not is_other_sensor(without_suffix(path))


def is_raw_dump(path: str) -> bool:
    return suffix_of(path) in RAW_SUFFIXES


def is_calibration(path: str) -> bool:
    """Return whether the file is in a folder like KITTI's, with one camera calibration for each frame."""
    return "calib" in path.split("/")[:-1]


def is_recording(path: str) -> bool:
    return suffix_of(path) in RECORDING_SUFFIXES


def is_archive(path: str) -> bool:
    return suffix_of(path) == ".zip"


def is_lmdb(path: str) -> bool:
    return basename(path) == LMDB_NAME


def holds_frames(path: str) -> bool:
    return is_image(path) or is_recording(path) or is_raw_dump(path) or is_archive(path) or is_lmdb(path)


def holds_labels(path: str) -> bool:
    return suffix_of(path) in LABEL_SUFFIXES or path.lower().endswith(
        (".mask.png", ".data", "seqinfo.ini", "metadata.jsonl")
    )


def is_harmless(path: str) -> bool:
    """Return whether the file is known to hold neither frames nor labels."""
    is_named_so = (
        _HARMLESS_NAME.fullmatch(basename(path)) or _HARMLESS_PATH.search(path) or is_calibration(path)
    )
    return bool(is_named_so) or suffix_of(path) in _HARMLESS_SUFFIXES


def is_unknown(path: str) -> bool:
    """Return whether no reader opens the file, and it is not known to be harmless."""
    return not (
        holds_frames(path) or holds_labels(path) or suffix_of(path) in IMAGE_SUFFIXES or is_harmless(path)
    )


def sequence_of(stem: str) -> tuple[str, int] | None:
    """Split a stem such as `s_001` into the sequence `s` and the frame number 1, or return None."""
    match = _NUMBERED.fullmatch(stem)
    return (match[1], int(match[2])) if match else None


def unnamed_frame(stem: str) -> int | None:
    """Return the number in a stem such as `frame_000000`, which is how CVAT names any video's frames."""
    match = re.fullmatch(r"frame_([0-9]{1,9})", stem)
    return int(match[1]) if match else None


def is_split_name(name: str) -> bool:
    """Return whether the name is just that of a split, such as `Validation` or `train2017`."""
    words = words_of(name)
    return len(words) == 1 and bool(_SPLIT.fullmatch(words[0]))


def split_in(name: str) -> str | None:
    """Return the split in a name: `train`, `trainval`, `val`, `test` or None.

    `instances_val2017` names a split, but `train_yard` does not.
    """
    words = [word for word in words_of(name) if not _FILLERS.fullmatch(word)]
    found = [match[1] for word in words if (match := _SPLIT.fullmatch(word))]
    if found == [TRAIN, "val"]:
        return TRAIN_AND_VAL
    return found[0] if len(found) == 1 and _SPLIT.fullmatch(words[-1]) else None
