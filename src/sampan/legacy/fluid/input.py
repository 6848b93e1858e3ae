"""The inputs of a program, and ids as vectors. These add no axis and drop none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sampan
from sampan import Tensor, static
from sampan.legacy.fluid._mode import require_static
from sampan.nn import functional as F
from sampan.static.nn import embedding

__all__ = ["data", "embedding", "one_hot"]


def data(
    name: str, shape: Sequence[int | None], dtype: Any = "float32", lod_level: int = 0
) -> Tensor:
    """An input of the default program. It switches static mode on."""
    if lod_level:
        raise NotImplementedError(f"data: LoD sequences (lod_level={lod_level}) are not supported")
    require_static("data")
    return static.data(name, shape, dtype)


def one_hot(input: Tensor, depth: int, allow_out_of_range: bool = False) -> Tensor:
    """A new last axis with a one at each id; an allowed id that is out of range gives zeros."""
    if allow_out_of_range:
        return (input.unsqueeze(-1) == sampan.arange(depth, dtype=input.dtype)).astype("float32")
    return F.one_hot(input, depth)
