"""Call a function in a helper process, so that a model that crashes or hangs cannot take this one down."""

import contextlib
import functools
import importlib
import os
import pkgutil
import threading
from concurrent.futures import BrokenExecutor
from typing import Any

from edgefirst_assets.concurrency.processes import Worker
from edgefirst_assets.errors import EdgeFirstError, ModelCrashError, ModelError

_STARTING_SECONDS = 10  # allowed for imports, on top of the model's timeout
_IDLE_SECONDS = 10  # long enough to serve a project's models in turn

_lock = threading.Lock()


@functools.cache
def _helper(pid: int) -> Worker:
    """Return the helper process. It is cached by `pid`, since a fork must not use its parent's."""
    return Worker(idle_seconds=_IDLE_SECONDS)


def call_isolated(function: str, *arguments: object, seconds: float) -> Any:
    """Call `function`, which is written as module:name so that only the helper imports it.

    Raises ModelError or OSError.
    """
    with _lock:
        helper, is_usable = _helper(os.getpid()), False
        try:
            call = helper.submit(_call, function, *arguments)
            error = call.exception(seconds + _STARTING_SECONDS)
            is_usable = not isinstance(error, BrokenExecutor)
        except TimeoutError:
            raise ModelCrashError(
                f"it did not load and run on a test frame within {seconds:g} seconds. "
                "Export it again, or raise `timeout_seconds`."
            ) from None
        finally:
            if not is_usable:
                helper.stop()
                _helper.cache_clear()
    if isinstance(error, BrokenExecutor):
        raise ModelCrashError(
            f"its runtime crashed while loading it ({helper.cause_of_death()}). "
            "The file is probably damaged: export or copy it again."
        )
    if error is None or isinstance(error, OSError | EdgeFirstError):
        return call.result()
    raise ModelError(f"it cannot be loaded ({type(error).__name__}: {error}). Export or copy it again.")


def _call(function: str, *arguments: object) -> Any:
    return pkgutil.resolve_name(function)(*arguments)


def import_in_helper(module: str) -> None:
    """Start the helper process if need be, and have it import a module while this process goes on."""
    with _lock:
        _helper(os.getpid()).submit(try_import, module)


def try_import(module: str) -> None:
    with contextlib.suppress(Exception):  # the code that needs the module hits the error, and reports it
        importlib.import_module(module)


def take_helper() -> Worker:
    """Hand over the helper process, whose imports may be done already. The caller must stop it."""
    with _lock:
        helper = _helper(os.getpid())
        _helper.cache_clear()
    return helper
