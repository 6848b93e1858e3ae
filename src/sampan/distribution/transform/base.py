"""What every transform can do."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

from sampan.distribution import variable
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor

Extents = Sequence[int]


class Type(enum.Enum):
    """How a transform maps its domain to its codomain."""

    BIJECTION = "bijection"
    INJECTION = "injection"
    SURJECTION = "surjection"
    OTHER = "other"

    @classmethod
    def is_injective(cls, _type: Type) -> bool:
        """Whether no two inputs share an output."""
        return _type in (cls.BIJECTION, cls.INJECTION)


def require_type(what: str, value: Any, kind: type) -> None:
    """Refuse a value of another type."""
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be a {kind.__name__}, but got {type(value).__name__}")


def require_transforms(transforms: Any) -> None:
    """Refuse anything but a sequence of transforms."""
    require_type("transforms", transforms, Sequence)
    for transform in transforms:
        require_type("each of transforms", transform, Transform)


def _require_events(x: Tensor, kind: variable.Variable) -> None:
    require_type("a transform's input", x, Tensor)
    if x.ndim < kind.event_rank:
        raise ValueError(f"an event has {kind.event_rank} axes, but the input has {x.ndim}")


class Transform:
    """The base of transforms.

    A subclass defines `_forward`, `_inverse`, and either `_forward_log_det_jacobian` or
    `_inverse_log_det_jacobian`.
    """

    _type = Type.INJECTION
    _domain: variable.Variable = variable.real
    _codomain: variable.Variable = variable.real

    def _is_injective(self) -> bool:
        return Type.is_injective(self._type)

    def __call__(self, input: Any) -> Any:
        """The transformed tensor or distribution, or the chain of this transform and another."""
        from sampan.distribution.transform.composed import ChainTransform
        from sampan.distribution.transformed_distribution import TransformedDistribution

        if isinstance(input, Distribution):
            return TransformedDistribution(input, [self])
        return (
            ChainTransform([self, input]) if isinstance(input, Transform) else self.forward(input)
        )

    def forward(self, x: Tensor) -> Tensor:
        """The function itself."""
        _require_events(x, self._domain)
        return self._forward(x)

    def inverse(self, y: Tensor) -> Any:
        """The input that gives `y`."""
        _require_events(y, self._codomain)
        return self._inverse(y)

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        """The logarithm of the factor by which `forward` stretches volumes at `x`."""
        _require_events(x, self._domain)
        if not self._is_injective():
            raise NotImplementedError(f"{type(self).__name__} is not injective")
        if hasattr(self, "_forward_log_det_jacobian"):
            return self._forward_log_det_jacobian(x)
        if hasattr(self, "_inverse_log_det_jacobian"):
            return -self._inverse_log_det_jacobian(self.forward(x))
        raise NotImplementedError(f"{type(self).__name__} has no Jacobian")

    def inverse_log_det_jacobian(self, y: Tensor) -> Any:
        """The logarithm of the factor by which `inverse` stretches volumes at `y`."""
        _require_events(y, self._codomain)
        if hasattr(self, "_inverse_log_det_jacobian"):
            return self._inverse_log_det_jacobian(y)
        return -self.forward_log_det_jacobian(self.inverse(y))

    def forward_shape(self, shape: Extents) -> Extents:
        """The shape that `forward` gives for an input of `shape`."""
        require_type("a shape", shape, Sequence)
        return self._forward_shape(shape)

    def inverse_shape(self, shape: Extents) -> Extents:
        """The shape that `inverse` gives for an input of `shape`."""
        require_type("a shape", shape, Sequence)
        return self._inverse_shape(shape)

    def _forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no forward")

    def _inverse(self, y: Tensor) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no inverse")

    def _forward_shape(self, shape: Extents) -> Extents:
        return shape

    def _inverse_shape(self, shape: Extents) -> Extents:
        return shape
