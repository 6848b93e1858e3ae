"""Nests of lists, tuples and dicts. A dict's values are walked in the order of its sorted keys."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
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


def is_sequence(seq: Any) -> bool:
    """Whether something is a nest and not a leaf."""
    return isinstance(seq, list | tuple | dict)


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raise unless two nests differ only in their leaves."""
    counts = [len(nest) if is_sequence(nest) else None for nest in (nest1, nest2)]
    keys = [sorted(nest) if isinstance(nest, dict) else None for nest in (nest1, nest2)]
    if counts[0] != counts[1] or (check_types and None not in keys and keys[0] != keys[1]):
        raise ValueError(f"the nests {nest1!r} and {nest2!r} differ in structure")
    if counts[0] is None:
        return
    if check_types and type(nest1) is not type(nest2):
        raise TypeError(
            f"one nest has a {type(nest1).__name__}, the other a {type(nest2).__name__}"
        )
    pairs = zip((nest1, nest2), keys, strict=True)
    parts = [nest if order is None else [nest[key] for key in order] for nest, order in pairs]
    for first, second in zip(*parts, strict=True):
        assert_same_structure(first, second, check_types)


def convert_to_list(value: Any, n: int, name: str, dtype: type = int) -> list[Any]:
    """A list of `n` values, from those or from one for all."""
    values = list(value) if isinstance(value, Iterable) else [value] * n
    try:
        if len(values) == n and len([dtype(x) for x in values]) == n:
            return values
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} must be one {dtype.__name__} or {n} of them, but got {value!r}")
