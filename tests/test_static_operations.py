"""Every row of the table in a static program: it must give what dynamic mode gives."""

import re

import numpy as np
import pytest
from test_operations import (
    CASES,
    inputs,
    is_float,
    random_like,
    several,
    tensors_of,
    weighted_gradients,
)

import sampan as paddle
from sampan.engine import settings

# Rows that read a weight's extent in Python, or whose weight or index must have a known shape.
FIXED_WEIGHTS = r"layers.(batch_norm_N|layer_norm$)|windows.conv|gather_nd|scatter_nd_add|index_put"
# Rows that read the input's own extents, or whose results' number or axes depend on them.
FIXED_BATCH = r"unstack|as_strided|affine_grid"
FIXED_REST = r"unbind|layer_norm_bare|linalg.solve$|max_unpool2d|avg_pool2d_overhanging"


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


def in_dynamic_mode(case, arrays):
    tensors = tensors_of(arrays, "float64", case.gradients > 0)
    results = several(case.function(*tensors))
    values = [y.numpy() for y in results]
    weights = random_like(values)
    found = weighted_gradients(results, tensors, weights) if case.gradients else []
    slopes = [
        np.zeros(x.shape) if g is None else g.numpy() for g, x in zip(found, arrays, strict=False)
    ]
    return values, weights, slopes


def in_static_mode(case, arrays, weights, shapes):
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(main, startup):
        feed = {f"x{i}": x for i, x in enumerate(arrays)}
        xs = list(map(paddle.static.data, feed, shapes, [x.dtype for x in arrays]))
        for x, array in zip(xs, arrays, strict=True):
            x.stop_gradient = not (case.gradients and is_float(array))
        results = several(case.function(*xs))
        found = []
        if case.gradients:
            pairs = [(y, w) for y, w in zip(results, weights, strict=True) if y.dtype.is_float]
            total = sum((y * paddle.to_tensor(w, y.dtype)).sum() for y, w in pairs)
            found = paddle.static.gradients(total, xs)
        executor = paddle.static.Executor()
        with paddle.static.scope_guard(paddle.static.Scope()):
            executor.run(startup)
            fetched = iter(executor.run(main, feed, results + [g for g in found if g is not None]))
    values = [next(fetched) for _ in results]
    for variable, value in zip(results, values, strict=True):
        assert all(n in (-1, m) for n, m in zip(variable._type.shape, value.shape, strict=True))
    pairs = zip(found, arrays, strict=False)
    return values, [np.zeros(x.shape) if g is None else next(fetched) for g, x in pairs]


# As in Paddle, a program's slices are values, so a write to one does not reach what was sliced.
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"subscripts.set_through_a_view"}))
@pytest.mark.parametrize("unknown", ["none", "first", "all"])
def test_both_modes_agree(name, unknown, monkeypatch):
    case = CASES[name]
    monkeypatch.setattr(settings, "exec_mode", "reference")
    arrays = inputs(case, False, "float64")
    values, weights, slopes = in_dynamic_mode(case, arrays)
    shapes = declared_shapes(name, arrays, unknown)
    static_values, static_slopes = in_static_mode(case, arrays, weights, shapes)
    for found, right in zip(static_values + static_slopes, values + slopes, strict=True):
        np.testing.assert_allclose(found, right, rtol=1e-9, atol=1e-11, strict=True)
