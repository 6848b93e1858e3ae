"""Windows that slide over a COO tensor [N, ..., C], whose channels alone are dense.

The host lists which stored site meets which result under each tap of the kernel. A convolution is
then one product for each tap, so its cost follows the sites, not the extents.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan import tensor as T
from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.inplace import upload_beside
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.ir.types import Shape
from sampan.engine.ops.windows import Sliding
from sampan.engine.runtime.buffers import Array
from sampan.geometric.math import reduce_rows, rows_at
from sampan.nn.functional.spatial import frozen, is_channels_last, parse_padding, per_axis
from sampan.sparse.tensor import SparseTensor, coalesced, from_keys, sparse_only
from sampan.tensor.postponing import postponable


def _sites(caller: str, x: Tensor, rank: int, data_format: str) -> SparseTensor:
    if not is_channels_last(caller, data_format, rank):
        raise ValueError(f"{caller}: the channels must come last, but data_format is {data_format}")
    x = sparse_only(caller, x, False)
    if x.ndim != rank + 2 or x.dense_dim() != 1:
        raise ValueError(
            f"{caller}: expected {rank + 1} sparse axes and a dense one, but got "
            f"{x.sparse_dim()} and {x.dense_dim()}"
        )
    return coalesced(x)


def _meetings(
    keys: Array, extents: Shape, kernel: Shape, sliding: Sliding
) -> list[tuple[Array, Array]]:
    """For each tap, the numbers of the sites that it meets, and the keys of their results."""
    image, *place = np.unravel_index(keys, extents)
    counts, widths = sliding.positions(extents[1:], kernel), sliding.widths(extents[1:], kernel)
    found = []
    for tap in np.ndindex(kernel):
        result, fits = image, np.ones(len(keys), bool)
        for axis, count in enumerate(counts):
            start = place[axis] + widths[axis][0] - tap[axis] * sliding.dilations[axis]
            position, between = np.divmod(start, sliding.strides[axis])
            fits &= (between == 0) & (position >= 0) & (position < count)
            result = result * count + position
        found.append((np.flatnonzero(fits), result[fits]))
    return found


@as_operator("sparse_conv3d")
@postponable
def _slid(
    keys: Tensor, values: Tensor, weight: Tensor | None, geometry: Any, keeps_sites: bool
) -> tuple[Tensor, Tensor]:
    """The results' keys and values: sums of products with `weight`, or without one, maxima."""
    extents, kernel, *sliding = geometry
    own = host_array(keys)
    meetings = _meetings(own, extents, kernel, Sliding(*sliding))
    if keeps_sites:
        meetings = [
            (sites[kept], to[kept]) for sites, to in meetings for kept in [np.isin(to, own)]
        ]
    sources, targets = map(np.concatenate, zip(*meetings, strict=True))
    results = own if keeps_sites else np.unique(targets)
    rows = upload_beside(keys, np.searchsorted(results, targets))
    terms = rows_at("sparse.conv", values, upload_beside(keys, sources))
    if weight is not None:
        parts = terms.split([len(sites) for sites, _ in meetings])
        terms = T.concat(list(map(T.matmul, parts, weight.flatten(0, -3).unbind())))
    how = "max" if weight is None else "sum"
    return upload_beside(keys, results), reduce_rows("sparse.conv", terms, rows, len(results), how)


def _over_windows(
    x: SparseTensor, weight: Tensor | None, kernel: Shape, sliding: Sliding, keeps_sites: bool
) -> SparseTensor:
    extents = (x.shape[0], *sliding.positions(x._extents[1:], kernel))
    keys, values = _slid(x._keys(), x._values, weight, (x._extents, kernel, *sliding), keeps_sites)
    return x._with(values) if keeps_sites else from_keys(keys, values, extents, x._indices.dtype)


def convolve(
    rank: int,
    keeps_sites: bool,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    data_format: str,
) -> Tensor:
    """A convolution over `rank` axes, with a weight of [*kernel, in_channels, out_channels]."""
    caller = f"sparse.{'subm_' * keeps_sites}conv{rank}d"
    x = _sites(caller, x, rank, data_format)
    if groups != 1:
        raise NotImplementedError(f"{caller}: groups must be 1, as in Paddle, but is {groups}")
    if weight.ndim != rank + 2 or weight.shape[-2] != x.shape[-1]:
        raise ValueError(f"{caller}: a weight {list(weight.shape)} does not fit {list(x.shape)}")
    kernel = tuple(weight.shape[:rank])
    sliding = Sliding(
        per_axis(caller, "stride", stride, rank),
        parse_padding(caller, frozen(padding), rank, True),
        per_axis(caller, "dilation", dilation, rank),
    )
    if keeps_sites:
        centred = tuple((span // 2, (span - 1) // 2) for span in sliding.spans(kernel))
        sliding = Sliding((1,) * rank, centred, sliding.dilations)
    result = _over_windows(x, weight, kernel, sliding, keeps_sites)
    return result if bias is None else result._with(result._values + bias)


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NHWC",
    name: str | None = None,
) -> Tensor:
    """A convolution that stores a result wherever its window meets a stored site."""
    return convolve(2, False, x, weight, bias, stride, padding, dilation, groups, data_format)


def subm_conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NHWC",
    key: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A window centred on each stored site, so `stride` and `padding` play no part."""
    return convolve(2, True, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """A convolution that stores a result wherever its window meets a stored site."""
    return convolve(3, False, x, weight, bias, stride, padding, dilation, groups, data_format)


def subm_conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NDHWC",
    key: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A window centred on each stored site, so `stride` and `padding` play no part."""
    return convolve(3, True, x, weight, bias, stride, padding, dilation, groups, data_format)


subm_conv2d_igemm, subm_conv3d_igemm = subm_conv2d, subm_conv3d


def max_pool3d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """The maximum of the stored sites in each window that meets any."""
    caller = "sparse.max_pool3d"
    kernel = per_axis(caller, "kernel_size", kernel_size, 3)
    strides = kernel if stride is None else per_axis(caller, "stride", stride, 3)
    sliding = Sliding(
        strides, parse_padding(caller, frozen(padding), 3, True), (1, 1, 1), ceil_mode
    )
    return _over_windows(_sites(caller, x, 3, data_format), None, kernel, sliding, False)
