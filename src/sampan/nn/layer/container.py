"""Layers that hold other layers or parameters, in order or by name."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from sampan.nn.layer.layers import Layer
from sampan.nn.layer.registry import Registry
from sampan.nn.parameter import Parameter
from sampan.tensor.variants import aliased

__all__ = [
    "LayerDict",
    "LayerList",
    "ModuleDict",
    "ModuleList",
    "ParameterDict",
    "ParameterList",
    "Sequential",
]


def _key_at(members: Registry, index: int) -> str:
    count, index = len(members), operator.index(index)
    if not -count <= index < count:
        raise IndexError(f"index {index} is outside the range [{-count}, {count})")
    key = str(index % count)
    return key if key in members else list(members)[index]


def _pairs(members: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(members, Mapping | _ByName):
        members = members.items()
    for pair in members:
        if len(pair) != 2:
            raise ValueError(f"expected a name and a value, but got {len(pair)} items")
        yield pair[0], pair[1]


class _InOrder(Layer):
    """Sublayers that are named by their position."""

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sub_layers.values())

    def _renumber(self, layers: list[Layer]) -> None:
        self._sub_layers.clear()
        self._sub_layers.update((str(i), layer) for i, layer in enumerate(layers))

    def _append(self, layers: Iterable[Layer]) -> Self:
        for layer in list(layers):
            number = len(self)
            while str(number) in self._sub_layers:
                number += 1
            self.add_sublayer(str(number), layer)
        return self

    def _insert(self, index: int, layer: Layer) -> None:
        if not -len(self) <= index <= len(self):
            raise IndexError(f"cannot insert at {index} among {len(self)} layers")
        layers = list(self)
        layers.insert(index, layer)
        self._append([layer])._renumber(layers)


class Sequential(_InOrder):
    """Layers, or (name, layer) pairs, that each take the output of the one before."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            layers = tuple(layers[0].items())
        if layers and isinstance(layers[0], list | tuple):
            for name, layer in _pairs(layers):
                if not isinstance(name, str):
                    raise TypeError("Sequential takes layers or (name, layer) pairs, not a list")
                self.add_sublayer(name, layer)
        else:
            self._append(layers)

    def _key(self, name: int | str) -> str:
        if isinstance(name, str):
            return name
        _key_at(self._sub_layers, name)
        return list(self._sub_layers)[name]

    def __getitem__(self, name: int | str | slice) -> Any:
        if isinstance(name, slice):
            return type(self)(*list(self)[name])
        return self._sub_layers[self._key(name)]

    def __setitem__(self, name: int | str, layer: Layer) -> None:
        self.add_sublayer(str(name) if name == len(self) else self._key(name), layer)

    def __delitem__(self, name: int | str) -> None:
        del self._sub_layers[self._key(name)]

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input

    def append(self, module: Layer) -> Self:
        """Add a layer at the end."""
        return self._append([module])

    def extend(self, sequential: Iterable[Layer]) -> Self:
        """Add layers at the end."""
        return self._append(sequential)

    def insert(self, index: int, module: Layer) -> Self:
        """Add a layer before position `index`, and name all by their position."""
        self._insert(index, module)
        return self


class LayerList(_InOrder):
    """A list whose items are sublayers."""

    @aliased
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self._append(() if sublayers is None else sublayers)

    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return type(self)(list(self)[idx])
        return self._sub_layers[_key_at(self._sub_layers, idx)]

    def __setitem__(self, idx: int, sublayer: Layer) -> None:
        self.add_sublayer(_key_at(self._sub_layers, idx), sublayer)

    def __delitem__(self, idx: int | slice) -> None:
        layers = list(self)
        del layers[idx]
        self._renumber(layers)

    def __add__(self, other: Iterable[Layer]) -> LayerList:
        return LayerList([*self, *other])

    def __iadd__(self, modules: Iterable[Layer]) -> Self:
        return self._append(modules)

    def append(self, sublayer: Layer) -> Self:
        """Add a layer at the end."""
        return self._append([sublayer])

    def extend(self, sublayers: Iterable[Layer]) -> Self:
        """Add layers at the end."""
        return self._append(sublayers)

    def insert(self, index: int, sublayer: Layer) -> None:
        """Add a layer before position `index`."""
        self._insert(index, sublayer)

    def pop(self, key: int | slice) -> Any:
        """Remove and return what is at `key`."""
        found = self[key]
        del self[key]
        return found


class ParameterList(Layer):
    """A list whose items are parameters."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        for parameter in () if parameters is None else parameters:
            self.append(parameter)

    def __getitem__(self, idx: int) -> Parameter:
        return self._parameters[_key_at(self._parameters, idx)]

    def __setitem__(self, idx: int, param: Parameter) -> None:
        self.add_parameter(_key_at(self._parameters, idx), param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._parameters.values())

    def append(self, parameter: Parameter) -> Self:
        """Add a parameter at the end."""
        self.add_parameter(str(len(self)), parameter)
        return self


class _ByName(Layer):
    """One of a layer's registries, used as a dictionary."""

    _kind: str

    def __getitem__(self, key: str) -> Any:
        return getattr(self, self._kind)[key]

    def __delitem__(self, key: str) -> None:
        del getattr(self, self._kind)[key]

    def __len__(self) -> int:
        return len(self.keys())

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, key: str) -> bool:
        return key in getattr(self, self._kind)

    def keys(self) -> Any:
        """The names, in the order of insertion."""
        return getattr(self, self._kind).keys()

    def values(self) -> Any:
        """The members, in the order of insertion."""
        return getattr(self, self._kind).values()

    def items(self) -> Any:
        """The (name, member) pairs, in the order of insertion."""
        return getattr(self, self._kind).items()


class LayerDict(_ByName):
    """A dictionary whose values are sublayers."""

    _kind = "_sub_layers"

    @aliased
    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self.update(() if sublayers is None else sublayers)

    def __setitem__(self, key: str, sublayer: Layer) -> None:
        self.add_sublayer(key, sublayer)

    def update(self, sublayers: Any) -> None:
        """Add the entries of a mapping, or (name, layer) pairs."""
        for key, layer in _pairs(sublayers):
            self[key] = layer

    def pop(self, key: str) -> Layer:
        """Remove and return the layer of this name."""
        return self._sub_layers.pop(key)

    def clear(self) -> None:
        """Remove all layers."""
        self._sub_layers.clear()


class ParameterDict(_ByName):
    """A dictionary whose values are parameters."""

    _kind = "_parameters"

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def __setitem__(self, key: str, param: Parameter) -> None:
        self.add_parameter(key, param)

    def update(self, parameters: Any) -> None:
        """Add the entries of a mapping, or (name, parameter) pairs."""
        for key, parameter in _pairs(parameters):
            self[key] = parameter


ModuleDict, ModuleList = LayerDict, LayerList
