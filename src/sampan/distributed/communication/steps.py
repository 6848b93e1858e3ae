"""What each collective does with its arrays: see `turns.Transfer`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sampan.distributed.collective import Channel
from sampan.distributed.communicator import Reduction
from sampan.distributed.flights import Steps
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import TensorType
from sampan.engine.runtime.buffers import Array

Arrays = Sequence[Array]
Types = Sequence[TensorType]


def _flat(array: Array) -> Array:
    return np.array(array, order="C").reshape(-1)


def _blank(type_: TensorType) -> Array:
    return np.empty(type_.size, type_.dtype.numpy)


def _compares_floats(op: str, dtype: dtypes.DType) -> bool:
    """A library's maximum may drop a NaN, and on some ranks only, so floats travel as integers."""
    return op in ("max", "min") and dtype.is_float


def _in_order(bits: Array) -> Array:
    """From the bits of floats to integers in the same order, and back."""
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _terms(arrays: Arrays, op: str) -> tuple[Array, Reduction]:
    """The arrays end to end, and what combines them. A mean's sum must not overflow first."""
    dtype = dtypes.as_dtype(arrays[0].dtype)
    if compared := _compares_floats(op, dtype):
        dtype = dtype if dtype is dtypes.float64 else dtypes.float32
    elif op == "avg":
        dtype = dtypes.widened(dtype)
    joined = np.concatenate([np.ravel(x) for x in arrays], dtype=dtype.numpy, casting="unsafe")
    if compared:  # both extremes are the bits of a NaN
        bits = joined.view(f"i{joined.itemsize}")
        joined = np.where(np.isnan(joined), getattr(np.iinfo(bits.dtype), op), _in_order(bits))
    return joined, "sum" if op == "avg" else op  # type: ignore[return-value]


def _finished(total: Array, op: str, count: int, type_: TensorType) -> list[Array]:
    if op == "avg":
        is_whole = total.dtype.kind in "biu"
        total = (total - np.fmod(total, count)) // count if is_whole else total / count
    elif _compares_floats(op, type_.dtype):
        total = _in_order(total).view(f"f{total.itemsize}")
    return [total.astype(type_.dtype.numpy, copy=False)]


def all_reduce(channel: Channel, arrays: Arrays, gives: Types, op: str) -> Steps:
    total, combine = _terms(arrays, op)
    yield channel.tensors.all_reduce(total, combine)
    return _finished(total, op, channel.size, gives[0])


def reduce(channel: Channel, arrays: Arrays, gives: Types, op: str, root: int) -> Steps:
    total, combine = _terms(arrays, op)
    yield channel.tensors.reduce(total, combine, root)
    return _finished(total, op, channel.size, gives[0]) if gives else []


def reduce_scatter(channel: Channel, arrays: Arrays, gives: Types, op: str) -> Steps:
    whole, combine = _terms(arrays, op)
    part = np.empty(whole.size // channel.size, whole.dtype)
    yield channel.tensors.reduce_scatter(whole, part, combine)
    return _finished(part, op, channel.size, gives[0])


def broadcast(channel: Channel, arrays: Arrays, gives: Types, root: int) -> Steps:
    """Of any number of arrays, as one message."""
    parts = [_flat(x).view(np.uint8) for x in arrays]
    joined = np.concatenate(parts) if len(parts) > 1 else parts[0]
    yield channel.tensors.broadcast(joined, root)
    parts = np.split(joined, np.cumsum([part.size for part in parts[:-1]], dtype=int))
    return [part.view(type_.dtype.numpy) for part, type_ in zip(parts, gives, strict=False)]


def all_gather(channel: Channel, arrays: Arrays, gives: Types) -> Steps:
    part = _flat(arrays[0])
    whole = np.empty(part.size * channel.size, part.dtype)
    yield channel.tensors.all_gather(part, whole)
    return np.split(whole, len(gives))


def barrier(channel: Channel, arrays: Arrays, gives: Types) -> Steps:
    yield channel.host.all_reduce(np.zeros(1, np.int32), "sum")
    return []


def _pieces(arrays: Arrays, peers: Sequence[int], sizes: Sequence[int] | None) -> Arrays:
    """An array for each peer. A single one is cut into `sizes`, by default equal."""
    if len(arrays) == len(peers):
        return arrays
    return np.split(arrays[0], len(peers) if sizes is None else np.cumsum(sizes[:-1]))


class Route:
    """Whom a rank sends to and receives from. Only its `summary` is the same on all of them."""

    def __init__(
        self,
        summary: str,
        to: Sequence[int],
        from_: Sequence[int],
        sent_sizes: Sequence[int] | None = None,
        received_sizes: Sequence[int] | None = None,
    ) -> None:
        self.summary = summary
        self.parts = tuple(
            x if x is None else tuple(x) for x in (to, from_, sent_sizes, received_sizes)
        )

    def __str__(self) -> str:
        return self.summary

    def __hash__(self) -> int:
        return hash(self.parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Route) and vars(self) == vars(other)


def exchange(channel: Channel, arrays: Arrays, gives: Types, route: Route) -> Steps:
    to, from_, sent_sizes, received_sizes = route.parts
    assert to is not None and from_ is not None
    results = [_blank(type_) for type_ in gives]
    sends = list(zip(to, _pieces([_flat(x) for x in arrays], to, sent_sizes), strict=True))
    receives = list(zip(from_, _pieces(results, from_, received_sizes), strict=True))
    own = ([x for peer, x in each if peer == channel.rank] for each in (sends, receives))
    for sent, received in zip(*own, strict=True):
        if sent.nbytes != received.nbytes:
            raise ValueError(
                f"this rank sends itself {sent.nbytes} bytes, but expects {received.nbytes}"
            )
        received.view(np.uint8)[:] = sent.view(np.uint8)
    others = ([m for m in each if m[0] != channel.rank] for each in (sends, receives))
    yield channel.tensors.exchange(*others)
    return results
