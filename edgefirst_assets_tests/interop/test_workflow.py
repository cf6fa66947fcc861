import pytest
import yaml

from edgefirst_assets_tests.interop.tools import installed, run
from edgefirst_assets_tests.test_docs import ROOT, blocks


@pytest.mark.interop
def test_the_manuals_workflow_passes_actionlint_and_fills_the_default_branchs_cache(tmp_path):
    (text,) = blocks(ROOT / "docs/guides/automation.md", "yaml")
    (tmp_path / "validate.yml").write_text(text)
    assert run(installed("actionlint", "actionlint"), "validate.yml", cwd=tmp_path) == ""
    triggers = yaml.load(text, yaml.BaseLoader)["on"]
    assert (triggers["push"]["branches"], "pull_request" in triggers) == (["main"], True)
