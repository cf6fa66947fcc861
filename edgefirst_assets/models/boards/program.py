"""The single-file program that a board is sent."""

from importlib.util import find_spec
from pathlib import Path

_PORTABLE = "edgefirst_assets.models.runtimes.portable"
_BEFORE_THE_ENGINE = (
    "edgefirst_assets.errors",
    "edgefirst_assets.processor",
    f"{_PORTABLE}.engine",
    f"{_PORTABLE}.wire",
    f"{_PORTABLE}.server",
)
# Python's prompt would go on after an error, and take our requests for code.
_PROGRAM = """\
import sys
sys.path[:] = filter(None, sys.path)  # or a file in the working directory could shadow a module
import os, traceback, types
try:
    if sys.version_info < (3, 8):
        raise RuntimeError("this is Python " + sys.version.split()[0])
    for name, source in {sources!a}:
        sys.modules[name] = types.ModuleType(name)
        exec(compile(source, name, "exec"), vars(sys.modules[name]))
    sys.modules[{server!a}].serve(getattr(sys.modules[{module!a}], {engine!a}), {patience:d})
except BaseException:
    traceback.print_exc()
    sys.stderr.flush()
    os._exit(1)
os._exit(0)
"""

# `-c` would need quoting for ssh and none for docker, and `-` would read the requests too.
PYTHON_FLAGS = ("-q", "-i")


def program_line(engine_class: str, patience: int) -> bytes:
    """As one line for Python's prompt."""
    module, _, engine = engine_class.partition(":")
    sources = [(name, _source_of(name)) for name in (*_BEFORE_THE_ENGINE, module)]
    program = _PROGRAM.format(
        sources=sources, server=f"{_PORTABLE}.server", module=module, engine=engine, patience=patience
    )
    return f"exec({program!a})\n".encode()


def _source_of(module: str) -> str:
    """Without importing it, since this machine may lack the engine's library."""
    spec = find_spec(module)
    assert spec and spec.origin
    return Path(spec.origin).read_text(encoding="utf-8")
