"""The options and other spellings that functions which make tensors share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from sampan.device import device_of
from sampan.engine.eager.inplace import modify, placed
from sampan.engine.eager.placing import home, making_on
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ops.elementwise import where
from sampan.engine.runtime.devices import ACCELERATORS, PINNED
from sampan.framework.framework import dtype_or_default
from sampan.tensor.arguments import as_ints
from sampan.tensor.postponing import NotYetKnown, postponed
from sampan.tensor.variants import Function, deliver

Maker = Callable[..., Tensor]


def new_type(caller: str, shape: Any, dtype: Any) -> TensorType:
    """The type of a new tensor, in the default dtype if `dtype` is None."""
    extents = as_ints(shape, f"{caller}: an extent")
    if extents and min(extents) < 0:
        raise ValueError(f"{caller}: a shape cannot have negative extents, but got {list(extents)}")
    return tensor_type(extents, dtype_or_default(dtype))


def refill(x: Tensor, values: Tensor) -> Tensor:
    """Replace all values of `x` in place; the old ones get a gradient of zeros."""
    if x.stop_gradient or not this_thread.trace.grad_enabled:
        return modify(x, lambda _: values)
    return modify(x, lambda old: where(False, old, values))


def delivered(
    result: Tensor, out: Tensor | None = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """A new tensor, where and as the keyword options ask."""
    if device is not None:
        result = placed(result, device_of(device))
    if out is not None:
        result = deliver(result, out)
    if requires_grad:
        result.stop_gradient = False
    return result


def creates(function: Function) -> Function:
    """Make a function's result on the device that it is asked for, or in pinned memory.

    By default that is the current device, or for a `_like` function its argument's.
    """
    follows_argument = function.__name__.endswith("_like")

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Tensor:
        asked = kwargs.get("device")
        if not ACCELERATORS and asked is None:
            return function(*args, **kwargs)
        device = device_of(home.get() if asked is None else asked)
        with making_on(device):
            result = function(*args, **kwargs)
        if (
            not ACCELERATORS
            or kwargs.get("out") is not None
            or this_thread.trace.builder is not None
        ):
            return result
        if kwargs.get("pin_memory"):
            device = PINNED
        elif follows_argument:
            return result
        if result._storage.device is device:
            return placed(result, device)
        return delivered(detached(result), None, device, not result.stop_gradient)

    return cast(Function, call)


def loose_shape(function: Maker) -> Maker:
    """Let the leading shape also be given as separate integers, or as `size`.

    The function is `postponable` too.
    """

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Tensor:
        if len(args) > 1 and all(isinstance(n, int | np.integer) for n in args):
            args = (args,)
        elif "size" in kwargs:
            kwargs["shape"] = kwargs.pop("size")
        try:
            return function(*args, **kwargs)
        except NotYetKnown as reason:
            return postponed(reason, function, args, kwargs)

    return call
