"""Every row of the table in a static program: it must give what dynamic mode gives."""

import re

import numpy as np
import pytest
from table import Draw, all_cases

from sampan.engine import settings
from sampan.testing import check_modes_agree

CASES = all_cases()

# Rows that read a weight's extent in Python, or whose weight or index must have a known shape.
FIXED_WEIGHTS = r"layers.(batch_norm_N|layer_norm$)|windows.conv|gather_nd|scatter_nd_add|index_put"
# Rows that read the input's own extents, or whose results' number or axes depend on them.
FIXED_BATCH = r"^sparse\.|^experts|media.(colours|hue|warps)|unstack|as_strided|affine_grid"
FIXED_REST = r"unbind|layer_norm_bare|linalg.solve$|max_unpool2d|avg_pool2d_overhanging|_cell$"


def declared_shapes(name, arrays, unknown):
    """The shapes of the inputs, with as many of the chosen extents unknown as the row allows."""
    hidden = {"none": 0, "first": 1, "all": 9}[unknown]
    if re.search(FIXED_BATCH, name):
        hidden = 0
    elif re.search(FIXED_REST, name):
        hidden = min(hidden, 1)
    counts = [hidden] + [0 if re.search(FIXED_WEIGHTS, name) else hidden] * len(arrays)
    return [
        [None if axis < count else n for axis, n in enumerate(x.shape)]
        for x, count in zip(arrays, counts, strict=False)
    ]


# As in Paddle, a program's slices are values, so a write to one does not reach what was sliced.
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"subscripts.set_through_a_view"}))
@pytest.mark.parametrize("unknown", ["none", "first", "all"])
def test_both_modes_agree(name, unknown, monkeypatch):
    case = CASES[name]
    monkeypatch.setattr(settings, "exec_mode", "reference")
    arrays = [np.asarray(x) for x in case.inputs(Draw(False))]
    shapes = declared_shapes(name, arrays, unknown)
    check_modes_agree(case.function, arrays, shapes=shapes, gradients=case.gradients > 0)
