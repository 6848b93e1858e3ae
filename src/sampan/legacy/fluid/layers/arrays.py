"""Making tensors and rearranging them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import sampan
from sampan import Tensor, static
from sampan.legacy.fluid import input as inputs
from sampan.legacy.fluid._mode import assume_static, require_static
from sampan.legacy.fluid.layers.activation import activated
from sampan.legacy.fluid.layers.arithmetic import into, with_an_axis
from sampan.nn import functional as F

__all__ = [
    "assign", "create_global_var", "create_parameter", "create_tensor", "crop_tensor", "data",
    "expand", "expand_as", "eye", "fill_constant", "fill_constant_batch_size_like", "flatten",
    "gather", "gather_nd", "gaussian_random", "one_hot", "ones", "ones_like", "pad", "range",
    "reshape", "reverse", "scatter", "scatter_nd_add", "shape", "size", "split", "squeeze", "stack",
    "strided_slice", "uniform_random", "unsqueeze", "where", "zeros", "zeros_like",
]  # fmt: skip

create_parameter = sampan.create_parameter


def data(
    name: str,
    shape: Sequence[int | None],
    append_batch_size: bool = True,
    dtype: Any = "float32",
    lod_level: int = 0,
    type: Any = None,
    stop_gradient: bool = True,
) -> Tensor:
    """An input. A batch axis goes in front of `shape`, unless an extent is unknown already."""
    if append_batch_size and all(n is not None and n >= 0 for n in shape):
        shape = [-1, *shape]
    variable = inputs.data(name, shape, dtype, lod_level)
    variable.stop_gradient = stop_gradient
    return variable


def create_global_var(
    shape: Any,
    value: Any,
    dtype: Any,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Tensor:
    """A variable filled with `value`. Outside `dygraph.guard` it switches static mode on."""
    assume_static()
    if sampan.in_dynamic_mode():
        return sampan.full(shape, value, dtype)
    return static.create_global_var(shape, value, dtype, persistable, force_cpu, name)


def create_tensor(dtype: Any, name: str | None = None, persistable: bool = False) -> Tensor:
    """A variable for something to write. It switches static mode on."""
    require_static("create_tensor")
    block = static.default_main_program().current_block()
    return block.create_var(name, [1], dtype, persistable, stop_gradient=True)


def assign(input: Any, output: Tensor | None = None) -> Tensor:
    """A copy of a tensor or an array, into `output` if that is given."""
    return into(output, sampan.assign(input))


def fill_constant(
    shape: Any,
    dtype: Any,
    value: Any,
    force_cpu: bool = False,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A tensor filled with `value`, into `out` if that is given."""
    return into(out, sampan.full(shape, value, dtype))


