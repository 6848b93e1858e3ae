"""Values against NumPy in float64, and gradients against finite differences."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan import device
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.dtypes import DType, as_dtype, float64
from sampan.engine.runtime.buffers import Array
from sampan.engine.runtime.devices import ACCELERATORS, CPU
from sampan.testing._modes import (
    Function,
    Shapes,
    arrays_of,
    in_dynamic_mode,
    in_static_mode,
    is_float,
    several,
    tensors_of,
    weighted_gradients,
)

# Values are judged by the largest of them, and slopes by the gradient's norm.
TOLERANCE = {"bfloat16": 2e-2, "float16": 3e-3, "float32": 2e-5, "float64": 1e-11}
SLOPE_TOLERANCE = {"bfloat16": 6e-2, "float16": 1e-2, "float32": 1e-4, "float64": 2e-6}

_STEP = 1e-7
_MODES: dict[str, Function] = {"dynamic": in_dynamic_mode, "static": in_static_mode}


def check_operation(
    function: Function,
    expected: Function,
    inputs: Sequence[Any],
    *,
    places: Sequence[Any] | None = None,
    dtypes: Sequence[Any] = ("float32", "float64"),
    modes: Sequence[str] = ("dynamic", "static"),
    gradients: bool = True,
) -> None:
    """Assert that `function` on tensors equals `expected` on float64 arrays, gradients included.

    Either may return several results. Floating-point inputs take each of `dtypes`. The places are
    by default the CPU and the first accelerator.
    """
    places = [CPU, *ACCELERATORS[:1]] if places is None else places
    types = [as_dtype(dtype) for dtype in dtypes]
    labels = [dtype.label for dtype in types]
    for name, given, allowed in (("modes", modes, _MODES), ("dtypes", labels, TOLERANCE)):
        if not given or not set(given) <= set(allowed):
            raise ValueError(f"check_operation: {name} must be some of {list(allowed)}: {given}")
    if not places:
        raise ValueError("check_operation: there must be at least one place")
    for place, dtype, mode in itertools.product(places, types, modes):
        with device.device_guard(place):
            try:
                _check(function, expected, _converted(inputs, dtype), dtype, mode, gradients)
            except Exception as error:
                error.add_note(f"on {device.get_device()}, in {dtype.label} and {mode} mode")
                raise


def _check(
    function: Function,
    expected: Function,
    arrays: list[Array],
    dtype: DType,
    mode: str,
    gradients: bool,
) -> None:
    exact = _converted(arrays, float64)
    rights = [np.asarray(y) for y in several(expected(*exact))]
    weights = _random_like(rights) if gradients else []
    values, slopes = _MODES[mode](function, arrays, weights)
    shapes = [[list(y.shape) for y in ys] for ys in (values, rights)]
    _require(shapes[0] == shapes[1], "the results have the shapes {}, not {}".format(*shapes))
    for value, right in zip(values, rights, strict=True):
        if not is_float(right):
            np.testing.assert_array_equal(value, right)
            continue
        follows = value.dtype == dtype.numpy if any(map(is_float, arrays)) else is_float(value)
        _require(follows, f"a result is {value.dtype}")
        room = TOLERANCE[value.dtype.name] * np.abs(right[np.isfinite(right)]).max(initial=0)
        np.testing.assert_allclose(value.astype("float64"), right, rtol=0, atol=room)
    if gradients:
        _assert_slopes("gradient", slopes, expected, exact, weights, SLOPE_TOLERANCE[dtype.label])


def check_second_order(function: Function, inputs: Sequence[Any]) -> None:
    """Assert that the gradients of a function's gradients are their slopes, in float64."""
    arrays = _converted(inputs, float64)
    weights = _random_like(in_dynamic_mode(function, arrays, []).values)

    def first_order(tensors: list[Tensor]) -> list[Any]:
        found = weighted_gradients(several(function(*tensors)), tensors, weights, True)
        return [g for g in found if g is not None]

    def as_arrays(*moved: Array) -> list[Array]:
        return [g.numpy().copy() for g in first_order(tensors_of(moved, True))]

    tensors = tensors_of(arrays, True)
    first = first_order(tensors)
    seeds = _random_like(first)
    found = arrays_of(weighted_gradients(first, tensors, seeds, False), arrays)
    _assert_slopes("second gradient", found, as_arrays, arrays, seeds, SLOPE_TOLERANCE["float64"])


def check_modes_agree(
    function: Function,
    inputs: Sequence[Any],
    *,
    shapes: Shapes | None = None,
    gradients: bool = True,
) -> None:
    """Assert that a program gives what dynamic mode gives, in float64.

    `shapes` are those that its inputs are declared with; None stands for an unknown extent.
    """
    arrays = _converted(inputs, float64)
    weights = _random_like(in_dynamic_mode(function, arrays, []).values) if gradients else []
    values, slopes = in_dynamic_mode(function, arrays, weights)
    program = in_static_mode(function, arrays, weights, shapes)
    for found, right in zip(program.values + program.slopes, values + slopes, strict=True):
        np.testing.assert_allclose(found, right, rtol=1e-9, atol=1e-11, strict=True)


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise AssertionError(message)


def _converted(inputs: Sequence[Any], dtype: DType) -> list[Array]:
    return [x.astype(dtype.numpy) if is_float(x) else x for x in map(np.asarray, inputs)]


def _random_like(results: Sequence[Any]) -> list[Array]:
    rng = np.random.default_rng(2)
    return [rng.standard_normal(tuple(x.shape)) for x in results]


def _assert_slopes(
    name: str,
    found: list[Array],
    function: Function,
    arrays: list[Array],
    weights: list[Array],
    tolerance: float,
) -> None:
    """Each gradient, along a random direction, is the slope of the weighted sum of results."""
    rng = np.random.default_rng(1)
    for i, x in enumerate(arrays):
        if not is_float(x):
            continue
        direction = rng.standard_normal(x.shape)
        ahead, behind = (
            several(function(*arrays[:i], x + step * direction, *arrays[i + 1 :]))
            for step in (_STEP, -_STEP)
        )
        changes = [
            (np.asarray(a, "float64") - b) * w / (2 * _STEP)
            for a, b, w in zip(ahead, behind, weights, strict=True)
        ]
        gradient, subject = found[i].astype("float64"), f"the {name} of input {i}"
        _require(gradient.shape == x.shape, f"{subject} has the shape {list(gradient.shape)}")
        scale = max(np.sqrt(sum((c * c).sum() for c in changes)), np.linalg.norm(gradient), 1.0)
        slope, right = (gradient * direction).sum(), sum(c.sum() for c in changes)
        close = np.isfinite(slope) and abs(slope - right) <= tolerance * scale
        _require(close, f"{subject} gives a slope of {slope:.8g}, not {right:.8g}")
