"""Pooling from cached summaries gives exactly the figures of pooling every record at once."""

import random
from dataclasses import replace

import pytest

from edgefirst_assets.metrics.pooling.pool import ScoredModel
from edgefirst_assets.metrics.state import columns, instance_shards, kinds, shards
from edgefirst_assets.metrics.state.shards import ShardCache, forget_other_models, split_into_shards
from edgefirst_assets.metrics.statistics import operating_point
from edgefirst_assets.metrics.tasks import instance_task
from edgefirst_assets.storage.memo import Memo
from edgefirst_assets_tests.metrics.builders import (
    A,
    coco_frames,
    found,
    pycocotools_statistics,
    run,
    session,
    truth,
)
from edgefirst_assets_tests.metrics.test_coco import assert_equal, random_coco, split

GATE = {"candidate": "m", "rules": [{"metric": "box.ap", "min": 0.01}, {"metric": "box.f1", "min": 0.01}]}


@pytest.fixture
def cache(tmp_path):
    return ShardCache(Memo(tmp_path / "memo"), None, "m")


def in_shards(monkeypatch, cache, sessions, *, frames=1, **options):
    """Pool with small shards and blocks, and with every column in a temporary file."""
    keyed = [replace(each, key=each.path.name) for each in sessions]
    with monkeypatch.context() as small:
        small.setattr(shards, "FRAMES_PER_SHARD", frames)
        for module in (instance_shards, kinds, operating_point):
            small.setattr(module, "BLOCK_DETECTIONS", 300)
        small.setattr(columns, "SPILL_BYTES", 64)
        small.setattr(operating_point, "_SORTED_AT_ONCE", 200)
        return run([ScoredModel("m", 0.4, (), keyed, cache=cache)], **options)


def summarised(monkeypatch):
    calls, summarise = [], instance_task.summarise_instances

    def recording(records, columns):
        calls.append(list(records))
        return summarise(records, columns)

    monkeypatch.setattr(instance_task, "summarise_instances", recording)
    return calls


@pytest.mark.parametrize("seed", range(3))
def test_tied_scores_across_shards_equal_pycocotools(tmp_path, monkeypatch, cache, seed):
    dataset, results = random_coco(seed)
    sessions = split(tmp_path, coco_frames(dataset, results), range(1, 9))
    model = in_shards(monkeypatch, cache, sessions, declared=["c1", "c2", "c3", "c4"]).models["m"]
    assert_equal(model.metrics, pycocotools_statistics(dataset, results))


@pytest.mark.parametrize("seed", range(3))
def test_random_additions_edits_and_deletions_equal_pooling_from_scratch(tmp_path, monkeypatch, cache, seed):
    chance, (truths, predictions), sessions = random.Random(seed), coco_frames(*random_coco(seed)), {}

    def write(name):
        rows = chance.sample(range(len(truths)), chance.randint(1, 3))
        frames = [truths[at] for at in rows], [predictions[at] for at in rows]
        sessions[name] = session(tmp_path, *frames, name, {"site": chance.choice("ab")})

    for name in "bdfhjl":
        write(name)
    for _ in range(6):
        write(chance.choice("abcdefghijklm"))
        if chance.random() < 0.5:
            del sessions[chance.choice(sorted(sessions))]
        options = {"gate": GATE, "vocabulary": chance.choice([None, ["c1", "c3"], ["c0", "c2", "c4"]])}
        incremental = in_shards(monkeypatch, cache, list(sessions.values()), frames=4, **options)
        fresh = run([ScoredModel("m", 0.4, (), list(sessions.values()))], **options)
        assert (incremental.models, incremental.gate) == (fresh.models, fresh.gate)


def test_shards_may_hold_different_classes_and_spellings(tmp_path, monkeypatch, cache):
    labels = {"a": ["Zebra", "cat"], "b": [], "c": ["zebra", "Ant", "émeu"], "d": ["CAT"]}
    sessions = [
        session(tmp_path, [[truth(each, A) for each in own]], [[found(each, A) for each in own[:2]]], name)
        for name, own in labels.items()
    ]
    model = in_shards(monkeypatch, cache, sessions).models["m"]
    assert model == run([ScoredModel("m", 0.4, (), sessions)]).models["m"]
    assert (model.classes, model.metrics["box.recall"]) == (["Ant", "cat", "Zebra", "émeu"], 5 / 6)


def test_only_a_changed_or_damaged_shard_is_summarised_again(tmp_path, monkeypatch, cache):
    sessions = split(tmp_path, coco_frames(*random_coco(0)), [3, 6])
    before, calls = in_shards(monkeypatch, cache, sessions).models, summarised(monkeypatch)
    assert (in_shards(monkeypatch, cache, sessions).models, calls) == (before, [])

    path = next(cache.folder.glob("*/task-box.arrow"))
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    assert (in_shards(monkeypatch, cache, sessions).models, len(calls)) == (before, 1)

    added = session(tmp_path, [[truth("c1", A)]], [[]], "s01b")
    in_shards(monkeypatch, cache, [*sessions, added])
    assert calls[1:] == [[added.path]]


def test_summaries_that_nothing_needs_are_removed(tmp_path, monkeypatch, cache):
    sessions = split(tmp_path, coco_frames(*random_coco(0)), [3, 6])
    for count in (3, 2):
        in_shards(monkeypatch, cache, sessions[:count])
        assert len(list(cache.folder.iterdir())) == count
    forget_other_models(cache.memo, "a frozen set", [])
    forget_other_models(cache.memo, None, ["m"])
    assert cache.folder.exists()
    forget_other_models(cache.memo, None, ["another"])
    assert not cache.folder.exists()


def test_a_new_session_changes_only_its_own_shard():
    def members(names):
        found = split_into_shards(names, [1000] * len(names), names, names)
        return {tuple(shard.keys) for shard in found}

    names = [f"day {number:04}" for number in range(1000)]
    whole = members(names)
    assert 70 < len(whole) < 130
    for left_out in names[::37]:
        assert len(whole - members([name for name in names if name != left_out])) <= 2
