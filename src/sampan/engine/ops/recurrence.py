"""The time loop of a recurrent layer as one operation, with its backward pass through time.

Each step is one product and one cell. Whatever does not depend on the step before, such as the
gradients of the weights, is done once for all steps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sampan.engine.ir import build, dtypes, views
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import TensorType
from sampan.engine.ops import rules
from sampan.engine.ops.activation import relu, relu_grad, sigmoid
from sampan.engine.ops.creation import zeros_like
from sampan.engine.ops.elementwise import cast, tanh, where, widen
from sampan.engine.ops.matmul import matmul, matmul_like
from sampan.engine.ops.movement import Index, concat, set_slice, slice_, unsqueeze
from sampan.engine.ops.operation import Value, operation

_ALL = (None, None, None)

# The gradients of a step's two projections, gate by gate, and that of the memory before it.
CellGradients = tuple[Sequence[Value], Sequence[Value], Value]


class Cell(NamedTuple):
    """From the gates' projections of input and hidden state, and a memory, to the next states.

    An LSTM's memory is its cell state; that of the others is the hidden state again.
    """

    gates: int
    step: Callable[[list[Node], list[Node], Node], tuple[Node, Node]]
    gradients: Callable[[list[Value], list[Value], Value, Value, Value], CellGradients]


def _lstm(x: list[Node], h: list[Node], memory: Node) -> tuple[Node, Node]:
    admit, forget, emit = (sigmoid.lower(x[i] + h[i]) for i in (0, 1, 3))
    memory = forget * memory + admit * build.tanh(x[2] + h[2])
    return emit * build.tanh(memory), memory


def _lstm_gradients(
    x: list[Value], h: list[Value], memory: Value, by_hidden: Value, by_memory: Value
) -> CellGradients:
    admit, forget, emit = (sigmoid(x[i] + h[i]) for i in (0, 1, 3))
    candidate = tanh(x[2] + h[2])
    shown = tanh(forget * memory + admit * candidate)
    g = by_memory + by_hidden * emit * (1 - shown * shown)
    gates = (
        g * candidate * admit * (1 - admit),
        g * memory * forget * (1 - forget),
        g * admit * (1 - candidate * candidate),
        by_hidden * shown * emit * (1 - emit),
    )
    return gates, gates, g * forget


def _gru(x: list[Node], h: list[Node], memory: Node) -> tuple[Node, Node]:
    reset, keep = (sigmoid.lower(x[i] + h[i]) for i in (0, 1))
    candidate = build.tanh(x[2] + reset * h[2])
    hidden = (memory - candidate) * keep + candidate
    return hidden, hidden


def _gru_gradients(
    x: list[Value], h: list[Value], memory: Value, by_hidden: Value, by_memory: Value
) -> CellGradients:
    reset, keep = (sigmoid(x[i] + h[i]) for i in (0, 1))
    candidate, g = tanh(x[2] + reset * h[2]), by_hidden + by_memory
    new = g * (1 - keep) * (1 - candidate * candidate)
    shared = (new * h[2] * reset * (1 - reset), g * (memory - candidate) * keep * (1 - keep))
    return (*shared, new), (*shared, new * reset), g * keep


def _simple(activate: Callable[[Node], Node], derive: Callable[[Value, Value], Value]) -> Cell:
    def step(x: list[Node], h: list[Node], memory: Node) -> tuple[Node, Node]:
        hidden = activate(x[0] + h[0])
        return hidden, hidden

    def gradients(
        x: list[Value], h: list[Value], memory: Value, by_hidden: Value, by_memory: Value
    ) -> CellGradients:
        gates = [derive(by_hidden + by_memory, x[0] + h[0])]
        return gates, gates, zeros_like(memory._type)

    return Cell(1, step, gradients)


CELLS = {
    "LSTM": Cell(4, _lstm, _lstm_gradients),
    "GRU": Cell(3, _gru, _gru_gradients),
    "RNN_TANH": _simple(build.tanh, lambda g, total: g * (1 - tanh(total) * tanh(total))),
    "RNN_RELU": _simple(relu.lower, relu_grad),
}


def _infer_recurrence(
    from_x: TensorType,
    hidden: TensorType,
    memory: TensorType,
    weight: TensorType,
    *_: TensorType | None,
    cell: str,
    reverse: bool,
) -> tuple[TensorType, ...]:
    rules.require_kind(from_x, "f", "the input")
    steps, batch, width = from_x.shape
    if steps == 0:
        raise ValueError("a sequence needs at least one step")
    shapes = [(batch, weight.shape[1]), (batch, width // CELLS[cell].gates)]
    for state, shape in zip((hidden, memory), shapes, strict=True):
        if state.ndim != 2 or not all(map(rules.agree, state.shape, shape)):
            raise ValueError(f"a state must have shape {list(shape)}, not {list(state.shape)}")
    return *(from_x.with_shape((steps, *shape)) for shape in shapes), rules.same_type(from_x)


def _times(steps: int, reverse: bool) -> range:
    return range(steps)[:: -1 if reverse else 1]


def _at(time: int, x: Node) -> views.View:
    shape, strides, offset = views.narrowed(views.whole(x.shape), 0, time, 1)
    return views.View(shape[1:], strides[1:], offset)


def _gates(x: Node, count: int) -> list[Node]:
    whole, width = views.whole(x.shape), x.shape[1] // count
    return [build.view(x, views.narrowed(whole, 1, i * width, width)) for i in range(count)]


def _times_matrix(x: Node, matrix: Node) -> Node:
    a, b = build.reshape(x, (*x.shape, 1)), build.reshape(matrix, (1, *matrix.shape))
    return build.contract(a, b, "mkn")


@operation(_infer_recurrence)
def recurrence(
    from_x: Node,
    hidden: Node,
    memory: Node,
    weight: Node,
    bias: Node | None,
    projection: Node | None,
    lengths: Node | None,
    *,
    cell: str,
    reverse: bool,
) -> list[Node]:
    """For each step [time, batch, ...]: the hidden state, the memory, and the hidden state's share
    of the gates, `hidden @ weight.T + bias`. From its entry of `lengths` on, a row stands still.
    """
    (steps, *_), dtype, (count, step, _) = from_x.shape, from_x.dtype, CELLS[cell]
    hidden, memory = hidden.cast(dtype), memory.cast(dtype)
    matrix = build.permute(weight.cast(dtype), (1, 0))
    if hidden.shape[0] == 1:  # a plain loop takes the place of the product, which would pack it
        matrix = build.arranged(matrix, (0, 1))
    shapes = (hidden.shape, memory.shape, from_x.shape[1:])
    results = [build.empty((steps, *shape), dtype, (0, 1, 2)) for shape in shapes]
    for time in _times(steps, reverse):
        from_h = _times_matrix(hidden, matrix)
        from_h = from_h if bias is None else from_h + bias.cast(dtype)
        results[2] = build.update(results[2], _at(time, results[2]), from_h)
        x, h = (_gates(build.view(z, _at(time, z)), count) for z in (from_x, results[2]))
        states = list(step(x, h, memory))
        if projection is not None:
            states[0] = _times_matrix(states[0], projection.cast(dtype))
        if lengths is not None:
            ends = build.reshape(lengths, (lengths.size, 1)).cast(dtypes.int64)
            running = build.count([time], dtypes.int64) < ends
            pairs = zip(states, (hidden, memory), strict=True)
            states = [build.select(running, new, old) for new, old in pairs]
        for i, state in enumerate(states):
            results[i] = build.update(results[i], _at(time, results[i]), state)
        hidden, memory = (build.view(z, _at(time, z)) for z in results[:2])
    return results


@operation(rules.same_type, widens=False)
def unfilled(like: Node) -> Node:
    """A value for `set_slice` to fill, all of it."""
    return build.empty(like.shape, like.dtype, tuple(range(like.ndim)))


def _plus(total: Value, term: Value | None) -> Value:
    return total if term is None else total + term


def _before_each(first: Value, states: Value, reverse: bool) -> Value:
    """The state that each step began with."""
    rest = slice_(states, index=((1, None, None) if reverse else (None, -1, None),))
    pieces = (unsqueeze(first, axes=(0,)), rest)
    return concat(*pieces[:: -1 if reverse else 1], axis=0)


def _through_time(
    g: tuple[Value | None, ...],
    from_x: Value,
    hidden: Value,
    memory: Value,
    weight: Value,
    projection: Value | None,
    lengths: Value | None,
    out_0: Value,
    out_1: Value,
    out_2: Value,
    cell: str,
    reverse: bool,
) -> list[Value | None]:
    from_x, hiddens, memories, from_h = map(widen, (from_x, out_0, out_1, out_2))
    hidden, memory, weight = (cast(x, dtype=from_x.dtype) for x in (hidden, memory, weight))
    count, _, cell_gradients = CELLS[cell]
    width, times = from_x.shape[2] // count, _times(from_x.shape[0], reverse)
    by_x, by_h, by_projected = (unfilled(x._type) for x in (from_x, from_h, hiddens))
    carried = [zeros_like(hidden._type), zeros_like(memory._type)]

    def places(time: int) -> list[Index]:
        return [(time, _ALL, (i * width, (i + 1) * width, None)) for i in range(count)]

    for time, earlier in reversed(list(zip(times, [None, *times], strict=False))):
        given = [None if x is None else widen(slice_(x, index=(time,))) for x in g]
        by_states = [_plus(a, b) for a, b in zip(carried, given, strict=False)]
        passed: list[Value | None] = [None, None]
        if lengths is not None:
            running = unsqueeze(lengths, axes=(1,)) > time
            passed = [where(running, 0.0, x) for x in by_states]
            by_states = [where(running, x, 0.0) for x in by_states]
        if projection is not None:
            by_projected = set_slice(by_projected, by_states[0], index=(time,))
            by_states[0] = matmul(by_states[0], projection, tx=False, ty=True)
        before = memory if earlier is None else slice_(memories, index=(earlier,))
        x, h = ([slice_(z, index=at) for at in places(time)] for z in (from_x, from_h))
        x_gates, h_gates, by_memory = cell_gradients(x, h, before, *by_states)
        for at, gate in zip(places(time), x_gates, strict=True):
            by_x = set_slice(by_x, gate, index=at)
        if h_gates is x_gates and g[2] is None:
            by_h = by_x
        else:
            for at, gate in zip(places(time), h_gates, strict=True):
                own = None if given[2] is None else slice_(given[2], index=at[1:])
                by_h = set_slice(by_h, _plus(gate, own), index=at)
        by_hidden = matmul(slice_(by_h, index=(time,)), weight, tx=False, ty=False)
        carried = [_plus(by_hidden, passed[0]), _plus(by_memory, passed[1])]

    began = _before_each(hidden, hiddens, reverse)
    by_weight, by_projection = matmul_like(by_h, began, weight._type, tx=True, ty=False), None
    if projection is not None:
        emit = slice_(from_x + from_h, index=(_ALL, _ALL, (3 * width, None, None)))
        shown = sigmoid(emit) * tanh(memories)
        by_projection = matmul_like(shown, by_projected, projection._type, tx=True, ty=False)
    return [by_x, *carried, by_weight, by_h, by_projection, None]


recurrence.derive_together(_through_time)
