"""Run the user's own converter."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from edgefirst_assets.config import ConvertConfig
from edgefirst_assets.errors import ModelError, require_posix
from edgefirst_assets.models.boards.link import printable, without_arguments

_LAST_LINES, _LINE_LENGTH, _LAST_BYTES = 12, 300, 100_000


def run_converter(config: ConvertConfig, paths: Mapping[str, Path], folder: Path) -> None:
    """Run the command in `folder`, and raise unless it writes its target. `paths` fill its placeholders."""
    require_posix("`convert`")
    placeholder = re.compile(rf"\{{({'|'.join(paths)})\}}")
    command = [placeholder.sub(lambda found: str(paths[found[1]]), word) for word in config.command]
    with tempfile.TemporaryFile() as log:
        problem = _run(command, folder, log.fileno(), config.timeout_seconds)
        if problem is None and not paths["target"].is_file():
            problem = "wrote no file at {target}. Make it write the model there"
        if problem is None:
            return
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LAST_BYTES))
        output = log.read().decode(errors="replace")
    # An argument may be a licence key. Files and placeholders are no secret.
    files = config.files_in(folder)
    secrets = ["" if placeholder.search(word) or word in files else word for word in config.command]
    lines = without_arguments(output, secrets).splitlines()
    lines = [printable(line[-_LINE_LENGTH:]) for line in lines if line.strip()]
    last = "\n".join(["Its last lines:", *lines[-_LAST_LINES:]]) if lines else "It printed nothing."
    raise ModelError(f"{Path(command[0]).name} {problem}. Any earlier model is kept. {last}")


def _run(command: list[str], folder: Path, log: int, seconds: float) -> str | None:
    """Return what went wrong, or None."""
    try:
        # In its own process session it cannot prompt, and is killed with its children.
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    except OSError as error:
        return f"cannot be started: {error.strerror}. Check `convert.command`, and that it is executable"
    try:
        code = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return (
            f"did not finish within {seconds:g} seconds. Raise `convert.timeout_seconds` if it is that slow"
        )
    finally:
        if process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    return f"failed with exit code {code}" if code else None
