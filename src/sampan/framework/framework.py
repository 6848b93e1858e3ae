"""The default dtype and the execution mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.device import set_device
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType

__all__ = [
    "disable_signal_handler",
    "disable_static",
    "enable_static",
    "get_default_dtype",
    "in_dynamic_mode",
    "in_dynamic_or_pir_mode",
    "in_pir_mode",
    "set_default_dtype",
    "use_pir_api",
]

_default = dtypes.float32


def dtype_or_default(dtype: Any = None) -> DType:
    """The type that `dtype` spells, or the default floating-point type for None."""
    return _default if dtype is None else dtypes.as_dtype(dtype)


def get_default_dtype() -> str:
    """The name of the dtype that new floating-point tensors and parameters get."""
    return _default.label


def set_default_dtype(d: Any) -> None:
    """Choose the dtype that new floating-point tensors and parameters get."""
    global _default
    try:
        dtype = dtypes.as_dtype(d)
    except ValueError:
        dtype = None
    if dtype is None or not dtype.is_float or dtype.itemsize == 1:
        raise TypeError(
            f"set_default_dtype: expected float16, bfloat16, float32 or float64, but got {d!r}"
        )
    _default = dtype


def in_dynamic_mode() -> bool:
    """Whether operations give tensors with values, rather than build a program."""
    return this_thread.trace.builder is None


def in_pir_mode() -> bool:
    """Whether operations build a static program."""
    return not in_dynamic_mode()


def in_dynamic_or_pir_mode() -> bool:
    """Always true: there is no older static mode."""
    return True


def use_pir_api() -> bool:
    """Always true: programs should take the code paths that they have for Paddle 3."""
    return True


def enable_static() -> None:
    """Be in static mode: from now on, this thread's operations build the default program."""
    from sampan.static.builder import build

    trace = this_thread.trace
    trace.builder = build
    trace.refresh()


def by_phase(training: Callable[[], Tensor], inference: Callable[[], Tensor]) -> Tensor:
    """The result of `training`. A static program also keeps `inference`, for its test clones."""
    if this_thread.trace.builder is None:
        return training()
    from sampan.static.builder import build_both

    return build_both(training, inference)


def disable_static(place: Any = None) -> None:
    """Be in dynamic mode, on `place` if one is given."""
    if place is not None:
        set_device(place)
    trace = this_thread.trace
    trace.builder = None
    trace.refresh()


def disable_signal_handler() -> None:
    """Leave signals to the program, as Sampan always does."""
