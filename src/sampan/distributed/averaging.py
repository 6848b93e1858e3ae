"""Averaging gradients over the ranks: dense ones in buckets, and sparse ones as rows."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan.distributed import environment, turns
from sampan.distributed.collective import Channel
from sampan.distributed.communication.steps import Arrays, Types
from sampan.distributed.communication.stream import broadcast_all
from sampan.distributed.flights import Steps
from sampan.distributed.turns import Transfer
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.types import tensor_type
from sampan.engine.ir.views import inverse
from sampan.engine.ops.convolution import weight_order
from sampan.engine.ops.elementwise import cast, multiply
from sampan.engine.ops.movement import transpose
from sampan.engine.runtime.buffers import Array

_MB = 1 << 20
_BROADCAST_MB = 128  # of weights in one message


class Options(NamedTuple):
    """How dense gradients travel."""

    bucket_mb: float = 25
    last_bucket_mb: float = 1  # nothing overlaps the last one, so it is small
    lanes: int = 1
    node_size: int | None = None  # for a hierarchical sum; 0 or 1 stands for this machine's ranks
    averages: bool = True

    @staticmethod
    def of(strategy: Any, **others: Any) -> Options:
        """Those that a `DistributedStrategy` or a `BuildStrategy` names."""
        lanes = max(strategy.nccl_comm_num, getattr(strategy, "bkcl_comm_num", 1))
        is_tiered = strategy.use_hierarchical_allreduce
        node_size = strategy.hierarchical_allreduce_inter_nranks if is_tiered else None
        return Options(lanes=lanes, node_size=node_size, **others)


class _Queued:
    """A place in a queue, and the request that is done when it has been left."""

    is_left = False

    def test(self) -> bool:
        return self.is_left


class Lane:
    """Communicators for buckets alone, so that no other collective has to keep step with them."""

    def __init__(self, group: Channel, options: Options) -> None:
        self.factor = 1 / group.size if options.averages else 1
        self.whole = Channel(group.members, group.seconds)
        self.tiers: tuple[Channel, Channel] | None = None
        self._spares: defaultdict[int, list[Array]] = defaultdict(list)
        self.last: _Queued | None = None
        size = group.size if options.node_size is None else options.node_size
        size = size if size > 1 else environment.number("PADDLE_LOCAL_SIZE", 1)
        if group.size % size and size < group.size:
            raise ValueError(
                f"hierarchical_allreduce_inter_nranks: {size} does not divide {group.size} ranks"
            )
        if 1 < size < group.size:
            node, place = divmod(group.rank, size)
            within = Channel(group.members[node * size :][:size], group.seconds)
            self.tiers = within, Channel(group.members[place::size], group.seconds)

    def staging(self, count: int, dtype: DType) -> Array:
        """An array whose memory is used again once nothing views it: new pages are slow."""
        spares = self._spares[count * dtype.itemsize]
        memory = spares.pop() if spares else np.empty(count * dtype.itemsize, np.uint8)
        array = np.frombuffer(memory.data, dtype.numpy)
        weakref.finalize(array, spares.append, memory)
        return array

    def __str__(self) -> str:
        return "hierarchical" if self.tiers else "flat"


def _tiered_sum(lane: Lane, total: Any) -> Steps:
    """Each rank of a node sums a part, adds the other nodes' to it, and shares that."""
    assert lane.tiers is not None
    within, across = lane.tiers
    part = np.empty(total.size // within.size, total.dtype)
    # One bucket at a time, or two ranks might begin their later stages in different orders.
    before, own = lane.last, _Queued()
    lane.last = own
    yield before
    yield within.tensors.reduce_scatter(total, part, "sum")
    yield across.tensors.all_reduce(part, "sum")
    request = within.tensors.all_gather(part, total)
    own.is_left = True
    yield request


def _bucket_steps(channel: Channel, arrays: Arrays, gives: Types, lane: Lane) -> Steps:
    dtype = gives[0].dtype
    dtype = dtypes.widened(dtype) if channel.tensors is channel.host else dtype  # as MPI would
    ends = np.cumsum([x.size for x in arrays])
    count = ends[-1] + -ends[-1] % (lane.tiers[0].size if lane.tiers else 1)
    total = lane.staging(count, dtype)
    *parts, padding = np.split(total, ends)
    padding[:] = 0
    for array, part in zip(arrays, parts, strict=True):
        np.multiply(array, lane.factor, out=part.reshape(array.shape), dtype=total.dtype)
    if lane.tiers is None:
        yield channel.tensors.all_reduce(total, "sum")
    else:
        yield from _tiered_sum(lane, total)
    return [part.astype(gives[0].dtype.numpy, copy=False) for part in parts]


class Averager:
    """The lanes of one model or program."""

    def __init__(self, group: Channel, options: Options) -> None:
        if options.lanes < 1:
            raise ValueError(f"nccl_comm_num must be at least 1, not {options.lanes}")
        self.group, self.options = group, options
        self.lanes = [Lane(group, options) for _ in range(options.lanes)]

    def __deepcopy__(self, memo: Any) -> Averager:
        return self

    def buckets(self, params: Sequence[Tensor], kinds: Sequence[Any]) -> list[list[int]]:
        """Positions in `params`, with each bucket of one kind, and the later layers' first."""
        sizes = [p._type.nbytes for p in params]
        limits = self.options.last_bucket_mb, self.options.bucket_mb
        return _packed(sizes, kinds, *limits)[::-1]

    def _transfer(self, number: int, count: int) -> Transfer:
        lane = self.lanes[number % len(self.lanes)]
        return Transfer("all_reduce of gradients", lane.whole, _bucket_steps, (lane,), count)

    def begin(self, number: int, *grads: Tensor) -> Tensor:
        """Record the beginning of a bucket's averaging, and return its ticket."""
        # Filters travel in the order in which they lie in memory, or each copy would transpose.
        sent = [transpose(g, axes=weight_order(g.ndim)) if g.ndim > 2 else g for g in grads]
        return turns.begin(self._transfer(number, len(sent)), sent, turns.types_of(sent), True)

    def end(self, number: int, types: Types, ticket: Tensor) -> list[Tensor]:
        """Record its end, and return the averages, which have these types."""
        orders = [weight_order(t.ndim) if t.ndim > 2 else range(t.ndim) for t in types]
        pairs = zip(types, orders, strict=True)
        sent = tuple([t.with_shape(tuple([t.shape[a] for a in order])) for t, order in pairs])
        means = turns.end(self._transfer(number, len(sent)), ticket, sent)
        return [
            transpose(x, axes=inverse(weight_order(x.ndim))) if x.ndim > 2 else x for x in means
        ]

    def rows(self, values: Tensor, ids: Tensor, counts: Sequence[int]) -> list[Tensor]:
        """Every rank's rows, scaled, and their ids. `counts` says how many each has."""
        types = (
            tensor_type((sum(counts), *values._type.shape[1:]), values.dtype),
            tensor_type((sum(counts),), dtypes.int64),
        )
        transfer = Transfer("all_gather of rows", self.group, _row_steps, (tuple(counts),))
        inputs = [multiply(values, self.lanes[0].factor), cast(ids, dtype=dtypes.int64)]
        return turns.results_of(transfer, inputs, types)


def _packed(sizes: Sequence[int], kinds: Sequence[Any], first: float, later: float) -> list[Any]:
    """Positions in runs of one kind, each ended by the entry that makes it so many megabytes."""
    runs: list[list[int]] = []
    open_: dict[Any, tuple[list[int], float]] = {}  # with the room that is left
    for position, (size, kind) in enumerate(zip(sizes, kinds, strict=True)):
        run, room = open_.get(kind, ([], first * _MB))
        if not run:
            runs.append(run)
        run.append(position)
        open_[kind] = (run, room - size) if size < room else ([], later * _MB)
    return runs


def _row_steps(channel: Channel, arrays: Arrays, gives: Types, counts: tuple[int, ...]) -> Steps:
    """Rows and ids as one message, which is as long on every rank as on the one with most."""
    row = np.dtype([("ids", np.int64), ("values", arrays[0].dtype, arrays[0].shape[1:])], True)
    own, every = np.zeros(max(counts), row), np.empty((channel.size, max(counts)), row)
    own["values"][: counts[channel.rank]], own["ids"][: counts[channel.rank]] = arrays
    yield channel.tensors.all_gather(own.view(np.uint8), every.reshape(-1).view(np.uint8))
    parts = [part[:count] for part, count in zip(every, counts, strict=True)]
    return [np.concatenate([part[field] for part in parts]) for field in ("values", "ids")]


def gradient_dtype(param: Tensor) -> DType:
    """The dtype that a parameter's gradient is kept in."""
    return dtypes.widened(param.dtype) if param._wide_grad else param.dtype


def spread_weights(group: Channel, weights: Sequence[Tensor], root: int = 0) -> None:
    """Give every rank the root's values of some tensors."""
    kinds = [(x.dtype, x._storage.device) for x in weights]
    for run in _packed([x._type.nbytes for x in weights], kinds, _BROADCAST_MB, _BROADCAST_MB):
        broadcast_all(group, [weights[position] for position in run], root)
