"""Weights that are computed from other parameters before each call of their layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ir.types import TensorType
from sampan.engine.ops import elementwise, movement, reduction, rules
from sampan.nn.initializer import Initializer, Normal
from sampan.nn.layer.common import Linear
from sampan.nn.layer.conv import _ConvTransposeNd
from sampan.nn.layer.layers import Layer
from sampan.nn.layer.registry import HookRemoveHelper
from sampan.nn.layer.spectral import spectrally_normalized
from sampan.nn.parameter import Parameter

__all__ = ["remove_weight_norm", "spectral_norm", "weight_norm"]

_NORM_FLOOR = 1e-12  # under the root, so that a slice of zeros stays zeros


class _Recompute:
    """A forward pre-hook that sets one attribute of its layer."""

    handle: HookRemoveHelper

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, dim

    def compute_weight(self, layer: Layer) -> Tensor:
        raise NotImplementedError

    def __call__(self, layer: Layer, inputs: Any) -> None:
        setattr(layer, self.name, self.compute_weight(layer))

    def install(self, layer: Layer) -> Layer:
        self.handle = layer.register_forward_pre_hook(self)
        return layer


def _hook_for(layer: Layer, name: str) -> _Recompute | None:
    hooks = layer._forward_pre_hooks.values()
    return next((h for h in hooks if isinstance(h, _Recompute) and h.name == name), None)


def _plain_weight(caller: str, layer: Layer, name: str) -> Parameter:
    if _hook_for(layer, name) is not None:
        raise RuntimeError(f"{caller}: '{name}' is already computed from other parameters")
    return layer._parameters[name]


class _Computed(Initializer):
    """Values from other parameters, which in static mode the startup program computes."""

    def __init__(self, compute: Callable[[], Tensor]) -> None:
        self._compute = compute

    def _values(self, like: TensorType) -> Tensor:
        return elementwise.assign(detached(self._compute()))


def _holding(layer: Layer, compute: Callable[[], Tensor]) -> Parameter:
    like = compute()
    parameter = layer.create_parameter(like.shape, dtype=like.dtype)
    _Computed(compute)(parameter)
    return parameter


def _norms(v: Tensor, dim: int | None) -> Tensor:
    others = tuple(axis for axis in range(v.ndim) if axis != dim)
    squares = reduction.sum_(elementwise.square(v), axes=others, keepdim=True)
    return elementwise.sqrt(squares + _NORM_FLOOR)


class _WeightNorm(_Recompute):
    def compute_weight(self, layer: Layer) -> Tensor:
        v, g = getattr(layer, f"{self.name}_v"), getattr(layer, f"{self.name}_g")
        norms = _norms(v, self.dim)
        return v * (movement.reshape_like(g, norms) / norms)


def weight_norm(layer: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Train a weight as a direction `_v` and a length `_g` for each slice along `dim`."""
    weight = detached(_plain_weight("weight_norm", layer, name))
    dim = None if dim in (None, -1) else rules.axis_index(dim, weight.ndim)

    def lengths() -> Tensor:
        return movement.reshape(_norms(weight, dim), shape=() if dim is None else (-1,))

    delattr(layer, name)
    layer.add_parameter(f"{name}_v", _holding(layer, lambda: weight))
    layer.add_parameter(f"{name}_g", _holding(layer, lengths))
    hook = _WeightNorm(name, dim)
    hook(layer, ())
    return hook.install(layer)


def remove_weight_norm(layer: Layer, name: str = "weight") -> Layer:
    """Make a weight a plain parameter again, with its present value."""
    hook = _hook_for(layer, name)
    if not isinstance(hook, _WeightNorm):
        raise ValueError(f"remove_weight_norm: '{name}' has no weight norm")
    weight = hook.compute_weight(layer)
    hook.handle.remove()
    for suffix in ("", "_v", "_g"):
        delattr(layer, name + suffix)
    layer.add_parameter(name, _holding(layer, lambda: weight))
    return layer


class _SpectralNorm(_Recompute):
    dim: int

    def __init__(self, name: str, dim: int, iterations: int, eps: float) -> None:
        super().__init__(name, dim)
        self.n_power_iterations, self.eps = iterations, eps

    def compute_weight(self, layer: Layer) -> Tensor:
        weight, *vectors = (getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        steps = self.n_power_iterations if layer.training else 0
        weight, *found = spectrally_normalized(weight, vectors, self.dim, steps, self.eps)
        for old, new in zip(vectors, found, strict=True) if steps else ():
            overwrite(old, elementwise.assign(new))
        return weight


def spectral_norm(
    layer: Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Layer:
    """Divide a weight by its largest singular value, whose estimate each training call refines."""
    if n_power_iterations < 1:
        raise ValueError(f"spectral_norm: n_power_iterations is {n_power_iterations}, not positive")
    weight = _plain_weight("spectral_norm", layer, name)
    dim = int(isinstance(layer, Linear | _ConvTransposeNd)) if dim is None else dim
    dim = rules.axis_index(dim, weight.ndim)
    delattr(layer, name)
    layer.add_parameter(f"{name}_orig", weight)
    rows = weight.shape[dim]
    for part, size in (("u", rows), ("v", weight._type.size // rows)):
        drawn = detached(layer.create_parameter([size], Normal(), weight.dtype))
        layer.register_buffer(f"{name}_{part}", drawn / _norms(drawn, None))
    setattr(layer, name, elementwise.assign(weight))  # divided from the first call on
    return _SpectralNorm(name, dim, n_power_iterations, eps).install(layer)
