"""Calls that need values or unknown extents: each is one operator, made when the program runs.

The results' types are found by trying the call on stand-ins of several sizes and values. An extent
counts as known only if all trials agree on it, and the operator checks it again at each run.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.engine.eager.recorder import Trace, this_thread
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, TensorType
from sampan.engine.ops import creation, elementwise, movement
from sampan.static.calls import Call, Outcome, covering, filled, taken_apart
from sampan.static.variable import plain, symbol_of
from sampan.tensor import indexing, manipulation
from sampan.tensor.arguments import as_int
from sampan.tensor.postponing import NotYetKnown
from sampan.utils.layers_utils import flatten

_EXTENTS = (1, 12, 48, 1680)  # for unknown ones; the last three have many divisors
_MOST_ELEMENTS = 1 << 20  # of a stand-in whose values may be computed
_VALUES = ((0, 1), (1, 1), (2, 3), (40, 24))  # the lowest of a stand-in's, and how many differ
_REFUSALS = (ValueError, IndexError, AssertionError, ArithmeticError, TypeError)


class _Trying(threading.local):
    now = False


_trying = _Trying()


def _sized(type_: TensorType, extent: int) -> TensorType:
    return type_.with_shape(tuple(extent if n == UNKNOWN else n for n in type_.shape))


def _stand_in(x: Tensor, type_: TensorType, lowest: int, spread: int) -> Tensor:
    if symbol_of(x) is None:
        return elementwise.assign(x)
    ramp = creation.arange(0, 1, count=type_.size, dtype=dtypes.int64) % spread + lowest
    return elementwise.cast(movement.reshape_like(ramp, type_), dtype=x.dtype)


@contextlib.contextmanager
def _unflushed() -> Iterator[None]:
    """A block in dynamic mode, whose work is forgotten unless the block reads its results."""
    outside, this_thread.trace = this_thread.trace, Trace()
    try:
        this_thread.trace.unchecked = True
        this_thread.trace.attach(None)
        yield
    finally:
        this_thread.trace = outside


def _on_values(call: Call, types: Sequence[TensorType]) -> list[Outcome]:
    """The outcomes for all stand-in values that the call takes; there must be one."""
    outcomes, refusal = [], None
    for lowest, spread in _VALUES:
        try:
            with _unflushed():
                pairs = enumerate(zip(call.operands, types, strict=True), 1)
                stand_ins = [_stand_in(*pair, lowest * nth, spread) for nth, pair in pairs]
                outcomes.append(call.tried(stand_ins))
        except _REFUSALS as error:
            refusal = error
    if refusal is not None and not outcomes:
        raise refusal
    return outcomes


def _blurred(outcome: Outcome, extent: int) -> Outcome:
    """An outcome without the extents that may stem from a stand-in's."""
    shapes = [tuple(n if n % extent else UNKNOWN for n in t.shape) for t in outcome.types]
    return outcome._replace(types=list(map(TensorType.with_shape, outcome.types, shapes)))


def _trial(call: Call, extent: int, step: int = 0) -> list[Outcome]:
    """The outcomes for unknown extents of `extent`, and `step` more in each earlier tensor."""
    types = [_sized(x._type, extent + i * step) for i, x in enumerate(call.operands[::-1])][::-1]
    try:
        return [call.traced(types)]
    except NotYetKnown:
        dear = extent > _EXTENTS[1] and max(t.size for t in types) > _MOST_ELEMENTS
        return [] if dear else _on_values(call, types)


def _trials(call: Call) -> list[Outcome]:
    sized = all(UNKNOWN not in x._type.shape for x in call.operands)
    outcomes = _trial(call, 1) if sized else _trials_of_extents(call)
    # What one lucky choice of values gives says nothing about the extents for others.
    lucky = len(outcomes) == 1 and not outcomes[0].replayable
    return [_blurred(outcomes[0], 1)] if lucky else outcomes


