"""A result is current, or it says at its top that it is not."""

import json
import re

import pytest

import edgefirst_assets as ea
from edgefirst_assets_tests.explorer.conftest import exploring
from edgefirst_assets_tests.orchestration.driving import Sensor
from edgefirst_assets_tests.toy import write_detector


def chips(page):
    return re.findall(r">\s*(ship|block)\s*<", page)


def test_ship_block_ship_is_three_entries_everywhere(rivals, command):
    for channels in [(0, 1), (0, 2), (0, 1)]:
        write_detector(rivals.folder / "twin.onnx", channels=channels)
        rivals.run_steps()
    expected, ids = ["ship", "block", "ship"], ea.history(rivals.folder)["id"].to_list()
    assert re.findall(r"\b(ship|block)\b", command("history", "--config", rivals.config)[1]) == expected
    report = (rivals.store / "validation_metrics/report.html").read_text()
    history = report[report.index("<th>Changed</th>") :].partition("</table>")[0]
    assert (chips(history), re.findall(r'"note">(.*?)<', history)) == (expected, ["twin", "twin", ""])
    with exploring(rivals.config) as client:
        assert chips(client.get("/history").text) == expected
        served = [client.get(f"/history/{each}/report.html").text for each in ids]
        assert ["This is an earlier result" in page for page in served] == [True, True, False]
        records = [json.loads(client.get(f"/history/{each}/metrics.json").text) for each in ids]
        assert ["not_current" in each for each in records] == [True, True, False]


def test_the_sensor_withdraws_the_verdict_as_soon_as_work_is_due(rivals):
    rivals.configure("settle_seconds = 0", rivals.config.read_text())
    rivals.run_steps()
    (shipped,), sensor = ea.history(rivals.folder)["id"], Sensor(rivals)
    assert sensor.tick().startswith("Nothing to do") and rivals.results()["gate"]["verdict"] == "ship"
    write_detector(rivals.folder / "twin.onnx", channels=(0, 2))
    assert sensor.tick() == "a b c"
    assert [path.name for path in rivals.store.glob("validation_metrics/*.*")] == ["summary.md"]
    assert "out of date" in (rivals.store / "validation_metrics/summary.md").read_text()
    with exploring(rivals.config) as client:
        assert "<title>Not current" in client.get(f"/history/{shipped}/report.html").text
        assert "No verdict" in client.get("/").text


@pytest.mark.usefixtures("no_report")
def test_every_page_of_a_failed_session_says_that_it_failed(rivals):
    rivals.run_steps()
    rivals.write_labels("b", {"f000": {3: "dog"}, "f001": {4: "cat"}})
    (rivals.sessions / "b/f001.png").unlink()
    rivals.run_steps()
    with exploring(rivals.config) as client:
        for address in [
            "/frame?session=b&name=f000",
            "/suspects?session=b",
            "/profiles",
            "/session?session=b",
        ]:
            assert re.search(r"(This session|Session b) failed", client.get(address).text), address
        assert "no reason to doubt" not in client.get("/suspects?session=b").text


@pytest.mark.usefixtures("no_report")
def test_stale_results_name_the_session_and_what_changed(rivals):
    rivals.run_steps()
    rivals.write_labels("b", {"f000": {3: "dog"}})
    rivals.add_session("d")
    with exploring(rivals.config) as client:
        assert re.search(r"stale: d is new, b \(.*labels changed", client.get("/state").json()["notice"])
