"""Random tensors. A `seed` other than 0 fixes the result and leaves the generator alone."""

from __future__ import annotations

import math
from typing import Any

from sampan.engine.eager.generator import Generator, default_generator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ops import creation, elementwise, movement, sampling
from sampan.engine.ops.complex_parts import from_parts
from sampan.framework.dtype import finfo
from sampan.framework.random import Generator as PublicGenerator
from sampan.tensor.arguments import IntLike, Number, ShapeLike, as_int
from sampan.tensor.misuse import clarified
from sampan.tensor.options import creates, delivered, loose_shape, new_type, refill
from sampan.tensor.postponing import known, postponable
from sampan.tensor.variants import aliased

__all__ = [
    "bernoulli", "bernoulli_", "binomial", "cauchy_", "exponential_", "geometric_", "log_normal",
    "log_normal_", "multinomial", "normal", "normal_", "poisson", "rand", "rand_like", "randint",
    "randint_like", "randn", "randn_like", "random_", "randperm", "standard_gamma",
    "standard_normal", "top_p_sampling", "uniform", "uniform_",
]  # fmt: skip

Parameter = Number | Tensor


def _key(seed: int = 0) -> int:
    return (Generator(seed) if seed else default_generator).next_key()


def _like(x: Tensor, dtype: Any) -> Tensor:
    return x if dtype is None else elementwise.cast(x, dtype=dtypes.as_dtype(dtype))


def _unit(like: Tensor) -> Tensor:
    """Uniform numbers in [0, 1), in at least single precision."""
    return creation.uniform(elementwise.widen(like), _key(), 0.0, 1.0)


def _normal(like: Tensor | TensorType, mean: Any, std: Any, seed: int = 0) -> Tensor:
    if not like.dtype.is_complex:
        return creation.gaussian(like, _key(seed), mean, std)
    part = tensor_type(known(tuple(like.shape)), dtypes.real_part(like.dtype))
    source = Generator(seed) if seed else default_generator
    real, imag = (creation.gaussian(part, source.next_key(), 0, math.sqrt(0.5)) for _ in "ri")
    return from_parts(real, imag) * std + mean


