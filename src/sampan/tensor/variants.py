"""The other ways to call a function: PyTorch's keywords, `out=`, and in place."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sampan.engine.eager import inplace
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ir.types import TensorType
from sampan.engine.ops.elementwise import assign
from sampan.lazy import missing
from sampan.tensor.misuse import clarified, clarify
from sampan.tensor.postponing import NotYetKnown, postponed

Function = TypeVar("Function", bound=Callable[..., Any])

# Each alias stands for the first of these parameters that the function has.
_ALIASES = {
    "input": ("x", "arr", "values"),
    "A": ("x",),
    "B": ("y",),
    "obj": ("x",),
    "elements": ("x",),
    "test_elements": ("test_x",),
    "boundaries": ("sorted_sequence",),
    "dimension": ("axis",),
    "n": ("num_rows",),
    "m": ("num_columns",),
    "end": ("stop",),
    "steps": ("num",),
    "from": ("min",),
    "to": ("max",),
    "indices": ("num_or_indices",),
    "sections": ("num_or_indices",),
    "indices_or_sections": ("num_or_indices",),
    "dtype": ("shape_or_dtype",),
    "tensors": ("x",),
    "other": ("y",),
    "exponent": ("y",),
    "mat2": ("y",),
    "tensor": ("y",),
    "x1": ("x",),
    "x2": ("y",),
    "vec2": ("y",),
    "dim": ("axis", "axes"),
    "dims": ("axis", "repeat_times"),
    "dim1": ("axis1",),
    "dim2": ("axis2",),
    "start_dim": ("start_axis",),
    "end_dim": ("stop_axis",),
    "keepdims": ("keepdim",),
    "size": ("shape", "shape_or_dtype"),
    "sizes": ("shape",),
    "source": ("value",),
    "ord": ("p",),
    "eps": ("epsilon",),
    "return_indices": ("return_mask",),
    "target": ("label",),
    "modules": ("sublayers",),
    "output_size": ("output_sizes",),
    "kernel_size": ("kernel_sizes",),
    "dilation": ("dilations",),
    "padding": ("paddings",),
    "stride": ("strides",),
    "lambd": ("threshold", "lam"),
}
_OUT = inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None)


def _respelled(function: Any, takes_out: bool) -> Any:
    code = inspect.unwrap(function).__code__
    own = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    meanings = {
        alias: name
        for alias, names in _ALIASES.items()
        for name in reversed(names)
        if name in own and alias not in own
    }
    unusual = frozenset([*meanings, "out"] if takes_out else meanings)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not kwargs or unusual.isdisjoint(kwargs):
            try:
                return function(*args, **kwargs)
            except NotYetKnown as reason:
                return postponed(reason, function, args, kwargs)
            except (AttributeError, ValueError) as error:
                clarify(error, function.__name__)
                raise
        out = kwargs.pop("out", None) if takes_out else None
        renamed = {meanings.get(key, key): value for key, value in kwargs.items()}
        if len(renamed) < len(kwargs):
            raise ValueError(f"{function.__name__}: {list(kwargs)} name one argument twice")
        return deliver(call(*args, **renamed), out)

    return call


def aliased(function: Function) -> Function:
    """Let a function also take `input` for `x`, `dim` for `axis` and so on.

    It is `postponable` too.
    """
    return cast(Function, _respelled(function, takes_out=False))


def with_out(function: Function) -> Function:
    """Like `aliased`, and add the keyword `out`."""
    call, signature = _respelled(function, takes_out=True), inspect.signature(function)
    call.__signature__ = signature.replace(parameters=[*signature.parameters.values(), _OUT])
    return cast(Function, call)


def packing(function: Function) -> Function:
    """Let `f(x, 2, 3)` mean `f(x, [2, 3])`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) > 2 and args[2] is not None and type(args[2]) is not str:
            return function(args[0], args[1:], **kwargs)
        return function(*args, **kwargs)

    return cast(Function, call)


