"""Errors that a user can fix. Each message names the file and the remedy, and needs no traceback."""

import os
import re

OUT_OF_MEMORY = "The memory ran out. Split large sessions, lower `workers`, or give the program more memory."


class EdgeFirstError(Exception):
    """Base of every error that is the input's fault and not the program's."""


class ConfigError(EdgeFirstError):
    """The config file or the call is wrong."""


class UnknownMetricError(ConfigError, KeyError):
    """The results have no metric of that name."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes


class SessionError(EdgeFirstError):
    """A session cannot be used until its content changes."""


class SessionChangedError(EdgeFirstError):
    """A session changed while it was being read, so another try may succeed."""


class ModelError(EdgeFirstError):
    """A model, or the predictions imported in its place, cannot be used."""


class ModelCrashError(ModelError):
    """A model crashed its runtime, or did not answer in time."""


class BoardError(ModelError):
    """A model's `runner` does not reach its board, or keeps losing it."""


class BoardChangedError(EdgeFirstError):
    """A board has changed since the run was planned, so another try may succeed."""


class BucketError(EdgeFirstError):
    """An object store did not answer or refused a request, so its contents are unknown."""


class PluginError(EdgeFirstError):
    """An installed plugin cannot be used."""


class StoreError(EdgeFirstError):
    """A stored output is missing, damaged or of a newer format."""


class DiskError(StoreError):
    """The disk refused a read or a write, so another try may succeed."""


class NewerFormatError(StoreError):
    """A later release wrote this file, so it must be neither read nor replaced."""


class MissingExtraError(EdgeFirstError):
    """An optional dependency is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(purpose, extra)  # keeping the arguments lets it be pickled between processes

    def __str__(self) -> str:
        purpose, extra = self.args
        return (
            f"{purpose} needs the '{extra}' extra. Install it from your checkout of edgefirst-assets "
            f"with: pip install '.[{extra}]'"
        )


def describe_error(error: BaseException) -> str:
    """Return the message of one of our errors, or the type and message of any other."""
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    return str(error) if isinstance(error, EdgeFirstError) else f"{type(error).__name__}: {error}"


def without_credentials(text: str) -> str:
    """Remove the user and password from any URL in `text`."""
    return re.sub(r"(?<=://)[^\s'\"]*@", "", text)


def require_posix(what: str) -> None:
    if os.name != "posix":
        raise ConfigError(f"{what} needs Linux or macOS. On Windows, run edgefirst-assets under WSL.")
