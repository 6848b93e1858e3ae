"""The best path through a linear-chain model."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.engine.eager.inplace import upload_beside
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.nn.layer.layers import Layer
from sampan.tensor.postponing import postponable

_START, _STOP = -1, -2  # the rows of the transitions that score a first and a last tag


@postponable
def viterbi_decode(
    potentials: Tensor,
    transition_params: Tensor,
    lengths: Tensor,
    include_bos_eos_tag: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The best score and tags for each of [batch, steps, tags], with zeros after the ends."""
    emissions, transitions, ends = map(host_array, (potentials, transition_params, lengths))
    batch, steps, tags = emissions.shape if emissions.ndim == 3 else (None, 0, None)
    if transitions.shape != (tags, tags) or ends.shape != (batch,):
        shapes = [list(x.shape) for x in (potentials, transition_params, lengths)]
        raise ValueError(f"viterbi_decode: the shapes {shapes} are not [B, T, N], [N, N] and [B]")
    if ((ends < 0) | (ends > steps)).any():
        raise ValueError(f"viterbi_decode: the lengths {ends.tolist()} must be in [0, {steps}]")
    longest = ends.max(initial=0)
    best: Any = emissions[:, 0] + (transitions[_START] if include_bos_eos_tag else 0)
    earlier = {}
    for step in range(1, longest):
        ways = best[:, :, None] + transitions
        earlier[step] = ways.argmax(1)
        best = np.where((step < ends)[:, None], ways.max(1) + emissions[:, step], best)
    best = best + (transitions[_STOP] if include_bos_eos_tag else 0)
    paths, tag = np.zeros((len(ends), longest), np.int64), best.argmax(1)
    for step in reversed(range(longest)):
        paths[:, step] = np.where(step < ends, tag, 0)
        if step:
            tag = np.where(step < ends, earlier[step][np.arange(len(ends)), tag], tag)
    return upload_beside(potentials, best.max(1), potentials.dtype), upload_beside(
        potentials, paths
    )


class ViterbiDecoder(Layer):
    """`viterbi_decode` with fixed transitions."""

    def __init__(
        self, transitions: Tensor, include_bos_eos_tag: bool = True, name: str | None = None
    ) -> None:
        super().__init__()
        self.transitions, self.include_bos_eos_tag = transitions, include_bos_eos_tag
        self.name = name

    def forward(self, potentials: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag)
