"""Layers as functions that make their own parameters, for static programs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN
from sampan.engine.ops import movement
from sampan.nn import functional as F
from sampan.nn.initializer import Constant, Normal
from sampan.nn.param_attr import ParamAttr
from sampan.nn.parameter import new_parameter
from sampan.tensor.arguments import as_ints
from sampan.tensor.search import where
from sampan.utils import unique_name

__all__ = [
    "batch_norm", "bilinear_tensor_product", "conv2d", "conv2d_transpose", "conv3d",
    "conv3d_transpose", "embedding", "fc", "group_norm", "instance_norm", "layer_norm", "prelu",
    "sparse_embedding",
]  # fmt: skip


class _Owner:
    """One call of a function here, which gives its name to the parameters that it makes."""

    def __init__(self, kind: str, name: str | None, dtype: Any) -> None:
        self.kind, self.dtype = kind, dtype
        self.name = name or unique_name.generate(kind)

    def weight(self, shape: Sequence[int], attr: Any, initializer: Any = None) -> Any:
        return new_parameter(self.name, list(shape), self.dtype, attr, False, initializer)

    def bias(self, shape: Sequence[int], attr: Any) -> Any:
        return new_parameter(self.name, list(shape), self.dtype, attr, True, None)

    def affine(self, size: int, weight_attr: Any, bias_attr: Any) -> tuple[Any, Any]:
        return self.weight([size], weight_attr, Constant(1.0)), self.bias([size], bias_attr)

    def known(self, x: Tensor, axes: slice) -> tuple[int, ...]:
        """The extents that fix a parameter's shape."""
        extents = x._type.shape[axes]
        if not extents or UNKNOWN in extents:
            raise ValueError(
                f"{self.kind}: the shape {list(x._type.shape)} does not tell the size of the weight"
            )
        return extents

    def channels(self, x: Tensor, layout: str) -> int:
        return self.known(x, slice(1, 2) if layout.startswith("NC") else slice(-1, None))[0]

    def activated(self, x: Tensor, act: str | None) -> Tensor:
        if act is None:
            return x
        if act not in F.activation.__all__:
            raise ValueError(f"{self.kind}: there is no activation {act!r}")
        return getattr(F, act)(x)


