import io
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import numpy as np
import onnx
import onnxruntime
import pytest

from edgefirst_assets.commands.inspect import inspect_model
from edgefirst_assets.config import load_config
from edgefirst_assets.errors import ConfigError
from edgefirst_assets.models.runtimes.portable.engine import cpu_name
from edgefirst_assets.models.runtimes.portable.wire import receive, send
from edgefirst_assets.orchestration.graph import build_definitions
from edgefirst_assets_tests.boards.bench import FRAME_BYTES, predictions
from edgefirst_assets_tests.toy import MODEL, Toy

UPGRADED = "import onnxruntime\nonnxruntime.__version__ = '9.9'\n"


def test_only_new_frames_are_sent_and_the_predictions_are_the_local_ones(toy, board):
    toy.configure(models=board.model + MODEL.replace("models.toy", "models.here"))
    scenes = toy.add_session("a", frames=6)
    audit = toy.run_steps()["audit"]["models"]["toy"]
    assert predictions(toy.folder, "toy").equals(predictions(toy.folder, "here"))
    assert audit["runtime"] == f"onnxruntime {onnxruntime.__version__} CPUExecutionProvider"
    assert audit["board"] == audit["cpu"] == cpu_name()
    copies, _ = board.copies(), board.sent()

    toy.run_steps()
    assert board.sent() == (0, 0)

    toy.write_frame("a", "late", {3: "cat"})
    toy.write_labels("a", scenes | {"late": {3: "cat"}})
    toy.run_steps()
    connections, size = board.sent()
    assert (connections, size // FRAME_BYTES) == (1, 1)
    assert len(copies) == 1 and board.copies() == copies


def test_a_damaged_copy_is_made_again_and_external_weights_go_along(toy, board):
    path = toy.folder / "toy.onnx"
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="toy.data", size_threshold=200)
    toy.configure(models=board.model)
    toy.add_session("a")
    assert toy.run_steps()["complete"]
    weights = next(path for path in board.copies() if path.name == "toy.data")
    weights.write_bytes(bytes(weights.stat().st_size))
    toy.add_session("b")
    toy.run_steps()
    assert toy.metric("box.ap") == 1


def test_a_board_that_is_off_stops_only_new_work(toy, board):
    toy.configure(models=board.model)
    toy.add_session("a")
    toy.run_steps()
    board.switch(on=False)
    toy.add_session("b")
    board.sent()
    assert toy.states() == {"a": "current", "b": "stale"}
    assert "lmdb_cache_letterbox_64x64" in str(build_definitions(toy.config).resolve_all_asset_keys())
    assert board.sent() == (0, 0)

    (problem,) = toy.run_steps()["incomplete"]
    assert "No route to host" in problem and "5 tries" in problem and "toy.onnx" in problem
    assert toy.states() == {"a": "current", "b": "failed"}
    board.switch(on=True)
    assert toy.run_steps()["complete"]


def test_a_board_that_was_never_reached_is_the_models_error(toy, board):
    toy.configure(models=board.model)
    toy.add_session("a")
    board.switch(on=False)
    assert "predictions_toy" in str(build_definitions(toy.config).resolve_all_asset_keys())
    assert "No route to host" in toy.project().model("toy").error
    board.switch(on=True)
    assert toy.run_steps()["complete"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["cut", "stall"])
def test_a_lost_link_costs_no_frame(toy, board, fault):
    toy.configure(models=f"{board.model}timeout_seconds = 2\n" + MODEL.replace("models.toy", "models.here"))
    toy.add_session("a", frames=12)
    assert toy.project().model("toy").error is None
    board.sent()
    board.spoil(*[f"{fault} {5 * FRAME_BYTES}"] * (2 if fault == "cut" else 1))
    assert toy.run_steps()["complete"]
    assert predictions(toy.folder, "toy").equals(predictions(toy.folder, "here"))
    connections, size = board.sent()
    assert connections > 1 and size < 18 * FRAME_BYTES


@pytest.mark.slow
def test_a_changed_board_is_noticed_with_the_next_session_and_redoes_them_all(toy, board):
    toy.configure(models=board.model)
    toy.add_session("a")
    toy.run_steps()
    board.customise(UPGRADED)
    toy.add_session("b")
    results = toy.run_steps()
    runtimes = {each["predictions"]["toy"]["runtime"] for each in results["audit"]["sessions"].values()}
    assert results["complete"] and runtimes == {"onnxruntime 9.9 CPUExecutionProvider"}


def test_inspect_asks_the_board_afresh(toy, board):
    toy.configure(models=board.model)
    toy.add_session("a")
    toy.run_steps()
    board.customise(UPGRADED)
    assert "onnxruntime 9.9" in inspect_model(toy.project(), "toy")[0]
    assert toy.get_status()["a"].reason == "predictions_toy: runtime changed"


@pytest.mark.slow
def test_a_model_that_only_the_board_can_load(toy, board):
    path = toy.folder / "toy.onnx"
    model = onnx.load(path)
    model.graph.node[0].domain = "npu"
    model.opset_import.add(domain="npu", version=1)
    onnx.save(model, path)
    assert "cannot load it" in toy.project().model("toy").error
    board.customise(
        "import onnx, onnxruntime as ort\n"
        "def compiled(path, *rest, session=ort.InferenceSession, **options):\n"
        "    print('a driver prints this', flush=True)\n"
        "    model = onnx.load(path)\n"
        "    model.graph.node[0].domain = ''\n"
        "    return session(model.SerializeToString(), *rest, **options)\n"
        "ort.InferenceSession = compiled\n"
        "print('and a login prints this', end='', flush=True)\n"
    )
    toy.configure(models=board.model)
    toy.add_session("a")
    toy.run_steps()
    assert toy.metric("box.ap") == 1


