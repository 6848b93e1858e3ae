"""Seeding, saving and restoring the random number generator."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, ClassVar

from sampan.device import as_place
from sampan.engine.eager.generator import default_generator
from sampan.engine.runtime.devices import ACCELERATORS

State = tuple[int, int]  # plain numbers, so that a checkpoint can hold it


class Generator:
    """The generator of a device. All devices share one, so there is one instance."""

    _only: ClassVar[Generator | None] = None

    def __new__(cls, device: Any = None) -> Generator:
        as_place(device)
        cls._only = cls._only or super().__new__(cls)
        return cls._only

    def manual_seed(self, seed: int) -> Generator:
        """Restart from `seed`."""
        default_generator.state = int(seed), 0
        return self

    def seed(self) -> int:
        """Restart from a seed that the system chooses, and return that."""
        return self.manual_seed(int.from_bytes(os.urandom(7))).initial_seed()

    def initial_seed(self) -> int:
        """The seed of the last restart."""
        return default_generator.state[0]

    def random(self) -> int:
        """64 random bits."""
        return default_generator.draw() % (1 << 64)

    def get_state(self) -> State:
        """Where the generator stands."""
        return default_generator.state

    def set_state(self, state: State) -> None:
        """Go back to a state that `get_state` gave."""
        set_rng_state([state])


def seed(seed: int) -> Generator:
    """Restart the random numbers of all devices from `seed`."""
    return Generator().manual_seed(seed)


manual_seed = seed


def get_rng_state(device: Any = None) -> list[State]:
    """The generator's state for each device of a kind."""
    as_place(device)
    return [default_generator.state]


def set_rng_state(state_list: Sequence[State], device: Any = None) -> None:
    """Go back to a state that `get_rng_state` gave."""
    as_place(device)
    try:
        ((start, count),) = state_list
        default_generator.state = int(start), int(count)
    except (TypeError, ValueError):
        raise ValueError(
            f"set_rng_state: expected what get_rng_state returns, but got {state_list!r}"
        ) from None


def get_cuda_rng_state() -> list[State]:
    """The generator's state for each GPU; they share one."""
    return [default_generator.state] * len(ACCELERATORS)


def set_cuda_rng_state(state_list: Sequence[State]) -> None:
    """Go back to a state that `get_cuda_rng_state` gave."""
    if len(state_list) != len(ACCELERATORS):
        raise ValueError(
            f"set_cuda_rng_state: got {len(state_list)} states for {len(ACCELERATORS)} GPUs"
        )
    if state_list:
        set_rng_state(state_list[:1])
