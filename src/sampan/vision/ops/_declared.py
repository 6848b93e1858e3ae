"""Postponed calls whose results' types are stated, since no stand-in would reveal them."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, cast

from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.types import UNKNOWN, TensorType, tensor_type
from sampan.tensor.postponing import Function, NotYetKnown, tracer


def of(dtype: DType, *shape: int) -> TensorType:
    """The type of a result."""
    return tensor_type(shape, dtype)


def times(*extents: int) -> int:
    """A product of extents, which is unknown if one is."""
    return UNKNOWN if UNKNOWN in extents else math.prod(extents)


def declared(rule: Callable[[Any], Any]) -> Callable[[Function], Function]:
    """`postponable`, with a `rule` from the call's arguments to its results, as types."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except NotYetKnown:
                if traced := tracer():
                    return traced.defer(function, args, kwargs)
            from sampan.static.calls import Call, Outcome, filled, taken_apart

            given = inspect.signature(function).bind(*args, **kwargs)
            given.apply_defaults()
            nest, types = taken_apart(rule(SimpleNamespace(**given.arguments)), TensorType)
            outcome = Outcome(nest, types, draws=0, replayable=False)
            return filled(nest, Call(function, args, kwargs).append(function.__name__, outcome))

        return cast(Function, call)

    return decorate
