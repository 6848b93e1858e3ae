"""Showing each operation of dynamic mode, once it is done, to a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.engine.eager.recorder import Interceptor, Trace, this_thread
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.operation import Operation

# Gets the operation, its operands, its attributes and its results.
Observer = Callable[[Operation, tuple[Any, ...], dict[str, Any], tuple[Tensor, ...]], None]


class _Observed(Trace):
    """What a thread's trace is while it has observers: an interceptor, next after autocast."""

    observers: tuple[Observer, ...] = ()
    below: Interceptor | None = None
    busy = False  # an observer's own operations are shown to nobody

    def refresh(self) -> None:
        super().refresh()
        if self.builder is None:
            self.below, self.uncast = self.uncast, self._apply
            if self.autocast is None:
                self.intercept = self._apply

    def _apply(self, op: Operation, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        intercept, self.intercept = self.intercept, self.below
        busy, self.busy = self.busy, True
        try:
            outcome = op(*operands, **attrs)
            for observer in () if busy else self.observers:
                observer(op, operands, attrs, outcome if type(outcome) is tuple else (outcome,))
            return outcome
        finally:
            self.intercept, self.busy = intercept, busy


def _set_observers(observers: tuple[Observer, ...]) -> None:
    trace: Any = this_thread.trace
    trace.observers, trace.__class__ = observers, _Observed if observers else Trace
    trace.refresh()


def observers() -> tuple[Observer, ...]:
    """This thread's observers, oldest first."""
    return getattr(this_thread.trace, "observers", ())


def observe(observer: Observer) -> None:
    """Show this thread's operations to `observer` from now on."""
    _set_observers((*observers(), observer))


def stop_observing(observer: Observer) -> None:
    """Undo the latest `observe` of `observer`."""
    kept = list(observers())[::-1]
    kept.remove(observer)
    _set_observers(tuple(kept[::-1]))
