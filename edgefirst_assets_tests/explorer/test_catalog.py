import polars as pl
from polars.testing import assert_frame_equal

from edgefirst_assets.explorer.watching import Watcher
from edgefirst_assets.results import results


def test_the_changes_between_the_kept_tables_are_those_of_the_results(blocked, monkeypatch):
    monkeypatch.setattr(results, "_FRAMES_PER_BATCH", 20)
    watcher = Watcher(blocked.config)
    watcher.warm_up()
    table, expected = watcher.catalog.objects("blind", "box", changes=True), watcher.catalog.results.changes()
    assert (table.batches, expected.height) == ([["a", "b"], ["c"]], 33)
    assert_frame_equal(pl.concat(map(table.part, range(2))).cast(expected.schema), expected)
