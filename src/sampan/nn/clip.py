"""Limits on gradients, which an optimizer applies before each update. None reads a value."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sampan.engine.eager.rows import RowGradient
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.elementwise import add, cast, clip, maximum, sqrt, square, widen
from sampan.engine.ops.reduction import sum_

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]

Pairs = Sequence[tuple[Tensor, Any]]  # parameters, each with its gradient or None


def _limited(pairs: Pairs, limit: Callable[[Tensor], Tensor]) -> Pairs:
    return [
        (p, limit(g) if getattr(p, "need_clip", True) else g) for p, g in pairs if g is not None
    ]


def _factor(grads: Iterable[Tensor], clip_norm: float) -> Tensor:
    """What brings the joint norm of some gradients down to `clip_norm`, or 1."""
    squares = [sum_(square(widen(g)), axes=None, keepdim=False) for g in grads]
    norm = sqrt(functools.reduce(add, squares))
    return clip_norm / maximum(norm, clip_norm) if clip_norm else norm * 0


def _scaled(grad: Tensor, factor: Tensor) -> Tensor:
    # Widened first, since a small factor would vanish in half precision.
    scaled = widen(grad) * factor
    return scaled if scaled.dtype is grad.dtype else cast(scaled, dtype=grad.dtype)


def _as_rows(given: RowGradient | None, clipped: Tensor | None) -> Tensor | None:
    """Clipping sees a row-sparse gradient as its merged rows; this gives them their ids back."""
    if given is None or clipped is None or clipped._type.shape != given._type.shape:
        return clipped
    return given.with_values(clipped)


class ClipGradBase:
    """Maps (parameter, gradient) pairs to new ones; the gradients given stay as they are."""

    def __call__(self, params_grads: Pairs) -> Pairs:
        with GradMode(False):
            params_grads = list(params_grads)
            sparse = {p: g.merged() for p, g in params_grads if type(g) is RowGradient}
            if not sparse:
                return self._dygraph_clip(params_grads)
            clipped = self._dygraph_clip([(p, sparse.get(p, g)) for p, g in params_grads])
            return [(p, _as_rows(sparse.get(p), g)) for p, g in clipped]

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        raise NotImplementedError(f"{type(self).__name__} does not define _dygraph_clip")


class ClipGradByValue(ClipGradBase):
    """Keep each element in [min, max]; `min` defaults to `-max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        if min is None and max <= 0:
            raise AssertionError(f"ClipGradByValue: without min, max must be positive, not {max}")
        self.max = float(max)
        self.min = -self.max if min is None else float(min)
        if self.min > self.max:
            raise ValueError(f"ClipGradByValue: min {min} is above max {max}")

    def __str__(self) -> str:
        return f"Clip Gradient By Value, min = {self.min:f}, max={self.max:f}"

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        return _limited(params_grads, lambda g: clip(g, self.min, self.max))


class ClipGradByNorm(ClipGradBase):
    """Scale each gradient so that its own L2 norm is at most `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = float(clip_norm)

    def __str__(self) -> str:
        return f"Gradient Clip By Norm, clip_norm={self.clip_norm:f}"

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        return _limited(params_grads, lambda g: _scaled(g, _factor([g], self.clip_norm)))


class ClipGradByGlobalNorm(ClipGradBase):
    """Scale all gradients by one factor, so that their joint L2 norm is at most `clip_norm`."""

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        self.clip_norm = float(clip_norm)
        self.group_name = group_name
        self.auto_skip_clip = auto_skip_clip

    def __str__(self) -> str:
        return f"Gradient Clip By GlobalNorm, global_norm={self.clip_norm:f}"

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        grads = [g for p, g in params_grads if g is not None and getattr(p, "need_clip", True)]
        if not grads:
            return params_grads
        factor = _factor(grads, self.clip_norm)
        return _limited(params_grads, lambda g: _scaled(g, factor))
