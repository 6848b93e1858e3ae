"""The layers that a traced function uses, and the changes in them that outdate its program."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from sampan.engine.eager.tensor import Tensor
from sampan.nn.layer.layers import Layer
from sampan.nn.layer.members import _REGISTRIES
from sampan.static import nests
from sampan.static.variable import symbol_of
from sampan.tensor.postponing import Symbolic

_INTERNAL = (*_REGISTRIES, "_static_methods")


def attributes_of(value: Any) -> dict[str, Any]:
    """An object's attributes, with a layer's parameters, sublayers and buffers among them."""
    if not isinstance(value, Layer):
        return dict(getattr(value, "__dict__", {}))
    found = {name: x for name, x in value.__getstate__().items() if name not in _INTERNAL}
    for registry in value._registries():
        found.update(registry)
    return found


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def reachable_from(function: Any) -> list[Any]:
    """The objects that a function can name: its `self`, and outer and global variables."""
    found = [function.__self__] if hasattr(function, "__self__") else []
    for cell in getattr(function, "__closure__", None) or ():
        with contextlib.suppress(ValueError):
            found.append(cell.cell_contents)
    if isinstance(getattr(function, "__code__", None), CodeType):
        scope = function.__globals__
        found += [scope[name] for name in _names_in(function.__code__) if name in scope]
    return found


class Assignment(NamedTuple):
    """An attribute of a layer that the traced function has set to a result of its program."""

    layer: Layer
    name: str
    old: Any
    new: Any


class _Identity:
    """A key for an object that has no hash."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def key_of(x: Any) -> Any:
    """All that a program depends on in one leaf of what it is given."""
    if isinstance(x, Tensor):
        return x._type.dtype, x.stop_gradient, x._type.shape
    if isinstance(x, float):
        return type(x), x.hex()  # NaN is not equal to itself, and -0.0 is equal to 0.0
    if isinstance(x, set):
        return set, frozenset(x)
    return (type(x), x) if isinstance(x, Hashable) else _Identity(x)


class Surroundings:
    """Each layer that took part in a trace, as it was then."""

    def __init__(self) -> None:
        self.layers: dict[int, tuple[Layer, bool, dict[str, Any]]] = {}
        self.assignments: list[Assignment] = []
        self.members: list[tuple[dict[str, Any], str, Any]] = []
        self.tensors: list[tuple[Tensor, Any, bool]] = []
        self.storages: dict[Any, int] = {}
        self.state: Any = None

    def notice(self, value: Any) -> None:
        """Remember a layer and those under it; anything else is ignored."""
        if isinstance(value, Layer) and id(value) not in self.layers:
            for layer in value.sublayers(include_self=True):
                self.layers.setdefault(id(layer), (layer, layer.training, attributes_of(layer)))

    def take_back(self) -> None:
        """Undo the assignments of tensors and extents, which each run of the program will make."""
        for layer, _, before in self.layers.values():
            for name, value in attributes_of(layer).items():
                changed = name not in before or value is not before[name]
                held = (
                    [*nests.leaves_of(value), *nests.leaves_of(before.get(name))] if changed else []
                )
                if any(isinstance(x, Tensor | Symbolic) for x in held):
                    self.assignments.append(Assignment(layer, name, before.get(name), value))
                    if name in before:
                        setattr(layer, name, before[name])
                    else:
                        delattr(layer, name)

    def leaks(self) -> list[str]:
        """The attributes whose containers have been given variables of the program."""
        return [
            name
            for layer, _, _ in self.layers.values()
            for name, value in attributes_of(layer).items()
            if any(map(symbol_of, nests.tensors_of(value)))
        ]

    def watch(self, captured: list[Tensor]) -> None:
        """From now on, look out for replaced members and for changes to the captured tensors."""
        assigned = {(id(a.layer), a.name) for a in self.assignments}
        for layer, _, _ in self.layers.values():
            for registry in layer._registries():
                kept = [name for name in registry if (id(layer), name) not in assigned]
                self.members += [(registry, name, registry[name]) for name in kept]
        members = [member for _, _, member in self.members if isinstance(member, Tensor)]
        tensors = {id(x): x for x in captured + members}
        self.tensors = [(x, x._storage, x.stop_gradient) for x in tensors.values()]
        self.storages = {x._storage: id(x) for x in members}
        self.state = self._state()

    def assigned_values(self) -> list[Any]:
        """What the assigned attributes hold now."""
        return [getattr(a.layer, a.name, None) for a in self.assignments]

    def _state(self) -> Any:
        """What the program depends on in the assigned attributes, shared memory included."""
        leaves: list[Any] = []
        outline, numbers = nests.outline(self.assigned_values(), leaves), dict(self.storages)
        shared = [numbers.setdefault(x._storage, len(numbers)) for x in nests.tensors_of(leaves)]
        return outline, list(map(key_of, leaves)), shared

    def unchanged(self) -> bool:
        """Whether the function would find its layers as it did when it was traced."""
        for layer, training, _ in self.layers.values():
            if layer.training != training:
                return False
        for registry, name, member in self.members:
            if registry.get(name) is not member:
                return False
        for tensor, storage, stop_gradient in self.tensors:
            if tensor._storage is not storage or tensor.stop_gradient != stop_gradient:
                return False
        return not self.assignments or self._state() == self.state
