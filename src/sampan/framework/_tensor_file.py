"""Paddle's binary format of one tensor.

It is a version, the LoD levels, another version, a protocol buffer with the dtype (field 1) and
each extent (field 2), and the elements. All numbers are little-endian.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from sampan.framework._limits import Metered

_DTYPES = {
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64",
    20: "uint8", 21: "int8", 22: "uint16", 23: "complex64", 24: "complex128",
}  # fmt: skip
_CODES = {name: code for code, name in _DTYPES.items()} | {"bfloat16": 22}
_DTYPE_TAG, _EXTENT_TAG = 0x08, 0x10
_HEADER = struct.Struct("<IQIi")


def _varint(number: int) -> Iterator[int]:
    while number > 0x7F:
        yield number & 0x7F | 0x80
        number >>= 7
    yield number


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0


def write_tensor(file: BinaryIO, array: np.ndarray) -> None:
    """Append an array to a file."""
    numbers = [_DTYPE_TAG, _CODES[array.dtype.name]]
    numbers += [x for extent in array.shape for x in (_EXTENT_TAG, extent)]
    description = bytes(byte for number in numbers for byte in _varint(number))
    file.write(_HEADER.pack(0, 0, 0, len(description)) + description)
    file.write(array.tobytes())


def fits(saved: tuple[int, ...], declared: tuple[int, ...]) -> bool:
    """Whether a saved shape suits a variable, whose unknown extents are -1."""
    pairs = zip(saved, declared, strict=False)
    return len(saved) == len(declared) and all(wanted in (n, -1) for n, wanted in pairs)


def read_tensor(file: BinaryIO | Metered, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """The next array of a file, which must have the shape given. bfloat16 comes as uint16."""

    def take(size: int) -> bytes:
        data = file.read(size)
        if len(data) < size:
            raise ValueError("the file is cut short")
        return data

    *zeros, size = _HEADER.unpack(take(_HEADER.size))
    numbers = [] if any(zeros) or not 0 < size < 1024 else list(_varints(take(size)))
    if len(numbers) < 2 or numbers[0] != _DTYPE_TAG or numbers[1] not in _DTYPES:
        raise ValueError("the file holds no tensor, or one with LoD")
    saved = tuple(numbers[3::2])
    if shape is not None and not fits(saved, shape):
        raise ValueError(f"the saved shape is {numbers[3::2]}, and the variable's {list(shape)}")
    dtype = np.dtype(_DTYPES[numbers[1]])
    return np.frombuffer(take(math.prod(saved) * dtype.itemsize), dtype).reshape(saved)
