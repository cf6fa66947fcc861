import base64
import re
import shutil

import numpy as np
import polars as pl
import pytest
from scipy.stats import quantile_test

from edgefirst_assets.errors import ConfigError
from edgefirst_assets.metrics.statistics.intervals import Confidence, quantile_interval
from edgefirst_assets.storage.store import Stamp
from edgefirst_assets.storage.tables import write_table
from edgefirst_assets_tests.boards.bench import Bench
from edgefirst_assets_tests.toy import MODEL, cell_box

FIELD = 'candidate = "toy"'
IMPORTED = '[models.new]\npredictions = "new"\n[models.old]\npredictions = "old"\n'


def judged(toy, models, *rules, gate='candidate = "toy"\nscope = "recorded"'):
    toy.configure(
        models=f"{models}\n[gate]\n{gate}\nrules = [{', '.join(f'{{ {rule} }}' for rule in rules)}]"
    )
    result = toy.run_steps()["gate"]
    return result["verdict"], " ".join(result["reasons"])


def write_timed(toy, model, session, milliseconds, cpu=None):
    """As another store's predictions, if `cpu` names their machine."""
    rows = [
        {
            "name": f"f{index:03}",
            "label": "cat",
            "score": 0.9,
            "box_pixels": [*map(float, cell_box(index % 8))],
        }
        | {"timing": {"inference": round(each * 1e6)}}
        for index, each in enumerate(milliseconds)
    ]
    (toy.folder / model).mkdir(exist_ok=True)
    stamp = Stamp({}, {"cpu": cpu, "runtime": "litert 2"})
    write_table(toy.folder / model / f"{session}.arrow", [pl.DataFrame(rows)], stamp)


def test_latency_is_the_boards_after_its_warm_up(toy, board):
    board.before_each_inference("time.sleep(1.5 if len(calls) == 1 else 0.02)")
    toy.add_session("a", frames=4)
    assert judged(toy, board.model, 'metric = "latency.p99", max = 1000')[0] == "ship"
    assert toy.metric("latency.p99") >= 20
    assert "`latency.p99` rests on 4 frames" in toy.results()["warnings"][0]
    verdict, reason = judged(toy, board.model, 'metric = "latency.p50", max = 19')
    assert verdict == "block" and "4 frames on" in reason and "onnxruntime" in reason


def test_timings_made_here_settle_nothing(toy, no_report):
    toy.add_session("a")
    verdict, reason = judged(toy, MODEL, 'metric = "latency.p50", max = 1000')
    assert verdict == "inconclusive" and "`runner`" in reason


def test_size_is_that_of_the_file(toy, no_report):
    toy.add_session("a")
    size = (toy.folder / "toy.onnx").stat().st_size / 1e6
    assert judged(toy, MODEL, f'metric = "model.megabytes", max = {size}')[0] == "ship"
    assert judged(toy, MODEL, f'metric = "model.megabytes", max = {size - 1e-6}')[0] == "block"
    assert toy.metric("model.megabytes") == size
    write_timed(toy, "new", "a", [1, 1])
    models = '[models.toy]\npredictions = "new"'
    assert judged(toy, models, 'metric = "model.megabytes", max = 9')[0] == "inconclusive"


def test_imported_timings_must_be_whole_and_of_one_machine(toy, no_report):
    rule, model = 'metric = "latency.p50", max = 10', '[models.toy]\npredictions = "new"'
    for session in "ab":
        toy.add_session(session, frames=3)
        write_timed(toy, "new", session, [4, 5, 9], "Pi 4")
    assert judged(toy, model, rule)[0] == "ship" and toy.metric("latency.p50") == 5
    for milliseconds, cpu, words in (
        ([1, 1, 1], "Xeon", "different machines: a on Pi 4 with litert 2; b on Xeon"),
        ([1, 1, 1], None, "b on a machine that its results do not name"),
        ([0, 0, 0], "Pi 4", "no inference timings in b"),
    ):
        write_timed(toy, "new", "b", milliseconds, cpu)
        verdict, reason = judged(toy, model, rule)
        assert verdict == "inconclusive" and words in reason


@pytest.mark.parametrize(
    ("added", "cpu", "verdict"),
    [(0, "Pi", "ship"), (2, "Pi", "inconclusive"), (4, "Pi", "block"), (0, "PC", "inconclusive")],
)
def test_a_rise_in_latency_is_judged_by_its_interval_on_like_machines(toy, no_report, added, cpu, verdict):
    toy.add_session("a", frames=30)
    write_timed(toy, "old", "a", np.linspace(10, 11, 30), "Pi")
    write_timed(toy, "new", "a", np.linspace(10, 11, 30) + added, cpu)
    roles = 'candidate = "new"\nbaseline = "old"'
    assert judged(toy, IMPORTED, 'metric = "latency.p50", max_drop = 2', gate=roles)[0] == verdict


