"""The two requests that we make of S3: list and get."""

import functools
import os
import stat
from collections.abc import Iterator
from typing import Any

from edgefirst_assets.errors import BucketError, MissingExtraError, SessionChangedError, without_credentials

SCHEME = "s3://"
CONNECTIONS = 16
DEVICE = -1  # in an object's status. No disk has it

_ATTEMPTS = 6  # of a request, over about 15 seconds
_BODY_ATTEMPTS = 4
_PART_BYTES = 16 << 20
_CREDENTIALS = ("AWS_SESSION_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID")


def status_of(size: int, seconds: float, version: int, *, is_folder: bool = False) -> os.stat_result:
    """An object's version takes the place of a file's inode, so that signatures work for both."""
    mode, nanoseconds = stat.S_IFDIR if is_folder else stat.S_IFREG, round(seconds * 1000) * 1_000_000
    times = {"st_mtime": seconds, "st_ctime": seconds, "st_mtime_ns": nanoseconds, "st_ctime_ns": nanoseconds}
    return os.stat_result((mode, version, DEVICE, 1, 0, 0, size, 0, int(seconds), int(seconds)), times)


def list_objects(folder: str, *, is_deep: bool) -> dict[str, os.stat_result | None]:
    """By the rest of each key. The name of a folder ends in `/`, or is empty for this one's own marker.

    It asks page by page, because fsspec's own listings take some failures for an empty folder.
    """
    bucket, _, prefix = f"{folder}/".removeprefix(SCHEME).partition("/")
    request = {"Bucket": bucket, "Prefix": prefix} | ({} if is_deep else {"Delimiter": "/"})
    found: dict[str, os.stat_result | None] = {}
    while True:
        page = _call("list_objects_v2", folder, request)
        found |= {each["Prefix"].removeprefix(prefix): None for each in page.get("CommonPrefixes", ())}
        for each in page.get("Contents", ()):
            status = status_of(each["Size"], each["LastModified"].timestamp(), _version(each))
            found[each["Key"].removeprefix(prefix)] = status
        if not page["IsTruncated"]:
            return found
        request["ContinuationToken"] = page["NextContinuationToken"]


def parts_of(url: str, status: os.stat_result) -> Iterator[bytes]:
    """The content of an object, if it is still the version that was listed."""
    for start in range(0, status.st_size, _PART_BYTES):
        yield _part(url, status, start, min(start + _PART_BYTES, status.st_size))


def _part(url: str, status: os.stat_result, start: int, end: int) -> bytes:
    bucket, _, key = url.removeprefix(SCHEME).partition("/")
    request = {"Bucket": bucket, "Key": key}
    if end - start < status.st_size:
        request["Range"] = f"bytes={start}-{end - 1}"
    for _attempt in range(_BODY_ATTEMPTS):  # boto tries again only until the answer begins
        answer = _call("get_object", url, request)
        if _version(answer) != status.st_ino:
            _file_system().loop.call_soon_threadsafe(answer["Body"].close)
            raise _changed(url)
        try:
            return _body_of(answer)
        except Exception as error:  # aiohttp's and boto's have no common base
            cause = error
    raise _refused(url, cause) from None


def _body_of(answer: dict[str, Any]) -> bytes:
    from fsspec.asyn import sync

    content: bytes = sync(_file_system().loop, answer["Body"].read)
    return content


def _call(operation: str, url: str, request: dict[str, str]) -> dict[str, Any]:
    """Never raises OSError, which readers would take for the fault of one file, and go on without it."""
    try:
        answer: dict[str, Any] = _file_system().call_s3(operation, **request)
    except ImportError as error:
        raise MissingExtraError(f"Reading {url}", "s3") from error
    except Exception as error:
        code = getattr(error.__cause__, "response", None) or {}
        if "Key" in request and code.get("Error", {}).get("Code") in ("NoSuchKey", "InvalidRange"):
            raise _changed(url) from error
        raise _refused(url, error) from None
    return answer


@functools.cache
def _file_system() -> Any:
    import s3fs

    retries = {} if "AWS_MAX_ATTEMPTS" in os.environ else {"total_max_attempts": _ATTEMPTS}
    settings = {"max_pool_connections": CONNECTIONS, "retries": {"mode": "standard", **retries}}
    file_system = s3fs.S3FileSystem(config_kwargs=settings, skip_instance_cache=True)
    file_system.retries = 1  # its own attempts would multiply boto's
    return file_system


def _version(answer: dict[str, Any]) -> int:
    return int.from_bytes(answer["ETag"].strip('"').encode())


def _changed(url: str) -> SessionChangedError:
    return SessionChangedError(f"{url} changed while it was being read. Run again.")


def _refused(url: str, error: Exception) -> BucketError:
    """Raise it from None, since the library's own error may quote the credentials."""
    cause = without_credentials(str(error).rstrip(".")) or type(error).__name__
    # A malformed key or token is quoted in the complaint about its header.
    cause = "a credential has a character that no request can hold" if "header" in cause.lower() else cause
    for name in _CREDENTIALS:
        cause = cause.replace(value, f"${name}") if (value := os.environ.get(name, "").strip()) else cause
    return BucketError(
        f"{url} cannot be read: {cause}. Check the address, "
        "the credentials and AWS_ENDPOINT_URL, then run again. Stored results are untouched."
    )