@creates
@postponable
def uniform(
    shape: ShapeLike,
    dtype: Any = None,
    min: Parameter = 0,
    max: Parameter = 1.0,
    seed: int = 0,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Numbers spread evenly over [min, max)."""
    result = creation.uniform(new_type("uniform", shape, dtype), _key(seed), min, max)
    return delivered(result, out, device, requires_grad)


@creates
@postponable
def gaussian(
    shape: ShapeLike,
    mean: Any = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normally distributed numbers."""
    result = _normal(new_type("gaussian", shape, dtype), mean, std, seed)
    return delivered(result, out, device, requires_grad)


@creates
@loose_shape
def rand(
    shape: ShapeLike,
    dtype: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Numbers spread evenly over [0, 1)."""
    return uniform(shape, dtype, 0.0, 1.0, out=out, device=device, requires_grad=requires_grad)


@creates
@loose_shape
def randn(
    shape: ShapeLike,
    dtype: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Normally distributed numbers of mean 0 and variance 1."""
    return gaussian(shape, dtype=dtype, out=out, device=device, requires_grad=requires_grad)


standard_normal = randn


def rand_like(
    input: Tensor,
    name: str | None = None,
    *,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`rand` with the shape, and by default the dtype, of `input`."""
    result = creation.uniform(_like(input, dtype), _key(), 0.0, 1.0)
    return delivered(result, None, device, requires_grad)


@aliased
def randn_like(
    x: Tensor,
    dtype: Any = None,
    name: str | None = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`randn` with the shape, and by default the dtype, of `x`."""
    return delivered(_normal(_like(x, dtype), 0.0, 1.0), None, device, requires_grad)


@aliased
def normal(
    mean: Any = 0.0,
    std: Parameter = 1.0,
    shape: ShapeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Normally distributed numbers; if `mean` or `std` is a tensor, it gives the shape."""
    if isinstance(mean, Tensor) and isinstance(std, Tensor):
        if mean.shape != std.shape and mean._type.size == std._type.size:
            std = movement.reshape_like(std, mean)
        like = mean + std
    elif isinstance(mean, Tensor) or isinstance(std, Tensor):
        like = mean if isinstance(mean, Tensor) else std
    elif shape is None:
        raise ValueError("normal: a shape is needed when neither mean nor std is a tensor")
    else:
        dtype = dtypes.complex64 if isinstance(mean, complex) else None
        return gaussian(shape, mean, float(std), dtype=dtype, out=out)
    return delivered(_normal(like, 0.0, 1.0) * std + mean, out)


def log_normal(
    mean: Parameter = 1.0,
    std: Parameter = 2.0,
    shape: ShapeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Numbers whose logarithms are normally distributed."""
    return elementwise.exp(normal(mean, std, shape))


def _integers(like: Tensor | TensorType, low: IntLike, high: IntLike | None) -> Tensor:
    low, high = (0, low) if high is None else (low, high)
    low, high = as_int(low, "randint: low"), as_int(high, "randint: high")
    if low >= high:
        raise ValueError(f"randint: there is no integer in [{low}, {high})")
    return creation.randint(like, _key(), low, high)


@creates
@aliased
def randint(
    low: IntLike = 0,
    high: IntLike | None = None,
    shape: ShapeLike = [1],
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """Integers spread evenly over [low, high), or over [0, low) without `high`."""
    return _integers(new_type("randint", shape, dtype or dtypes.int64), low, high)


@postponable
def randint_like(
    x: Tensor, low: int = 0, high: int | None = None, dtype: Any = None, name: str | None = None
) -> Tensor:
    """`randint` with the shape, and by default the dtype, of `x`."""
    return _integers(_like(x, dtype), low, high)


@creates
@postponable
def randperm(
    n: IntLike,
    dtype: Any = "int64",
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """The integers below `n` in a random order."""
    like = new_type("randperm", as_int(n, "randperm: n"), dtype or dtypes.int64)
    return delivered(sampling.permutation(like, _key()), out, device, requires_grad)


@aliased
def bernoulli(x: Tensor, p: float | None = None, name: str | None = None) -> Tensor:
    """Ones with the probabilities in `x`, or with `p` if it is given, and otherwise zeros."""
    return sampling.bernoulli(x, _key(), x if p is None else p)


@aliased
def multinomial(
    x: Tensor,
    num_samples: IntLike = 1,
    replacement: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Positions along the last axis, drawn in proportion to the weights in `x`."""
    count = as_int(num_samples, "multinomial: num_samples")
    return delivered(sampling.multinomial(x, _key(), count=count, replace=bool(replacement)), out)


def top_p_sampling(
    x: Tensor,
    ps: Tensor,
    threshold: Tensor | None = None,
    topp_seed: Tensor | None = None,
    seed: int = -1,
    k: int = 0,
    mode: str = "truncated",
    return_top: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """For each row of probabilities, one drawn from the likeliest that reach `ps`, and its place.

    Those below `threshold` are passed over. `return_top` adds the `k` likeliest and their places.
    """
    if topp_seed is not None or mode != "truncated":
        raise NotImplementedError("top_p_sampling: topp_seed and other modes are not supported")
    order = x.argsort(-1, descending=True)
    ranked = elementwise.widen(x.take_along_axis(order, -1))
    kept = ranked.cumsum(-1) - ranked < ps.reshape([-1, 1])
    if threshold is not None:
        kept = kept & (ranked >= threshold.reshape([-1, 1]))
    weights = elementwise.where(kept | (creation.coordinates(ranked, axis=-1) == 0), ranked, 0)
    drawn = sampling.multinomial(weights, _key(seed + 1), count=1, replace=True)
    places = order.take_along_axis(drawn, -1)
    results = x.take_along_axis(places, -1), places
    return (*results, *x.topk(k or 1)) if return_top else results


@aliased
def poisson(x: Tensor, name: str | None = None) -> Tensor:
    """Poisson counts with the rates in `x`."""
    return sampling.poisson(_key(), x)


def standard_gamma(x: Tensor, name: str | None = None) -> Tensor:
    """Gamma-distributed numbers of scale 1, with the shape parameters in `x`."""
    return sampling.standard_gamma(_key(), x)


def binomial(count: Tensor, prob: Tensor, name: str | None = None) -> Tensor:
    """How many of `count` trials succeed, each with probability `prob`."""
    return sampling.binomial(_key(), count, prob)


@aliased
def uniform_(
    x: Tensor, min: float = 0, max: float = 1.0, seed: int = 0, name: str | None = None
) -> Tensor:
    """Fill `x` as `uniform` would."""
    return refill(x, creation.uniform(x, _key(seed), min, max))


def gaussian_(
    x: Tensor, mean: Any = 0.0, std: float = 1.0, seed: int = 0, name: str | None = None
) -> Tensor:
    """Fill `x` as `gaussian` would."""
    return refill(x, _normal(x, mean, std, seed))


@clarified
def normal_(x: Tensor, mean: Any = 0.0, std: float = 1.0, name: str | None = None) -> Tensor:
    """Fill `x` with normally distributed numbers."""
    return gaussian_(x, mean, std)


@clarified
def log_normal_(x: Tensor, mean: float = 1.0, std: float = 2.0, name: str | None = None) -> Tensor:
    """Fill `x` as `log_normal` would."""
    return refill(x, elementwise.exp(_normal(x, mean, std)))


@clarified
def bernoulli_(x: Tensor, p: Parameter = 0.5, name: str | None = None) -> Tensor:
    """Fill `x` with ones of probability `p`, and zeros."""
    return refill(x, elementwise.cast(_unit(x) < p, dtype=x.dtype))


@aliased
def exponential_(x: Tensor, lam: float = 1.0, name: str | None = None) -> Tensor:
    """Fill `x` with exponentially distributed numbers of rate `lam`."""
    return refill(x, elementwise.log1p(-_unit(x)) / -lam)


@clarified
def cauchy_(x: Tensor, loc: Parameter = 0, scale: Parameter = 1, name: str | None = None) -> Tensor:
    """Fill `x` with Cauchy-distributed numbers."""
    return refill(x, elementwise.tan((_unit(x) - 0.5) * math.pi) * scale + loc)


@clarified
def geometric_(x: Tensor, probs: Parameter, name: str | None = None) -> Tensor:
    """Fill `x` with the numbers of trials up to a first success of probability `probs`."""
    unit = _unit(x)
    failures = elementwise.log1p(-unit) / elementwise.log1p(creation.zeros_like(unit) - probs)
    return refill(x, elementwise.floor(failures) + 1)


def random_(
    x: Tensor, from_: int = 0, to: int | None = None, *, generator: PublicGenerator | None = None
) -> Tensor:
    """Fill `x` with integers in [from_, to); by default, up to the last that its dtype counts."""
    if not isinstance(generator, PublicGenerator | None):
        raise TypeError(f"random_: expected a Generator, but got {type(generator).__name__}")
    if to is None and from_:
        from_, to = 0, from_
    elif to is None:
        exact = int(2 / finfo(x.dtype).eps) if x.dtype.is_float else dtypes.highest(x.dtype)
        to = min(int(exact) + 1, (1 << 63) - 1)
    return refill(x, _integers(x, from_, to))
