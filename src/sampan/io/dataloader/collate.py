"""From a list of samples to one batch."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, host_array, upload

__all__ = ["default_collate_fn", "default_convert_fn"]


def _stacked(samples: Sequence[Any]) -> np.ndarray:
    try:
        array = np.array(samples)
    except ValueError:
        shapes = list(dict.fromkeys(map(np.shape, samples)))
        listed = " and ".join(str(list(shape)) for shape in shapes[:2])
        raise ValueError(f"DataLoader: samples of shapes {listed} cannot form a batch") from None
    if array.dtype.kind == "O" and not isinstance(samples[0], np.ndarray):
        kinds = " and ".join(dict.fromkeys(type(x).__name__ for x in samples))
        raise TypeError(f"DataLoader: samples of types {kinds} cannot form a batch")
    return array


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stack samples field by field: arrays and numbers as arrays, tensors as tensors."""
    sample = batch[0]
    if isinstance(sample, str | bytes):
        return list(batch)
    if isinstance(sample, np.ndarray | np.generic | numbers.Number):
        return _stacked(batch)
    if isinstance(sample, Tensor):
        return upload(_stacked([host_array(x) if isinstance(x, Tensor) else x for x in batch]))
    if isinstance(sample, Mapping):
        return {key: default_collate_fn([x[key] for x in batch]) for key in sample}
    if isinstance(sample, Sequence):
        if len(counts := set(map(len, batch))) > 1:
            raise RuntimeError(
                f"DataLoader: samples of {sorted(counts)} fields cannot form a batch"
            )
        return [default_collate_fn(field) for field in zip(*batch, strict=True)]
    raise TypeError(
        f"DataLoader: a sample holds a {type(sample).__name__}; without a collate_fn it may hold "
        "tensors, arrays, numbers, strings, and lists and dicts of them"
    )


def map_fields(convert: Callable[[Any], Any], batch: Any) -> Any:
    """A batch with each field converted, and its containers as plain lists and dicts."""
    if isinstance(batch, list | tuple):
        return [map_fields(convert, x) for x in batch]
    if isinstance(batch, Mapping):
        return {key: map_fields(convert, x) for key, x in batch.items()}
    return convert(batch)


def default_convert_fn(batch: Any) -> Any:
    """What becomes of a sample when there is no batching: it stays, in plain containers."""
    return map_fields(lambda x: x, batch)
