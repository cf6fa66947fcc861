"""The two S3 requests that the package makes: list and get."""

import functools
import os
import stat
from collections.abc import Iterator
from typing import Any

from edgefirst_assets.errors import BucketError, MissingExtraError, SessionChangedError, without_credentials

SCHEME = "s3://"
CONNECTIONS = 16
DEVICE = -1  # the `st_dev` of every object, which no disk has

_ATTEMPTS = 6  # of a request, over about 15 seconds
_BODY_ATTEMPTS = 4
_PART_BYTES = 16 << 20
_CREDENTIALS = ("AWS_SESSION_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID")
_USUAL_REMEDY = "Check the address, the credentials and AWS_ENDPOINT_URL"
_REMEDIES = {
    "NoCredentialsError": "Give credentials or, for a public bucket, set AWS_NO_SIGN_REQUEST=YES",
    "AccessDenied": f"{_USUAL_REMEDY}. If the requester pays, set AWS_REQUEST_PAYER=requester",
    "InvalidObjectState": "It is archived in Glacier. Restore it with `aws s3api restore-object`",
}


def status_of(size: int, seconds: float, version: int, *, is_folder: bool = False) -> os.stat_result:
    """Build a stat result whose inode is the object's version, so that file signatures work on objects."""
    mode, nanoseconds = stat.S_IFDIR if is_folder else stat.S_IFREG, round(seconds * 1000) * 1_000_000
    times = {"st_mtime": seconds, "st_ctime": seconds, "st_mtime_ns": nanoseconds, "st_ctime_ns": nanoseconds}
    return os.stat_result((mode, version, DEVICE, 1, 0, 0, size, 0, int(seconds), int(seconds)), times)


def list_objects(folder: str, *, is_deep: bool) -> dict[str, os.stat_result | None]:
    """Return the status of each object, keyed by its path relative to `folder`.

    A subfolder's key ends in `/`, and the folder's own marker has an empty key. Pages are requested directly,
    because fsspec's listings mistake some failures for an empty folder.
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
    """Yield an object's content in parts. Raise SessionChangedError if it is not the listed version."""
    for start in range(0, status.st_size, _PART_BYTES):
        yield _part(url, status, start, min(start + _PART_BYTES, status.st_size))


def _part(url: str, status: os.stat_result, start: int, end: int) -> bytes:
    bucket, _, key = url.removeprefix(SCHEME).partition("/")
    request = {"Bucket": bucket, "Key": key}
    if end - start < status.st_size:
        request["Range"] = f"bytes={start}-{end - 1}"
    for _attempt in range(_BODY_ATTEMPTS):  # boto retries only until the response begins
        response = _call("get_object", url, request)
        if _version(response) != status.st_ino:
            _file_system().loop.call_soon_threadsafe(response["Body"].close)
            raise _changed(url)
        try:
            return _body_of(response)
        except Exception as error:  # aiohttp's and boto's errors have no common base class
            cause = error
    raise _bucket_error(url, cause) from None


def _body_of(response: dict[str, Any]) -> bytes:
    from fsspec.asyn import sync

    content: bytes = sync(_file_system().loop, response["Body"].read)
    return content


def _call(operation: str, url: str, request: dict[str, str]) -> dict[str, Any]:
    """Make one request. Never raise OSError, which readers would blame on one file and then skip it."""
    try:
        response: dict[str, Any] = _file_system().call_s3(operation, **request, **_payer())
    except ImportError as error:
        raise MissingExtraError(f"Reading {url}", "s3") from error
    except Exception as error:
        code = (getattr(error.__cause__, "response", None) or {}).get("Error", {}).get("Code")
        if "Key" in request and code in ("NoSuchKey", "InvalidRange"):
            raise _changed(url) from error
        raise _bucket_error(url, error, _REMEDIES.get(code or type(error).__name__, _USUAL_REMEDY)) from None
    return response


@functools.cache
def _file_system() -> Any:
    import s3fs

    retries = {} if "AWS_MAX_ATTEMPTS" in os.environ else {"total_max_attempts": _ATTEMPTS}
    settings = {"max_pool_connections": CONNECTIONS, "retries": {"mode": "standard", **retries}}
    file_system = s3fs.S3FileSystem(
        anon=os.environ.get("AWS_NO_SIGN_REQUEST", "").lower() in ("yes", "true", "1"),
        config_kwargs=settings,
        skip_instance_cache=True,
    )
    file_system.retries = 1  # its own attempts would multiply boto's
    return file_system


def _payer() -> dict[str, str]:
    pays = os.environ.get("AWS_REQUEST_PAYER", "").lower() == "requester"
    return {"RequestPayer": "requester"} if pays else {}


def _version(response: dict[str, Any]) -> int:
    return int.from_bytes(response["ETag"].strip('"').encode())


def _changed(url: str) -> SessionChangedError:
    return SessionChangedError(f"{url} changed while it was being read. Run again.")


def _bucket_error(url: str, error: Exception, remedy: str = _USUAL_REMEDY) -> BucketError:
    """Build an error without credentials. Raise it `from None`, since the library's error may quote them."""
    cause = without_credentials(str(error).rstrip(".")) or type(error).__name__
    # The error about an invalid header quotes the malformed key or token.
    cause = (
        "a credential has a character that is invalid in a request" if "header" in cause.lower() else cause
    )
    for name in _CREDENTIALS:
        cause = cause.replace(value, f"${name}") if (value := os.environ.get(name, "").strip()) else cause
    return BucketError(
        f"{url} cannot be read: {cause}. {remedy}, then run again. Stored results are untouched."
    )
