import json

import pytest

from edgefirst_assets_tests.explorer.conftest import exploring, links
from edgefirst_assets_tests.releasing.conftest import configure
from edgefirst_assets_tests.toy import write_detector


def test_a_threshold_is_named_with_both_values_and_the_objects_that_it_lost(dim, command):
    first = dim.run_steps()["run"]
    assert "no earlier result" in command("compare", "--config", dim.config)[1]
    configure(dim, 0.7)
    second = dim.run_steps()["run"]
    found = json.loads(command("compare", "--json", "--config", dim.config)[1])
    assert found["settings"] == [{"name": "models.twin.threshold", "before": 0.5, "after": 0.7}]
    assert list(found["rules"][1].values())[2:] == ["pass", "fail", 1, pytest.approx(20 / 23)]
    lost = [(row["session"], row["label"], row["change"]) for row in found["objects"]]
    assert (lost, found["sessions"]) == ([("dusk", "cat", "lost")] * 5 + [("night", "dog", "lost")] * 3, [])
    backwards = command("compare", second, first, "--config", dim.config)[1]
    assert ["cat", "0", "5"] in [line.split() for line in backwards.splitlines()]
    assert (
        "models.twin.threshold from 0.5 to 0.7" in (dim.store / "validation_metrics/report.html").read_text()
    )
    with exploring(dim.config) as client:
        page = client.get(dict(links(client.get("/history").text))["Changes"]).text
    assert "8 objects lost or gained" in page and page.count('class="tile"') == 8


@pytest.mark.usefixtures("no_report")
def test_sessions_and_models_that_differ_are_named_and_replaced_records_are_said_to_be(rivals, command):
    rivals.run_steps()
    write_detector(rivals.folder / "twin.onnx", channels=(0, 2))
    rivals.write_labels("b", {f"f{at:03}": {at: "cat"} for at in range(6)})
    rivals.add_session("d")
    rivals.run_steps()
    found = json.loads(command("compare", "--json", "--config", rivals.config)[1])
    names = [[each["name"] for each in found[key]] for key in ("settings", "sessions")]
    assert names == [["models.twin.hash"], ["d", "b.labels"]]
    assert (found["objects"], found["sessions_without_records"]) == ([], ["a", "b", "c"])
