"""Transforms that are made of others."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from sampan import tensor as T
from sampan.distribution import variable
from sampan.distribution._common import sum_last
from sampan.distribution.transform.base import Extents, Transform, require_transforms, require_type
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import rules


class ChainTransform(Transform):
    """Each of `transforms` in turn."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        require_transforms(transforms)
        self.transforms = transforms
        # The fewest axes that an event must start with, and how many it has gained since.
        rank = gained = 0
        for t in transforms:
            rank = max(rank, t._domain.event_rank - gained)
            gained += t._codomain.event_rank - t._domain.event_rank
        if transforms:
            first, last = transforms[0]._domain, transforms[-1]._codomain
            self._domain = variable.Independent(first, rank - first.event_rank)
            self._codomain = variable.Independent(last, rank + gained - last.event_rank)

    def _is_injective(self) -> bool:
        return all(t._is_injective() for t in self.transforms)

    def _forward(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda x, t: t.forward(x), self.transforms, x)

    def _inverse(self, y: Tensor) -> Tensor:
        return functools.reduce(lambda y, t: t.inverse(y), reversed(self.transforms), y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        total, rank = x.new_zeros([]), self._domain.event_rank
        for t in self.transforms:
            total = total + _stretch(t, x, rank - t._domain.event_rank)
            x, rank = t.forward(x), rank + t._codomain.event_rank - t._domain.event_rank
        return total

    def _pulled_back(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """The inverse of `y`, and `forward_log_det_jacobian` of that, in one pass."""
        rank = self._codomain.event_rank
        total = sum_last(T.zeros_like(y), rank)
        for t in reversed(self.transforms):
            y, spare = t.inverse(y), rank - t._codomain.event_rank
            total, rank = total + _stretch(t, y, spare), spare + t._domain.event_rank
        return y, total

    def _forward_shape(self, shape: Extents) -> Extents:
        return functools.reduce(lambda s, t: t.forward_shape(s), self.transforms, shape)

    def _inverse_shape(self, shape: Extents) -> Extents:
        return functools.reduce(lambda s, t: t.inverse_shape(s), reversed(self.transforms), shape)


def _stretch(transform: Transform, x: Tensor, rank: int) -> Tensor:
    """A log-Jacobian summed over `rank` more axes, even where it is the same all along them."""
    each = transform.forward_log_det_jacobian(x)
    if rank:
        each = each + sum_last(T.zeros_like(x), transform._domain.event_rank)
    return sum_last(each, rank)


class IndependentTransform(ChainTransform):
    """`base`, with `reinterpreted_batch_rank` more axes in each event."""

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        super().__init__([base])
        if reinterpreted_batch_rank < 1:
            raise ValueError(f"reinterpreted_batch_rank {reinterpreted_batch_rank} is not positive")
        self._base, self._reinterpreted_batch_rank = base, reinterpreted_batch_rank
        self._domain = variable.Independent(base._domain, reinterpreted_batch_rank)
        self._codomain = variable.Independent(base._codomain, reinterpreted_batch_rank)


class StackTransform(Transform):
    """One of `transforms` for each slice along `axis`."""

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        require_transforms(transforms)
        require_type("axis", axis, int)
        if not transforms:
            raise TypeError("StackTransform needs at least one transform")
        self._transforms, self._axis = transforms, axis
        self._domain = variable.Stack([t._domain for t in transforms], axis)
        self._codomain = variable.Stack([t._codomain for t in transforms], axis)

    transforms = property(lambda self: self._transforms, doc="The transform of each slice.")
    axis = property(lambda self: self._axis, doc="The axis that is sliced.")

    def _is_injective(self) -> bool:
        return all(t._is_injective() for t in self._transforms)

    def _each(self, x: Tensor, apply: Callable[[Transform, Tensor], Tensor]) -> Tensor:
        count = len(self._transforms)
        if not -x.ndim <= self._axis < x.ndim or not rules.agree(x.shape[self._axis], count):
            raise ValueError(f"axis {self._axis} of {list(x.shape)} does not have {count} slices")
        parts = T.unstack(x, self._axis, count)
        return T.stack(list(map(apply, self._transforms, parts)), self._axis)

    def _forward(self, x: Tensor) -> Tensor:
        return self._each(x, Transform.forward)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._each(y, Transform.inverse)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        def stretch(t: Transform, part: Tensor) -> Tensor:
            return t.forward_log_det_jacobian(part) + sum_last(
                T.zeros_like(part), t._domain.event_rank
            )

        each = self._each(x, stretch)
        most = max(t._domain.event_rank for t in self._transforms)
        return sum_last(each, self._domain.event_rank - most)
