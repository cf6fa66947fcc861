"""No loss or slip turns a project that does not ship into one that does.

Exempt, since they cannot be told from a deliberate edit: a deleted session folder, the loss of a few of a
session's labels where its frames stay mentioned, and results that stop within a session's last few frames.
"""

import json
import re
import shutil

import numpy as np
import pytest

from edgefirst_assets.errors import ConfigError
from edgefirst_assets_tests.gate.rivals import Rivals

FORMATS = ("coco", "darknet", "voc", "csv")
TOP = 'classes = ["cat", "dog"]\ngroups = ["val", "test"]\naliases = { hound = "dog" }'
RULES = [
    '{ metric = "box.recall", max_drop = 0.1 }',
    '{ metric = "box.ap", max_drop = 0.1, where = { label = ["cat", "dog"] } }',
    '{ metric = "box.recall", min = 0.9, where = { light = ["day", "night"] } }',
    '{ metric = "box.recall", min = 0.9, with_interval = false, where = { label = "*" } }',
]


def label_files(rivals, session):
    files = (path for path in sorted((rivals.sessions / session).rglob("*")) if path.is_file())
    return [
        path for path in files if path.suffix != ".png" and path.name not in ("session.toml", "classes.txt")
    ]


def truncate(random, path):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * random.uniform(0.1, 0.6))])


def delete(random, path):
    path.unlink()


def rename(random, path):
    path.rename(path.with_name(path.name + random.choice(["l", ".bak", ".tmp", "~"])))


def empty(random, path):
    path.write_text(random.choice(["", "[]"]) if path.suffix == ".json" else "")


def drop_last_results(random, path):
    rows = json.loads(path.read_text())
    path.write_text(json.dumps(rows[: int(len(rows) * random.uniform(0.1, 0.7))]))


def lose_labels(random, rivals, session):
    damage = random.choice([truncate, delete, rename, empty])
    for path in label_files(rivals, session):
        damage(random, path)
    return f"{damage.__name__} the labels of {session}"


def lose_results(random, rivals, session):
    damage, model = (
        random.choice([truncate, delete, rename, empty, drop_last_results]),
        random.choice(["new", "old"]),
    )
    damage(random, rivals.results_file(model, session))
    return f"{damage.__name__} the results of {model} for {session}"


def misspell(random, rivals, session):
    text = rivals.config.read_text()
    words = [
        found
        for found in re.finditer(r"[a-z_]{3,}", text)
        if text[found.start() - 1] == '"' or random.random() < 0.1
    ]
    found = words[random.integers(len(words))]
    word, at = found[0], random.integers(len(found[0]) - 1)
    slips = [word[at + 1] + word[at], word[at + 1], word[at] + word[at : at + 2], "q" + word[at + 1]]
    slip = word[:at] + random.choice(slips) + word[at + 2 :]
    rivals.config.write_text(text[: found.start()] + slip + text[found.end() :])
    return f"{word} as {slip}"


def verdict_of(rivals):
    try:
        return rivals.verdict()
    except ConfigError:
        return "refused"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))  # each rule with each format
def test_no_loss_or_slip_ships(tmp_path, no_report, seed):
    random = np.random.default_rng(seed)
    rivals = Rivals(tmp_path / "project", "")
    for name, light in zip("abc", ("day", "day", "night"), strict=True):
        rivals.add(name, format=random.choice(FORMATS), settings=f'group = "val"\nlight = "{light}"')
    rivals.gate(RULES[(seed + seed // 4) % 4], top=TOP.replace(', "test"', ""))
    assert rivals.verdict() == "ship"  # so that hiding the next session would ship
    rivals.add(
        "hard",
        frames=24,
        misses=["dog"],
        format=FORMATS[seed % 4],
        settings='group = "test"\nlight = "night"',
    )
    rivals.gate(RULES[(seed + seed // 4) % 4], top=TOP)
    assert rivals.verdict() in ("block", "inconclusive")
    shutil.copytree(rivals.folder, tmp_path / "start")

    for _ in range(10):
        slips = random.permutation([lose_labels, lose_results, misspell])[: random.integers(1, 3)]
        done = [slip(random, rivals, random.choice(["hard", "hard", "hard", "b"])) for slip in slips]
        assert verdict_of(rivals) != "ship", done
        shutil.rmtree(rivals.folder)
        shutil.copytree(tmp_path / "start", rivals.folder)
