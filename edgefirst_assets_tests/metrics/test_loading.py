import numpy as np
import pyarrow as pa

from edgefirst_assets.metrics.state.loading import load_lists
from edgefirst_assets.metrics.state.vocabulary import ClassNumbers


def test_a_null_in_one_session_leaves_the_other_sessions_numbers_whole():
    kind = pa.large_list(pa.struct({"count": pa.int32()}))
    counts = [list(range(2500)), [None] * 2500, [7] * 2500]
    sessions = [pa.table({"rows": pa.array([[{"count": n}] for n in part], kind)}) for part in counts]
    (rows,) = load_lists(sessions, ["rows"], ClassNumbers())
    np.testing.assert_array_equal(rows["count"], np.array(counts, float).ravel())
    np.testing.assert_array_equal(rows["frame"], np.arange(7500))
