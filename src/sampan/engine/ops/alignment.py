"""Sums over all the ways to align labels with frames, found on the host in the log domain.

Each loss takes the log-probabilities of a blank and of each label, and returns its own slopes for
both beside its value, since the pass that finds one finds the others.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.engine.ir import build
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.hosted import hosted
from sampan.engine.ops.movement import unsqueeze
from sampan.engine.ops.operation import Operation, Value
from sampan.engine.ops.ordering import Array

_NEVER = -np.inf
_NEGLIGIBLE = -40.0  # 1 + exp of this is 1 even in float64


def _infer_loss(blanks: TensorType, emits: TensorType, *counts: TensorType, **_: Any) -> Any:
    rules.require_kind(blanks, "f", "the input")
    for integers in counts:
        rules.require_kind(integers, "ui", "each of the labels and lengths")
    return blanks.with_shape(blanks.shape[:1]), rules.same_type(blanks), rules.same_type(emits)


def _alignment_loss(function: Callable[..., Any]) -> Operation:
    """An operation of a function on [batch, frame, ...] arrays."""
    name = function.__name__

    def lower(
        blanks: Node, emits: Node, labels: Node, frames: Node, lengths: Node, **attrs: Any
    ) -> Any:
        inputs = (blanks, emits, labels, frames, lengths)
        types = _infer_loss(*(tensor_type(x.shape, x.dtype) for x in inputs))
        return build.host(name, functools.partial(function, **attrs), inputs, types)

    def scaled(g: Value, slopes: Value) -> Value:
        if g[1] is not None or g[2] is not None:
            raise NotImplementedError(f"{name}: there is no second derivative")
        return unsqueeze(g[0], axes=(1, 2)) * slopes

    op = Operation(name, _infer_loss, lower)
    op.derive(blanks=lambda g, out_1: scaled(g, out_1), emits=lambda g, out_2: scaled(g, out_2))
    return op


def _require_within(what: str, counts: Array, low: int, high: int) -> None:
    bad = counts[(counts < low) | (counts > high)]
    if bad.size:
        raise ValueError(f"{what} {bad[0]} is outside the range [{low}, {high}]")


def _log_add(x: Array, y: Array, dtype: Any) -> Array:
    """`np.logaddexp`, in vector instructions. Only the small correction is computed in `dtype`."""
    larger = np.maximum(x, y)
    gap = np.fmax((np.minimum(x, y) - larger).astype(dtype), _NEGLIGIBLE)
    return larger + np.log(1 + np.exp(gap))


def _advanced(reached: Array, skip: Array, dtype: Any) -> Array:
    """CTC's step along axis 0: stay in a state, go to the next, or `skip` a blank."""
    after = reached.copy()
    after[1:] = _log_add(reached[1:], reached[:-1], dtype)
    after[3::2] = _log_add(after[3::2], reached[1:-2:2] + skip, dtype)
    return after


@_alignment_loss
@np.errstate(invalid="ignore", over="ignore")
def ctc_loss(
    blanks: Array, emits: Array, labels: Array, frames: Array, lengths: Array, *, per_frame: bool
) -> tuple[Array, Array, Array]:
    """For `blanks` [batch, frame, 1] and `emits` [batch, frame, label].

    Labels that cannot fit into their frames cost nothing. `per_frame` scales the slopes alone.
    """
    batch, steps, width = emits.shape
    _require_within("ctc_loss: the input length", frames, 0, steps)
    _require_within("ctc_loss: the label length", lengths, 0, width)
    used = int(lengths.max(initial=0))
    repeats = (labels[:, 1:used] == labels[:, : max(used - 1, 0)]).T
    fits = lengths + (repeats & (np.arange(1, used)[:, None] < lengths)).sum(0) <= frames
    skip = np.where(repeats, _NEVER, 0.0)

    # The states are the labels, with a blank before, between and after them.
    scores = np.empty((steps, 2 * used + 1, batch))
    scores[:, 0::2], scores[:, 1::2] = (x.transpose(1, 2, 0) for x in (blanks, emits[..., :used]))
    np.copyto(scores, _NEVER, where=np.arange(steps)[:, None, None] >= frames)
    from_end = 2 * lengths.astype("int64") - np.arange(2 * used + 1)[:, None]
    final = np.where((from_end == 0) | (from_end == 1), 0.0, _NEVER)

    ahead = np.full((steps + 1, *final.shape), _NEVER)
    ahead[0, 0] = 0
    for t in range(steps):
        ahead[t + 1] = _advanced(ahead[t], skip, emits.dtype) + scores[t]
    total = np.logaddexp.reduce(ahead[frames, :, np.arange(batch)].T + final)

    through, behind = ahead[1:], np.full_like(final, _NEVER)
    for t in reversed(range(steps)):
        np.copyto(behind, final, where=frames == t + 1)
        through[t] += behind
        behind = _advanced((behind + scores[t])[::-1], skip[::-1], emits.dtype)[::-1]
    shares = np.exp((through - np.where(total == _NEVER, 0, total)).astype(emits.dtype))
    shares /= -np.maximum(frames, 1).astype(emits.dtype) if per_frame else -1
    slopes = shares.transpose(2, 0, 1)
    by_emits = np.pad(slopes[..., 1::2], ((0, 0), (0, 0), (0, width - used)))
    return np.where(fits, -total, 0), slopes[..., 0::2].sum(-1, keepdims=True), by_emits


