"""The guide to labelling, run as it is written."""

import shlex

import pytest

from edgefirst_assets_tests.labelling.tools import export_cvat, shown
from edgefirst_assets_tests.test_docs import ROOT, blocks
from edgefirst_assets_tests.toy import cell_box


@pytest.mark.slow
def test_once_round_the_loop(raw, command):
    for index in range(40):
        raw.write_frame("more", f"f{index}", {index % 16: "cat", (index + 1 + index // 16) % 16: "dog"})
    raw.run_steps()
    for line in "".join(blocks(ROOT / "docs/guides/labelling.md", "sh")).splitlines():
        _, *words = shlex.split(line)
        if words[0] == "import-labels":  # the work in CVAT, which leaves labels that the model contradicts
            folder = raw.folder / words[1]
            export_cvat(
                folder, {image: own or [("cat", cell_box(0))] for image, own in shown(folder).items()}
            )
        code, printed = command(*words)
        assert code == 0, printed
    splits = [len(list(raw.folder.glob(f"for-training/images/{split}/*"))) for split in ("train", "val")]
    assert splits == [20, 23]
