"""State dicts in the safetensors format, through its own library."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import ml_dtypes  # noqa: F401  (NumPy must know the name "bfloat16")
import numpy as np
import safetensors
import safetensors.numpy


def write(file: BinaryIO, arrays: Mapping[str, np.ndarray]) -> None:
    """Write row-major arrays under their names."""
    try:
        file.write(safetensors.numpy.save(dict(arrays)))
    except safetensors.SafetensorError as error:
        raise ValueError(f"save: safetensors cannot hold this state dict ({error})") from error


def read(path: str | os.PathLike[str]) -> Iterator[tuple[str, np.ndarray]]:
    """A file's names and arrays, one at a time."""
    try:
        with safetensors.safe_open(path, "np") as file:
            for name in file.offset_keys():
                yield name, file.get_tensor(name)
    except (safetensors.SafetensorError, AttributeError, TypeError) as error:
        if isinstance(error, safetensors.SafetensorError):
            cause = "it is cut short or damaged, or is no safetensors file"
        else:
            cause = "NumPy lacks one of its dtypes"
        raise ValueError(f"load: cannot read '{path}': {cause} ({error})") from error