def test_candidates_are_ranked_by_latency_and_too_few_frames_give_no_interval(toy, no_report):
    toy.add_session("a", frames=8)
    write_timed(toy, "old", "a", [3] * 8)
    write_timed(toy, "new", "a", [7] * 8)
    both = 'candidate = ["new", "old"]\nsequential = false'
    assert (
        judged(toy, IMPORTED, 'metric = "latency.p50", max = 5, with_interval = true', gate=both)[0]
        == "block"
    )
    ranking = [
        (each["candidate"], each["verdict"], each["value"]) for each in toy.results()["gate"]["candidates"]
    ]
    assert ranking == [("old", "ship", 3), ("new", "block", 7)]
    rule = 'metric = "latency.p95", max = 9, with_interval = true'
    assert judged(toy, IMPORTED, rule, gate=both)[0] == "inconclusive"
    with pytest.raises(ConfigError, match="has no slices"):
        judged(toy, IMPORTED, 'metric = "latency.p50", max = 5, where = { label = "cat" }', gate=both)


@pytest.mark.parametrize("scope", ["field", "recorded"])
@pytest.mark.parametrize(("timed", "verdict"), [(3, "inconclusive"), (59, "inconclusive"), (110, "ship")])
def test_a_frame_without_a_timing_may_have_taken_any_time(toy, no_report, scope, timed, verdict):
    toy.add_session("a", frames=120)
    write_timed(toy, "new", "a", [5] * timed + [0] * (120 - timed))
    model, gate = '[models.toy]\npredictions = "new"', f'{FIELD}\nscope = "{scope}"'
    outcome, reason = judged(toy, model, 'metric = "latency.p50", max = 10', gate=gate)
    assert (outcome, f"{timed} timed of 120 frames" in reason) == (verdict, True)


def test_a_few_quick_frames_prove_nothing_about_further_ones(toy, no_report):
    toy.add_session("a", frames=4)
    write_timed(toy, "new", "a", [5] * 4)
    model, rule = '[models.toy]\npredictions = "new"', 'metric = "latency.p95", max = 10'
    assert judged(toy, model, rule, gate=FIELD)[0] == "inconclusive"
    verdict, reason = judged(toy, model, f"{rule}, with_interval = false", gate=FIELD)
    assert (verdict, "without its interval" in reason) == ("ship", True)


def test_the_profilers_timings_ship_and_block(toy, shared, no_report):
    (toy.sessions / "photos").symlink_to(shared / "data/coco_val2017_129")
    shutil.copytree(shared / "data/exports/edgefirst_profiler", toy.folder / "device/photos")
    table = (
        pl.read_parquet(toy.folder / "device/photos/predictions.parquet").drop_nulls("timing").unique("name")
    )
    p95 = np.percentile(table["timing"].struct["inference"], 95) / 1e6
    model = '[models.toy]\npredictions = "device"'
    assert judged(toy, model, f'metric = "latency.p95", max = {p95 + 0.01}')[0] == "ship"
    assert judged(toy, model, f'metric = "latency.p95", max = {p95 - 0.01}')[0] == "block"


@pytest.mark.parametrize(("share", "count"), [(0.5, 30), (0.95, 129), (0.99, 1000)])
def test_the_interval_of_a_quantile_is_scipys(share, count):
    values = np.sort(np.random.default_rng(0).lognormal(size=count))
    expected = quantile_test(values, p=share).confidence_interval(0.95)
    assert quantile_interval(values, share, Confidence(sequential=False)) == tuple(expected)


def test_the_sequential_interval_holds_at_every_look():
    def is_ever_wrong(values):
        intervals = (
            quantile_interval(np.sort(values[:end]), 0.5, Confidence(sequential=True))
            for end in range(10, 400, 10)
        )
        return any(not low <= 0.5 <= high for low, high in intervals)

    assert np.mean([is_ever_wrong(row) for row in np.random.default_rng(0).random((200, 400))]) <= 0.05


@pytest.mark.slow
def test_the_report_plots_accuracy_against_latency(toy, tmp_path):
    toy.add_session("a")
    models = Bench(tmp_path / "board").model + MODEL.replace("models.toy", "models.here")
    judged(toy, models, 'metric = "latency.p50", max = 1000', 'metric = "model.megabytes", max = 1')
    page = (toy.store / "validation_metrics/report.html").read_text()
    image = re.search(r'base64,([^"]*)" alt="Accuracy against latency"', page)[1]
    assert {"Inference, milliseconds", "box.ap", " toy", " here"} <= set(
        re.findall(">([^<]+)</text", base64.b64decode(image).decode())
    )
