"""Making tensors from data, from constants and from ranges."""

from __future__ import annotations

import builtins
import functools
import math
from typing import Any

import numpy as np

from sampan.device.place import device_of
from sampan.engine.eager.inplace import overwrite, placed
from sampan.engine.eager.ordering import unchecked
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor, detached, host_array, share, upload
from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ops import creation, elementwise, movement
from sampan.engine.ops.complex_parts import from_parts
from sampan.engine.runtime.devices import ACCELERATORS, PINNED, REMOTE, Device
from sampan.framework.framework import dtype_or_default
from sampan.tensor.arguments import IntLike, Number, ShapeLike, as_int, as_number
from sampan.tensor.conversion import sharing
from sampan.tensor.options import Maker, creates, delivered, loose_shape, new_type
from sampan.tensor.postponing import NotYetKnown, postponable, postponed
from sampan.tensor.triangles import (
    diag,
    diag_embed,
    diagflat,
    diagonal_numbers,
    tril,
    tril_,
    tril_indices,
    triu,
    triu_,
    triu_indices,
)
from sampan.tensor.variants import aliased, also_from_siblings

__all__ = [
    "arange",
    "as_tensor",
    "asarray",
    "assign",
    "clone",
    "complex",
    "diag",
    "diag_embed",
    "diagflat",
    "empty",
    "empty_like",
    "eye",
    "fill_constant",
    "from_numpy",
    "full",
    "full_like",
    "linspace",
    "logspace",
    "meshgrid",
    "ones",
    "ones_like",
    "polar",
    "range",
    "to_tensor",
    "tril",
    "tril_",
    "tril_indices",
    "triu",
    "triu_",
    "triu_indices",
    "zeros",
    "zeros_like",
]  # fmt: skip
__getattr__ = also_from_siblings(__name__)


def _on_host(data: Any) -> Any:
    if isinstance(data, Tensor):
        return host_array(data).copy()
    return [_on_host(x) for x in data] if isinstance(data, list | tuple) else data


def _as_array(data: Any) -> np.ndarray[Any, Any]:
    if not isinstance(data, list | tuple | int | float | builtins.complex | np.generic):
        raise TypeError(f"to_tensor: cannot make a tensor from a {type(data).__name__}")
    array = np.array(data)
    # Only bfloat16 tensors in a list come out as uint16, and NumPy may have mangled their bits.
    return np.array(_on_host(data)) if array.dtype == np.uint16 else array


def _inferred_dtype(data: Any, own: DType) -> DType:
    """NumPy's choice for Python data, brought to the default precision."""
    first = data
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if isinstance(first, Tensor) or isinstance(data, np.generic) or own is dtypes.bfloat16:
        return own
    if own.is_complex:
        return dtypes.common_dtype(dtypes.complex64, dtype_or_default())
    return dtype_or_default() if own.is_float else dtypes.int64 if own is dtypes.int32 else own


def copy_of(data: Any, dtype: Any = None, device: Device | None = None) -> Tensor:
    """`to_tensor` for an operand: a tensor stays on its device, and other data may join any."""
    if dtype is not None:
        try:
            dtype = dtypes.as_dtype(dtype)
        except ValueError as error:
            raise TypeError(f"to_tensor: {error}") from None
    if REMOTE and not isinstance(data, Tensor) and hasattr(data, "__cuda_array_interface__"):
        data = sharing().from_array_interface(data)
    if isinstance(data, Tensor):
        result = elementwise.cast(detached(data), dtype=dtype or data.dtype)
    else:
        try:
            array = data if isinstance(data, np.ndarray) else _as_array(data)
        except NotYetKnown as reason:
            return postponed(reason, copy_of, (data, dtype, device), {})
        own = dtypes.of_numpy(array.dtype)
        if own is None:
            if array.dtype.kind not in "biufc":
                raise ValueError(f"to_tensor: expected numbers, but the data are {array.dtype}")
        elif own is dtypes.uint16:
            if dtype is None or dtype is dtypes.bfloat16:
                array = array.view(dtypes.bfloat16.numpy)
        elif dtype is None and array is not data:
            dtype = _inferred_dtype(data, own)
        result = upload(array, dtype, device)
    return result


def to_tensor(
    data: Any, dtype: Any = None, place: Any = None, stop_gradient: bool = True
) -> Tensor:
    """A new leaf with a copy of a number, a nested list, an array or a tensor.

    Arrays and tensors keep their dtype; other floating-point data gets the default one.
    """
    if place is None and not ACCELERATORS:
        result = copy_of(data, dtype)
    else:
        device = device_of(place)
        result = placed(copy_of(data, dtype, None if this_thread.trace.builder else device), device)
    if not stop_gradient:
        result.stop_gradient = False
    return result


