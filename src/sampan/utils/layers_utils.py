"""Nests of lists, tuples and dicts. A dict's values are walked in the order of its sorted keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any


def flatten(nest: Any) -> list[Any]:
    """The leaves of a nest."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, list | tuple):
        return [leaf for part in nest for leaf in flatten(part)]
    return [nest]


def _refilled(nest: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(nest, dict):
        values = {key: _refilled(nest[key], leaves) for key in sorted(nest)}
        return type(nest)((key, values[key]) for key in nest)
    if isinstance(nest, list | tuple):
        return getattr(nest, "_make", type(nest))([_refilled(part, leaves) for part in nest])
    return next(leaves)


def pack_sequence_as(structure: Any, flat_sequence: Any) -> Any:
    """A nest like `structure` with other leaves."""
    needed = len(flatten(structure))
    if needed != len(flat_sequence):
        raise ValueError(f"pack_sequence_as: {len(flat_sequence)} leaves cannot replace {needed}")
    return _refilled(structure, iter(flat_sequence))


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """A nest like the first, of `func` applied to the matching leaves of all."""
    groups = zip(*map(flatten, structure), strict=True)
    return pack_sequence_as(structure[0], [func(*leaves) for leaves in groups])
