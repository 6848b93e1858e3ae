"""The tree of a layer's parameters, buffers and sublayers: attribute rules and ways to walk it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sampan.engine.eager.tensor import Tensor
from sampan.framework.framework import in_dynamic_mode
from sampan.nn.layer.registry import Registry
from sampan.nn.parameter import Parameter, _static

if TYPE_CHECKING:
    from sampan.nn.layer.layers import Layer

_REGISTRIES = ("_parameters", "_sub_layers", "_buffers")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Members:
    """The part of `Layer` that keeps track of what is assigned to it."""

    _parameters: Registry
    _sub_layers: Registry
    _buffers: Registry
    _non_persistable_buffer_names_set: set[str]

    def _start_members(self) -> None:
        for kind in _REGISTRIES:
            setattr(self, kind, {})
        self._non_persistable_buffer_names_set = set()

    def _registries(self) -> list[Registry]:
        own = self.__dict__
        return [own[kind] for kind in _REGISTRIES if kind in own]

    def __getattr__(self, name: str) -> Any:
        for registry in self._registries():
            if name in registry:
                return registry.lend(name, self)
        return object.__getattribute__(self, name)  # fails again, with a property's own error

    def __setattr__(self, name: str, value: Any) -> None:
        own = self.__dict__
        if name in _REGISTRIES:
            if name in own:
                own[name].recall()
            own[name] = Registry(value, self)
            return
        if isinstance(getattr(type(self), name, None), property):
            object.__setattr__(self, name, value)
            return
        holder = next((registry for registry in self._registries() if name in registry), None)
        if not isinstance(value, Tensor | Members) and holder is None:
            object.__setattr__(self, name, value)
            return
        if "_buffers" not in own:
            raise ValueError(f"call super().__init__() before assigning the member '{name}'")
        home = self._home_of(name, value, holder)
        if holder is not None and holder is not home:
            del holder[name]
            self._non_persistable_buffer_names_set.discard(name)
        if home is self._buffers and holder is not home:
            self._non_persistable_buffer_names_set.add(name)
        if home is holder is self._buffers and value is not None and not in_dynamic_mode():
            value = _static().assign_buffer(home[name], value)
        home[name] = value
        own.pop(name, None)

    def _home_of(self, name: str, value: Any, holder: Registry | None) -> Registry:
        """Where an assigned value belongs. A parameter outranks a layer, and a layer a buffer."""
        if isinstance(value, Parameter):
            return self._parameters
        if value is None and holder is not None:
            return holder
        if holder is self._parameters:
            wanted = "Parameter"
        elif isinstance(value, Members):
            return self._sub_layers
        elif holder is self._sub_layers:
            wanted = "Layer"
        elif isinstance(value, Tensor):
            return self._buffers
        else:
            wanted = "Tensor"
        raise TypeError(f"'{name}' takes a {wanted} or None, but got {type(value).__name__}")

    def __delattr__(self, name: str) -> None:
        for registry in self._registries():
            if name in registry:
                del registry[name]
                self._non_persistable_buffer_names_set.discard(name)
                return
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        members = (name for registry in self._registries() for name in registry)
        return sorted({*super().__dir__(), *members})

    def __getstate__(self) -> dict[str, Any]:
        for registry in self._registries():
            registry.recall()
        return self.__dict__.copy()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__dict__.update({kind: Registry(state[kind], self) for kind in _REGISTRIES})

    # Adding members

    def _check_new_name(self, name: str, kind: str, what: str) -> None:
        if kind not in self.__dict__:
            raise ValueError(f"call super().__init__() before adding the {what} {name!r}")
        if not isinstance(name, str):
            raise TypeError(f"the name of a {what} must be a string, but got {name!r}")
        if not name or "." in name:
            raise KeyError(f"the name of a {what} cannot be empty or have a dot, but got {name!r}")
        if name not in self.__dict__[kind] and hasattr(self, name):
            raise KeyError(f"cannot add the {what} {name!r}, since that attribute exists")

    def add_parameter(self, name: str, parameter: Any) -> Any:
        """Keep a parameter under a name, and return it."""
        self._check_new_name(name, "_parameters", "parameter")
        if parameter is not None and not isinstance(parameter, Parameter):
            raise TypeError(f"'{name}' takes a Parameter, but got {type(parameter).__name__}")
        self._parameters[name] = parameter
        return parameter

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Keep a parameter under a name."""
        self.add_parameter(name, param)

    def register_buffer(
        self, name: str, tensor: Tensor | None, persistable: bool = True, **alias: bool
    ) -> None:
        """Keep a tensor that is not trained; `state_dict` has it if it is persistable."""
        persistable = alias.pop("persistent", persistable)
        if alias:
            raise TypeError(f"register_buffer: unexpected arguments {sorted(alias)}")
        self._check_new_name(name, "_buffers", "buffer")
        if isinstance(tensor, Parameter) or not isinstance(tensor, Tensor | None):
            raise TypeError(f"'{name}' takes a plain Tensor, but got {type(tensor).__name__}")
        if tensor is not None and not in_dynamic_mode():
            _static().persist(tensor)
        self._buffers[name] = tensor
        if persistable:
            self._non_persistable_buffer_names_set.discard(name)
        else:
            self._non_persistable_buffer_names_set.add(name)

    def add_sublayer(self, name: str, sublayer: Any) -> Any:
        """Keep a layer under a name, and return it."""
        if not isinstance(sublayer, Members | None):
            raise AssertionError(f"'{name}' takes a Layer, but got {type(sublayer).__name__}")
        self._sub_layers[name] = sublayer
        return sublayer

    def add_module(self, name: str, module: Layer | None) -> None:
        """Keep a layer under a name."""
        self.add_sublayer(name, module)

    register_module = add_module

    # Finding members

    def get_sublayer(self, target: str) -> Layer:
        """The sublayer at a dotted path."""
        layer: Any = self
        for name in target.split(".") if target else ():
            layer = getattr(layer, name)
            if not isinstance(layer, Members):
                raise AttributeError(f"'{name}' in '{target}' is not a Layer")
        return layer

    def set_sublayer(self, target: str, layer: Layer, strict: bool = False) -> None:
        """Put a layer at a dotted path; if `strict`, only in the place of another."""
        if not target or not isinstance(layer, Members):
            raise ValueError(f"set_sublayer: needs a path and a Layer, got {target!r}, {layer!r}")
        path, _, name = target.rpartition(".")
        parent = self.get_sublayer(path)
        if strict or hasattr(parent, name):
            parent.get_sublayer(name)
        setattr(parent, name, layer)

    get_submodule = get_sublayer
    set_submodule = set_sublayer

    def _find(self, target: str, kind: str) -> Any:
        path, _, name = target.rpartition(".")
        registry = getattr(self.get_sublayer(path), kind)
        if name not in registry:
            raise AttributeError(f"'{target}' is not among the {kind[1:]} of this layer")
        return registry[name]

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return self._find(target, "_parameters")

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return self._find(target, "_buffers")

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        """Each direct sublayer once, with its name."""
        seen = set()
        for name, layer in self._sub_layers.items():
            if layer is not None and id(layer) not in seen:
                seen.add(id(layer))
                yield name, layer

    def children(self) -> Iterator[Layer]:
        """Each direct sublayer once."""
        return (layer for _, layer in self.named_children())

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Any] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        """The layers at all depths with their paths, each before its own sublayers."""
        seen = set() if layers_set is None else layers_set
        if self in seen:
            return
        if remove_duplicate:
            seen.add(self)
        if include_self:
            yield prefix, self
        for name, layer in self._sub_layers.items():
            if layer is not None:
                path = _joined(prefix, name)
                yield from Members.named_sublayers(layer, path, True, seen, remove_duplicate)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        """The layers at all depths."""
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Layer]]:
        """`named_sublayers`, beginning with this layer."""
        return self.named_sublayers(prefix, True, memo, remove_duplicate)

    def modules(self) -> Iterator[Layer]:
        """This layer and the layers at all depths."""
        return iter(self.sublayers(include_self=True))

    def _named(self, kind: str, prefix: str, deep: bool, once: bool) -> Iterator[tuple[str, Any]]:
        seen = set()
        layers = self.named_sublayers(prefix, True, None, once) if deep else [(prefix, self)]
        for path, layer in layers:
            for name, tensor in getattr(layer, kind).items():
                if tensor is not None and not (once and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _joined(path, name), tensor

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their paths."""
        return self._named("_parameters", prefix, include_sublayers, remove_duplicate)

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """Each parameter once."""
        return [p for _, p in self.named_parameters(include_sublayers=include_sublayers)]

    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, persistable or not, with their paths."""
        return self._named("_buffers", prefix, include_sublayers, remove_duplicate)

    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        """Each buffer once."""
        return [b for _, b in self.named_buffers(include_sublayers=include_sublayers)]
