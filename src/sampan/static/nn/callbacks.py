"""Operators that hand their tensors to Python while the program runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor, detached, host_array
from sampan.engine.ir.types import TensorType
from sampan.engine.ops.creation import zeros_like
from sampan.engine.ops.elementwise import assign
from sampan.static import builder
from sampan.static.calls import fits
from sampan.static.variable import plain
from sampan.tensor.creation import to_tensor
from sampan.utils.layers_utils import flatten

__all__ = ["py_func"]


def _variables(what: str, given: Any) -> list[Tensor]:
    found = [] if given is None else flatten(given)
    if not all(isinstance(x, Tensor) for x in found):
        raise TypeError(f"py_func: {what} must be a variable or a list of them, not {given!r}")
    return found


def _called(function: Callable[..., Any], tensors: Sequence[Any], count: int) -> Sequence[Any]:
    with GradMode(False):
        results = function(*[None if x is None else assign(x) for x in tensors])
    results = results if isinstance(results, list | tuple) else [results]
    if count and len(results) != count:
        raise ValueError(f"py_func: {function!r} must give {count} results, not {len(results)}")
    return results[:count]


def _as_declared(value: Any, type_: TensorType) -> Tensor:
    result = to_tensor(value if isinstance(value, Tensor) else np.asarray(value), type_.dtype)
    if not fits(result._type, type_):
        raise ValueError(f"py_func: a result of shape {list(result.shape)} is no {type_}")
    return result


def _derivative(backward_func: Callable[..., Any], skipped: set[int]) -> Callable[..., Any]:
    def rule(_: Any, inputs: Any, results: Any, grads: Any, wanted: list[int]) -> Sequence[Any]:
        def run(*tensors: Any) -> list[Tensor]:
            given = [x for position, x in enumerate(tensors) if position not in skipped]
            found = _called(backward_func, given, len(inputs))
            pairs = [(found[position], tensors[position]._type) for position in wanted]
            return [zeros_like(t) if g is None else _as_declared(g, t) for g, t in pairs]

        operands, types = [*inputs, *results, *grads], [inputs[i]._type for i in wanted]
        return builder.call("py_func_grad", run, operands, types, replayable=False, derivative=None)

    return rule


def py_func(
    func: Callable[..., Any],
    x: Any,
    out: Any,
    backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Any = None,
) -> Any:
    """Append an operator that sets the variables `out` to `func(*x)`, and return `out`.

    `backward_func` gets `x` and `out`, but for those skipped, and then the gradients of `out`. It
    gives those of `x`.
    """
    if this_thread.trace.builder is None:
        raise AssertionError("py_func needs static mode; call paddle.enable_static() first")
    if not callable(func) or not (backward_func is None or callable(backward_func)):
        raise TypeError("py_func: func and backward_func must be callable")
    inputs, outputs = _variables("x", x), _variables("out", out)
    storages = [variable._storage for variable in (*inputs, *outputs)]
    skipped = set()
    for variable in _variables("skip_vars_in_backward_input", skip_vars_in_backward_input):
        if variable._storage not in storages:
            raise ValueError(f"py_func: '{variable.name}' is to be skipped, but is not in x or out")
        skipped.add(storages.index(variable._storage))
    types = [plain(variable._type) for variable in outputs]
    builder.call(
        "py_func",
        lambda *tensors: list(map(_as_declared, _called(func, tensors, len(types)), types)),
        inputs,
        types,
        into=outputs,
        replayable=False,
        has_effects=True,
        derivative=backward_func and _derivative(backward_func, skipped),
    )
    return out


def Print(
    input: Tensor,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Tensor:
    """A copy of `input`. Each run, or the `first_n`, prints it, its gradient or both."""
    phase = print_phase.lower()
    if phase not in ("forward", "backward", "both"):
        raise ValueError(f"Print: print_phase {print_phase!r} is not forward, backward or both")

    def show(name: str, x: Tensor) -> None:
        values = host_array(x).ravel()[: summarize if summarize >= 0 else None]
        fields = [
            (message, "message", message),
            (print_tensor_lod, "lod", "{}"),
            (True, "place", x.place),
            (print_tensor_shape, "shape", list(x.shape)),
            (print_tensor_layout, "layout", "NCHW"),
            (print_tensor_type, "dtype", x.dtype.label),
            (True, "data", f"[{' '.join(map(str, values))}]"),
        ]
        lines = [f"  - {label}: {value}" for wanted, label, value in fields if wanted]
        print(*[f"Variable: {name}"] * print_tensor_name, *lines, sep="\n")

    def printed(name: str, x: Tensor, shown: bool, derivative: Any) -> Tensor:
        runs = itertools.count()

        def run(value: Tensor) -> Tensor:
            if shown and (first_n <= 0 or next(runs) < first_n):
                show(name, detached(value))
            return assign(value)

        if this_thread.trace.builder is None:
            return run(x)
        options: dict[str, Any] = {"replayable": not shown, "has_effects": shown}
        return builder.call("print", run, [x], [x._type], derivative=derivative, **options)[0]

    def backward(_: Any, inputs: Any, results: Any, grads: Any, wanted: Any) -> list[Tensor]:
        return [printed(f"{input.name}@GRAD", grads[0], phase != "forward", backward)]

    return printed(input.name, input, phase != "backward", backward)


def Assert(
    cond: Tensor, data: Sequence[Tensor] | None = None, summarize: int = 20, name: str | None = None
) -> None:
    """Raise a ValueError, which shows `summarize` elements of each of `data`, unless `cond`."""
    if not isinstance(cond, Tensor) or cond.dtype.kind != "b" or cond._type.size not in (1, -1):
        raise TypeError(f"Assert: cond must be a tensor of one bool, but is {cond!r}")

    def check(holds: Tensor, *shown: Tensor) -> None:
        if not host_array(holds).item():
            values = (host_array(x).ravel()[: summarize if summarize >= 0 else None] for x in shown)
            what = name or "the condition is false"
            raise ValueError("".join([f"Assert: {what}", *(f"; {x.tolist()}" for x in values)]))

    if this_thread.trace.builder is None:
        return check(cond, *data or ())
    builder.call("assert", check, [cond, *(data or ())], [], replayable=False, has_effects=True)
    return None
