"""Named streams of random numbers, and stand-ins for the layers that are split across ranks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from sampan._stand_ins import stand_in
from sampan.engine.eager.generator import default_generator

__all__ = [
    "ColumnParallelLinear", "LayerDesc", "LocalSharedLayerDesc", "ParallelCrossEntropy",
    "PipelineLayer", "RNGStatesTracker", "RowParallelLinear", "SharedLayerDesc",
    "VocabParallelEmbedding", "get_rng_state_tracker",
]  # fmt: skip

ColumnParallelLinear = stand_in(__name__, "ColumnParallelLinear")
LayerDesc = stand_in(__name__, "LayerDesc")
LocalSharedLayerDesc = stand_in(__name__, "LocalSharedLayerDesc")
ParallelCrossEntropy = stand_in(__name__, "ParallelCrossEntropy")
PipelineLayer = stand_in(__name__, "PipelineLayer")
RowParallelLinear = stand_in(__name__, "RowParallelLinear")
SharedLayerDesc = stand_in(__name__, "SharedLayerDesc")
VocabParallelEmbedding = stand_in(__name__, "VocabParallelEmbedding")


class RNGStatesTracker:
    """Generators by name, so that some dropouts can differ between ranks and others agree."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all the generators."""
        self.states_: dict[str, tuple[int, int]] = {}
        self.seeds_: set[int] = set()

    def add(self, name: str, seed: int) -> None:
        """Make a generator, whose name and seed must both be new."""
        if seed in self.seeds_ or name in self.states_:
            raise ValueError(f"there is a generator named {name!r}, or seeded with {seed}, already")
        self.seeds_.add(seed)
        self.states_[name] = int(seed), 0

    def get_states_tracker(self) -> dict[str, tuple[int, int]]:
        """Each generator's state."""
        return dict(self.states_)

    def set_states_tracker(self, states: dict[str, tuple[int, int]]) -> None:
        """Go back to what `get_states_tracker` gave."""
        self.states_ = dict(states)

    @contextlib.contextmanager
    def rng_state(self, name: str = "model_parallel_rng") -> Iterator[None]:
        """A block whose random numbers come from the named generator."""
        if name not in self.states_:
            raise ValueError(f"there is no generator named {name!r}")
        outside, default_generator.state = default_generator.state, self.states_[name]
        try:
            yield
        finally:
            self.states_[name], default_generator.state = default_generator.state, outside


_TRACKER = RNGStatesTracker()


def get_rng_state_tracker() -> RNGStatesTracker:
    """This process's named generators."""
    return _TRACKER
