"""Questions about a tensor's shape and kind."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan.engine.eager.ordering import uncaptured
from sampan.engine.eager.recorder import captures
from sampan.engine.eager.tensor import Tensor, upload
from sampan.tensor.postponing import known, postponable
from sampan.tensor.variants import aliased, also_from_siblings

__all__ = [
    "is_complex", "is_empty", "is_floating_point", "is_integer", "is_tensor", "numel", "rank",
    "shape",
]  # fmt: skip
__getattr__ = also_from_siblings(__name__)


def _tensor(caller: str, x: Any) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"{caller}: expected a tensor, but got {type(x).__name__}")
    return x


@aliased
def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor."""
    return isinstance(x, Tensor)


@aliased
def is_floating_point(x: Tensor) -> bool:
    """Whether the elements are real floating-point numbers."""
    return _tensor("is_floating_point", x).dtype.is_float


def is_integer(x: Tensor) -> bool:
    """Whether the elements are integers."""
    return _tensor("is_integer", x).dtype.is_integer


@aliased
def is_complex(x: Tensor) -> bool:
    """Whether the elements are complex numbers."""
    return _tensor("is_complex", x).dtype.is_complex


@postponable
def shape(input: Tensor) -> Tensor:
    """The extents, as an int64 tensor."""
    # Known at once, so that using it as a shape does not cut the recorded work short.
    extents = np.array(known(_tensor("shape", input)._type.shape), np.int64)
    if not captures:
        return upload(extents)
    with uncaptured():
        result = upload(extents)
    result._storage.is_shape = True
    return result


def rank(input: Tensor) -> Tensor:
    """The number of axes, as a 0-d int32 tensor."""
    return upload(np.array(_tensor("rank", input).ndim, np.int32))


@aliased
def numel(x: Tensor, name: str | None = None) -> Tensor:
    """The number of elements, as a 0-d int64 tensor."""
    return upload(np.array(math.prod(known(_tensor("numel", x)._type.shape)), np.int64))


def is_empty(x: Tensor, name: str | None = None) -> Tensor:
    """Whether there are no elements, as a 0-d tensor."""
    return numel(x) == 0
