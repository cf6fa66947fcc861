"""Drift and suspects in the explorer, the report and Dagster."""

import dagster as dg
import pytest

from edgefirst_assets import build_definitions
from edgefirst_assets_tests.explorer.conftest import exploring, links
from edgefirst_assets_tests.insight.conftest import Footage
from edgefirst_assets_tests.insight.test_rules import AGREE
from edgefirst_assets_tests.insight.test_suspects import plant

NAME = "<b>night&"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Footage(tmp_path_factory.mktemp("pages") / "project")
    project.edit_labels("b", plant)
    project.add_raw(NAME)
    project.edit_results(
        "new", lambda rows: [row for row in rows if row["file_name"] != "f7.png"][::2], [NAME]
    )
    project.gate(AGREE.replace("0.9", "0.99"))
    assert project.verdict() == "block"
    return project


@pytest.mark.slow
def test_a_failed_rule_leads_to_the_frames_on_which_the_models_differ(project):
    with exploring(project.config) as client:
        front = client.get("/").text
        line = "Session <code>&lt;b&gt;night&amp;</code> differs from the labelled sessions: less agreement."
        assert line in front
        worst = client.get(dict(links(front))["Its worst sessions"]).text
        name, address = next(link for link in links(worst) if link[1].startswith("/session?"))
        page = client.get(address).text
        assert name == NAME and NAME not in page and "Less agreement" in page
        words, frame = next(link for link in links(page) if link[1].startswith("/frame"))
        assert words.split() == ["f7", "disagreement", "3"]
        assert client.get(frame).status_code == 200
        assert client.get("/profiles?by=reasons").status_code == 400


def test_suspects_are_pictured_filtered_and_downloaded(project):
    with exploring(project.config) as client:
        likely = client.get("/suspects").text
        assert "3 suspect labels" in likely and "3 labels look wrong" in client.get("/").text
        assert likely.count("suspects --accept") == likely.count("suspects --dismiss") == 3
        page = client.get("/suspects?all=1").text
        assert "4 suspect labels" in page and page.count("data:image/jpeg") == 4
        one = client.get("/suspects?kind=wrong_class&session=").text
        assert "dog, or cat?" in one and one.count("data:image/jpeg") == 1
        assert len(client.get(dict(links(one))["Download CSV"]).text.splitlines()) == 2


def test_the_report_pictures_the_suspects_that_the_verdict_counts(project):
    report = (project.store / "validation_metrics/report.html").read_text()
    section = report.split('<section id="suspects">')[1].split("</section>")[0]
    assert all(f"b / f{index}" in section for index in range(3)) and section.count("data:image/jpeg") == 3
    assert NAME not in report and "Less agreement" in report


def test_drift_is_a_check_that_only_warns(project):
    definitions = build_definitions(project.config)
    job = dg.define_asset_job("only_drift", ["drift"], executor_def=dg.in_process_executor)
    result = (
        dg.Definitions.merge(definitions, dg.Definitions(jobs=[job]))
        .resolve_job_def("only_drift")
        .execute_in_process()
    )
    (check,) = result.get_asset_check_evaluations()
    assert (result.success, check.passed, check.severity) == (True, False, dg.AssetCheckSeverity.WARN)
    assert check.metadata["sessions"].records[0].data["session"] == NAME
