"""Random numbers under the spellings that name a device. All devices share one generator."""

from __future__ import annotations

from typing import Any

from sampan.framework import random


def manual_seed(seed: int) -> None:
    """`paddle.seed`, with no result."""
    random.seed(seed)


manual_seed_all = manual_seed


def get_rng_state(device: Any = None) -> random.State:
    """The state of a device's generator."""
    return random.get_rng_state(device)[0]


def set_rng_state(new_state: random.State, device: Any = None) -> None:
    """Go back to a state that `get_rng_state` gave."""
    random.set_rng_state([new_state], device)
