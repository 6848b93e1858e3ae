"""Jacobians and Hessians, whose rows are computed when they are first indexed."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.engine.eager import backward as engine
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor, detached, upload
from sampan.tensor import broadcast_to, concat, stack, zeros_like

Tensors = Tensor | Sequence[Tensor]


def gradients_or_zeros(
    ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Sequence[Tensor | None], create_graph: bool
) -> list[Tensor]:
    """The gradients of `ys` for `xs`, with zeros where none arrives. The graph is kept."""
    found = engine.gradients(ys, xs, seeds, True, create_graph)
    return [zeros_like(detached(x)) if g is None else g for x, g in zip(xs, found, strict=True)]


class Rows:
    """The matrix of derivatives of the elements of `y` by those of all `xs`, one row at a time.

    If `batched`, there is a matrix for each sample along the first axis.
    """

    def __init__(self, y: Tensor, xs: Sequence[Tensor], batched: bool) -> None:
        self.y, self.xs, self.batch = y, xs, list(y.shape[:batched])
        for x in xs:
            if x.shape[:batched] != self.batch:
                raise ValueError(
                    f"jacobian: the shapes {list(y.shape)} and {list(x.shape)} have no batch axis "
                    "in common"
                )
        self.height, *self.widths = [int(np.prod(x.shape[batched:])) for x in (y, *xs)]
        self.shape = [*self.batch, self.height, sum(self.widths)]
        self.known: dict[int, Tensor] = {}

    def _row(self, number: int) -> Tensor:
        if number not in self.known:
            y, batch = self.y, self.batch
            one_hot = (np.arange(self.height) == number).reshape(y.shape[len(batch) :])
            seed = broadcast_to(upload(one_hot, y.dtype), y.shape)
            found = gradients_or_zeros([y], self.xs, [seed], True)
            with GradMode(True):
                pieces = [g.reshape([*batch, n]) for g, n in zip(found, self.widths, strict=True)]
                self.known[number] = pieces[0] if len(pieces) == 1 else concat(pieces, -1)
        return self.known[number]

    def __getitem__(self, index: Any) -> Tensor:
        entries = list(index) if isinstance(index, tuple) else [index]
        if len(entries) > len(self.shape):
            raise IndexError(f"{len(entries)} indices are too many for the shape {self.shape}")
        for entry in entries:
            if not isinstance(entry, int | np.integer | slice):
                raise IndexError(f"a Jacobian takes integers and slices as indices, not {entry!r}")
        axis = len(self.batch)
        entries += [slice(None)] * (len(self.shape) - len(entries))
        chosen = range(self.height)[entries[axis]]
        if isinstance(chosen, int):
            numbers, entries[axis] = [chosen], 0
        else:
            numbers, entries[axis] = [*chosen] or [0], slice(len(chosen))
        part = stack([self._row(number) for number in numbers], axis)[tuple(entries)]
        if this_thread.trace.grad_enabled:
            part.stop_gradient = False  # as in Paddle, even where the derivatives are constants
        return part


class Jacobian:
    """The derivatives of `ys` by `xs`. Index it to compute part; it also acts as the whole tensor.

    The shape is [M, N], or [B, M, N] if batched, less the axis of a tensor that has none.
    """

    def __init__(self, ys: Tensor, xs: Tensor, is_batched: bool = False) -> None:
        for name, x in (("ys", ys), ("xs", xs)):
            if x.ndim - is_batched not in (0, 1):
                raise ValueError(
                    f"jacobian: {name} must have {int(is_batched)} or {is_batched + 1} axes "
                    f"{'with' if is_batched else 'without'} a batch axis, but has {x.ndim}"
                )
        self._rows = Rows(ys, [xs], is_batched)
        self._present = [*[True] * is_batched, ys.ndim > is_batched, xs.ndim > is_batched]
        self.shape = [n for n, kept in zip(self._rows.shape, self._present, strict=True) if kept]

    def __getitem__(self, index: Any) -> Tensor:
        entries = index if isinstance(index, tuple) else (index,)
        if len(entries) > len(self.shape):
            raise IndexError(f"{len(entries)} indices are too many for the shape {self.shape}")
        given = iter(entries)
        return self._rows[tuple(next(given, slice(None)) if kept else 0 for kept in self._present)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self[()], name)


class Hessian(Jacobian):
    """The Jacobian of a gradient."""


def _on_whole(function: Callable[[Any, Any], Any]) -> Callable[[Jacobian, Any], Any]:
    return lambda self, other: function(
        self[()], other[()] if isinstance(other, Jacobian) else other
    )


_OPERATORS = "add sub mul truediv floordiv mod pow matmul eq ne lt le gt ge"
for _name in _OPERATORS.split():
    setattr(Jacobian, f"__{_name}__", _on_whole(getattr(operator, _name)))


def _is_batched(caller: str, batch_axis: int | None) -> bool:
    if batch_axis not in (None, 0):
        raise ValueError(f"{caller}: batch_axis must be None or 0, but is {batch_axis}")
    return batch_axis is not None


def _each(function: Callable[[Tensor], Any], tensors: Tensors) -> Any:
    return function(tensors) if isinstance(tensors, Tensor) else tuple(map(function, tensors))


def jacobian(ys: Tensors, xs: Tensors, batch_axis: int | None = None) -> Any:
    """A `Jacobian` for each of `ys` and each of `xs`, in tuples where they are sequences."""
    batched = _is_batched("jacobian", batch_axis)
    return _each(lambda y: _each(lambda x: Jacobian(y, x, batched), xs), ys)


def hessian(ys: Tensor, xs: Tensors, batch_axis: int | None = None) -> Any:
    """The second derivatives of one number, or of one for each sample, by each pair of `xs`."""
    batched = _is_batched("hessian", batch_axis)
    if any(n != 1 for n in ys.shape[batched:]):
        raise ValueError(
            f"hessian: ys must be one number{' for each sample' * batched}, but has the shape "
            f"{list(ys.shape)}"
        )

    def row(first: Tensor) -> Any:
        [gradient] = gradients_or_zeros([ys], [first], [None], True)
        return _each(lambda second: Hessian(gradient, second, batched), xs)

    return _each(row, xs)