@pytest.mark.slow
def test_two_projects_take_turns_on_one_board(tmp_path, board):
    log = board.folder / "turns"
    board.before_each_inference(f"time.sleep(0.3); open({str(log)!r}, 'a').write(f'{{os.getpid()}} ')")
    projects = [Toy(tmp_path / name, models=board.model) for name in "ab"]
    for project in projects:
        project.add_session("s", frames=12)
        project.project().model("toy")
    log.unlink(missing_ok=True)
    # In processes of their own: within one, the threads that wait for the board would hold all its cores.
    with ThreadPoolExecutor(2) as pool:
        assert [each.returncode for each in pool.map(lambda project: project.cli("run"), projects)] == [0, 0]
    assert len(list(groupby(log.read_text().split()))) == 2


@pytest.mark.parametrize(
    ("runner", "words"),
    [
        (["no-such-program"], "cannot be started: No such file"),
        (["ssh pi@board python3"], "lists each argument separately"),
        ([sys.executable, "-S"], "No module named 'numpy'"),
        (
            ["sh", "-c", "echo edgefirst-assets is listening; echo nonsense; cat >/dev/null"],
            "sent an invalid reply",
        ),
    ],
)
def test_a_runner_that_does_not_lead_to_a_board_says_why(toy, board, runner, words):
    toy.configure(models=f"{MODEL}runner = {json.dumps(runner)}")
    assert words in toy.project().model("toy").error


@pytest.mark.slow
def test_the_boards_own_refusals_and_crashes_are_passed_on(toy, board):
    toy.add_session("a")
    toy.configure(models=f'{board.model}providers = ["NpuExecutionProvider"]')
    assert (
        "on the board, the provider NpuExecutionProvider is not available" in toy.project().model("toy").error
    )
    toy.configure(models=board.model)
    toy.project().model("toy")
    board.before_each_inference("os.write(2, b'npu: bus error'); os._exit(7)")
    assert "exit code" in (problem := toy.run_steps()["incomplete"][0]) and "in each of 5 tries" in problem


@pytest.mark.parametrize(
    "arrays", [[["|O8", [1]]], [["<f4", [1 << 40]]], [["<f4", [-1]]], [["<U4", [1]]], [[4, 4]], 7]
)
def test_only_arrays_of_numbers_are_taken_from_a_board(arrays):
    with pytest.raises(ValueError, match=r"numbers|too large|not a message"):
        receive(io.BytesIO(json.dumps({"fields": {}, "arrays": arrays}).encode() + b"\n" + bytes(64)))


def test_arrays_arrive_as_they_were_sent_in_any_byte_order():
    arrays, stream = [np.arange(6, dtype=">f4").reshape(2, 3).T, np.zeros((1, 0, 6), np.int8)], io.BytesIO()
    send(stream, {"a": 1}, arrays)
    fields, found = receive(io.BytesIO(stream.getvalue()))
    assert fields == {"a": 1} and all(map(np.array_equal, arrays, found)) and found[0].dtype.isnative
    with pytest.raises(EOFError):
        receive(io.BytesIO(stream.getvalue()[:-1]))


def test_a_runner_may_be_written_as_one_line_and_start_beside_the_config(toy):
    toy.configure(models=f"{MODEL}runner = \"./board.sh 'pi two' python3\"")
    assert load_config(toy.config).models["toy"].runner == (f"{toy.folder}/board.sh", "pi two", "python3")
    for keys in ("runner = []", "threads = 4", 'runner = "ssh \'board"'):
        toy.configure(models=MODEL + keys)
        with pytest.raises(ConfigError, match="runner"):
            load_config(toy.config)


@pytest.mark.parametrize("how", ["in this process", pytest.param("with workers", marks=pytest.mark.slow)])
def test_a_run_starts_the_runner_and_loads_the_model_once(toy, board, how, no_report):
    for name in "abc":
        toy.add_session(name)
    toy.configure(models=board.model)
    toy.get_status()
    board.sent()
    loads = board.folder / "loads"
    board.customise(
        "import onnxruntime as ort\nstart = ort.InferenceSession.__init__\n"
        f"ort.InferenceSession.__init__ = lambda *a, **k: print(file=open({str(loads)!r}, 'a')) or start(*a, "
        "**k)\n"
    )
    toy.run_steps() if how == "in this process" else toy.cli("run")
    assert (toy.metric("box.recall"), board.sent()[0], loads.read_text()) == (1, 1, "\n")


@pytest.mark.slow
def test_loading_has_a_time_limit_of_its_own(toy, board, no_report):
    toy.add_session("a")
    toy.configure(models=board.model + "timeout_seconds = 2\n")
    toy.get_status()
    board.before_each_inference("time.sleep(3.5 * (len(calls) == 1))")
    board.sent()
    toy.run_steps()
    assert (toy.metric("box.recall"), board.sent()[0]) == (1, 1)
