"""The collectives on Python objects. They pickle, block, and act at once even in static mode."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.distributed.collective import Channel, Group, channel_of, is_outside, place_in
from sampan.distributed.flights import Steps


def _sending(channel: Channel, values: dict[int, Any]) -> Steps:
    data = [(peer, np.frombuffer(pickle.dumps(x), np.uint8)) for peer, x in values.items()]
    sizes = [(peer, np.array([x.size], np.int64)) for peer, x in data]
    # Pickling may compute tensors, so it is over before the transfer begins.
    return (channel.host.exchange(messages, ()) for messages in (sizes, data))


def _receiving(channel: Channel, peer: int) -> Steps:
    size = np.empty(1, np.int64)
    yield channel.host.exchange((), [(peer, size)])
    data = np.empty(size[0], np.uint8)
    yield channel.host.exchange((), [(peer, data)])
    return data.tobytes()


def all_gather_object(object_list: list[Any], obj: Any, group: Group | None = None) -> None:
    """Append every rank's `obj` to `object_list`."""
    if not is_outside("all_gather_object", group):
        object_list.extend(channel_of(group).gather_objects("all_gather_object", obj))


def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Replace the entries of `object_list` by those of rank `src`."""
    if not is_outside("broadcast_object_list", group):
        channel = channel_of(group)
        root = place_in(channel, "broadcast_object_list", src)
        values = channel.spread_object("broadcast_object_list", object_list, root)
        if channel.rank != root:
            object_list[:] = values


def scatter_object_list(
    out_object_list: list[Any],
    in_object_list: Sequence[Any] | None = None,
    src: int = 0,
    group: Group | None = None,
) -> None:
    """Make `out_object_list` on the i-th rank hold the i-th object of rank `src`."""
    caller = "scatter_object_list"
    if is_outside(caller, group):
        return
    channel = channel_of(group)
    root = place_in(channel, caller, src)
    if channel.rank != root:
        data = channel.talk(caller, _receiving(channel, root), f"from {src}")
        out_object_list[:] = [pickle.loads(data)]
        return
    values = dict(enumerate(in_object_list or ()))
    if len(values) != channel.size:
        raise ValueError(f"{caller}: {channel.size} ranks need as many objects, not {len(values)}")
    own = values.pop(root)
    channel.talk(caller, _sending(channel, values), f"from {src}")
    out_object_list[:] = [own]


def _peer(caller: str, channel: Channel, rank: int | None, place: int | None) -> int:
    if rank is not None and place is not None:
        raise ValueError(f"{caller}: give the rank in the job or the rank in the group, not both")
    peer = place_in(channel, caller, rank or 0) if place is None else place
    if peer == channel.rank or peer not in range(channel.size):
        raise ValueError(f"{caller}: {peer} is no other rank of a group of {channel.size}")
    return peer


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Group | None = None,
    dst_in_group: int | None = None,
) -> None:
    """Send some objects to a rank."""
    if not is_outside("send_object_list", group):
        channel = channel_of(group)
        peer = _peer("send_object_list", channel, dst, dst_in_group)
        channel.talk("send_object_list", _sending(channel, {peer: object_list}), None)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group | None = None,
    src_in_group: int | None = None,
) -> None:
    """Replace the entries of `object_list` by those that a rank sends."""
    if not is_outside("recv_object_list", group):
        channel = channel_of(group)
        steps = _receiving(channel, _peer("recv_object_list", channel, src, src_in_group))
        object_list[:] = pickle.loads(channel.talk("recv_object_list", steps, None))
