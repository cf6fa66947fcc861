import json
import re
import subprocess

import pytest

from edgefirst_assets_tests.releasing.conftest import configure
from edgefirst_assets_tests.toy import BLIND, MODEL, TWIN, gate, write_detector


def test_a_release_verifies_and_reproduces_its_metrics(dim, command, tmp_path):
    configure(dim, "{ cat = 0.7, dog = 0.5 }", settings='aliases = { hound = "dog" }')
    git = ["git", "-C", dim.folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", dim.config], ["commit", "-qm", "Add the config"]):
        subprocess.run([*git, *words], check=True)
    judged, out = dim.run_steps(), tmp_path / "v1"
    assert command("export", "release", out, "--config", dim.config)[0] == 0
    checked = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=out, text=True)
    assert checked.count(": OK") == len([path for path in out.rglob("*") if path.is_file()]) - 1 == 7
    assert (out / "models/twin/twin.onnx").read_bytes() == (dim.folder / "twin.onnx").read_bytes()
    manifest = json.loads((out / "release.json").read_text())
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert (manifest["git"], manifest["run"]) == ({"commit": commit, "modified": False}, judged["run"])
    assert manifest["sessions"]["dusk"] == judged["audit"]["sessions"]["dusk"]["hashes"]

    (dim.folder / "twin.onnx").unlink()
    code, printed = command(
        "val", "twin", dim.sessions / "dusk", "--config", out, "--out", tmp_path / "again"
    )
    assert code == 0, printed
    again = json.loads((tmp_path / "again/metrics.json").read_text())["models"]["twin"]["metrics"]
    expected = judged["models"]["twin"]["slices"]["session=dusk"]["metrics"]
    assert {name: again[name] for name in expected} == expected and again["box.recall"] == pytest.approx(
        2 / 7
    )


def test_only_a_current_ship_gives_a_release(rivals, command, tmp_path):
    def refusal(*more):
        code, printed = command("export", "release", tmp_path / "out", "--config", rivals.config, *more)
        assert code == 2 and not (tmp_path / "out").exists()
        return printed

    assert "no current verdict" in refusal()
    rivals.configure(models=MODEL + TWIN + BLIND + gate(["twin", "blind"]))
    rivals.config.write_text(rivals.config.read_text().replace("[gate]", '[gate]\nscope = "recorded"'))
    rivals.run_steps()
    assert "block for `blind`" in refusal("--model", "blind")
    assert "release of `twin`" in command("export", "release", tmp_path / "v1", "--config", rivals.config)[1]
    write_detector(rivals.folder / "twin.onnx", channels=(0, 2))
    assert "no current verdict: models changed" in refusal()
    write_detector(rivals.folder / "twin.onnx")
    (rivals.sessions / "b/f001.png").unlink()
    assert "no current verdict: b (" in refusal()
    rivals.run_steps()
    assert "inconclusive for `twin`" in refusal()


def test_the_next_step_after_a_ship_on_a_frozen_set_works(rivals, command, monkeypatch):
    monkeypatch.chdir(rivals.folder)
    rivals.config.write_text(rivals.config.read_text().replace("[gate]", '[gate]\nscope = "recorded"'))
    assert command("freeze", "v1")[0] == 0
    code, printed = command("run", "--set", "v1")
    assert code == 0, printed
    assert command(*re.search("Next: `edgefirst-assets (.*?)`", printed)[1].split())[0] == 0
    assert json.loads((rivals.folder / "release/release.json").read_text())["set"] == "v1"
