from dataclasses import replace

import polars as pl
import pytest

from edgefirst_assets.schema.columns import FINDINGS
from edgefirst_assets_tests.report.scenes import AWKWARD, regression


@pytest.fixture(scope="session")
def blocked(tmp_path_factory):
    return regression(tasks=("box", "mask")).contents(tmp_path_factory.mktemp("blocked"))


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """Markup in every place where users' text can stand, and a failed session."""
    contents = regression(AWKWARD, sessions=(AWKWARD, "b", "c")).contents(tmp_path_factory.mktemp("awkward"))
    failed = replace(contents.sessions[0], name=f"z {AWKWARD}", state="failed", reason=AWKWARD)
    finding = dict.fromkeys(("session", "file", "code", "cause", "remedy"), AWKWARD) | {"severity": "error"}
    return replace(
        contents,
        sessions=[*contents.sessions, replace(failed, annotations=None, predictions={})],
        findings=pl.DataFrame([finding], FINDINGS),
        incomplete=[AWKWARD],
        warnings=[AWKWARD],
    )
