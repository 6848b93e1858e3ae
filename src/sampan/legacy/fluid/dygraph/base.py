"""Entering dynamic mode, making its tensors, and its checkpoints."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import sampan
from sampan import Tensor
from sampan.autograd import grad, no_grad
from sampan.base import dygraph
from sampan.base.dygraph import enabled
from sampan.legacy.fluid._mode import state
from sampan.nn.parameter import Parameter

__all__ = [
    "disable_dygraph",
    "enable_dygraph",
    "enabled",
    "grad",
    "guard",
    "no_grad",
    "to_variable",
]


@contextlib.contextmanager
def guard(place: Any = None) -> Iterator[None]:
    """A block in dynamic mode, on `place` if one is given."""
    outside = state.asked_for_dygraph, state.training
    state.asked_for_dygraph = state.training = True
    try:
        with dygraph.guard(place):
            yield
    finally:
        state.asked_for_dygraph, state.training = outside


def enable_dygraph(place: Any = None) -> None:
    """Be in dynamic mode until `disable_dygraph`."""
    dygraph.enable_dygraph(place)
    state.asked_for_dygraph = True


def disable_dygraph() -> None:
    """Be in static mode."""
    dygraph.disable_dygraph()
    state.asked_for_dygraph = False


def to_variable(
    value: Any, name: str | None = None, zero_copy: bool | None = None, dtype: Any = None
) -> Tensor:
    """A tensor with a copy of an array's values. A tensor is returned as it is."""
    if isinstance(value, Tensor):
        return value
    if zero_copy:
        raise NotImplementedError("to_variable: zero_copy is not supported")
    if not enabled():
        raise AssertionError("to_variable makes a tensor of dygraph; call it inside dygraph.guard")
    tensor = sampan.to_tensor(np.atleast_1d(value), dtype)
    if name is not None:
        tensor.name = name
    return tensor


def save_dygraph(state_dict: Mapping[str, Any], model_path: str) -> None:
    """Write a layer's state to `model_path` + ".pdparams", or an optimizer's to ".pdopt"."""
    if not os.path.basename(model_path):
        raise AssertionError(f"save_dygraph: the path '{model_path}' has no file name")
    of_layer = any(isinstance(x, Parameter) for x in state_dict.values())
    sampan.save(state_dict, f"{model_path}.{'pdparams' if of_layer else 'pdopt'}")


def load_dygraph(model_path: str, keep_name_table: bool = False) -> tuple[Any, Any]:
    """A layer's state and an optimizer's, as arrays; None for one that was not saved."""
    stem = os.fspath(model_path).removesuffix(".pdparams").removesuffix(".pdopt")
    options = {"return_numpy": True, "keep_name_table": keep_name_table}
    layer, optimizer = (
        sampan.load(path, **options) if os.path.exists(path) else None
        for path in (f"{stem}.pdparams", f"{stem}.pdopt")
    )
    if layer is None and optimizer is None:
        raise ValueError(f"load_dygraph: there is neither '{stem}.pdparams' nor '{stem}.pdopt'")
    return layer, optimizer
