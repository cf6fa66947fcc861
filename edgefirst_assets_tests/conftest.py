import os
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that import ONNX Runtime themselves

SHARED = Path(os.environ.get("EDGEFIRST_ASSETS_SHARED", Path(__file__).parents[2] / "shared"))


def unavailable(reason):
    """Skip a test that lacks something, unless every test is required to run."""
    if os.environ.get("EDGEFIRST_ASSETS_REQUIRE_ALL"):
        pytest.fail(f"{reason}, and EDGEFIRST_ASSETS_REQUIRE_ALL forbids skipping")
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of real images and models, whose licences keep them out of the repository."""
    if not (SHARED / "data").is_dir():
        unavailable(f"the reference data and models are not in {SHARED}")
    return SHARED


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    monkeypatch.delenv("EDGEFIRST_ASSETS_CONFIG", raising=False)
    monkeypatch.delenv("EDGEFIRST_ASSETS_SET", raising=False)
    monkeypatch.delenv("EDGEFIRST_ASSETS_EXPLORER_URL", raising=False)
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")


@pytest.fixture
def toy(tmp_path):
    from edgefirst_assets_tests.toy import Toy

    return Toy(tmp_path / "project")


@pytest.fixture
def no_report(monkeypatch):
    """Drawing the report takes longer than all the rest of a toy run, and has tests of its own."""
    from edgefirst_assets.pipeline.validation import builder as validating

    monkeypatch.setattr(validating, "render_html", lambda contents: "")
    monkeypatch.setattr(validating, "drop_for_report", lambda *_: None)
    monkeypatch.setattr(validating, "curves_markdown", lambda validation: "")


@pytest.fixture
def rivals(toy):
    """Three sessions, on which `twin` ships against `toy`. `blind` sees no dogs."""
    from edgefirst_assets_tests.toy import MODEL, TWIN, gate, write_detector

    write_detector(toy.folder / "blind.onnx", channels=(0, 2))
    write_detector(toy.folder / "twin.onnx")
    for name in "abc":
        toy.add_session(name, frames=6)
    toy.configure(models=MODEL + TWIN + gate("twin"))
    return toy


@pytest.fixture
def command(monkeypatch, capsys):
    """A command in this process. Returns its exit code and all that it printed."""
    from edgefirst_assets.cli import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["edgefirst-assets", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending, mock.patch.dict(os.environ):  # `--set` sets a variable
            main()
        printed = capsys.readouterr()
        return ending.value.code or 0, printed.out + (printed.err if ending.value.code else "")

    return call