def _trials_of_extents(call: Call) -> list[Outcome]:
    found: dict[int, list[Outcome]] = {}
    refusals = []
    # An unknown extent may have to equal one that the arguments give.
    given = [n for x in call.operands for n in x._type.shape] + flatten(call.arguments)
    likely = sorted({n for n in given if type(n) is int and n > 1} | {2, 3, 4})
    for extent in dict.fromkeys((*_EXTENTS, *likely)):
        if extent in _EXTENTS or len(found.keys() - {1}) < 2:
            try:
                found |= {extent: outcomes} if (outcomes := _trial(call, extent)) else {}
            except _REFUSALS as error:
                refusals.append(error)
    if not found:
        refusals[1].add_note("These are stand-ins for unknown extents; try declaring those.")
        raise refusals[1]
    (extent, outcomes), *others = reversed(found.items())
    if not others:
        return [_blurred(outcome, extent) for outcome in outcomes]
    outcomes = list(itertools.chain(outcomes, *(more for _, more in others)))
    with contextlib.suppress(*_REFUSALS):
        outcomes += _trial(call, _EXTENTS[1], step=_EXTENTS[1])
    return outcomes


def _merged(reason: NotYetKnown, outcomes: Sequence[Outcome]) -> Outcome:
    first = outcomes[0]
    if any(outcome.nest != first.nest for outcome in outcomes):
        raise reason  # even the number of results depends on what is not known
    types = []
    for seen in zip(*(outcome.types for outcome in outcomes), strict=True):
        type_ = functools.reduce(covering, [t for t in seen if t.ndim == seen[0].ndim])
        # Other stand-ins might have filled an axis that all these have left empty.
        types.append(type_.with_shape(tuple(n or UNKNOWN for n in type_.shape)))
    return Outcome(
        first.nest,
        types,
        max(outcome.draws for outcome in outcomes),
        all(outcome.replayable for outcome in outcomes),
    )


def _outline(shape: Any) -> list[int | None]:
    """The entries of a shape argument, with None for those that a run decides."""
    if isinstance(shape, Tensor):
        if UNKNOWN in shape._type.shape:
            raise ValueError(f"the length of the shape '{shape.name}' must be known")
        return [None] * math.prod(shape._type.shape)
    return [None if isinstance(n, Tensor) else as_int(n) for n in shape]


def _reshaped(x: Tensor, shape: Any, name: Any = None) -> list[int | None]:
    return [x.shape[axis] if n == 0 else n for axis, n in enumerate(_outline(shape))]


def _expanded(x: Tensor, shape: Any, name: Any = None) -> list[int | None]:
    entries = _outline(shape)
    return [x.shape[axis] if n == -1 else n for axis, n in enumerate(entries, -len(entries))]


# These take few arguments for a given input, so that no stand-in would suit them.
_SHAPE_RULES: dict[Callable[..., Any], Callable[..., list[int | None]]] = {
    inspect.unwrap(manipulation.reshape): _reshaped,
    inspect.unwrap(manipulation.expand): _expanded,
    indexing._with_items_set: lambda x, index, value: list(x.shape),
}


def _declared(rule: Callable[..., list[int | None]], args: Any, kwargs: dict[str, Any]) -> Outcome:
    x = args[0] if args else kwargs["x"]
    shape = tuple(UNKNOWN if n is None else n for n in rule(*args, **kwargs))
    return Outcome(taken_apart(x)[0], [plain(x._type).with_shape(shape)], 0, False)


def append_call(
    reason: NotYetKnown, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    """Append a call that raised `reason`, and return variables in the place of its results."""
    call = Call(function, args, kwargs)
    # A layer or a function among the arguments may use variables that the operator would miss.
    opaque = any(callable(x) and not isinstance(x, type) for x in flatten(call.arguments))
    if _trying.now or opaque or this_thread.trace.builder is None or not call.operands:
        raise reason
    _trying.now = True
    try:
        rule = _SHAPE_RULES.get(function)
        tried = Call(function.outline, args, kwargs) if hasattr(function, "outline") else call
        outcome = _declared(rule, args, kwargs) if rule else _merged(reason, _trials(tried))
    finally:
        _trying.now = False
    return filled(outcome.nest, call.append(function.__name__.strip("_"), outcome))
