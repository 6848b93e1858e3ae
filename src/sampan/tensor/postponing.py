"""Calls that a static program can make only when it runs, since they need values or extents.

Such a function raises `NotYetKnown` where it asks for one, and the nearest `postponable` around it
then appends the whole call to the program as one operator. Dynamic mode never raises it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from sampan.engine.eager.recorder import this_thread
from sampan.engine.ir.types import UNKNOWN
from sampan.tensor.misuse import Function, clarify

Extents = TypeVar("Extents", bound=Sequence[int])


class NotYetKnown(RuntimeError):
    """A value or an extent was asked for that exists only when the program runs."""


class Symbolic:
    """A number, such as an extent, that a function traced by `to_static` gets only when it runs."""


class Sequential:
    """A list of tensors that a static program gets only when it runs: a tensor array."""

    __slots__ = ()

    def stacked(self, axis: int) -> Any:
        """The items, joined along a new axis."""
        raise NotImplementedError

    def joined(self, axis: int) -> Any:
        """The items, joined along one of their axes."""
        raise NotImplementedError


def tracer() -> Any:
    """The builder of the function that `to_static` is tracing on this thread, or None."""
    builder = this_thread.trace.builder
    return builder if hasattr(builder, "defer") else None


def known(extents: Extents) -> Extents:
    """Extents that are about to be computed with."""
    if UNKNOWN in extents:
        raise NotYetKnown(f"the extents {list(extents)} are not known until the program runs")
    return extents


def postponed(
    reason: NotYetKnown, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    """The variables that will hold the results of a call."""
    if traced := tracer():
        return traced.defer(function, args, kwargs)
    from sampan.static.postponed import append_call

    return append_call(reason, function, args, kwargs)


def postponable(function: Function) -> Function:
    """Let a static program leave a call for its run, if the call raises `NotYetKnown`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except NotYetKnown as reason:
            return postponed(reason, function, args, kwargs)
        except (AttributeError, ValueError) as error:
            clarify(error, function.__name__)
            raise

    return cast(Function, call)


def outlined_by(outline: Callable[..., Any]) -> Callable[[Function], Function]:
    """`postponable`, for a function that is too dear or too particular to try on stand-ins.

    `outline` is tried in its place: it takes the same arguments, and only its results' types count.
    """

    def decorate(function: Function) -> Function:
        vars(function)["outline"] = outline
        return postponable(function)

    return decorate
