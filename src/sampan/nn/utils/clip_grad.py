"""Clipping of the gradients that parameters hold, in place."""

from __future__ import annotations

import math
from collections.abc import Iterable

from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.rows import RowGradient
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ir import dtypes
from sampan.engine.ops import creation, elementwise, movement
from sampan.tensor import linalg

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    parameters = [parameters] if isinstance(parameters, Tensor) else parameters
    grads = [grad.detach() for p in parameters if (grad := p.grad) is not None]
    for grad in grads:
        if type(grad) is RowGradient and grad.winners is None:
            overwrite(grad, detached(grad.merged()))
    return [detached(grad) for grad in grads]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`; return what it was."""
    grads = _gradients(parameters)
    if not grads:
        return creation.full(0, shape=(), dtype=dtypes.float32)
    flat = [movement.flatten(elementwise.widen(g), first=0, last=-1) for g in grads]
    norms = [linalg.vector_norm(g, norm_type, 0, keepdim=True) for g in flat]
    joined = movement.concat(*(elementwise.cast(n, dtype=norms[0].dtype) for n in norms), axis=0)
    total = linalg.vector_norm(joined, norm_type)
    if error_if_nonfinite and not math.isfinite(total):
        raise RuntimeError(f"clip_grad_norm_: the norm of the gradients is {float(total)}")
    factor = elementwise.minimum(max_norm / (total + 1e-6), 1.0)
    for grad in grads:
        overwrite(grad, elementwise.cast(grad * factor, dtype=grad.dtype))
    return total


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each element of the gradients to [-clip_value, clip_value]."""
    for grad in _gradients(parameters):
        overwrite(grad, elementwise.clip(grad, -clip_value, clip_value))
