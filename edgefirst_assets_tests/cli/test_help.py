import shlex
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from edgefirst_assets.cli.app import app

ROOT = typer.main.get_command(app)
COMMANDS = {
    **{name: command for name, command in ROOT.commands.items() if name != "export"},
    **{f"export {name}": command for name, command in ROOT.commands["export"].commands.items()},
}


def help_of(name):
    return CliRunner().invoke(app, [*name.split(), "--help"]).output


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_shows_an_example_that_it_accepts(name):
    example = help_of(name).partition("Example:")[2].strip()
    assert f"{example} ".startswith(f"edgefirst-assets {name} ")
    COMMANDS[name].make_context(name, shlex.split(example)[1 + len(name.split()) :])


def test_every_command_is_listed_once_under_a_job_with_a_summary():
    sections = [part.splitlines() for part in help_of("").partition("--help ")[2].split("\n\n")[1:-1]]
    jobs = {heading: dict(line.split(maxsplit=1) for line in lines) for heading, *lines in sections}
    assert sorted(name for commands in jobs.values() for name in commands) == sorted(ROOT.commands)
    assert list(jobs["Find the cause:"]) == ["errors", "explore", "diagnose"]
    assert len(jobs) == 5


def test_starting_a_command_imports_no_array_library():
    program = "import sys, edgefirst_assets.cli; print(*{'numpy', 'polars', 'dagster'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""
