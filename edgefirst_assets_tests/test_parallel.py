import io
import itertools
import os
import threading
import time

import pytest

from edgefirst_assets.concurrency.threads import core_count, map_in_batches, parallel_map, set_core_share


@pytest.fixture(autouse=True)
def _restore_share():
    yield
    set_core_share(core_count())


def test_results_keep_their_order_and_the_input_is_read_lazily():
    source = itertools.count()
    assert list(itertools.islice(parallel_map(lambda item: item * 2, source), 50)) == list(range(0, 100, 2))
    assert next(source) <= 50 + 4 * core_count()


def test_no_more_items_run_at_once_than_the_share():
    only_one = threading.Lock()

    def work(item):
        assert only_one.acquire(blocking=False)
        time.sleep(0.002)
        only_one.release()
        return item

    set_core_share(1)
    assert list(parallel_map(work, range(20))) == list(range(20))


def test_a_containers_quota_limits_the_cores(monkeypatch):
    files = {"/sys/fs/cgroup/cpu.max": "100000 100000\n"}
    exists, opened = os.path.exists, open
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "exists", lambda path: path in files or exists(path))
        patch.setattr(os, "cpu_count", lambda: 64)
        patch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
        patch.setattr(
            "builtins.open",
            lambda path, *rest, **options: (
                io.StringIO(files[path]) if path in files else opened(path, *rest, **options)
            ),
        )
        assert core_count() == 1
        files["/sys/fs/cgroup/cpu.max"] = "max 100000\n"
        assert core_count() == 64


def test_the_whole_share_is_used():
    set_core_share(3)
    together = threading.Barrier(3, timeout=30)
    assert sorted(parallel_map(lambda _: together.wait(), range(3))) == [0, 1, 2]


def test_a_map_within_a_map_does_not_hang():
    sums = parallel_map(lambda count: sum(parallel_map(abs, range(count))), range(20))
    assert list(sums) == [count * (count - 1) // 2 for count in range(20)]


@pytest.mark.parametrize("count", [0, 1, 500])
def test_batches_keep_every_item_in_order(count):
    assert list(map_in_batches(lambda batch: [-each for each in batch], range(count))) == [
        *range(0, -count, -1)
    ]
