"""The base class of all layers."""

from __future__ import annotations

import contextlib
import re
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any, Self

from sampan.device import device_guard, device_of
from sampan.engine.eager.inplace import placed, rebind
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType, as_dtype
from sampan.engine.ops import creation, elementwise
from sampan.nn.layer.registry import HookRemoveHelper
from sampan.nn.layer.state import State
from sampan.nn.parameter import new_parameter
from sampan.tensor.arguments import ShapeLike
from sampan.tensor.misuse import clarify
from sampan.tensor.postponing import tracer
from sampan.utils import unique_name

__all__ = ["Layer", "Module"]

_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")

Hook = Callable[..., Any]


class _Calls(threading.local):
    inside_layer = False
    observer: Callable[[Layer], None] | None = None


_calls = _Calls()


@contextlib.contextmanager
def observing_calls(observer: Callable[[Layer], None]) -> Iterator[None]:
    """A block in which `observer` is shown each layer that this thread is about to call."""
    before = _calls.inside_layer, _calls.observer
    _calls.inside_layer, _calls.observer = False, observer
    try:
        yield
    finally:
        _calls.inside_layer, _calls.observer = before


class Layer(State):
    """A piece of a network. Subclasses assign their members in `__init__` and define `forward`."""

    _keeps_float32 = False  # when a whole network is cast with `float16` or `bfloat16`

    def __init__(self, name_scope: str | None = None, dtype: Any = "float32") -> None:
        scope = name_scope or _WORD_START.sub("_", type(self).__name__).lower()
        self._start_members()
        self.training = True
        self._full_name = unique_name.generate(scope)
        self._dtype = dtype
        self._forward_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._forward_post_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._hook_options: OrderedDict[int, tuple[bool, bool]] = OrderedDict()
        self._state_dict_hooks = OrderedDict()

    def full_name(self) -> str:
        """The generated name that this layer's parameters are named after."""
        return self._full_name

    def create_parameter(
        self,
        shape: ShapeLike,
        attr: Any = None,
        dtype: Any = None,
        is_bias: bool = False,
        default_initializer: Any = None,
        device: Any = None,
    ) -> Any:
        """A new parameter, to be assigned to an attribute; None if `attr` is False."""
        attr = None if isinstance(attr, str) and not attr else attr
        with nullcontext() if device is None else device_guard(device):
            return new_parameter(self._full_name, shape, dtype, attr, is_bias, default_initializer)

    def create_tensor(
        self, name: str | None = None, persistable: bool | None = None, dtype: Any = None
    ) -> Tensor:
        """A 0-d zero tensor named after this layer."""
        tensor = placed(creation.full(0, shape=(), dtype=as_dtype(dtype or self._dtype)))
        stem = f"{self._full_name}.{name or '_generated_var'}"
        tensor.name = stem if name else unique_name.generate(stem)
        tensor.persistable = bool(persistable)
        return tensor

    create_variable = create_tensor

    # Calls

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """What calling the layer computes."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def backward(self, *inputs: Any) -> Any:
        """Layers have no gradient of their own; a `PyLayer` does."""
        raise ValueError(f"{type(self).__name__} has no backward; call it on the loss instead")

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        if not _calls.inside_layer:
            return self._call_outermost(inputs, kwargs)
        if self._forward_pre_hooks or self._forward_post_hooks:
            return self._call_with_hooks(inputs, kwargs)
        return self.forward(*inputs, **kwargs)

    def _call_outermost(self, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _calls.observer is not None:
            _calls.observer(self)
            return self._call_with_hooks(inputs, kwargs)
        _calls.inside_layer = True
        try:
            outputs = Layer.__call__(self, *inputs, **kwargs)
        except AttributeError as error:
            clarify(error, type(self).__name__)
            raise
        finally:
            _calls.inside_layer = False
        # No optimizer step will end this piece of work, and equal cuts make plans reusable.
        trace = this_thread.trace
        if not trace.grad_enabled:
            trace.serve()
        return outputs

    def _call_with_hooks(self, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outputs, waiting = None, list(self._forward_post_hooks.items())
        options = self._hook_options.copy()  # a hook may remove itself

        def after(key: int, hook: Hook) -> Any:
            with_kwargs = options.get(key, _PLAIN)[0]
            result = hook(self, inputs, *([kwargs] if with_kwargs else []), outputs)
            return outputs if result is None else result

        try:
            for key, hook in list(self._forward_pre_hooks.items()):
                if options.get(key, _PLAIN)[0]:
                    inputs, kwargs = hook(self, inputs, kwargs) or (inputs, kwargs)
                elif (result := hook(self, inputs)) is not None:
                    inputs = result if isinstance(result, tuple) else (result,)
            outputs = self.forward(*inputs, **kwargs)
            while waiting:
                outputs = after(*waiting.pop(0))
        except Exception:
            for key, hook in waiting:
                if options.get(key, _PLAIN)[1]:
                    after(key, hook)
            raise
        return outputs

    def _add_hook(
        self, hooks: OrderedDict[int, Hook], hook: Hook, prepend: bool, options: tuple[bool, bool]
    ) -> HookRemoveHelper:
        handle = HookRemoveHelper(hooks, self._hook_options)
        hooks[handle._hook_id], self._hook_options[handle._hook_id] = hook, options
        hooks.move_to_end(handle._hook_id, last=not prepend)
        return handle

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookRemoveHelper:
        """Call `hook(layer, inputs[, kwargs])` before `forward`; it may return new ones."""
        return self._add_hook(self._forward_pre_hooks, hook, prepend, (with_kwargs, False))

    def register_forward_post_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> HookRemoveHelper:
        """Call `hook(layer, inputs[, kwargs], outputs)` after `forward`; it may replace outputs."""
        return self._add_hook(self._forward_post_hooks, hook, prepend, (with_kwargs, always_call))

    register_forward_hook = register_forward_post_hook

    # Changes to the whole tree

    def train(self, mode: bool = True) -> Self:
        """Make dropout and batch norm, here and in all sublayers, behave as in training."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: the mode must be True or False, but got {mode!r}")
        return self._set_training(mode)

    def eval(self) -> Self:
        """Make dropout and batch norm, here and in all sublayers, behave as in inference."""
        return self._set_training(False)

    def _set_training(self, mode: bool) -> Self:
        # Not through the sublayers' `train`, whose overrides in Paddle programs take no mode.
        for layer in self.sublayers(include_self=True):
            layer.training = mode
        return self

    def apply(self, fn: Callable[[Layer], Any]) -> Self:
        """Call `fn` on each layer of the tree, children first."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Zero the gradients of the trainable parameters, or drop them."""
        for parameter in self.parameters():
            if parameter.trainable:
                parameter.clear_gradient(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients of all parameters, or zero them."""
        for parameter in self.parameters():
            parameter.clear_gradient(not set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw all parameters."""
        for parameter in self.parameters():
            parameter.stop_gradient = not requires_grad
        return self

    def _cast(self, dtype: DType, layers: Iterable[Layer], floats_only: bool = True) -> Self:
        for layer in layers:
            layer._dtype = dtype.label
            for tensor in (*layer.parameters(False), *layer.buffers(False)):
                if tensor.dtype is not dtype and (tensor.dtype.is_float or not floats_only):
                    for changed in (tensor, tensor._grad):
                        if changed is not None:
                            rebind(changed, elementwise.cast(detached(changed), dtype=dtype))
        return self

    def to(
        self,
        device: Any = None,
        dtype: Any = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Move the parameters and buffers to a device, and cast the floating-point ones."""
        if isinstance(device, Tensor):
            device, dtype = device.place, device.dtype
        elif isinstance(device, DType) or (isinstance(device, str) and device in dtypes.BY_LABEL):
            device, dtype = None, device
        if device is not None:
            target = device_of(device)
            for tensor in (*self.parameters(), *self.buffers()):
                for changed in (tensor, tensor._grad):
                    if changed is not None and changed._storage.device is not target:
                        rebind(changed, placed(detached(changed), target))
        return self if dtype is None else self.astype(dtype)

    def astype(self, dtype: Any = None) -> Self:
        """Cast the floating-point parameters and buffers, which stay the same objects."""
        return self._cast(as_dtype(dtype), self.modules())

    def type(self, dst_type: Any) -> Self:
        """Cast all parameters and buffers, integers too."""
        return self._cast(as_dtype(dst_type), self.modules(), floats_only=False)

    def _cast_all_but(self, dtype: DType, excluded: Any) -> Self:
        if excluded is None:
            kept = [x for x in self.modules() if not (dtype.is_half and x._keeps_float32)]
        else:
            kinds = excluded if isinstance(excluded, type) else tuple(excluded)
            kept = [x for x in self.modules() if not isinstance(x, kinds)]
        return self._cast(dtype, kept)

    def float(self, excluded_layers: Any = None) -> Self:
        """Cast to float32, but for layers of the excluded classes."""
        return self._cast_all_but(dtypes.float32, excluded_layers)

    def float16(self, excluded_layers: Any = None) -> Self:
        """Cast to float16, but for layers of the excluded classes (by default, batch norms).

        Like `amp.decorate`, it only warns on the CPU; `half` casts on any device.
        """
        if device_of(None).is_host:
            warnings.warn("float16 is off on the CPU; `half()` casts all the same", stacklevel=2)
            return self
        return self._cast_all_but(dtypes.float16, excluded_layers)

    def bfloat16(self, excluded_layers: Any = None) -> Self:
        """Cast to bfloat16, but for layers of the excluded classes (by default, batch norms)."""
        return self._cast_all_but(dtypes.bfloat16, excluded_layers)

    def half(self) -> Self:
        """Cast to float16."""
        return self.astype(dtypes.float16)

    def double(self) -> Self:
        """Cast to float64."""
        return self.astype(dtypes.float64)

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        """Move to a GPU, given by its number or its place."""
        return self.to("gpu" if device is None else device)

    def xpu(self, device: Any = None) -> Self:
        """Move to an XPU, given by its number or its place."""
        return self.to(f"xpu:{device or 0}" if isinstance(device, int | None) else device)

    # Printing

    def extra_repr(self) -> str:
        """What `repr` shows between the brackets, before the sublayers."""
        return ""

    def _describe(self, **settings: Any) -> str:
        """An `extra_repr` of these settings, and of the layer's name if it was given one."""
        name = self.__dict__.get("name") or self.__dict__.get("_name")
        settings |= {"name": name} if name else {}
        return ", ".join(f"{key}={value}" for key, value in settings.items())

    def __repr__(self) -> str:
        extra = self.extra_repr()
        inline, lines = ("", [extra]) if "\n" in extra else (extra, [])
        lines += [f"({name}): {layer!r}" for name, layer in self._sub_layers.items()]
        body = "".join(f"\n{line}" for line in lines).replace("\n", "\n  ")
        return f"{type(self).__name__}({inline}{body}{chr(10) if body else ''})"


def in_declarative_mode() -> bool:
    """Whether `to_static` is tracing a function on this thread."""
    return tracer() is not None


Module = Layer

_PLAIN = (False, False)  # a hook's options: it takes no kwargs, and is skipped after an error
