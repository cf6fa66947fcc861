from collections import Counter

import pytest

from edgefirst_assets.captures.frames.loading import SourceFrame
from edgefirst_assets.models.predictor import Predictor


@pytest.fixture
def run(monkeypatch, no_report):
    """Run a toy project, and count the frames really decoded and inferred."""
    calls = []

    def count(owner, method, name):
        original = getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda *arguments: calls.append(name) or original(*arguments))

    count(SourceFrame, "rgb", "decoded")
    count(Predictor, "_predict", "inferred")

    def counted_run(toy, **options):
        calls.clear()
        toy.run_steps(**options)
        return Counter(calls)["decoded"], Counter(calls)["inferred"]

    return counted_run
