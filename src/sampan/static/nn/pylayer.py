"""A block of a program whose backward step is the user's own operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.creation import zeros_like
from sampan.engine.ops.elementwise import assign
from sampan.framework.framework import in_dynamic_mode
from sampan.static import builder, derivatives
from sampan.static.calls import filled, fits, taken_apart
from sampan.utils.layers_utils import flatten

__all__ = ["static_pylayer"]


def _derivative(backward_fn: Callable[..., Any], count: int) -> derivatives.Rule:
    def rule(_: Any, inputs: Any, results: Any, grads: Any, wanted: list[int]) -> Sequence[Any]:
        pairs = zip(results, grads, strict=True)
        found = flatten(backward_fn(*(zeros_like(y._type) if g is None else g for y, g in pairs)))
        if len(found) != count:
            raise ValueError(
                f"static_pylayer: backward_fn gives {len(found)} gradients for {count} inputs"
            )
        for x, g in zip(inputs, found, strict=False):
            if g is not None and not (fits(g._type, x._type) or fits(x._type, g._type)):
                raise ValueError(f"static_pylayer: a {x._type} cannot have the gradient {g._type}")
        return [found[position] for position in wanted]

    return rule


def static_pylayer(
    forward_fn: Callable[..., Any],
    inputs: list[Any],
    backward_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Any:
    """`forward_fn(*inputs)`. `backward_fn` maps its results' gradients to its inputs'.

    Without it, and for the variables that `forward_fn` uses but is not given, gradients stop.
    """
    if in_dynamic_mode():
        raise AssertionError("static_pylayer needs static mode; in dynamic mode use a PyLayer")
    if not isinstance(inputs, list):
        raise TypeError(f"static_pylayer: inputs must be a list, not a {type(inputs).__name__}")
    if not callable(forward_fn) or not (backward_fn is None or callable(backward_fn)):
        raise TypeError("static_pylayer: forward_fn and backward_fn must be callable")
    with GradMode(False):
        nest, results = taken_apart(forward_fn(*inputs))
        results = list(map(assign, results))
    if backward_fn is None:
        return filled(nest, results)
    given = [x for x in flatten(inputs) if isinstance(x, Tensor)]
    count, types = len(given), [y._type for y in results]
    linked = builder.call(
        "pylayer",
        lambda *tensors: list(map(assign, tensors[count:])),
        [*given, *results],
        types,
        derivative=_derivative(backward_fn, count),
    )
    return filled(nest, linked)
