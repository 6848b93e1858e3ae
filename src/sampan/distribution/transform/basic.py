"""Transforms with a formula of their own."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sampan import tensor as T
from sampan.distribution import constraint, variable
from sampan.distribution._common import sum_last
from sampan.distribution.transform.base import Extents, Transform, Type, require_type
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import rules
from sampan.nn import functional as F


class AbsTransform(Transform):
    """The absolute value. Its inverse gives both of the inputs that fit."""

    _type, _codomain = Type.SURJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> tuple[Tensor, ...]:
        return tuple(sign * y for sign in (-1, 1))

    def _inverse_log_det_jacobian(self, y: Tensor) -> tuple[Tensor, ...]:
        return tuple(y.new_zeros([]) for _ in range(2))  # neither branch stretches


class AffineTransform(Transform):
    """loc + scale * x"""

    _type = Type.BIJECTION

    def __init__(self, loc: Tensor, scale: Tensor) -> None:
        require_type("loc", loc, Tensor)
        require_type("scale", scale, Tensor)
        self._loc, self._scale = loc, scale

    loc = property(lambda self: self._loc, doc="The shift.")
    scale = property(lambda self: self._scale, doc="The factor.")

    def _forward(self, x: Tensor) -> Tensor:
        return self._loc + self._scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self._loc) / self._scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._scale.abs().log()

    def _forward_shape(self, shape: Extents) -> Extents:
        return rules.broadcast_shape(tuple(shape), self._loc._type.shape, self._scale._type.shape)

    _inverse_shape = _forward_shape


class ExpTransform(Transform):
    """The exponential."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class PowerTransform(Transform):
    """x ** power"""

    _type, _codomain = Type.BIJECTION, variable.positive

    def __init__(self, power: Tensor) -> None:
        require_type("power", power, Tensor)
        self._power = power

    power = property(lambda self: self._power, doc="The exponent.")

    def _forward(self, x: Tensor) -> Tensor:
        return x**self._power

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self._power)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return (self._power * x ** (self._power - 1)).abs().log()

    def _forward_shape(self, shape: Extents) -> Extents:
        return rules.broadcast_shape(tuple(shape), self._power._type.shape)

    _inverse_shape = _forward_shape


class SigmoidTransform(Transform):
    """The logistic function."""

    _codomain = variable.Variable(False, 0, constraint.Range(0.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log() - (-y).log1p()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(x) + F.log_sigmoid(-x)


class TanhTransform(Transform):
    """The hyperbolic tangent."""

    _type, _codomain = Type.BIJECTION, variable.Variable(False, 0, constraint.Range(-1.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(2 * x) + F.log_sigmoid(-2 * x) + math.log(4)


class SoftmaxTransform(Transform):
    """The softmax along the last axis. Its inverse gives one of the inputs that fit."""

    _type, _domain = Type.OTHER, variable.Independent(variable.real, 1)
    _codomain = variable.Variable(False, 1, constraint.simplex)

    def _forward(self, x: Tensor) -> Tensor:
        return F.softmax(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_shape(self, shape: Extents) -> Extents:
        if not shape:
            raise ValueError(f"{type(self).__name__} needs at least one axis")
        return shape

    _inverse_shape = _forward_shape


class StickBreakingTransform(Transform):
    """From n numbers to n + 1 probabilities: each breaks a share off what is left of 1."""

    _type, _domain, _codomain = Type.BIJECTION, SoftmaxTransform._domain, SoftmaxTransform._codomain

    @staticmethod
    def _log_later(x: Tensor) -> Tensor:
        """The log of how many pieces follow each, so that zeros give equal pieces."""
        return T.ones_like(x).cumsum(-1).flip(-1).log()

    def _forward(self, x: Tensor) -> Tensor:
        logits, one = x - self._log_later(x), T.ones_like(x[..., :1])
        left = F.log_sigmoid(-logits).cumsum(-1).exp()
        return T.concat([logits.sigmoid(), one], -1) * T.concat([one, left], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = y[..., :-1]
        return pieces.log() - (-pieces.cumsum(-1)).log1p() + self._log_later(pieces)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        logits = x - self._log_later(x)
        return (F.log_sigmoid(logits) + F.log_sigmoid(-logits).cumsum(-1)).sum(-1)

    def _forward_shape(self, shape: Extents, more: int = 1) -> Extents:
        if not shape:
            raise ValueError("StickBreakingTransform needs at least one axis")
        return (*shape[:-1], shape[-1] + more)

    def _inverse_shape(self, shape: Extents) -> Extents:
        return self._forward_shape(shape, -1)


class ReshapeTransform(Transform):
    """Events of one shape, given another."""

    _type = Type.BIJECTION

    def __init__(self, in_event_shape: Extents, out_event_shape: Extents) -> None:
        require_type("in_event_shape", in_event_shape, Sequence)
        require_type("out_event_shape", out_event_shape, Sequence)
        self._before, self._after = tuple(in_event_shape), tuple(out_event_shape)
        if math.prod(self._before) != math.prod(self._after):
            raise ValueError(f"events of shape {self._before} cannot take the shape {self._after}")
        self._domain = variable.Independent(variable.real, len(self._before))
        self._codomain = variable.Independent(variable.real, len(self._after))

    in_event_shape = property(lambda self: self._before, doc="The shape of an input's events.")
    out_event_shape = property(lambda self: self._after, doc="The shape of a result's events.")

    @staticmethod
    def _batch(shape: Extents, event: tuple[int, ...]) -> tuple[int, ...]:
        rank = max(len(shape) - len(event), 0)
        if tuple(shape[rank:]) != event:
            raise ValueError(f"the shape {list(shape)} does not end in {list(event)}")
        return tuple(shape[:rank])

    def _forward(self, x: Tensor) -> Tensor:
        return x.reshape(self._forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self._inverse_shape(y.shape))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return sum_last(T.zeros_like(x), len(self._before))

    def _forward_shape(self, shape: Extents) -> Extents:
        return self._batch(shape, self._before) + self._after

    def _inverse_shape(self, shape: Extents) -> Extents:
        return self._batch(shape, self._after) + self._before
