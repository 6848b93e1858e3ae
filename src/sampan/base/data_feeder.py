"""The checks of arguments that programs' own operators make while a static program is built."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.framework.framework import in_dynamic_mode


def convert_dtype(dtype: Any) -> str:
    """The name of the NumPy dtype that holds a dtype, which for bfloat16 is uint16."""
    try:
        found = dtypes.as_dtype(dtype)
    except ValueError as error:
        raise TypeError(f"convert_dtype: {error}") from None
    return "uint16" if found is dtypes.bfloat16 else found.label


def convert_float_to_uint16(data: Any, data_format: str = "NCHW") -> Any:
    """The bits of an array's numbers, cut to bfloat16."""
    return (np.asarray(data, np.float32).view(np.uint32) >> 16).astype(np.uint16)


def convert_uint16_to_float(data: Any) -> Any:
    """The float32 numbers that an array of bfloat16 bits stands for."""
    return (np.asarray(data).astype(np.uint32) << 16).view(np.float32)


def check_type(
    input: Any, input_name: str, expected_type: Any, op_name: str, extra_message: str = ""
) -> None:
    """In static mode, raise unless `input` has one of some types."""
    if not in_dynamic_mode() and not isinstance(input, expected_type):
        raise TypeError(
            f"{op_name}: {input_name} must be {expected_type}, not {type(input)}. {extra_message}"
        )


def check_dtype(
    input_dtype: Any,
    input_name: str,
    expected_dtype: Collection[str],
    op_name: str,
    extra_message: str = "",
) -> None:
    """In static mode, raise unless a dtype is among some named ones."""
    if not in_dynamic_mode() and (label := convert_dtype(input_dtype)) not in expected_dtype:
        raise TypeError(
            f"{op_name}: {input_name} must be one of {expected_dtype}, not {label}. {extra_message}"
        )


def check_variable_and_dtype(
    input: Any,
    input_name: str,
    expected_dtype: Collection[str],
    op_name: str,
    extra_message: str = "",
) -> None:
    """In static mode, raise unless `input` is a variable of one of some dtypes."""
    check_type(input, input_name, Tensor, op_name, extra_message)
    check_dtype(input.dtype, input_name, expected_dtype, op_name, extra_message)


def check_shape(
    shape: Any,
    op_name: str,
    expected_shape_type: Any = (list, tuple, Tensor),
    expected_element_type: Any = (int, Tensor),
    expected_tensor_dtype: Collection[str] = ("int32", "int64"),
) -> None:
    """In static mode, raise unless `shape` is integers or tensors of them."""
    if in_dynamic_mode():
        return
    check_type(shape, "shape", expected_shape_type, op_name)
    for part in [shape] if isinstance(shape, Tensor) else shape:
        if part is not shape:
            check_type(part, "an extent", expected_element_type, op_name)
        if isinstance(part, Tensor):
            check_dtype(part.dtype, "shape", expected_tensor_dtype, op_name)
