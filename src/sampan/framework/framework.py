"""The default dtype and the execution mode."""

from __future__ import annotations

from typing import Any

from sampan.device import set_device
from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType

__all__ = [
    "disable_signal_handler",
    "disable_static",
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
    return True


def in_pir_mode() -> bool:
    """Whether operations build a static program."""
    return not in_dynamic_mode()


def in_dynamic_or_pir_mode() -> bool:
    """Always true: there is no older static mode."""
    return True


def use_pir_api() -> bool:
    """Always true: programs should take the code paths that they have for Paddle 3."""
    return True


def disable_static(place: Any = None) -> None:
    """Be in dynamic mode, on `place` if one is given."""
    if place is not None:
        set_device(place)


def disable_signal_handler() -> None:
    """Leave signals to the program, as Sampan always does."""
