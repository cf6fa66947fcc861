import pytest


@pytest.fixture
def raw(toy, no_report, monkeypatch):
    """One labelled session, and `raw` with eight unlabelled frames, each with a cat and a dog."""
    monkeypatch.chdir(toy.folder)
    toy.add_session("a", frames=3)
    for index in range(8):
        toy.write_frame("raw", f"f{index}", {index: "cat", 15 - index: "dog"})
    toy.run_steps()
    return toy
