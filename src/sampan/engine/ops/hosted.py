"""Operations whose results have a known shape, and which NumPy or SciPy computes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ops.operation import Operation, Rule


def hosted(infer: Rule, name: str | None = None, **options: Any) -> Callable[[Rule], Operation]:
    """Make an operation of a function on one array `x`, or on two, `x` and `y`."""

    def decorate(function: Rule) -> Operation:
        label = name or function.__name__

        def run(*arrays: Any, **attrs: Any) -> Any:
            try:
                return function(*arrays, **attrs)
            except np.linalg.LinAlgError as error:
                raise ValueError(f"{label}: {str(error).lower()}") from None

        def lower(*xs: Node, **attrs: Any) -> Any:
            inferred = infer(*(tensor_type(x.shape, x.dtype) for x in xs), **attrs)
            single = isinstance(inferred, TensorType)
            types = [
                t.with_dtype(dtypes.widened(t.dtype)) for t in ([inferred] if single else inferred)
            ]
            results = build.host(label, functools.partial(run, **attrs), xs, types)
            return results[0] if single else results

        if "y" in inspect.signature(function).parameters:
            return Operation(label, infer, lambda x, y, **attrs: lower(x, y, **attrs), **options)
        return Operation(label, infer, lambda x, **attrs: lower(x, **attrs), **options)

    return decorate
