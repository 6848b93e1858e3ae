"""Arguments and results, taken apart into leaves and a hashable outline."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from sampan.engine.eager.tensor import Tensor


def parts(value: Any) -> dict[Any, Any] | None:
    """What a container holds, by key; None for a leaf."""
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    if type(value) is slice:
        return {0: value.start, 1: value.stop, 2: value.step}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def outline(nest: Any, leaves: list[Any]) -> Any:
    """The containers of a nest, as a key; its leaves are added to `leaves`."""
    held = parts(nest)
    if held is None:
        return leaves.append(nest)
    return type(nest), *[(key, outline(part, leaves)) for key, part in held.items()]


def leaves_of(nest: Any) -> list[Any]:
    """The leaves of a nest, in order."""
    leaves: list[Any] = []
    outline(nest, leaves)
    return leaves


def mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """A new nest of the same containers, with `function` applied to each leaf in order."""
    held = parts(nest)
    if held is None:
        return function(nest)
    values = {key: mapped(function, part) for key, part in held.items()}
    if isinstance(nest, list | tuple):
        return getattr(nest, "_make", type(nest))(list(values.values()))
    if type(nest) is slice:
        return slice(*values.values())
    new = copy.copy(nest)
    for key, value in values.items():
        if isinstance(new, dict):
            new[key] = value
        else:
            object.__setattr__(new, key, value)
    return new


def tensors_of(nest: Any) -> list[Tensor]:
    """The leaves that are tensors."""
    return [x for x in leaves_of(nest) if isinstance(x, Tensor)]


def with_tensors(nest: Any, tensors: Iterable[Any]) -> Any:
    """A new nest of the same containers, with other values in the places of its tensors."""
    found = iter(tensors)
    return mapped(lambda x: next(found) if isinstance(x, Tensor) else x, nest)