def fc(
    x: Tensor | Sequence[Tensor],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    activation: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A linear map of the axes from `num_flatten_dims` on; the maps of several inputs add up."""
    inputs = [x] if isinstance(x, Tensor) else list(x)
    attrs = weight_attr if isinstance(weight_attr, list | tuple) else [weight_attr] * len(inputs)
    if not inputs or len(attrs) != len(inputs):
        raise ValueError(f"fc: {len(inputs)} inputs do not fit {len(attrs)} weight attributes")
    owner = _Owner("fc", name, inputs[0].dtype)
    pairs = []
    for one, attr in zip(inputs, attrs, strict=True):
        features = owner.known(one, slice(num_flatten_dims, None))
        if len(features) > 1:
            one = movement.flatten(one, first=num_flatten_dims, last=-1)
        pairs.append((one, owner.weight([math.prod(features), size], attr)))
    result = F.linear(*pairs[0], owner.bias([size], bias_attr))
    for pair in pairs[1:]:
        result = result + F.linear(*pair)
    return owner.activated(result, activation)


def _each_axis(value: Any, rank: int) -> tuple[int, ...]:
    values = as_ints(value)
    return values * rank if len(values) == 1 else values


def _check_groups(owner: _Owner, channels: int, filters: int, groups: int) -> None:
    if groups < 1 or filters < 1 or channels % groups or filters % groups:
        raise ValueError(
            f"{owner.kind}: {channels} channels and {filters} filters cannot form {groups} groups"
        )


def _convolution(convolve: Callable[..., Tensor], rank: int, layout: str) -> Callable[..., Tensor]:
    def conv(
        input: Tensor,
        num_filters: int,
        filter_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        name: str | None = None,
        data_format: str = layout,
    ) -> Tensor:
        """A convolution with new filters, then the activation `act`."""
        owner = _Owner(convolve.__name__, name, input.dtype)
        channels, groups = owner.channels(input, data_format), 1 if groups is None else groups
        _check_groups(owner, channels, num_filters, groups)
        kernel = _each_axis(filter_size, rank)
        initializer = Normal(0.0, math.sqrt(2 / (channels * math.prod(kernel))))
        weight = owner.weight([num_filters, channels // groups, *kernel], param_attr, initializer)
        bias = owner.bias([num_filters], bias_attr)
        result = convolve(input, weight, bias, stride, padding, dilation, groups, data_format)
        return owner.activated(result, act)

    conv.__name__ = conv.__qualname__ = convolve.__name__
    return conv


def _kernel_reaching(
    owner: _Owner, extents: Sequence[int], wanted: Any, padding: Any, stride: Any, dilation: Any
) -> list[int]:
    """The filter size with which a transposed convolution gives the size `wanted`."""
    rank = len(extents)
    if wanted is None or padding in ("SAME", "same"):
        raise ValueError(f"{owner.kind}: give filter_size, or output_size and explicit padding")
    pads = _each_axis(0 if isinstance(padding, str) else padding, rank)
    cropped = map(sum, zip(pads[::2], pads[1::2], strict=False))
    totals = [2 * pad for pad in pads] if len(pads) == rank else list(cropped)
    wanted, stride, dilation = (_each_axis(x, rank) for x in (wanted, stride, dilation))
    axes = zip(extents, wanted, totals, stride, dilation, strict=True)
    return [(size - (n - 1) * step + pad - 1) // gap + 1 for n, size, pad, step, gap in axes]


def _transposed(convolve: Callable[..., Tensor], rank: int, layout: str) -> Callable[..., Tensor]:
    def conv(
        input: Tensor,
        num_filters: int,
        output_size: Any = None,
        filter_size: Any = None,
        padding: Any = 0,
        stride: Any = 1,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        name: str | None = None,
        data_format: str = layout,
    ) -> Tensor:
        """A transposed convolution with new filters, whose size may follow from `output_size`."""
        owner = _Owner(convolve.__name__, name, input.dtype)
        channels, groups = owner.channels(input, data_format), 1 if groups is None else groups
        _check_groups(owner, channels, num_filters, groups)
        if filter_size is None:
            extents = owner.known(input, slice(2, None) if data_format == layout else slice(1, -1))
            filter_size = _kernel_reaching(owner, extents, output_size, padding, stride, dilation)
        shape = [channels, num_filters // groups, *_each_axis(filter_size, rank)]
        weight, bias = owner.weight(shape, param_attr), owner.bias([num_filters], bias_attr)
        options = {"dilation": dilation, "groups": groups, "output_size": output_size}
        result = convolve(input, weight, bias, stride, padding, data_format=data_format, **options)
        return owner.activated(result, act)

    conv.__name__ = conv.__qualname__ = convolve.__name__
    return conv


conv2d = _convolution(F.conv2d, 2, "NCHW")
conv3d = _convolution(F.conv3d, 3, "NCDHW")
conv2d_transpose = _transposed(F.conv2d_transpose, 2, "NCHW")
conv3d_transpose = _transposed(F.conv3d_transpose, 3, "NCDHW")


def batch_norm(
    input: Tensor,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    param_attr: Any = None,
    bias_attr: Any = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Tensor:
    """Batch normalisation with a new scale, shift and running statistics."""
    owner = _Owner("batch_norm", name, dtypes.widened(input.dtype))
    channels = owner.channels(input, data_layout)
    weight, bias = owner.affine(channels, param_attr, bias_attr)
    mean, variance = (
        owner.weight([channels], ParamAttr(label, Constant(start), trainable=False))
        for label, start in ((moving_mean_name, 0.0), (moving_variance_name, 1.0))
    )
    training = not (is_test or use_global_stats)
    result = F.batch_norm(
        input, mean, variance, weight, bias, training, momentum, epsilon, data_layout
    )
    return owner.activated(result, act)


def layer_norm(
    input: Tensor,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-05,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Standardise over the axes from `begin_norm_axis` on, with a new scale and shift."""
    owner = _Owner("layer_norm", name, input.dtype)
    shape = owner.known(input, slice(begin_norm_axis, None))
    weight, bias = owner.affine(math.prod(shape), scale and param_attr, shift and bias_attr)
    return owner.activated(F.layer_norm(input, shape, weight, bias, epsilon), act)


def group_norm(
    input: Tensor,
    groups: int,
    epsilon: float = 1e-05,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardise groups of channels. There is a scale or a shift only if it has an attribute."""
    owner = _Owner("group_norm", name, input.dtype)
    channels = owner.channels(input, data_layout)
    weight, bias = owner.affine(channels, param_attr or False, bias_attr or False)
    return owner.activated(F.group_norm(input, groups, epsilon, weight, bias, data_layout), act)


def instance_norm(
    input: Tensor,
    epsilon: float = 1e-05,
    param_attr: Any = None,
    bias_attr: Any = None,
    name: str | None = None,
) -> Tensor:
    """Standardise each channel of each sample. It scales and shifts if both have attributes."""
    owner = _Owner("instance_norm", name, dtypes.widened(input.dtype))
    weight = bias = None
    if param_attr and bias_attr:
        weight, bias = owner.affine(owner.channels(input, "NC"), param_attr, bias_attr)
    return F.instance_norm(input, weight=weight, bias=bias, eps=epsilon)


def prelu(
    x: Tensor,
    mode: str,
    param_attr: Any = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """A leaky relu with a new slope for "all", for each "channel" or for each "element"."""
    owner = _Owner("prelu", name, x.dtype)
    if mode == "channel":
        channels = owner.channels(x, data_format)
        first = data_format.startswith("NC")
        slopes = owner.weight(
            [1, channels, 1, 1] if first else [1, 1, 1, channels], param_attr, Constant(0.25)
        )
        return F.prelu(x, movement.reshape(slopes, shape=(channels,)), data_format)
    if mode not in ("all", "element"):
        raise ValueError(f"prelu: the mode must be 'all', 'channel' or 'element', not {mode!r}")
    shape = [1] if mode == "all" else [1, *owner.known(x, slice(1, None))]
    return where(x > 0, x, x * owner.weight(shape, param_attr, Constant(0.25)))


def embedding(
    input: Tensor,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Any = None,
    dtype: Any = "float32",
) -> Tensor:
    """The rows of a new table of shape `size`; `padding_idx` gives zeros."""
    if is_distributed:
        raise NotImplementedError("embedding: is_distributed=True is not supported")
    table = _Owner("embedding", None, dtype).weight(size, param_attr)
    return F.embedding(input, table, padding_idx=padding_idx, sparse=is_sparse)


def sparse_embedding(
    input: Tensor,
    size: Sequence[int],
    padding_idx: int | None = None,
    is_test: bool = False,
    entry: Any = None,
    table_class: str = "MemorySparseTable",
    param_attr: Any = None,
    dtype: Any = "float32",
    slot: int | None = None,
) -> Tensor:
    """`embedding` with a row-sparse gradient. A last axis of one id gives way to the row."""
    if entry is not None or table_class != "MemorySparseTable":
        name = "table_class" if entry is None else "entry"
        raise NotImplementedError(f"sparse_embedding: {name} needs a parameter server")
    table = _Owner("sparse_embedding", None, dtype).weight(size, param_attr)
    if input.ndim > 1 and input._type.shape[-1] == 1:
        input = movement.squeeze(input, axes=(-1,))
    return F.embedding(input, table.detach() if is_test else table, padding_idx, sparse=True)


def bilinear_tensor_product(
    x: Tensor,
    y: Tensor,
    size: int,
    act: str | None = None,
    name: str | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
) -> Tensor:
    """`size` new bilinear forms of the rows of `x` and `y`."""
    owner = _Owner("bilinear_tensor_product", name, x.dtype)
    weight = owner.weight([size, owner.channels(x, "NC"), owner.channels(y, "NC")], param_attr)
    return owner.activated(F.bilinear(x, y, weight, owner.bias([1, size], bias_attr)), act)