def _lattice(down: Array, right: Array, start: Array) -> Array:
    """The total of the paths to each node, by steps that cost what the node they leave says."""
    rows, columns = start.shape[:2]
    totals = start.copy()
    for diagonal in range(rows + columns - 1):
        t = np.arange(max(0, diagonal - columns + 1), min(rows, diagonal + 1))
        u = diagonal - t
        for cost, dt, du in ((down, 1, 0), (right, 0, 1)):
            inside = (t + dt < rows) & (u + du < columns)
            here, there = (t[inside], u[inside]), (t[inside] + dt, u[inside] + du)
            totals[there] = np.logaddexp(totals[there], totals[here] + cost[here])
    return totals


@_alignment_loss
@np.errstate(invalid="ignore")
def rnnt_loss(
    blanks: Array, emits: Array, labels: Array, frames: Array, lengths: Array, *, haste: float
) -> tuple[Array, Array, Array]:
    """For `blanks` [batch, frame, label + 1] and `emits` [batch, frame, label].

    `haste` is FastEmit's lambda: it scales up the slopes for `emits` alone.
    """
    batch, steps, width = emits.shape
    _require_within("rnnt_loss: the input length", frames, 1, steps)
    _require_within("rnnt_loss: the label length", lengths, 0, width)
    t, u = np.arange(steps)[:, None, None], np.arange(width + 1)[:, None]
    down, right, first, last = np.full((4, steps + 1, width + 1, batch), _NEVER)
    down[:-1] = np.where((t < frames) & (u <= lengths), blanks.transpose(1, 2, 0), _NEVER)
    right[:-1, :-1] = np.where((t < frames) & (u[:-1] < lengths), emits.transpose(1, 2, 0), _NEVER)
    first[0, 0] = last[frames, lengths, np.arange(batch)] = 0

    ahead = _lattice(down, right, first)
    entering = np.roll(down, 1, 0), np.roll(right, 1, 1)
    behind = _lattice(*(x[::-1, ::-1] for x in (*entering, last)))[::-1, ::-1]
    total = behind[0, 0]
    by_blanks = -np.exp(ahead[:-1] + down[:-1] + behind[1:] - total)
    by_emits = -(1 + haste) * np.exp((ahead + right)[:-1, :-1] + behind[:-1, 1:] - total)
    return -total, by_blanks.transpose(2, 0, 1), by_emits.transpose(2, 0, 1)


def _infer_tree(ids: TensorType, parents: TensorType) -> TensorType:
    rules.require_kind(parents, "ui", "the parents")
    if ids.ndim != 3 or parents.ndim != 3 or not all(map(rules.agree, ids.shape, parents.shape)):
        raise ValueError(f"needs two [time, batch, beam] tensors, but got {ids} and {parents}")
    return rules.same_type(ids)


@hosted(_infer_tree)
def gather_tree(x: Array, y: Array) -> Array:
    """The ids `x` along the path that leads to each last beam, by way of the parents `y`."""
    _require_within("gather_tree: the parent", y[1:], 0, x.shape[2] - 1)
    paths, beams = np.empty_like(x), np.arange(x.shape[2])[None]
    for t in reversed(range(len(x))):
        paths[t], beams = (np.take_along_axis(z[t], beams, 1) for z in (x, y))
    return paths
