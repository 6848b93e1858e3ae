"""What a transform takes and gives: how many axes make one event, and where its values lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import tensor as T
from sampan.distribution import constraint
from sampan.engine.eager.tensor import Tensor


class Variable:
    """A kind of random variable."""

    def __init__(
        self, is_discrete: bool = False, event_rank: int = 0, constraint: Any = None
    ) -> None:
        self._is_discrete, self._event_rank, self._constraint = is_discrete, event_rank, constraint

    @property
    def is_discrete(self) -> bool:
        """Whether its values can be counted."""
        return self._is_discrete

    @property
    def event_rank(self) -> int:
        """How many axes make one event."""
        return self._event_rank

    def constraint(self, value: Tensor) -> Tensor:
        """Which events in `value` are possible."""
        return self._constraint(value)


class Real(Variable):
    """Any real numbers."""

    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraint.real)


class Positive(Variable):
    """Numbers that are not negative."""

    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraint.positive)


class Independent(Variable):
    """`base`, with more axes in each event."""

    def __init__(self, base: Variable, reinterpreted_batch_rank: int) -> None:
        super().__init__(base.is_discrete, base.event_rank + reinterpreted_batch_rank)
        self._base, self._reinterpreted_batch_rank = base, reinterpreted_batch_rank

    def constraint(self, value: Tensor) -> Tensor:
        possible, rank = self._base.constraint(value), self._reinterpreted_batch_rank
        if possible.ndim < rank:
            raise ValueError(f"an event has {self.event_rank} axes, but the value has {value.ndim}")
        return possible.all(list(range(-rank, 0))) if rank else possible


class Stack(Variable):
    """One variable for each slice along `axis`."""

    def __init__(self, vars: Sequence[Variable], axis: int = 0) -> None:
        rank = max(x.event_rank for x in vars)
        super().__init__(any(x.is_discrete for x in vars), rank + (axis + rank < 0))
        self._vars, self._axis = vars, axis

    def constraint(self, value: Tensor) -> Tensor:
        pairs = zip(self._vars, T.unstack(value, self._axis), strict=True)
        return T.stack([x.constraint(part) for x, part in pairs], self._axis)


real, positive = Real(), Positive()
