"""The names that Paddle 1 took from its native library."""

from __future__ import annotations

from typing import Any

from sampan.base import core as _current
from sampan.engine.eager.tensor import Tensor as VarBase  # noqa: F401
from sampan.legacy.fluid._names import old_names
from sampan.static.scope import ScopeTensor


class EOFException(Exception):
    """The end of the data of a loader with `iterable=False`."""


class LoDTensor(ScopeTensor):
    """A tensor to `set` and feed. It has no sequences."""

    def set_lod(self, lod: Any) -> None:
        """Refuse any but an empty list of offsets or lengths."""
        if len(lod):
            raise NotImplementedError("LoDTensor: LoD sequences are not supported; pad them")

    set_recursive_sequence_lengths = set_lod


Tensor = LoDTensor


__getattr__, __dir__ = old_names(
    __name__,
    {
        _current.__name__: " ".join(name for name in dir(_current) if name[0] != "_"),
    },
    {"LoD sequences are not supported; pad them": "LoDTensorArray"},
)
