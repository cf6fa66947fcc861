"""A frozen set is judged alone, anywhere, and only as it was frozen."""

import shutil

import pytest

from edgefirst_assets.errors import ConfigError
from edgefirst_assets_tests.toy import Toy, numbers, read_results

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def frozen(rivals, command):
    assert command("freeze", "release", "--config", rivals.config)[0] == 0
    rivals.config.write_text(f'set = "release"\n{rivals.config.read_text()}')
    return rivals


def move_a_box(toy):
    toy.labels("b").write_text(toy.labels("b").read_text().replace("[0, 0, 16, 16]", "[0, 0, 16, 15]"))


@pytest.mark.slow
def test_a_fresh_copy_with_further_sessions_gives_the_same_verdict(frozen, tmp_path):
    before = frozen.run_steps()
    copy = Toy(tmp_path / "elsewhere")
    leave = shutil.ignore_patterns("store")
    shutil.copytree(
        frozen.folder, copy.folder, ignore=leave, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    for name in ("new", "broken"):
        copy.add_session(name)
    copy.labels("broken").write_text("{")
    (copy.sessions / "loose.json").write_text("{}")
    after = copy.run_steps()
    assert (after["gate"]["verdict"], numbers(after)) == ("ship", numbers(before))
    move_a_box(copy)
    assert copy.run_steps()["gate"]["verdict"] == "inconclusive"
    assert "Session b of the set `release` has changed: its labels" in str(copy.results()["gate"]["reasons"])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda toy: shutil.rmtree(toy.sessions / "b"), "is missing"),
        (lambda toy: toy.write_frame("b", "f000", {0: "cat", 8: "dog"}), "has changed: its frames"),
        (lambda toy: (toy.sessions / "b/session.toml").write_text('light = "night"'), "has changed"),
    ],
)
def test_a_session_that_departs_is_named(frozen, change, said):
    change(frozen)
    judged = frozen.run_steps()["gate"]
    assert judged["verdict"] == "inconclusive"
    assert f"Session b of the set `release` {said}" in str(judged["reasons"])


def test_a_set_is_not_replaced_or_misnamed_in_silence(frozen, command):
    freeze = ["freeze", "--config", frozen.config]
    assert command(*freeze, "release")[0] == 0
    move_a_box(frozen)
    assert [command(*freeze, *more)[0] for more in (["release"], ["../up"], ["x", "--session", "z"])] == [
        2
    ] * 3
    assert command(*freeze, "release", "--force")[0] == 0
    assert command("run", "--config", frozen.config, "--set", "")[0] == 2
    for content, said in [("<<<<<<< HEAD", "not a valid"), ('{"format": 1, "sessions": {}}', "not a valid")]:
        (frozen.folder / "sets/release.json").write_text(content)
        with pytest.raises(ConfigError, match=said):
            frozen.run_steps()


@pytest.mark.slow
def test_run_takes_a_set_from_another_folder_and_prune_spares_the_rest(rivals, command, tmp_path):
    command("freeze", "release", "--config", rivals.config)
    rivals.add_session("d")
    rivals.run_steps()
    elsewhere = Toy(tmp_path / "elsewhere")
    finished = elsewhere.cli("run", "--set", "release", "--config", str(rivals.config))
    assert (finished.returncode, list(read_results(rivals.folder)["sessions"])) == (0, list("abc")), (
        finished.stdout
    )
    assert "Nothing to remove" in rivals.cli("prune", EDGEFIRST_ASSETS_SET="release").stdout
    finished = rivals.cli("run", "--set", "relase")
    assert (finished.returncode, "name one of: release" in finished.stdout) == (2, True)
