import shutil

from edgefirst_assets_tests.toy import MODEL, write_detector


def test_a_window_cannot_hide_a_loss_from_the_gate(toy, no_report):
    write_detector(toy.folder / "blind.onnx", channels=(0, 2))
    blind = MODEL.replace("models.toy", "models.blind").replace("toy.onnx", "blind.onnx")
    gate = (
        '[gate]\ncandidate = "blind"\nbaseline = "toy"\nrules = [{ metric = "box.recall", max_drop = 0.01 }]'
    )
    toy.configure(models=f"{MODEL}{blind}window = [0, 0, 64, 32]\n{gate}")
    for name in "abc":
        toy.add_session(name)
    judged = toy.run_steps()["gate"]
    assert (judged["verdict"], "same `window`" in judged["reasons"][0]) == ("inconclusive", True)


def test_a_copied_session_gets_a_warning(toy, no_report):
    toy.add_session("a")
    toy.add_session("b")
    assert toy.run_steps()["warnings"] == []
    shutil.copytree(toy.sessions / "a", toy.sessions / "copy")
    assert "a and copy hold the same frames" in toy.run_steps()["warnings"][0]


def test_a_model_that_gets_nothing_right_is_warned_of(toy, no_report):
    toy.add_session("a")
    assert toy.run_steps()["models"]["toy"]["warnings"] == []
    toy.configure(models=MODEL.replace('["cat", "dog"]', '["dog", "cat"]'))
    assert "next to nothing right (`box.ap50` is 0.0000)" in toy.run_steps()["models"]["toy"]["warnings"][0]