def as_tensor(
    data: Any,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`to_tensor` with other names for its options; `paddle.tensor(...)` is the same."""
    place = PINNED if pin_memory and ACCELERATORS else device
    return to_tensor(data, dtype, place, not requires_grad)


def asarray(
    obj: Any,
    *,
    dtype: Any = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`to_tensor`, except that a tensor of the right dtype is copied only if `copy` is true."""
    if isinstance(obj, Tensor) and not copy and dtypes.as_dtype(dtype or obj.dtype) is obj.dtype:
        same = obj if obj.stop_gradient != requires_grad else detached(obj)
        return delivered(same, None, device, requires_grad)
    if copy is False:
        raise ValueError(f"asarray: this {type(obj).__name__} must be copied, but copy is False")
    return to_tensor(obj, dtype, device, not requires_grad)


def from_numpy(ndarray: np.ndarray[Any, Any]) -> Tensor:
    """A tensor on an array's own memory, or on a copy if that is read-only or misaligned."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected an array, but got {type(ndarray).__name__}")
    if ndarray.dtype == np.uint16:
        ndarray = ndarray.view(dtypes.bfloat16.numpy)
    usable = ndarray.flags.behaved and dtypes.of_numpy(ndarray.dtype) is not None
    usable = usable and not any(stride % ndarray.itemsize for stride in ndarray.strides)
    return share(ndarray) if usable and ndarray.size else to_tensor(ndarray, place="cpu")


def _filled(like: Any, value: Any, dtype: DType) -> Tensor:
    if isinstance(value, str):
        value = float(value)
    elif isinstance(value, Tensor | np.ndarray):
        if any(n not in (1, -1) for n in value.shape):
            raise ValueError(f"full: the value must be one number, but has shape {value.shape}")
        value = detached(value) if isinstance(value, Tensor) else value.item()
    if isinstance(value, builtins.complex):
        value = upload(np.array(value))
    return creation.full_like(like, value, dtype=dtype)


@creates
@aliased
def full(
    shape: ShapeLike,
    fill_value: Any,
    dtype: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor with one value everywhere; any real number but a bool gets the default dtype."""
    if dtype is None and isinstance(fill_value, bool | builtins.complex):
        dtype = type(fill_value)
    like = new_type("full", shape, dtype)
    return delivered(_filled(like, fill_value, like.dtype), out, device, requires_grad)


def fill_constant(
    shape: ShapeLike,
    dtype: Any,
    value: Any,
    force_cpu: bool = False,
    out: Tensor | None = None,
    place: Any = None,
    name: str | None = None,
) -> Tensor:
    """The older spelling of `full`."""
    return full(shape, value, dtype, out=out, device="cpu" if force_cpu else place)


@creates
@aliased
def full_like(
    x: Tensor,
    fill_value: Any,
    dtype: Any = None,
    name: str | None = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor with the shape of `x` and one value everywhere."""
    if not isinstance(x, Tensor):
        raise TypeError(f"full_like: expected a tensor, but got {type(x).__name__}")
    dtype = x.dtype if dtype is None else dtypes.as_dtype(dtype)
    return delivered(_filled(x, fill_value, dtype), None, device, requires_grad)


def _constant(label: str, value: int, summary: str) -> tuple[Maker, Maker]:
    def of_shape(
        shape: ShapeLike,
        dtype: Any = None,
        name: str | None = None,
        *,
        out: Tensor | None = None,
        device: Any = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
    ) -> Tensor:
        like = new_type(label, shape, dtype)
        result = creation.full_like(like, value, dtype=like.dtype)
        return delivered(result, out, device, requires_grad)

    def of_tensor(
        x: Tensor,
        dtype: Any = None,
        name: str | None = None,
        *,
        device: Any = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
    ) -> Tensor:
        return full_like(x, value, dtype, device=device, requires_grad=requires_grad)

    of_shape.__name__ = of_shape.__qualname__ = label
    of_tensor.__name__ = of_tensor.__qualname__ = f"{label}_like"
    of_shape.__doc__ = f"A tensor {summary}."
    of_tensor.__doc__ = f"A tensor {summary}, with the shape and by default the dtype of `x`."
    return creates(loose_shape(of_shape)), creates(aliased(of_tensor))


zeros, zeros_like = _constant("zeros", 0, "of zeros")
ones, ones_like = _constant("ones", 1, "of ones")
# On a GPU these write nothing, so any stream may fill their results without a wait.
empty, empty_like = map(unchecked(), _constant("empty", 0, "whose values are left open"))


def _progression(caller: str, start: Any, end: Any, step: Any, dtype: Any, closed: bool) -> Tensor:
    start, end, step = map(as_number, (0, start, step) if end is None else (start, end, step))
    if dtype is not None and dtypes.as_dtype(dtype).is_integer:
        start, end, step = int(start), int(end), int(step)
    whole = all(isinstance(n, int) for n in (start, end, step))
    if step == 0 or not all(map(math.isfinite, (start, end, step))):
        raise ValueError(f"{caller}: cannot go from {start} to {end} in steps of {step}")
    dtype = dtypes.int64 if dtype is None and whole and not closed else dtype_or_default(dtype)
    if whole:
        count = (end - start) // step + 1 if closed else -((start - end) // step)
    else:
        # Rounding decides whether a last element fits, and Paddle rounds in the result's precision.
        real = np.float32 if dtype is dtypes.float32 else np.float64
        steps = (real(end) - real(start)) / real(step)
        count = math.floor(steps + 1) if closed else math.ceil(steps)
    return creation.arange(start, step, count=max(count, 0), dtype=dtype)


@creates
@postponable
def arange(
    start: Number | Tensor = 0,
    end: Number | Tensor | None = None,
    step: Number | Tensor = 1,
    dtype: Any = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    name: str | None = None,
) -> Tensor:
    """The numbers from `start` up to but without `end`; int64 if all arguments are integers."""
    result = _progression("arange", start, end, step, dtype, closed=False)
    return delivered(result, out, device, requires_grad)


@creates
@postponable
def range(
    start: Number | Tensor = 0,
    end: Number | Tensor | None = None,
    step: Number | Tensor = 1,
    dtype: Any = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """The numbers from `start` up to and with `end`."""
    result = _progression("range", start, end, step, dtype, closed=True)
    return delivered(result, out, device, requires_grad)


def _wide_scalar(value: Any) -> Tensor:
    return full((), value, dtypes.float64)


@creates
@aliased
def linspace(
    start: Number | Tensor,
    stop: Number | Tensor,
    num: IntLike,
    dtype: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`num` evenly spaced numbers, of which the first is `start` and the last is `stop`."""
    (num,) = new_type("linspace", as_int(num, "linspace: num"), dtype).shape
    first, last, gaps = _wide_scalar(start), _wide_scalar(stop), max(num - 1, 1)
    if dtype_or_default(dtype).is_integer:
        first, last = elementwise.trunc(first), elementwise.trunc(last)
    position = creation.arange(0, 1, count=num, dtype=dtypes.float64)
    values = elementwise.where(position == gaps, last, position * (last - first) / gaps + first)
    result = elementwise.cast(values, dtype=dtype_or_default(dtype))
    return delivered(result, out, device, requires_grad)


@creates
@postponable
def logspace(
    start: Number | Tensor,
    stop: Number | Tensor,
    num: IntLike,
    base: Number | Tensor = 10.0,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """`base` to the powers that `linspace` gives."""
    powers = _wide_scalar(base) ** linspace(start, stop, num, dtypes.float64)
    return elementwise.cast(powers, dtype=dtype_or_default(dtype))


@creates
@aliased
def eye(
    num_rows: IntLike,
    num_columns: IntLike | None = None,
    dtype: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A matrix with ones on its diagonal and zeros elsewhere."""
    like = new_type("eye", (num_rows, num_rows if num_columns is None else num_columns), dtype)
    result = elementwise.cast(diagonal_numbers(like) == 0, dtype=like.dtype)
    return delivered(result, out, device, requires_grad)


@postponable
def _from_data(x: Any, placed_here: bool) -> Tensor:
    array = x if isinstance(x, np.ndarray) else np.atleast_1d(_as_array(x))
    return to_tensor(array) if placed_here else copy_of(array)


def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of `x` through which gradients flow, put into `output` if that is given."""
    result = elementwise.assign(x) if isinstance(x, Tensor) else _from_data(x, output is None)
    if output is None:
        return result
    if output._node is None and not output.stop_gradient and output._type.matches(result._type):
        overwrite(output, result)  # a parameter stays a leaf
        return output
    return delivered(result, output)


@aliased
def clone(x: Tensor, name: str | None = None) -> Tensor:
    """A copy through which gradients flow."""
    return elementwise.assign(x)


def meshgrid(*args: Any, **kwargs: Any) -> list[Tensor]:
    """For each of n vectors, an n-dimensional grid that varies with it along its own axis."""
    vectors = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
    indexing = kwargs.get("indexing") or "ij"
    if indexing not in ("ij", "xy"):
        raise ValueError(f"meshgrid: indexing must be 'ij' or 'xy', but is {indexing!r}")
    if not vectors or any(x.ndim > 1 or x.dtype is not vectors[0].dtype for x in vectors):
        given = [x._type for x in vectors]
        raise ValueError(f"meshgrid: expected vectors of one dtype, but got {given}")
    axes = list(builtins.range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        movement.reshape(x, shape=tuple(-1 if a == axis else 1 for a in sorted(axes)))
        for x, axis in zip(vectors, axes, strict=True)
    ]
    grid = functools.reduce(elementwise.logical_or, lines)  # only its shape is used
    return [movement.expand_like(line, grid) for line in lines]


def complex(
    real: Tensor, imag: Tensor, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The complex numbers with these parts."""
    return delivered(from_parts(real, imag), out)


def polar(
    abs: Tensor, angle: Tensor, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The complex numbers with these magnitudes and angles."""
    return complex(abs * elementwise.cos(angle), abs * elementwise.sin(angle), out=out)
