"""What the distributions share: reading parameters, drawing noise, and some guarded formulas."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan import tensor as T
from sampan.engine.eager.generator import default_generator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN
from sampan.engine.ops import creation, elementwise, movement
from sampan.engine.ops.gamma_draws import gamma_draw
from sampan.engine.ops.requirements import required
from sampan.framework.dtype import finfo
from sampan.framework.framework import dtype_or_default
from sampan.tensor.arguments import as_ints, as_number
from sampan.tensor.creation import copy_of
from sampan.tensor.postponing import postponable

Parameter = Any  # a tensor, a number, or an array or list of numbers
SampleShape = Sequence[int]

_NUMERIC = (Tensor, int, float, complex, list, tuple, np.ndarray, np.number)


def as_tensors(*values: Parameter) -> list[Tensor]:
    """Parameters as tensors. Numbers take the widest float dtype among the others."""
    for value in values:
        if not isinstance(value, _NUMERIC):
            raise TypeError(f"expected a tensor or numbers, but got {type(value).__name__}")
    given = [dtypes.as_dtype(x.dtype) for x in values if isinstance(x, Tensor | np.ndarray)]
    inexact = [dtypes.real_part(dtype) for dtype in given if dtype.kind in "fc"]
    real = functools.reduce(dtypes.common_dtype, inexact) if inexact else dtype_or_default()
    complex_ = dtypes.common_dtype(real, dtypes.complex64)
    return [
        x.astype(complex_ if x.dtype.is_complex else real)
        if isinstance(x, Tensor)
        else copy_of(x, complex_ if np.iscomplexobj(x) else real)
        for x in values
    ]


def broadcast(*values: Parameter) -> list[Tensor]:
    """Parameters as tensors of one shape."""
    tensors = as_tensors(*values)
    if len({x._type.shape for x in tensors}) == 1 and UNKNOWN not in tensors[0].shape:
        return tensors
    like = functools.reduce(elementwise.add, tensors)
    return [x if x is like else movement.expand_like(x, like) for x in tensors]


def like(parameter: Tensor, value: Parameter) -> Tensor:
    """A value in the precision of a parameter."""
    if isinstance(value, Tensor):
        return value if value.dtype.is_complex else value.astype(dtypes.real_part(parameter.dtype))
    return like(parameter, as_tensors(value, parameter)[0])


def positive(x: Tensor, what: str) -> Tensor:
    """`x`, or a ValueError unless all of it is positive."""
    return required(x, x > 0, message=f"{what} must be positive, but holds {{}}")


def repeated(x: Tensor, shape: SampleShape) -> Tensor:
    """`x` once for each sample."""
    if not isinstance(shape, Sequence | Tensor | np.ndarray):
        raise TypeError(f"a sample shape must be a sequence, but got {shape!r}")
    extents = as_ints(shape, "an extent of a sample shape")
    if not extents:
        return x
    return creation.full(0, shape=(*extents, *[1] * x.ndim), dtype=x.dtype) + x


def open_unit(x: Tensor, shape: SampleShape) -> Tensor:
    """For each sample and element of `x`, a uniform number that is neither 0 nor 1."""
    return T.rand_like(repeated(x, shape)).clip(finfo(x.dtype).eps / 2)


def standard_gamma(concentration: Tensor, shape: SampleShape) -> Tensor:
    """Gamma draws of rate 1 that are differentiable, and never round to 0."""
    draws = gamma_draw(default_generator.next_key(), repeated(concentration, shape))
    return draws.clip(finfo(draws.dtype).tiny)


def log_gamma_draws(concentration: Tensor, shape: SampleShape) -> Tensor:
    """The logarithms of gamma draws, which stay apart where small concentrations would give 0."""
    boost = open_unit(concentration, shape).log() / concentration
    return standard_gamma(concentration + 1, shape).log() + boost


def inside_unit(probs: Tensor) -> Tensor:
    """Probabilities kept far enough from 0 and 1 for their logarithms to be finite."""
    margin = finfo(probs.dtype).eps
    return probs.clip(margin, 1 - margin)


def xlogy(x: Tensor, y: Tensor) -> Tensor:
    """x log y, which is 0 where both are."""
    return x * T.where((x == 0) & (y == 0), 1, y).log()


def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    """x log(1 + y), which is 0 where x is 0 and y is -1."""
    return x * T.where((x == 0) & (y == -1), 0, y).log1p()


def log_factorial(n: Tensor) -> Tensor:
    """log n!"""
    return (n + 1).lgamma()


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    """The logarithm of the beta function."""
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


@postponable
def counts_up_to(last: Tensor) -> Tensor:
    """0 to the largest of `last`, along a new first axis."""
    counts = creation.arange(0, 1, count=int(as_number(last.max())) + 1, dtype=last.dtype)
    return movement.unsqueeze(counts, axes=(-1,) * last.ndim)


def sum_last(x: Tensor, count: int) -> Tensor:
    """The sum over the last `count` axes, which may be none."""
    return x.sum(list(range(-count, 0))) if count > 0 else x


def expectation(log_mass: Tensor, values: Tensor, axis: int) -> Tensor:
    """The mean of `values` along an axis of outcomes. Impossible ones count for nothing."""
    return (log_mass.exp() * T.where(log_mass == -math.inf, 0, values)).sum(axis)
