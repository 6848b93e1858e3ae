"""The names that Paddle 1 took from its native library."""

from __future__ import annotations

from sampan.base import core as _current
from sampan.engine.eager.tensor import Tensor as VarBase  # noqa: F401
from sampan.legacy.fluid._names import old_names


class EOFException(Exception):
    """Old scripts catch this at the end of their data. Iterable loaders never raise it."""


__getattr__, __dir__ = old_names(
    __name__,
    {
        _current.__name__: " ".join(name for name in dir(_current) if name[0] != "_"),
        "sampan": "NPUPlace is_compiled_with_npu",
    },
    {"LoD sequences are not supported; pad them": "LoDTensor LoDTensorArray"},
)
