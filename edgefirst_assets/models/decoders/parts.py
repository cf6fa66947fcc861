"""Locate boxes, scores and coefficients, whether they share one output or have one each."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgefirst_assets.models.decoders.head import Arrays, OutputTensor, Rows, assign_roles
from edgefirst_assets.models.model_info import Role


class Part(NamedTuple):
    output: Rows
    columns: slice

    def read(self, arrays: Arrays) -> NDArray[Any]:
        """Return every candidate's values as stored (count x part width), without a copy."""
        return self.output.read(arrays)[:, self.columns]

    def real(self, arrays: Arrays, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return the dequantised values of the candidates in `rows` (len(rows) x part width)."""
        return self.output.real(self.read(arrays)[rows])


def find_parts(
    outputs: Sequence[OutputTensor],
    widths: dict[Role, int],
    as_rows: Callable[[OutputTensor, int], Rows | None],
) -> dict[Role, Part] | None:
    """Locate each role in `outputs`, or return None if some output is left unexplained.

    There must be one output with the roles side by side in order, or one output for each role.
    """
    if len(outputs) == 1 and (joined := as_rows(outputs[0], sum(widths.values()))):
        ends = zip(widths.items(), accumulate(widths.values()), strict=True)
        return {role: Part(joined, slice(end - width, end)) for (role, width), end in ends}
    if len(outputs) != len(widths):
        return None
    options = {
        role: [rows for output in outputs if (rows := as_rows(output, width))]
        for role, width in widths.items()
    }
    assigned = assign_roles(options)
    if assigned is None or len({rows.count for rows in assigned.values()}) > 1:
        return None
    return {role: Part(rows, slice(None)) for role, rows in assigned.items()}
