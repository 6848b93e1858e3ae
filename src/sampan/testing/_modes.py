"""A function's results, and the gradients of their weighted sum, in either mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import sampan
from sampan import static
from sampan.engine.eager.backward import gradients
from sampan.engine.eager.tensor import Tensor, host_array, upload
from sampan.engine.ir import dtypes
from sampan.engine.runtime.buffers import Array
from sampan.pir_utils import IrGuard

Function = Callable[..., Any]
Shapes = Sequence[Sequence[int | None]]


class Outcome(NamedTuple):
    """The results, and a gradient for each input if weights were given."""

    values: list[Array]
    slopes: list[Array]


def several(results: Any) -> list[Any]:
    """One result or many, as a list."""
    return list(results) if isinstance(results, tuple | list) else [results]


def is_float(array: Array) -> bool:
    """Whether an array has real floating-point elements."""
    return array.dtype.kind == "f" or array.dtype == dtypes.bfloat16.numpy


def tensors_of(arrays: Sequence[Array], tracked: bool) -> list[Tensor]:
    """Tensors on the current device."""
    tensors: list[Any] = [upload(x) for x in arrays]
    for tensor, array in zip(tensors, arrays, strict=True):
        tensor.stop_gradient = not (tracked and is_float(array))
    return tensors


def _weighted(results: Sequence[Any], weights: Sequence[Array]) -> list[tuple[Any, Array]]:
    if [len(y.shape) for y in results] != [w.ndim for w in weights]:
        found, right = ([list(x.shape) for x in xs] for xs in (results, weights))
        raise AssertionError(f"the results have the shapes {found}, not {right}")
    return [(y, w) for y, w in zip(results, weights, strict=True) if y.dtype.is_float]


def weighted_gradients(
    results: Sequence[Tensor], inputs: Sequence[Tensor], weights: Sequence[Array], again: bool
) -> list[Tensor | None]:
    """The gradients of the results' weighted sum; if `again`, they can be differentiated."""
    pairs = _weighted(results, weights)
    seeds = [upload(w, y.dtype) for y, w in pairs]
    return gradients([y for y, _ in pairs], inputs, seeds, True, again)


def arrays_of(found: Sequence[Tensor | None], inputs: Sequence[Array]) -> list[Array]:
    """Gradients as arrays, with zeros where there is none."""
    pairs = zip(found, inputs, strict=False)
    return [np.zeros(x.shape) if g is None else host_array(g).copy() for g, x in pairs]


def in_dynamic_mode(function: Function, arrays: list[Array], weights: list[Array]) -> Outcome:
    """Call a function on tensors."""
    tensors = tensors_of(arrays, bool(weights))
    results = several(function(*tensors))
    found = weighted_gradients(results, tensors, weights, False) if weights else []
    return Outcome([host_array(y).copy() for y in results], arrays_of(found, arrays))


def in_static_mode(
    function: Function, arrays: list[Array], weights: list[Array], shapes: Shapes | None = None
) -> Outcome:
    """Build a program whose inputs are declared with `shapes`, and run it."""
    main, startup = static.Program(), static.Program()
    with IrGuard(), static.program_guard(main, startup), static.scope_guard(static.Scope()):
        feed = {f"x{i}": x for i, x in enumerate(arrays)}
        declared = shapes or [x.shape for x in arrays]
        xs = list(map(static.data, feed, declared, [x.dtype for x in arrays]))
        for x, array in zip(xs, arrays, strict=True):
            x.stop_gradient = not (weights and is_float(array))
        results, found = several(function(*xs)), []
        if weights:
            terms = [y * sampan.to_tensor(w, y.dtype) for y, w in _weighted(results, weights)]
            found = static.gradients(sum(term.sum() for term in terms), xs)
        executor = static.Executor(sampan.get_device())
        executor.run(startup)
        wanted = results + [g for g in found if g is not None]
        fetched = map(_as_declared, wanted, executor.run(main, feed, wanted))
    values = [next(fetched) for _ in results]
    pairs = zip(found, arrays, strict=False)
    return Outcome(values, [np.zeros(x.shape) if g is None else next(fetched) for g, x in pairs])


def _as_declared(variable: Any, value: Array) -> Array:
    shape = variable._type.shape
    if any(n not in (-1, m) for n, m in zip(shape, value.shape, strict=True)):
        raise AssertionError(f"a variable of shape {list(shape)} holds {list(value.shape)}")
    return value.view(dtypes.bfloat16.numpy) if variable.dtype is dtypes.bfloat16 else value
