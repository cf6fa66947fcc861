import json
import shutil

import dagster as dg
import pytest

from edgefirst_assets import open_cache
from edgefirst_assets.config import load_config
from edgefirst_assets.errors import ConfigError, StoreError
from edgefirst_assets.orchestration.graph import build_definitions
from edgefirst_assets.pipeline import pruning
from edgefirst_assets.pipeline.cache_limit import keep_cache_limit, restore_cache
from edgefirst_assets.pipeline.due import what_is_due
from edgefirst_assets.pipeline.planning import session_plan
from edgefirst_assets_tests.toy import MODEL, numbers, write_detector

RECIPE = "letterbox_64x64"
CACHE = f"lmdb_cache_{RECIPE}"


def cached(toy):
    return sorted(path.stem for path in toy.store.glob("lmdb_cache/*/*.db"))


def limit_to(toy, sessions, models=MODEL):
    toy.configure(f'cache_limit = "{int(toy.cache_bytes * (sessions + 0.5))}B"', models)


@pytest.fixture
def three(toy, run):
    for name in "abc":
        toy.scenes = toy.add_session(name)
    run(toy)
    toy.cache_bytes = (toy.store / "lmdb_cache" / RECIPE / "a.db").stat().st_size
    return toy


def test_the_least_recently_used_go_and_nothing_else_changes(three, run):
    before, files = three.results(), three.files()
    restore_cache(three.project(), "a", RECIPE)
    limit_to(three, 2)
    assert run(three) == (0, 0)
    assert cached(three) == ["a", "c"]
    assert set(three.states().values()) == {"current"}
    assert what_is_due(three.project(), three.get_status()) is None
    assert three.results() == before
    assert files.items() - three.files().items() == {(name := f"lmdb_cache/{RECIPE}/b.db", files[name])}
    assert "with 1 dropped" in " ".join(three.cli("status").stdout.split())
    sizes = json.loads(three.cli("status", "--json").stdout)["store_bytes"]
    assert 2 * three.cache_bytes < sizes["lmdb_cache"] < 2.1 * three.cache_bytes


def test_a_dropped_cache_is_built_only_for_what_needs_its_pixels(three, run):
    limit_to(three, 0)
    run(three)
    three.write_labels("c", three.scenes | {"f000": {3: "dog"}})
    assert run(three) == (0, 0)
    limit_to(three, 0, MODEL + "threshold = 0.7")
    assert run(three) == (0, 0)
    three.write_frame("c", "f001", {1: "cat"})
    assert "it was dropped" not in str(three.get_status()["a"].reason)
    assert run(three) == (2, 1)
    write_detector(three.folder / "toy.onnx", channels=(0, 2))
    assert run(three) == (6, 6)
    assert cached(three) == []
    limited = numbers(three.results())
    three.configure(models=MODEL + "threshold = 0.7")
    assert run(three) == (6, 0)
    assert numbers(three.results()) == limited
    assert not list(three.store.rglob("*.dropped"))


def test_a_first_run_keeps_within_the_limit_as_it_goes(three, run, monkeypatch):
    from edgefirst_assets.pipeline.steps import lmdb_cache_builder as cache

    held, build = [], cache.build_cache
    monkeypatch.setattr(cache, "build_cache", lambda *given: held.append(len(cached(three))) or build(*given))
    shutil.rmtree(three.store)
    limit_to(three, 1)
    assert run(three) == (6, 6)
    assert (held, cached(three)) == ([0, 1, 1], ["c"])


def test_caches_stay_while_awaited_locked_or_asked_for(three):
    limit_to(three, 0, MODEL + "[[caches]]\nsize = 64")
    keep_cache_limit(three.project())
    assert cached(three) == ["a", "b", "c"]
    limit_to(three, 0)
    session_plan(three.project(), "a").steps["predictions_toy"].output.path.unlink()
    with three.project().store.lock("b"):
        keep_cache_limit(three.project())
    assert cached(three) == ["a", "b"]


def test_a_dataset_never_lacks_a_dropped_session_in_silence(three, run):
    limit_to(three, 1)
    run(three)
    folder = three.store / "lmdb_cache" / RECIPE
    for path in (folder, folder / "a.db"):
        with pytest.raises(StoreError, match=r"has dropped the cache of a.*\[\[caches\]\]"):
            open_cache(path)
    assert len(open_cache(folder, sessions="c")) == 2
    shutil.rmtree(three.sessions / "a")
    assert folder / "a.dropped" in [each.path for each in pruning.find_unused(three.project())]


@pytest.mark.slow
def test_dagster_builds_a_dropped_cache_for_whoever_asks(three, run):
    @dg.asset(ins={"cache": dg.AssetIn(CACHE)})
    def frames(cache):
        return len(cache)

    limit_to(three, 0)
    run(three)
    definitions = dg.Definitions.merge(build_definitions(three.config), dg.Definitions([frames]))
    job = definitions.resolve_implicit_global_asset_job_def()
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("sessions", list("abc"))

        def materialize(*names, **options):
            return job.execute_in_process(
                instance=instance, asset_selection=list(map(dg.AssetKey, names)), **options
            )

        made = materialize("annotations", CACHE, partition_key="a").asset_materializations_for_node(CACHE)
        assert "cache_limit" in made[0].metadata["dropped"].value
        assert cached(three) == []
        materialize(CACHE, partition_key="a")
        assert cached(three) == ["a"]
        assert materialize("frames").output_for_node("frames") == 6


@pytest.mark.parametrize(
    ("typed", "expected"),
    [('"200GB"', 200e9), ('"1.5 TiB"', 1.5 * 2**40), ('"500mb"', 500e6), ("0", 0)]
    + [(typed, None) for typed in ("200", '"200"', '"-1GB"', '"1,5GB"', '"1.2.3GB"', '"200 Gbit"')],
)
def test_sizes_as_people_type_them(toy, typed, expected):
    toy.configure(f"cache_limit = {typed}")
    if expected is None:
        with pytest.raises(ConfigError, match="cache_limit"):
            load_config(toy.config)
    else:
        assert load_config(toy.config).cache_limit == expected