def fill_constant_batch_size_like(
    input: Tensor,
    shape: Sequence[int],
    dtype: Any,
    value: Any,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Tensor:
    """A tensor filled with `value`, which takes one extent from `input`."""
    extents: list[Any] = list(shape)
    known = input.shape[input_dim_idx]
    extents[output_dim_idx] = sampan.shape(input)[input_dim_idx] if known == -1 else known
    return sampan.full(extents, value, dtype)


def zeros(shape: Any, dtype: Any, force_cpu: bool = False, name: str | None = None) -> Tensor:
    """A tensor of zeros."""
    return sampan.zeros(shape, dtype)


def ones(shape: Any, dtype: Any, force_cpu: bool = False) -> Tensor:
    """A tensor of ones."""
    return sampan.ones(shape, dtype)


def zeros_like(x: Tensor, out: Tensor | None = None) -> Tensor:
    """Zeros with the shape and dtype of `x`."""
    return into(out, sampan.zeros_like(x))


def ones_like(x: Tensor, out: Tensor | None = None) -> Tensor:
    """Ones with the shape and dtype of `x`."""
    return into(out, sampan.ones_like(x))


def eye(
    num_rows: int,
    num_columns: int | None = None,
    batch_shape: Sequence[int] | None = None,
    dtype: Any = "float32",
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or one for each place of `batch_shape`."""
    return sampan.eye(num_rows, num_columns, dtype).tile([*(batch_shape or ()), 1, 1])


def range(start: Any, end: Any, step: Any, dtype: Any, name: str | None = None) -> Tensor:
    """The numbers from `start`, by `step`, that come before `end`."""
    return sampan.arange(start, end, step, dtype)


def uniform_random(
    shape: Any,
    dtype: Any = "float32",
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
    name: str | None = None,
) -> Tensor:
    """Uniform values between `min` and `max`."""
    return sampan.uniform(shape, dtype, min, max, seed)


def gaussian_random(
    shape: Any,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: Any = "float32",
    name: str | None = None,
) -> Tensor:
    """Normal values."""
    if seed:
        raise NotImplementedError("gaussian_random: seed is not supported; use paddle.seed")
    return sampan.randn(shape, dtype) * std + mean


def ids_of(x: Tensor) -> Tensor:
    """Ids without the last axis of extent 1 that they used to have."""
    return x.squeeze(-1) if x.ndim > 1 and x.shape[-1] == 1 else x


def one_hot(input: Tensor, depth: int, allow_out_of_range: bool = False) -> Tensor:
    """Vectors with a one at each id, in place of the ids' last axis of extent 1."""
    return inputs.one_hot(ids_of(input), depth, allow_out_of_range)


def shape(input: Tensor) -> Tensor:
    """The extents of a tensor, as int32."""
    return sampan.shape(input).astype("int32")


def size(input: Tensor) -> Tensor:
    """The number of elements."""
    return with_an_axis(sampan.numel(input))


def reshape(
    x: Tensor,
    shape: Any,
    actual_shape: Tensor | None = None,
    act: str | None = None,
    inplace: bool = False,
    name: str | None = None,
) -> Tensor:
    """The same elements in another shape, in which 0 keeps an extent and -1 takes the rest."""
    return activated(sampan.reshape(x, shape if actual_shape is None else actual_shape), act)


def flatten(x: Tensor, axis: int = 1, name: str | None = None) -> Tensor:
    """A matrix, whose rows are the axes before `axis`."""
    if not 0 <= axis <= x.ndim:
        raise ValueError(f"flatten: axis must be between 0 and {x.ndim}, but got {axis}")
    if axis in (0, x.ndim):
        return x.flatten().unsqueeze(1 if axis else 0)
    if -1 not in x.shape[axis:]:
        return x.reshape([-1, math.prod(x.shape[axis:])])
    return x.flatten(axis).flatten(0, axis - 1)


def squeeze(input: Tensor, axes: Sequence[int], name: str | None = None) -> Tensor:
    """Without those of `axes` that have extent 1; with no axes given, without all such."""
    return with_an_axis(sampan.squeeze(input, axes or None))


def unsqueeze(input: Tensor, axes: Any, name: str | None = None) -> Tensor:
    """With new axes of extent 1."""
    return sampan.unsqueeze(input, axes)


def split(input: Tensor, num_or_sections: Any, dim: int = -1, name: str | None = None) -> Any:
    """The parts of a tensor along `dim`."""
    return sampan.split(input, num_or_sections, dim)


def expand(x: Tensor, expand_times: Any, name: str | None = None) -> Tensor:
    """`x` repeated along each axis."""
    return sampan.tile(x, expand_times)


def expand_as(x: Tensor, target_tensor: Tensor, name: str | None = None) -> Tensor:
    """`x` repeated along each axis until it has the shape of `target_tensor`."""
    pairs = list(zip(x.shape, target_tensor.shape, strict=True))
    if any(n > 1 and wanted > 0 and wanted % n for n, wanted in pairs):
        raise ValueError(f"expand_as: {list(x.shape)} does not tile {list(target_tensor.shape)}")
    times = [wanted // n if n > 1 and wanted > 0 else 1 for n, wanted in pairs]
    return sampan.expand_as(x.tile(times), target_tensor)


def stack(x: Tensor | Sequence[Tensor], axis: int = 0, name: str | None = None) -> Tensor:
    """One tensor or several, joined along a new axis."""
    return sampan.stack([x] if isinstance(x, Tensor) else x, axis)


def crop_tensor(
    x: Tensor, shape: Any = None, offsets: Any = None, name: str | None = None
) -> Tensor:
    """The part of `x` that has `shape` and starts at `offsets`."""
    return sampan.crop(x, shape, offsets)


def strided_slice(input: Tensor, axes: Any, starts: Any, ends: Any, strides: Any) -> Tensor:
    """Slices with steps along some axes."""
    return sampan.strided_slice(input, axes, starts, ends, strides)


def reverse(x: Tensor, axis: Any) -> Tensor:
    """`x` backwards along some axes."""
    return sampan.flip(x, axis)


def pad(
    x: Tensor, paddings: Sequence[int], pad_value: float = 0.0, name: str | None = None
) -> Tensor:
    """`x` with a border, whose width before and after each axis is in `paddings`."""
    if len(paddings) != 2 * x.ndim:
        raise ValueError(f"pad: {x.ndim} axes need {2 * x.ndim} widths, but got {list(paddings)}")
    return F.pad(x, list(paddings), value=pad_value)


def gather(input: Tensor, index: Tensor, overwrite: bool = True) -> Tensor:
    """The rows at `index`. The gradients of a repeated row always add up."""
    return sampan.gather(input, index)


def gather_nd(input: Tensor, index: Tensor, name: str | None = None) -> Tensor:
    """The parts at the coordinates along the last axis of `index`."""
    return sampan.gather_nd(input, index)


def scatter_nd_add(ref: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """`ref` with `updates` added at such coordinates."""
    return sampan.scatter_nd_add(ref, index, updates)


def scatter(
    input: Tensor, index: Tensor, updates: Tensor, name: str | None = None, overwrite: bool = True
) -> Tensor:
    """`input` with other rows at `index`."""
    return sampan.scatter(input, index, updates, overwrite)


def where(condition: Tensor) -> Tensor:
    """The coordinates of the true elements, one in each row."""
    return sampan.nonzero(condition)
