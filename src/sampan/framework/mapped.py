"""Tensors on the bytes of a file."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.tensor.creation import from_numpy


class MmapStorage:
    """The first `nbytes` of a file, read on demand. Writes to its tensors never reach the file."""

    def __init__(self, filename: str | os.PathLike[str], nbytes: int) -> None:
        size = os.path.getsize(filename)
        if not 0 < nbytes <= size:
            raise ValueError(f"MmapStorage: cannot map {nbytes} of the {size} bytes of {filename}")
        self._bytes = np.asarray(np.memmap(filename, np.uint8, "c", shape=nbytes))

    def get_slice(
        self, dtype: Any = "uint8", start: int = 0, stop: int = -1, step: int = 1
    ) -> Tensor:
        """A vector from byte `start` on, with as many elements as `start:stop:step` has."""
        element = dtypes.as_dtype(dtype or "uint8").numpy
        positions = range(len(self._bytes))[start : None if stop == -1 else stop : step]
        end = positions.start + len(positions) * element.itemsize
        if end > len(self._bytes):
            raise ValueError(f"get_slice: byte {end} is beyond the {len(self._bytes)} mapped")
        return from_numpy(self._bytes[positions.start : end].view(element))
