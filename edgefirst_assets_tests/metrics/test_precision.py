import numpy as np
import pytest

from edgefirst_assets.metrics.statistics.precision import RECALL_STEPS, RecallSteps, TruePositives


@pytest.mark.parametrize("side", ["left", "right"])
def test_recall_steps_fall_where_a_search_of_the_recalls_puts_them(side):
    """Such counts as 100 and 700 have recalls that differ from a step only by rounding."""
    counts = np.arange(1200)
    found = counts * 9 // 10
    precision = [np.random.default_rng(count).random(count) for count in found]
    hits = TruePositives(np.concatenate(precision), np.append(0, np.cumsum(found)))
    table = RecallSteps(counts, must_exceed=side == "right").precision(hits)
    for row, count, values in zip(table, counts[1:], precision[1:], strict=True):
        envelope = np.append(np.maximum.accumulate(values[::-1])[::-1], 0)
        recalls = np.arange(1, len(values) + 1) / count
        assert row.tolist() == envelope[recalls.searchsorted(RECALL_STEPS, side)].tolist()
