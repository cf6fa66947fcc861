import pytest

from edgefirst_assets_tests.cache.documented import build_project, examples


@pytest.mark.parametrize("page", ["python-api.md", "storage.md"])
def test_the_examples_run_and_their_assertions_hold(tmp_path, monkeypatch, page):
    build_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    blocks = examples(page, with_torch=False)
    assert len(blocks) >= 3
    exec(compile("\n".join(blocks), page, "exec"), {})
