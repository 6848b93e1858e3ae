"""Initializers that draw from a distribution."""

from __future__ import annotations

import math
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import Shape, TensorType, tensor_type
from sampan.engine.ops import creation, elementwise, movement
from sampan.engine.ops.initialization import normal_quantile, orthonormalize
from sampan.nn.initializer.initializer import Initializer, calculate_gain, fans


class Uniform(Initializer):
    """Uniform between `low` and `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        if high < low:
            raise AssertionError(f"Uniform: low {low} is above high {high}")
        self._low, self._high = low, high

    def _values(self, like: TensorType) -> Tensor:
        return creation.uniform(like, self._key(), self._low, self._high)


class Normal(Initializer):
    """Normal, with this mean and standard deviation."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std_dev = mean, std

    def _values(self, like: TensorType) -> Tensor:
        return creation.gaussian(like, self._key(), self._mean, self._std_dev)


class TruncatedNormal(Initializer):
    """Normal, given that it lies between the values `a` and `b`."""

    def __init__(
        self,
        mean: float = 0.0,
        std: float = 1.0,
        a: float = -2.0,
        b: float = 2.0,
        name: str | None = None,
    ) -> None:
        if b < a or std < 0:
            raise ValueError(f"TruncatedNormal: needs a <= b and std >= 0, got {a}, {b} and {std}")
        self._mean, self._std_dev, self._a, self._b = mean, std, a, b

    def _values(self, like: TensorType) -> Tensor:
        mean, a, b = self._mean, float(self._a), float(self._b)
        if not self._std_dev:
            return creation.full_like(like, min(max(mean, a), b), dtype=like.dtype)
        # Probabilities have their digits near 0, so an upper tail is drawn as the lower one.
        std = -self._std_dev if a > mean else self._std_dev
        low, high = (math.erfc((mean - end) / std / math.sqrt(2)) / 2 for end in (a, b))
        drawn = creation.uniform(like.with_dtype(dtypes.float64), self._key(), low, high)
        return elementwise.clip(normal_quantile(drawn) * std + mean, a, b)


class UniformInitializer(Uniform):
    """The older spelling of `Uniform`, with a seed."""

    def __init__(
        self,
        low: float = -1.0,
        high: float = 1.0,
        seed: int = 0,
        diag_num: int = 0,
        diag_step: int = 0,
        diag_val: float = 1.0,
    ) -> None:
        if diag_num:
            raise NotImplementedError("UniformInitializer: diag_num is not supported")
        super().__init__(low, high)
        self._seed = seed


class NormalInitializer(Normal):
    """The older spelling of `Normal`, with a seed."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        super().__init__(loc, scale)
        self._seed = seed


class TruncatedNormalInitializer(TruncatedNormal):
    """The older spelling of `TruncatedNormal`, with a seed."""

    def __init__(
        self, loc: float = 0.0, scale: float = 1.0, seed: int = 0, a: float = -2.0, b: float = 2.0
    ) -> None:
        super().__init__(loc, scale, a, b)
        self._seed = seed


class _ByFan(Initializer):
    """Zero mean, and a spread that follows from the weight's shape."""

    _uniform: bool

    def _std(self, shape: Shape) -> float:
        raise NotImplementedError

    def _values(self, like: TensorType) -> Tensor:
        std = self._std(like.shape) if like.size else 0.0
        if self._uniform:
            return creation.uniform(like, self._key(), -math.sqrt(3) * std, math.sqrt(3) * std)
        return creation.gaussian(like, self._key(), 0.0, std)


class XavierInitializer(_ByFan):
    """Glorot's variance, gain^2 * 2 / (fan_in + fan_out)."""

    def __init__(
        self,
        uniform: bool = True,
        fan_in: float | None = None,
        fan_out: float | None = None,
        seed: int = 0,
        gain: float = 1.0,
    ) -> None:
        self._uniform, self._seed, self._gain = uniform, seed, gain
        self._fan_in, self._fan_out = fan_in, fan_out

    def _std(self, shape: Shape) -> float:
        pairs = zip((self._fan_in, self._fan_out), fans(shape), strict=True)
        return self._gain * math.sqrt(2 / sum(own if fan is None else fan for fan, own in pairs))


class _Xavier(XavierInitializer):
    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        super().__init__(self._uniform, fan_in, fan_out, gain=gain)


class XavierNormal(_Xavier):
    """Normal, with Glorot's variance."""

    _uniform = False


class XavierUniform(_Xavier):
    """Uniform, with Glorot's variance."""

    _uniform = True


class MSRAInitializer(_ByFan):
    """He's variance, gain^2 / fan."""

    def __init__(
        self,
        uniform: bool = True,
        fan_in: float | None = None,
        seed: int = 0,
        negative_slope: float = 0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        if mode not in ("fan_in", "fan_out"):
            raise ValueError(f"the mode must be 'fan_in' or 'fan_out', but got {mode!r}")
        if mode == "fan_out" and fan_in is not None:
            raise ValueError(f"fan_in={fan_in} cannot be combined with mode='fan_out'")
        self._uniform, self._fan_in, self._seed, self._mode = uniform, fan_in, seed, mode
        self._negative_slope, self._nonlinearity = negative_slope, nonlinearity

    def _std(self, shape: Shape) -> float:
        fan = self._fan_in or fans(shape)[self._mode == "fan_out"]
        return calculate_gain(self._nonlinearity, self._negative_slope) / math.sqrt(fan)


class _Kaiming(MSRAInitializer):
    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        super().__init__(self._uniform, fan_in, 0, negative_slope, nonlinearity, mode)


class KaimingNormal(_Kaiming):
    """Normal, with He's variance."""

    _uniform = False


class KaimingUniform(_Kaiming):
    """Uniform, with He's variance."""

    _uniform = True


class Orthogonal(Initializer):
    """`gain` times a random orthogonal matrix, whose columns are all the axes but the first."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self._gain = gain

    def forward(self, param: Tensor, block: Any = None) -> None:
        """Write the initial values into `param`."""
        super().forward(param, block)

    def _values(self, like: TensorType) -> Tensor:
        if like.ndim < 2:
            raise AssertionError(f"Orthogonal: needs 2 or more dimensions, got {list(like.shape)}")
        matrix = tensor_type((like.shape[0], math.prod(like.shape[1:])), dtypes.float64)
        drawn = creation.gaussian(matrix, self._key(), 0.0, 1.0)
        return movement.reshape(orthonormalize(drawn), shape=like.shape) * self._gain
