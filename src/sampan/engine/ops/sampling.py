"""Draws from discrete and other distributions. Those that need a search run in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import UNKNOWN, TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.creation import unit_interval
from sampan.engine.ops.operation import operation


def _infer_bernoulli(like: TensorType, key: TensorType, p: TensorType) -> TensorType:
    rules.require_broadcast(p.shape, like.shape, "a probability")
    return rules.same_type(like)


@operation(_infer_bernoulli)
def bernoulli(like: Node, key: Node, p: Node) -> Node:
    p = p.cast(dtypes.float64 if like.dtype is dtypes.float64 else dtypes.float32)
    message = "bernoulli: the probability {} is outside [0, 1]"
    p = build.checked(p, ~((p >= 0) & (p <= 1)), IndexError, message)
    return unit_interval(key, like.shape, p.dtype) < p


def _drawn(
    name: str, draw: Callable[..., Any], key: Node, inputs: Sequence[Node], type_: TensorType
) -> Node:
    """The result of `draw(generator, *inputs)`, for a NumPy generator that the key seeds."""

    def call(seed: Any, *arrays: Any) -> Any:
        try:
            values = draw(np.random.default_rng(int(seed) % (1 << 64)), *arrays)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        return np.asarray(values, type_.dtype.numpy)

    return build.host(name, call, [key, *inputs], [type_])[0]


@operation(rules.same_type, name="randperm")
def permutation(like: Node, key: Node) -> Node:
    (count,) = like.shape
    type_ = tensor_type(like.shape, dtypes.int64)
    return _drawn("randperm", lambda rng: rng.permutation(count), key, [], type_)


@operation(lambda key, x: rules.float_only(x))
def poisson(key: Node, x: Node) -> Node:
    return _drawn("poisson", lambda rng, rate: rng.poisson(rate), key, [x], rules.floating(x))


@operation(lambda key, x: rules.float_only(x))
def standard_gamma(key: Node, x: Node) -> Node:
    return _drawn("standard_gamma", lambda rng, k: rng.gamma(k), key, [x], rules.floating(x))


def _infer_binomial(key: Any, count: TensorType | Node, prob: TensorType | Node) -> TensorType:
    return tensor_type(rules.broadcast_shape(count.shape, prob.shape), dtypes.int64)


@operation(_infer_binomial)
def binomial(key: Node, count: Node, prob: Node) -> Node:
    inputs, type_ = [count.cast(dtypes.int64), prob], _infer_binomial(key, count, prob)
    return _drawn("binomial", lambda rng, n, p: rng.binomial(n, p), key, inputs, type_)


def _infer_multinomial(x: TensorType, key: TensorType, *, count: int, replace: bool) -> TensorType:
    rules.require_kind(x, "f", "the weights")
    if x.ndim not in (1, 2):
        raise ValueError(f"the weights must be a vector or a matrix, not of shape {list(x.shape)}")
    if count < 1 or (not replace and x.shape[-1] != UNKNOWN and count > x.shape[-1]):
        raise ValueError(f"cannot draw {count} samples from {x.shape[-1]} categories")
    return tensor_type((*x.shape[:-1], count), dtypes.int64)


@operation(_infer_multinomial)
def multinomial(x: Node, key: Node, *, count: int, replace: bool) -> Node:
    type_ = tensor_type((*x.shape[:-1], count), dtypes.int64)

    def draw(rng: np.random.Generator, weights: Any) -> Any:
        rows = np.atleast_2d(weights).astype(np.float64)
        bad = rows[~(np.isfinite(rows) & (rows >= 0))]
        if bad.size:
            raise ValueError(f"the weight {bad[0]} is negative or not finite")
        possible = (rows > 0).sum(axis=1).min(initial=count)
        if possible < (1 if replace else count):
            raise ValueError(f"cannot draw {count} samples from {possible} weights above zero")
        if replace:
            drawn = [rng.choice(len(row), count, p=row / row.sum()) for row in rows]
            return np.reshape(drawn, type_.shape)
        # The order in which exponential clocks with these rates ring.
        times = np.log(rng.exponential(size=rows.shape)) - np.log(rows)
        return np.argsort(times, axis=1)[:, :count].reshape(type_.shape)

    return _drawn("multinomial", draw, key, [x], type_)
