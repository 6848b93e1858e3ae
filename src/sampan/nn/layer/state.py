"""A layer's values as one dictionary, and back."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from sampan.engine.eager import recorder
from sampan.engine.eager.inplace import overwrite, rebind
from sampan.engine.eager.tensor import Tensor, detached, upload
from sampan.engine.ops import elementwise
from sampan.framework.framework import in_dynamic_mode
from sampan.nn.layer.members import Members
from sampan.nn.layer.registry import HookRemoveHelper

StateDict = dict[str, Any]


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def _copy_of(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return elementwise.assign(detached(value))
    array = np.asarray(value)
    return upload(array.view("bfloat16") if array.dtype == np.uint16 else array)


class State(Members):
    """The part of `Layer` that saves and restores its parameters and persistable buffers."""

    _state_dict_hooks: OrderedDict[int, Callable[[StateDict], StateDict | None]]

    def register_state_dict_hook(self, hook: Callable[..., Any]) -> HookRemoveHelper:
        """Show `hook` each state dictionary once this layer is in it; it may return another."""
        handle = HookRemoveHelper(self._state_dict_hooks)
        self._state_dict_hooks[handle._hook_id] = hook
        return handle

    def _state_dict_impl(
        self,
        destination: StateDict | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        include_non_persistable_buffer: bool = False,
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> StateDict:
        state = OrderedDict() if destination is None else destination
        left_out = () if include_non_persistable_buffer else self._non_persistable_buffer_names_set
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None and name not in left_out:
                state[structured_name_prefix + name] = tensor if keep_vars else detached(tensor)
        for name, layer in self._sub_layers.items() if include_sublayers else ():
            if layer is not None:
                prefix = f"{structured_name_prefix}{name}."
                state = layer._state_dict_impl(
                    state, True, prefix, include_non_persistable_buffer, use_hook, keep_vars
                )
        for hook in self._state_dict_hooks.values() if use_hook else ():
            replaced = hook(state)
            state = state if replaced is None else replaced
        return state

    def state_dict(
        self,
        destination: StateDict | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
        *,
        prefix: str = "",
    ) -> StateDict:
        """The parameters and persistable buffers themselves, not copies, by dotted path."""
        prefix = prefix or structured_name_prefix
        return self._state_dict_impl(
            destination, include_sublayers, prefix, False, use_hook, keep_vars
        )

    def to_static_state_dict(
        self,
        destination: StateDict | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> StateDict:
        """`state_dict`, with the buffers that are not persistable too."""
        return self._state_dict_impl(
            destination, include_sublayers, structured_name_prefix, True, use_hook, keep_vars
        )

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copy values in, by path or by tensor name; return the missing and the unexpected keys.

        An entry that is absent or has another shape is skipped with a warning. One of another dtype
        is an error, and then nothing is changed.
        """
        if not in_dynamic_mode():
            from sampan.static.builder import dynamic_mode

            with dynamic_mode():
                return self.set_state_dict(state_dict, use_structured_name)
        missing, matched, updates = [], set(), []
        for path, tensor in self._state_dict_impl(use_hook=False).items():
            key = path if use_structured_name else tensor.name
            value = state_dict.get(key)
            value = None if value is None else _copy_of(value)
            if value is not None and value.dtype is getattr(tensor, "_save_dtype", None):
                value = elementwise.cast(value, dtype=tensor.dtype)  # as `amp.decorate` saved it
            if value is None or value.shape != tensor.shape:
                reason = "is not found in the provided dict"
                if value is not None:
                    given, own = list(value.shape), list(tensor.shape)
                    reason = f"receives a shape {given}, but the expected shape is {own}"
                warnings.warn(f"Skip loading for {path}. {key} {reason}.", stacklevel=2)
                missing.append(key)
            elif value.dtype is not tensor.dtype:
                raise AssertionError(
                    f"set_state_dict: '{key}' is {value.dtype.label}, but the layer has it as "
                    f"{tensor.dtype.label}"
                )
            else:
                matched.add(key)
                updates.append((tensor, value))
        for tensor, value in updates:
            if hasattr(tensor, "_symbol"):  # a static program's, whose value is in the scope
                tensor.set_value(value)
            else:
                overwrite(tensor, value)
        recorder.flush()  # see `framework.io.save`
        return missing, [key for key in state_dict if key not in matched]

    def get_extra_state(self) -> Any:
        """What a subclass keeps beside its tensors."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state")

    def full(self, aoa_config: Any = None, **kwargs: Any) -> Iterator[tuple[str, Tensor]]:
        """A copy of each entry of `state_dict`, whole, in the order of the keys."""
        if aoa_config or kwargs:
            raise NotImplementedError("Layer.full: aoa_config and process groups are not supported")
        state = self.state_dict()
        return ((key, elementwise.assign(state[key])) for key in sorted(state))

    set_dict = set_state_dict
    load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """`set_state_dict`, where a missing or unexpected key is an error if `strict`.

        With `assign`, the layer's tensors take the dtypes of the given ones too.
        """
        for path, tensor in self._state_dict_impl(use_hook=False).items() if assign else ():
            value = state_dict.get(path)
            if isinstance(value, Tensor) and value.shape == tensor.shape:
                rebind(tensor, _copy_of(value))
        keys = _IncompatibleKeys(*self.set_state_dict(state_dict))
        if strict and any(keys):
            raise RuntimeError(
                f"load_state_dict: {type(self).__name__} misses the keys {keys.missing_keys} and "
                f"does not expect {keys.unexpected_keys}"
            )
        return keys
