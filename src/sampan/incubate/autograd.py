"""Derivatives of functions, rather than of results that have been computed already."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan.autograd.autograd import Rows, Tensors, gradients_or_zeros
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ops.elementwise import assign
from sampan.framework.framework import in_dynamic_mode
from sampan.tensor import concat, zeros_like

__all__ = ["Hessian", "Jacobian", "jvp", "vjp"]


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _like(model: Any, tensors: Sequence[Tensor]) -> Any:
    return tensors[0] if isinstance(model, Tensor) else tuple(tensors)


def _variable(x: Tensor) -> Tensor:
    """A tensor of its own in the graph, so that equal arguments get separate derivatives."""
    if not x.stop_gradient:
        return assign(x)
    leaf = detached(x)
    leaf.stop_gradient = False
    return leaf


def _called(caller: str, func: Callable[..., Any], xs: Tensors) -> tuple[list[Tensor], Any]:
    if not in_dynamic_mode():
        raise NotImplementedError(f"{caller}: in static mode, use paddle.static.gradients")
    if not callable(func):
        raise TypeError(f"{caller}: func must be callable, but is a {type(func).__name__}")
    if not isinstance(xs, Tensor | list | tuple) or not all(
        isinstance(x, Tensor) for x in _listed(xs)
    ):
        raise TypeError(f"{caller}: xs must be a tensor or a sequence of tensors")
    with GradMode(True):
        inputs = [_variable(x) for x in _listed(xs)]
        return inputs, func(*inputs)


def _seeds(caller: str, v: Tensors | None, models: Sequence[Tensor]) -> list[Any]:
    if v is None:
        return [None] * len(models)
    given, wanted = [list(x.shape) for x in _listed(v)], [list(x.shape) for x in models]
    if given != wanted:
        raise RuntimeError(f"{caller}: v must have the shapes {wanted}, but has {given}")
    return _listed(v)


def vjp(func: Callable[..., Any], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the product of `v`, by default ones, with its Jacobian."""
    inputs, ys = _called("vjp", func, xs)
    outputs = _listed(ys)
    return ys, _like(xs, gradients_or_zeros(outputs, inputs, _seeds("vjp", v, outputs), True))


def jvp(func: Callable[..., Any], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the product of its Jacobian with `v`, by default ones."""
    inputs, ys = _called("jvp", func, xs)
    # A vector-Jacobian product is linear in its vector, so its own is the product wanted.
    probes = [_variable(zeros_like(detached(y))) for y in _listed(ys)]
    pulled = gradients_or_zeros(_listed(ys), inputs, probes, True)
    return ys, _like(ys, gradients_or_zeros(pulled, probes, _seeds("jvp", v, inputs), True))


def _joined(tensors: Sequence[Tensor], batched: bool) -> Tensor:
    with GradMode(True):
        return concat([x.reshape([*x.shape[:batched], -1]) for x in tensors], -1)


class Jacobian:
    """The derivatives of all of `func`'s results by all of `xs`, flattened and computed lazily."""

    def __init__(self, func: Callable[..., Any], xs: Tensors, is_batched: bool = False) -> None:
        inputs, ys = _called(type(self).__name__, func, xs)
        y = self._differentiated(_joined(_listed(ys), is_batched), inputs, is_batched)
        self._rows = Rows(y, inputs, is_batched)

    def _differentiated(self, y: Tensor, inputs: list[Tensor], batched: bool) -> Tensor:
        return y

    def __getitem__(self, indexes: Any) -> Tensor:
        return self._rows[indexes]

    @property
    def shape(self) -> tuple[int, ...]:
        """(M, N), or (B, M, N) if batched."""
        return tuple(self._rows.shape)


class Hessian(Jacobian):
    """The second derivatives of a function that gives one number, or one for each sample."""

    def _differentiated(self, y: Tensor, inputs: list[Tensor], batched: bool) -> Tensor:
        if y.shape[-1] != 1:
            raise RuntimeError(f"Hessian: func must give one number, but gives {y.shape[-1]}")
        return _joined(gradients_or_zeros([y], inputs, [None], True), batched)
