"""Every output gives the same answer, and it follows the rule that failed."""

import html
import json
import re
import shlex

import dagster as dg
import pytest

from edgefirst_assets_tests.explorer.conftest import exploring, links
from edgefirst_assets_tests.orchestration.driving import latest_metadata
from edgefirst_assets_tests.processes import dagster_home
from edgefirst_assets_tests.releasing.conftest import configure
from edgefirst_assets_tests.toy import MODEL

WHERE = "The worst session is night, at 0.250 against the baseline's 1.000."
WHY = "The main cause is misses with a score under the threshold: 3 of 3 errors."


def words(page):
    return html.unescape(re.sub(r"<[^>]+>", "", page))


@pytest.mark.slow
def test_five_outputs_name_the_same_session_and_cause(dim, command, tmp_path):
    """Over all classes `dusk` is the worst session, but the rule is on dogs."""
    configure(dim, 0.7)
    home, folder = dagster_home(tmp_path), dim.store / "validation_metrics"
    terminal, report = dim.cli("run", DAGSTER_HOME=str(home)).stdout, (folder / "report.html").read_text()
    with dg.DagsterInstance.from_config(str(home)) as instance:
        shown = latest_metadata(instance, "validation_metrics")
    with exploring(dim.config) as client:
        page = client.get("/").text
        listed = client.get(dict(links(page))["See its errors"]).text
    for output in (terminal, (folder / "summary.md").read_text(), words(report), words(page)):
        assert WHERE in output and WHY in output
    assert (list(shown)[:6], shown["where"], shown["why"]) == (
        ["verdict", "headline", "rule", "where", "why", "next"],
        WHERE,
        WHY,
    )
    assert shown["twin box.recall"] == round(40 / 48, 4)
    for each in (report, page):
        assert (
            words(
                each.partition('id="slices"')[2].partition("<th>session")[2].partition("</thead>")[2]
            ).split()[0][:5]
            == "night"
        )
    assert 'id="loss"' not in report and ">3 objects<" in listed
    advised = shlex.split(re.findall("`edgefirst-assets (.+?)`", shown["next"])[0])
    rows = json.loads(command(*advised, "--json", "--config", dim.config)[1])
    assert [row["name"] for row in rows] == ["g0", "g1", "g2"]


@pytest.mark.usefixtures("no_report")
def test_a_drop_is_explained_by_what_grew_and_a_limit_names_a_baseline_that_fails_too(dim):
    configure(dim, 0.7, '{ metric = "box.recall", max_drop = 0.05 }')
    explanation = dim.run_steps()["explanation"]
    assert (explanation["session"], explanation["cause"]) == ("dusk", "low_score")
    assert explanation["lines"]["Why"].endswith("8 of 8 errors, where the baseline has 0.")
    configure(dim, 0.7)
    dim.config.write_text(dim.config.read_text().replace("[models.twin]", "threshold = 0.7\n[models.twin]"))
    assert "The baseline fails it too, at 0.870." in dim.run_steps()["explanation"]["lines"]["Rule"]


@pytest.mark.slow
def test_bad_images_fail_only_their_own_check_and_are_named(toy, tmp_path):
    toy.add_session("a", frames=20)
    for number in range(16):
        (toy.sessions / f"a/f{number:03}.png").write_bytes(b"no image")
    home = dagster_home(tmp_path)
    toy.cli("run", DAGSTER_HOME=str(home))
    keys = [dg.AssetCheckKey(dg.AssetKey("annotations"), name) for name in ("usable_frames", "clean_labels")]
    with dg.DagsterInstance.from_config(str(home)) as instance:
        records = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    frames, labels = (records[key].event.dagster_event.event_specific_data for key in keys)
    assert (frames.passed, labels.passed) == (False, True)
    assert re.search(
        r"16 of 20 frames.*Copy or export.*f000.png, f001.png, f002.png and 13 more", frames.description
    )
    assert frames.metadata["explorer"].value.endswith("/session?session=a")


def test_a_wrong_class_is_explained_by_the_commonest_pair(toy, no_report):
    toy.write_frame("a", "f", {0: "cat", 1: "cat", 2: "dog"})
    toy.write_labels("a", {"f": {0: "dog", 1: "dog", 2: "cat"}})
    rules = 'rules = [{ metric = "box.recall", min = 0.5 }]'
    toy.configure(models=f'{MODEL}[gate]\ncandidate = "toy"\n{rules}')
    why = toy.run_steps()["explanation"]["lines"]["Why"]
    assert why.endswith("3 of 3 errors. In 2 of them, dog is taken for cat.")
