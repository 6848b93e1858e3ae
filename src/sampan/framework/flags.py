"""Paddle's `FLAGS_*` switches. Those known here tune parts of Paddle that Sampan does not have."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

_values: dict[str, Any] = {
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_call_stack_level": 1,
    "FLAGS_conv_workspace_size_limit": 512,
    "FLAGS_cudnn_batchnorm_spatial_persistent": False,
    "FLAGS_cudnn_deterministic": False,
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_eager_delete_tensor_gb": 0.0,
    "FLAGS_embedding_deterministic": 0,
    "FLAGS_fraction_of_gpu_memory_to_use": 0.92,
    "FLAGS_max_inplace_grad_add": 0,
    "FLAGS_use_mkldnn": False,
    "FLAGS_use_onednn": False,
}


def _known(caller: str, name: str) -> str:
    if name not in _values:
        raise ValueError(f"{caller}: Sampan has no flag {name!r}")
    return name


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The values of one flag or of several, by name."""
    if not isinstance(flags, str | list | tuple):
        raise TypeError(f"get_flags: expected a name or a list of names, but got {flags!r}")
    names = [flags] if isinstance(flags, str) else flags
    return {name: _values[_known("get_flags", name)] for name in names}


def set_flags(flags: Mapping[str, Any]) -> None:
    """Set flags by name."""
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags: expected a dict, but got {flags!r}")
    _values.update({_known("set_flags", name): value for name, value in flags.items()})