def overloaded(other: Callable[..., Any], keyword: str) -> Callable[[Function], Function]:
    """Call `other` instead if `keyword` is given, or an int second with more to follow."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if keyword in kwargs or (len(args) > 1 and type(args[1]) is int):
                return other(*args, **kwargs)
            return function(*args, **kwargs)

        return cast(Function, call)

    return decorate


def deliver(result: Any, out: Any) -> Any:
    """`result`, or `out` after it has taken the result's values, shape and dtype."""
    if out is None:
        return result
    if not isinstance(result, Tensor):
        return tuple(deliver(*pair) for pair in zip(result, out, strict=True))
    if TensorType.matches(out._type, result._type):  # unknown extents count as equal
        return inplace.modify(out, lambda _: result)
    if this_thread.trace.builder is not None:
        from sampan.static.nn import blocks

        if blocks.outlives_block(out):
            return blocks.write_reshaped(out, assign(result))
    return _become(out, assign(result))


def _become(target: Tensor, result: Tensor) -> Tensor:
    recording = this_thread.trace.grad_enabled
    if recording and inplace.gathers_gradient(target):
        raise ValueError(
            f"the leaf tensor '{target.name}' does not stop gradients, so its shape or dtype can "
            "change only under no_grad"
        )
    if target.block is not None:  # the program must still find the old value by its name
        target.block.declare(target._alias())
    inplace.rebind(target, result)
    if recording:
        target._node, target._index = result._node, result._index
        target.stop_gradient, target._base = result.stop_gradient, result._base
    return target


def _first_argument(function: Callable[..., Tensor], kwargs: dict[str, Any]) -> Any:
    """Take out the tensor that is to change, where it was given by keyword."""
    own = next(iter(inspect.signature(function).parameters))
    if own not in kwargs and "input" not in kwargs:
        raise TypeError(f"{function.__name__}_: the argument {own!r} is missing")
    return kwargs.pop(own if own in kwargs else "input")


def _in_place_twin(call: Any, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    stem = function.__name__.removesuffix("_")
    functools.update_wrapper(call, function, updated=())
    call.__wrapped__ = inspect.unwrap(function)  # whose signature has no `out`
    call.__name__ = call.__qualname__ = f"{stem}_"
    call.__code__ = call.__code__.replace(co_name=call.__name__, co_qualname=call.__name__)
    call.__doc__ = f"`{stem}`, with its first argument changed to the result."
    return clarified(call)


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The variant of a function that writes the result into its first argument."""

    def call(x: Any = None, /, *args: Any, **kwargs: Any) -> Tensor:
        x = _first_argument(function, kwargs) if x is None else x
        return inplace.modify(x, function, *args, **kwargs)

    return _in_place_twin(call, function)


def rebinding(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The in-place variant of a function that changes the shape or the dtype."""

    def call(x: Any = None, /, *args: Any, **kwargs: Any) -> Tensor:
        x = _first_argument(function, kwargs) if x is None else x
        # A stand-in takes over what `x` was, so that `x` can become a view of it.
        old = detached(x)
        old._node, old._index, old.stop_gradient = x._node, x._index, x.stop_gradient
        old._base, old._base_version = x._base, x._base_version
        return _become(x, function(old, *args, **kwargs))

    return _in_place_twin(call, function)


def in_place_if(
    fits: Callable[..., bool], function: Callable[..., Tensor]
) -> Callable[..., Tensor]:
    """`in_place` for the arguments that `fits` accepts, and `rebinding` for the others."""
    writes, rebinds = in_place(function), rebinding(function)

    def call(x: Any = None, /, *args: Any, **kwargs: Any) -> Tensor:
        x = _first_argument(function, kwargs) if x is None else x
        return (writes if fits(x, *args, **kwargs) else rebinds)(x, *args, **kwargs)

    return _in_place_twin(call, function)


def also_from_siblings(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, for names that Paddle keeps there and Sampan in its siblings."""

    def find(name: str) -> Any:
        found = vars(sys.modules["sampan.tensor"]).get(name)
        return found if inspect.isfunction(found) else missing(module, name)

    return find
