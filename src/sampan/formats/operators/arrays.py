"""Operators that make tensors, rearrange them and index them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import sampan as paddle
from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ops import movement
from sampan.formats.operators.meaning import define, define_each, means
from sampan.nn import functional as F
from sampan.tensor.random import gaussian

Ints = Sequence[int]


def _filler(value: float, dtype: DType) -> float:
    """A file keeps integers as doubles, in which the largest int64 rounds up to too much."""
    if not dtype.is_integer or not np.isfinite(value):
        return value
    return min(max(int(value), int(dtypes.lowest(dtype))), int(dtypes.highest(dtype)))


@means("full", "| shape:intarray value:f64 dtype:dtype | place:place")
def _full(shape: Ints, value: float, dtype: DType) -> Tensor:
    return paddle.full(shape, _filler(value, dtype), dtype)


@means("full_like", "x value:number | dtype:dtype=None | place:place", needs_shapes_only=True)
def _full_like(x: Tensor, value: float, dtype: DType | None) -> Tensor:
    return _full(x.shape, value, dtype or x.dtype)


@means(
    "full_batch_size_like",
    "x | shape:i32[] dtype:dtype value:f64 input_dim_idx:i32=0 output_dim_idx:i32=0 | place:place",
    needs_shapes_only=True,
)
def _full_batch(x: Tensor, shape: Ints, dtype: DType, value: float, source: int, axis: int) -> Any:
    return _full([x.shape[source] if a == axis else n for a, n in enumerate(shape)], value, dtype)


@means("assign_value", "| shape:i32[] dtype:dtype values:f64[] | place:place")
def _listed(shape: Ints, dtype: DType, values: Sequence[float]) -> Tensor:
    return upload(np.array([_filler(x, dtype) for x in values]).reshape(shape), dtype)


define(
    "full_int_array",
    "| value:i64[] dtype:dtype | place:place",
    lambda value, dtype: upload(np.array(value, np.int64), dtype),
)
define(
    "full_with_tensor",
    "value shape:ints | dtype:dtype",
    lambda value, shape, dtype: paddle.full(shape, value, dtype),
)
define("empty", "shape:ints | dtype:dtype | place:place", paddle.zeros)
define(
    "eye",
    "rows:number columns:number | dtype:dtype | place:place",
    lambda rows, columns, dtype: paddle.eye(
        int(rows), None if columns < 0 else int(columns), dtype
    ),
)
define("arange", "start:number end:number step:number | dtype:dtype | place:place", paddle.arange)
define(
    "linspace",
    "start:number stop:number number:number | dtype:dtype | place:place",
    paddle.linspace,
)
define(
    "uniform",
    "shape:ints min:number max:number | dtype:dtype seed:i32=0 | place:place",
    lambda shape, low, high, dtype, seed: paddle.uniform(shape, dtype, low, high, seed),
    is_random=True,
)
define(
    "gaussian",
    "shape:ints | mean:f32=0.0 std:f32=1.0 seed:i32=0 dtype:dtype | place:place",
    gaussian,
    is_random=True,
)
define(
    "randint",
    "shape:ints | low:i32 high:i32 dtype:dtype | place:place",
    lambda shape, low, high, dtype: paddle.randint(low, high, shape, dtype),
    is_random=True,
)

define("shape", "x", lambda x: upload(np.array(x.shape, np.int32)), needs_shapes_only=True)
define("shape64", "x", lambda x: upload(np.array(x.shape, np.int64)), needs_shapes_only=True)
define("numel", "x", paddle.numel, needs_shapes_only=True)

define("reshape", "x shape:ints", paddle.reshape)
define("flatten", "x | start_axis:i32=1 stop_axis:i32=1", paddle.flatten)
define("squeeze", "x axis:ints", lambda x, axes: movement.squeeze(x, axes=tuple(axes) or None))
define("unsqueeze", "x axis:ints", paddle.unsqueeze)
define("transpose", "x | perm:i32[]", paddle.transpose)
define("expand", "x shape:ints", paddle.expand)
define(
    "expand_as",
    "x y? | target_shape:i64[]=[]",
    lambda x, y, shape: paddle.expand(x, shape if y is None else y.shape),
)
define("broadcast_tensors", "x:list -> out:list", paddle.broadcast_tensors)
define("tile", "x repeat_times:ints", paddle.tile)
define(
    "repeat_interleave",
    "x | repeats:i32 axis:i32=0 | output_size:i64=-1",
    paddle.repeat_interleave,
)
define("meshgrid", "x:list -> out:list", paddle.meshgrid)
define("flip", "x | axis:i32[]", paddle.flip)
define("roll", "x shifts:ints | axis:i64[]=[]", lambda x, by, axes: x.roll(by, axes or None))
define_each(paddle, "tril triu", "x | diagonal:i32=0")
define("diag", "x | offset:i32=0 padding_value:f32=0.0", paddle.diag)
define("diagonal", "x | offset:i32=0 axis1:i32=0 axis2:i32=1", paddle.diagonal)

define("concat", "x:list axis:number", paddle.concat)
define("stack", "x:list | axis:i32=0", paddle.stack)
define("split", "x sections:ints axis:number -> out:list", paddle.split)
define(
    "split_with_num", "x axis:number | num:i32 -> out:list", lambda x, axis, num: x.split(num, axis)
)
define("unbind", "x | axis:i32=0 -> out:list", paddle.unbind)
define("unstack", "x | axis:i32=0 | num:i32=0 -> out:list", paddle.unstack)


@means("pad", "x pad_value:number | paddings:i32[]")
def _pad(x: Tensor, value: float, paddings: Ints) -> Tensor:
    widths = tuple(zip(paddings[::2], paddings[1::2], strict=True))
    return movement.pad(x, _filler(value, x.dtype), widths=widths)


define(
    "pad3d",
    "x paddings:ints | mode:str=constant pad_value:f64=0.0 data_format:str=NCDHW",
    lambda x, paddings, *options: F.pad(x, list(paddings), *options),
)


def _index(x: Tensor, axes: Ints, starts: Ints, ends: Ints, steps: Ints, dropped: Ints) -> Any:
    entries: list[Any] = [(None, None, None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        entries[axis] = start if axis in dropped else (start, end, step)
    return tuple(entries)


@means(
    "slice", "x starts:ints ends:ints | axes:i64[] decrease_axis:i64[]=[] | infer_flags:i64[]=[]"
)
def _slice(x: Tensor, starts: Ints, ends: Ints, axes: Ints, dropped: Ints) -> Tensor:
    return movement.slice_(x, index=_index(x, axes, starts, ends, [1] * len(axes), dropped))


@means("strided_slice", "x starts:ints ends:ints strides:ints | axes:i32[]")
def _strided_slice(x: Tensor, starts: Ints, ends: Ints, strides: Ints, axes: Ints) -> Tensor:
    return paddle.strided_slice(x, axes, starts, ends, strides)


_PLACE = "starts:ints ends:ints steps:ints | axes:i64[] decrease_axes:i64[]=[] none_axes:i64[]=[]"


@means("set_value_with_tensor", f"x values {_PLACE}")
def _set_slice(
    x: Tensor,
    values: Tensor,
    starts: Ints,
    ends: Ints,
    steps: Ints,
    axes: Ints,
    dropped: Ints,
    added: Ints,
) -> Tensor:
    index = list(_index(x, axes, starts, ends, steps, dropped))
    for position in sorted(added):
        index.insert(position, None)
    spare = values.ndim - (len(index) - len(dropped))
    values = movement.squeeze(values, axes=tuple(range(spare))) if spare > 0 else values
    return movement.set_slice(x, values, index=tuple(index))


@means("set_value", f"x {_PLACE} shape:i64[] values:f64[]")
def _set_numbers(x: Tensor, *arguments: Any) -> Tensor:
    *place, shape, values = arguments
    return _set_slice(x, _listed(shape, x.dtype, values), *place)


define("gather", "x index axis:number", paddle.gather)
define("gather_nd", "x index", paddle.gather_nd)
define("index_sample", "x index", paddle.index_sample)
define("index_select", "x index | axis:i32=0", paddle.index_select)
define(
    "take_along_axis",
    "x indices | axis:i32",
    lambda x, indices, axis: paddle.take_along_axis(x, indices, axis, broadcast=False),
)
define(
    "put_along_axis",
    "x indices values | axis:i32 reduce:str=assign include_self:bool=True",
    lambda *arguments: paddle.put_along_axis(*arguments, broadcast=False),
)
define("scatter", "x index updates | overwrite:bool=True", paddle.scatter)
define("scatter_nd_add", "x index updates", paddle.scatter_nd_add)
define(
    "index_put", "x indices:list value | accumulate:bool=False", paddle.index_put, reads_values=True
)
define("masked_select", "x mask", paddle.masked_select, reads_values=True)
define("nonzero", "x", paddle.nonzero, reads_values=True)
define("one_hot", "x num_classes:number", F.one_hot)
define(
    "embedding",
    "x weight | padding_idx:i64=-1 | sparse:bool=False",
    lambda x, weight, padding: F.embedding(x, weight, None if padding == -1 else padding),
)
define("crop", "x shape:ints offsets:ints", paddle.crop)
define("diag_embed", "input | offset:i32 dim1:i32 dim2:i32", paddle.diag_embed)
define(
    "index_add",
    "x index add_value | axis:i32",
    lambda x, index, value, axis: paddle.index_add(x, index, axis, value),
)
define(
    "repeat_interleave_with_tensor_index",
    "x repeats | axis:i32 | output_size:i64=-1",
    paddle.repeat_interleave,
    reads_values=True,
)


@means(
    "unique",
    """x | axis:i32[] dtype:dtype | return_index:bool=True return_inverse:bool=True
    return_counts:bool=True is_sorted:bool=True -> out indices index counts""",
    reads_values=True,
)
def _unique(x: Tensor, axis: Ints, dtype: DType) -> Any:
    return paddle.unique(x, True, True, True, axis[0] if axis else None, dtype)
