import re

import pytest

from edgefirst_assets_tests.cache.documented import DOCS, build_project, examples
from edgefirst_assets_tests.toy import Toy


@pytest.mark.parametrize("page", ["python-api.md", "storage.md"])
def test_the_examples_run_and_their_assertions_hold(tmp_path, monkeypatch, page):
    build_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    blocks = examples(page, with_torch=False)
    assert len(blocks) >= 3
    exec(compile("\n".join(blocks), page, "exec"), {})


def test_every_file_of_a_store_is_listed(tmp_path):
    toy = Toy(tmp_path)
    for session in ("whole", "broken"):
        toy.add_session(session)
    toy.labels("broken").write_text("{")
    toy.run_steps()
    places = re.findall(r"^\| `(\S+)` \|", (DOCS / "storage.md").read_text().split("\n## ")[0], re.MULTILINE)
    listed = {
        path
        for place in places
        for path in toy.store.glob(re.sub(r"<\w+>", "*", place) + ("**/*" if place.endswith("/") else ""))
    }
    assert toy.store / "failures/broken.json" in listed
    assert {path for path in toy.store.rglob("*") if path.is_file()} <= listed
