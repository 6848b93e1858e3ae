"""The operators with which a program sets up communicators itself, and uses them: see `append_op`.

MPI has joined the ranks already, so no id travels to an endpoint. The first rank makes each one,
and MPI hands it round; a back end's own communicator gets its id in the same way when it is made.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sampan.distributed import collective, communication, environment
from sampan.distributed.collective import Group, channel_of
from sampan.distributed.communication import ReduceOp, stream
from sampan.distributed.environment import require_place
from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops.elementwise import assign
from sampan.static import builder

Slots = Mapping[str, list[Tensor]]
Attrs = Mapping[str, Any]

_ID_BYTES = 128


def _set_up(kind: str, function: Callable[..., Any], inputs: Any, ids: Any, attrs: Attrs) -> None:
    types = [tensor_type((_ID_BYTES,), dtypes.uint8)] * len(ids)
    options: dict[str, Any] = {"replayable": False, "has_effects": True, "derivative": None}
    builder.call(kind, function, inputs, types, attrs=dict(attrs), into=ids, **options)


def _generate_ids(kind: str, inputs: Slots, outputs: Slots, attrs: Attrs) -> None:
    """Paddle names only the first id as an output, and finds the others by their names."""
    ids = [x for variables in outputs.values() for x in variables]
    if not ids:
        raise ValueError(f"append_op: {kind} needs a variable for the id as its output")
    if "trainers" in attrs:
        require_place(kind, attrs.get("trainer_id", 0), len(attrs["trainers"]))
    else:
        require_place(kind, attrs.get("rank", 0), len(attrs.get("other_endpoints", ())) + 1)
    count = max(attrs.get("nccl_comm_num", 1), attrs.get("bkcl_comm_num", 1))
    stem, declared = kind[-7:-3].upper() + "ID", builder.current_block().vars
    names = [f"{stem}_{number}" for number in range(1, count)]
    if attrs.get("use_hierarchical_allreduce"):
        tiers = ("inter", "exter")
        names += [f"Hierarchical_{x}_{stem}_{number}" for x in tiers for number in range(count)]
    ids = list(dict.fromkeys([*ids, *(declared[name] for name in names if name in declared)]))

    def generate() -> list[Tensor]:
        data = channel_of(None).share(lambda: os.urandom(_ID_BYTES * len(ids)))
        return list(map(upload, np.frombuffer(data, np.uint8).reshape(-1, _ID_BYTES)))

    _set_up(kind, generate, [], ids, attrs)


def _ring(attrs: Attrs) -> Group | None:
    """A program's own rings are of all ranks, and `new_group` makes the others."""
    return collective._groups.get(attrs.get("ring_id", 0))


def _initialize(kind: str, inputs: Slots, outputs: Slots, attrs: Attrs) -> None:
    require_place(kind, attrs.get("rank", 0), attrs.get("nranks", environment.world_size()))

    def join(*ids: Tensor) -> None:
        channel_of(None)

    _set_up(kind, join, inputs.get("X", []), [], attrs)


def _on_a_copy(change: Callable[[Tensor, Attrs], Any]) -> Callable[..., None]:
    def append(kind: str, inputs: Slots, outputs: Slots, attrs: Attrs) -> None:
        sources, targets = ([x for xs in slots.values() for x in xs] for slots in (inputs, outputs))
        if len(sources) != len(targets) or not sources:
            raise ValueError(f"append_op: {kind} needs an output for each of its inputs")
        for source, target in zip(sources, targets, strict=True):
            builder.call("assign", assign, [source], [source._type], into=[target], derivative=None)
            change(target, attrs)

    return append


def _all_reduce(op: int | None, x: Tensor, attrs: Attrs) -> None:
    stream.all_reduce(x, attrs.get("reduce_type", 0) if op is None else op, _ring(attrs))


def _broadcast(x: Tensor, attrs: Attrs) -> None:
    channel = channel_of(_ring(attrs))
    stream.broadcast(x, channel.members[attrs.get("root", 0)], _ring(attrs))


def _barrier(kind: str, inputs: Slots, outputs: Slots, attrs: Attrs) -> None:
    communication.barrier(_ring(attrs))


OPERATORS: dict[str, Callable[[str, Slots, Slots, Attrs], None]] = {
    **dict.fromkeys(
        ["gen_nccl_id", "gen_bkcl_id", "c_gen_nccl_id", "c_gen_bkcl_id"], _generate_ids
    ),
    "c_comm_init": _initialize,
    "barrier": _barrier,
    "all_reduce": _on_a_copy(functools.partial(_all_reduce, None)),
    **{
        f"c_allreduce_{name}": _on_a_copy(
            functools.partial(_all_reduce, getattr(ReduceOp, name.upper()))
        )
        for name in ("sum", "max", "min", "prod", "avg")
    },
    **dict.fromkeys(["broadcast", "c_broadcast"], _on_a_copy(_broadcast)),
    # Streams are in order by themselves.
    **dict.fromkeys(["c_sync_calc_stream", "c_sync_comm_stream"], _on_a_copy(lambda *_: None)),
}
