"""Every row of the table: values against NumPy in float64, gradients against finite differences."""

import numpy as np
import pytest
from table import Draw, all_cases

from sampan.engine import settings
from sampan.engine.eager.backward import gradients
from sampan.engine.eager.tensor import host_array, upload

CASES = all_cases()
TOLERANCE = {"float32": 2e-5, "float64": 1e-11}  # of the largest value
SLOPE_TOLERANCE = {"float32": 1e-4, "float64": 2e-6}
STEP = 1e-7

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def several(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def is_float(array):
    return array.dtype.kind == "f"


def inputs(case, large, dtype):
    arrays = [np.asarray(x) for x in case.inputs(Draw(large))]
    return [x.astype(dtype).astype("float64") if is_float(x) else x for x in arrays]


def tensors_of(arrays, dtype, tracked):
    tensors = [upload(x.astype(dtype) if is_float(x) else x) for x in arrays]
    for tensor, array in zip(tensors, arrays, strict=True):
        tensor.stop_gradient = not (tracked and is_float(array))
    return tensors


def weighted_gradients(results, tensors, weights, create_graph=False):
    pairs = [
        (y, upload(w, y.dtype)) for y, w in zip(results, weights, strict=True) if y.dtype.is_float
    ]
    return gradients([y for y, _ in pairs], tensors, [w for _, w in pairs], True, create_graph)


def assert_slopes(name, found, function, arrays, weights, tolerance):
    """Each gradient, along a random direction, is the slope of the weighted sum of results."""
    rng = np.random.default_rng(1)
    for i, x in enumerate(arrays):
        if not is_float(x):
            continue
        direction = rng.standard_normal(x.shape)
        ahead, behind = (
            several(function(*arrays[:i], x + step * direction, *arrays[i + 1 :]))
            for step in (STEP, -STEP)
        )
        changes = [
            (np.asarray(a, "float64") - b) * w / (2 * STEP)
            for a, b, w in zip(ahead, behind, weights, strict=True)
        ]
        gradient = np.zeros(x.shape) if found[i] is None else host_array(found[i])
        assert gradient.shape == x.shape
        scale = max(np.sqrt(sum((c * c).sum() for c in changes)), np.linalg.norm(gradient), 1.0)
        error = abs((gradient * direction).sum() - sum(c.sum() for c in changes))
        assert error <= tolerance * scale, f"{name} of input {i}"


def random_like(arrays):
    rng = np.random.default_rng(2)
    return [rng.standard_normal(np.shape(x)) for x in arrays]


def check(case, large, dtype):
    arrays = inputs(case, large, dtype)
    tensors = tensors_of(arrays, dtype, case.gradients > 0)
    expected = [np.asarray(y) for y in several(case.expected(*arrays))]
    results, weights = several(case.function(*tensors)), random_like(expected)
    found = weighted_gradients(results, tensors, weights) if case.gradients else None
    for result, right in zip(results, expected, strict=True):
        value = host_array(result)
        assert value.shape == right.shape
        if is_float(right):
            largest = np.abs(right[np.isfinite(right)]).max(initial=0)
            tolerance = TOLERANCE[value.dtype.name]
            np.testing.assert_allclose(value, right, rtol=0, atol=tolerance * largest)
            assert value.dtype == dtype or not any(map(is_float, arrays))
        else:
            np.testing.assert_array_equal(value, right)
    if case.gradients:
        assert_slopes("gradient", found, case.expected, arrays, weights, SLOPE_TOLERANCE[dtype])


@every_case
def test_small_in_float64(case, exec_mode):
    check(case, False, "float64")


@every_case
def test_large_in_float32(case, exec_mode):
    check(case, True, "float32")


@every_case
@pytest.mark.parametrize("isa", ["avx2", "sse"])
def test_narrower_vectors(case, isa, compiled, require_isa, monkeypatch):
    require_isa(isa)
    monkeypatch.setattr(settings, "isa", isa)
    check(case, True, "float32")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.gradients > 1])
def test_second_order(name, monkeypatch):
    monkeypatch.setattr(settings, "exec_mode", "reference")
    case = CASES[name]
    arrays = inputs(case, False, "float64")
    weights = random_like(several(case.expected(*arrays)))

    def first_order(tensors):
        found = weighted_gradients(several(case.function(*tensors)), tensors, weights, True)
        return [g for g in found if g is not None]

    def as_arrays(*moved):
        return [host_array(g).copy() for g in first_order(tensors_of(moved, "float64", True))]

    tensors = tensors_of(arrays, "float64", True)
    first = first_order(tensors)
    second_weights = random_like([host_array(g) for g in first])
    found = weighted_gradients(first, tensors, second_weights)
    assert_slopes("second gradient", found, as_arrays, arrays, second_weights, 2e-6)
