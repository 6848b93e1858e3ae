"""An optimizer's state for one parameter, and how a checkpoint's entries find their parameters."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sampan.engine.eager.inplace import overwrite, placed
from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ops.elementwise import assign, cast
from sampan.engine.ops.movement import reshape_like

MASTERS = "master_weights"
SCHEDULER = "LR_Scheduler"

_MASTER = "fp32_master"

Saved = dict[str, Tensor]  # one parameter's entries, by kind


class State(NamedTuple):
    """The float32 copy of a half-precision parameter, if it has one, and its accumulators."""

    master: Tensor | None
    slots: tuple[Tensor, ...]
    kinds: tuple[str, ...]

    @staticmethod
    def named(param: Tensor, master: Tensor | None, slots: Mapping[str, Tensor]) -> State:
        """The state made of these tensors, which get the names that Paddle gives them."""
        owner, device = param.name, param._storage.device
        slots = {kind: placed(slot, device) for kind, slot in slots.items()}
        if master is not None:
            master = placed(master, device)
            owner = master.name = f"{owner}_{_MASTER}_0"
        for kind, slot in slots.items():
            slot.name, slot.persistable = f"{owner}_{kind}_0", True
        return State(master, tuple(slots.values()), tuple(slots))


def _as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else upload(np.asarray(value))


def _by_owner(entries: Mapping[str, Any], kinds: Iterable[str]) -> dict[str, Saved]:
    pattern = re.compile(rf"(.+?)(?:_{_MASTER}_\d+)?_({'|'.join(kinds)})_\d+")
    owners: dict[str, Saved] = {}
    for key, value in entries.items():
        if match := pattern.fullmatch(key):
            owners.setdefault(match[1], {})[match[2]] = _as_tensor(value)
    for owner, value in entries.get(MASTERS, {}).items():
        owners.setdefault(owner, {})[_MASTER] = _as_tensor(value)
    return owners


def _fits(saved: Saved, param: Tensor, blank: State) -> bool:
    slots = dict(zip(blank.kinds, blank.slots, strict=True))
    # A power of beta is one number, with or without an axis.
    return all(
        x._type.size == 1 if kind.endswith("pow_acc") else x.shape == slots.get(kind, param).shape
        for kind, x in saved.items()
    )


def _in_order(
    saved: Iterable[Saved], params: Iterable[Tensor], blank: Mapping[Tensor, State]
) -> list[Tensor | None]:
    """For each entry, the next parameter that it fits."""
    remaining = iter(params)
    return [next((p for p in remaining if _fits(entry, p, blank[p])), None) for entry in saved]


def _matched(owners: dict[str, Saved], blank: Mapping[Tensor, State]) -> dict[Tensor, Saved]:
    params = list(blank)
    trainable = [p for p in params if not p.stop_gradient]
    by_name = {p: owners[p.name] for p in params if p.name in owners}
    # Generated names are counters, so a few that agree may do so by chance.
    complete = len(by_name) == len(owners) or all(p in by_name for p in trainable)
    if complete and all(_fits(entry, p, blank[p]) for p, entry in by_name.items()):
        return by_name
    saved = list(owners.values())
    for candidates in (trainable, params):
        earliest = _in_order(saved, candidates, blank)
        latest = _in_order(reversed(saved), reversed(candidates), blank)[::-1]
        if all(a is b and a is not None for a, b in zip(earliest, latest, strict=True)):
            return {p: entry for p, entry in zip(earliest, saved, strict=True) if p is not None}
    raise ValueError(
        f"set_state_dict: the state of {len(owners)} parameters ('{next(iter(owners))}' first) "
        f"matches the optimizer's {len(params)} neither by name nor, in one way only, by order and "
        "shape"
    )


def in_place_of(old: State | None, new: State) -> State:
    """`new`, in the tensors of `old` if they fit, since a captured step goes on using those."""
    if old is None or old.kinds != new.kinds or (old.master is None) != (new.master is None):
        return new
    pairs = list(zip(old.slots, new.slots, strict=True))
    if old.master is not None and new.master is not None:
        pairs.append((old.master, new.master))
    if any(x._type is not y._type or x._storage.device is not y._storage.device for x, y in pairs):
        return new
    for target, value in pairs:
        overwrite(target, assign(value))
    return old


def restored(
    blank: Mapping[Tensor, State],
    entries: Mapping[str, Any],
    other_kinds: Iterable[str] = (),
    completed: Callable[[Tensor, Saved], Saved] = lambda param, saved: saved,
) -> dict[Tensor, State]:
    """Copies of a checkpoint's entries, with the types of the `blank` states that they replace.

    `completed` may work out a parameter's missing entries from those of `other_kinds`.
    """
    kinds = {kind for state in blank.values() for kind in state.kinds}
    owners = _by_owner(entries, {*kinds, *other_kinds})
    strangers = [key for key, x in entries.items() if isinstance(x, Tensor | np.ndarray)]
    if kinds and strangers and not owners:
        raise ValueError(f"set_state_dict: '{strangers[0]}' is state of another kind of optimizer")
    states = {}
    for param, saved in _matched(owners, blank).items():
        saved = completed(param, saved)
        master, slots, own_kinds = blank[param]
        copies = {}
        for kind, slot in zip(own_kinds, slots, strict=True):
            if kind not in saved:
                raise AssertionError(f"set_state_dict: the state has no {kind} for '{param.name}'")
            copies[kind] = cast(reshape_like(saved[kind], slot._type), dtype=slot.dtype)
        if master is not None:
            master = cast(saved.get(_MASTER, param), dtype=master.dtype)
        states[param] = State.named(param, master, copies)
    return states
