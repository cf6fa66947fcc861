"""Real models through a real sshd on loopback, into environments that hold only NumPy and a runtime."""

import getpass
import os
import shutil
import socket
from pathlib import Path

import pytest

from edgefirst_assets_tests.boards.bench import Bench, predictions
from edgefirst_assets_tests.conftest import unavailable
from edgefirst_assets_tests.interop.tools import installed, run
from edgefirst_assets_tests.photos import deal_photos, model_block
from edgefirst_assets_tests.processes import free_port, running, wait_for
from edgefirst_assets_tests.toy import read_results, run_command

pytestmark = pytest.mark.interop

MODELS = {"onnx": "yolox_nano.onnx", "tflite": "yolov8n_full_integer_quant_224.tflite"}


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    """The words that reach the server."""
    if not (sshd := shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")):
        unavailable("openssh-server is not installed")
    folder, port = tmp_path_factory.mktemp("ssh"), free_port()
    for name in ("host", "user"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", name, cwd=folder)
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # its service would have made this
    with running([sshd, "-D", "-e", "-f", folder / "config"], folder, folder / "log"):
        wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() is None, "sshd")
        known = f"UserKnownHostsFile={folder}/known"
        yield [
            "ssh",
            "-F",
            "none",
            "-i",
            folder / "user",
            "-o",
            known,
            "-p",
            port,
            f"{getpass.getuser()}@127.0.0.1",
        ]


def ran(folder, config, exit_code=0):
    (folder / "edgefirst-assets.toml").write_text(config)
    finished = run_command(["edgefirst-assets", "run"], folder)
    assert finished.returncode == exit_code, finished.stdout
    return read_results(folder)


def twins(shared, kind, board):
    return model_block(shared, "here", MODELS[kind]) + model_block(shared, "there", MODELS[kind]) + board.key


@pytest.mark.parametrize("kind", MODELS)
def test_a_board_gives_the_local_predictions_though_its_link_is_killed(shared, ssh, tmp_path, kind):
    board = Bench(tmp_path / "board", installed(f"board-{kind}", "python"), ssh)
    for name in list(deal_photos(shared, tmp_path, 4))[2:]:
        shutil.rmtree(tmp_path / "sessions" / name)
    config = twins(shared, kind, board)
    # The first cut falls in the model's copy, and the others among the frames.
    board.spoil("cut 1e9", "cut 2e6", *["cut 3e6"] * 3)
    results = ran(tmp_path, config)
    assert (board.folder / "faults").read_text() == ""
    assert predictions(tmp_path, "there").equals(predictions(tmp_path, "here"))
    assert results["models"]["there"]["metrics"] == results["models"]["here"]["metrics"]
    assert results["models"]["there"]["metrics"]["box.ap"] > 0.2

    board.sent()
    gate = '[gate]\ncandidate = "there"\nscope = "recorded"\nrules = [{{ metric = "latency.p95", max = {} }}]'
    p95 = results["models"]["there"]["latency_ms"]["inference"]["p95"]
    assert ran(tmp_path, config + gate.format(p95 * 1.01))["gate"]["verdict"] == "ship"
    assert ran(tmp_path, config + gate.format(p95 * 0.99), exit_code=1)["gate"]["verdict"] == "block"
    assert board.sent() == (0, 0)


def test_python_3_8_and_tflite_runtime_are_enough(shared, ssh, tmp_path):
    board = Bench(tmp_path / "board", installed("board-old", "python"), ssh)
    deal_photos(shared, tmp_path, 1)
    results = ran(tmp_path, "".join(model_block(shared, *item) + board.key for item in MODELS.items()))
    runtimes = [results["audit"]["models"][name]["runtime"] for name in MODELS]
    assert runtimes == ["onnxruntime 1.19.2 CPUExecutionProvider", "tflite-runtime 2.14.0 CPU"]
    scores = [results["models"][name]["metrics"]["box.ap"] for name in MODELS]
    assert scores == pytest.approx([0.3009, 0.2118], abs=0.01)
