"""Any recurrent cell, applied along a sequence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import UNKNOWN
from sampan.engine.ops import elementwise, movement
from sampan.nn.layer.layers import Layer
from sampan.tensor import attribute, creation
from sampan.tensor.gathering import gather
from sampan.tensor.joining import concat, stack, unstack
from sampan.utils.layers_utils import flatten, map_structure, pack_sequence_as

__all__ = ["RNN", "BiRNN"]


def swap_batch_and_time(x: Tensor) -> Tensor:
    """[batch, time, ...] to [time, batch, ...], or back."""
    return movement.transpose(x, axes=(1, 0, *range(2, x.ndim)))


def chosen_rows(chosen: Tensor, these: Any, others: Any) -> Any:
    """For two nests of tensors, the rows of `these` where `chosen` is true, else of `others`."""

    def pick(this: Tensor, other: Tensor) -> Tensor:
        added = (-1,) * (this.ndim - chosen.ndim)
        rows = movement.unsqueeze(chosen, axes=added) if added else chosen
        return elementwise.where(rows, this, other)

    return pack_sequence_as(these, list(map(pick, flatten(these), flatten(others))))


def _unrolled(step: Any, inputs: Any, states: Any, axis: int, reverse: bool) -> tuple[Any, Any]:
    steps = list(enumerate(zip(*(unstack(x, axis) for x in flatten(inputs)), strict=True)))
    outputs = []
    for time, slices in reversed(steps) if reverse else steps:
        output, states = step(time, pack_sequence_as(inputs, list(slices)), states)
        outputs.append(output)
    in_order = outputs[::-1] if reverse else outputs
    return map_structure(lambda *steps: stack(steps, axis), *in_order), states


def _looped(step: Any, inputs: Any, states: Any, axis: int, reverse: bool) -> tuple[Any, Any]:
    """`_unrolled` for a program that learns the number of steps when it runs."""
    from sampan.static.nn import while_loop

    count = attribute.shape(flatten(inputs)[0])[axis].astype("int64")

    def advance(done: Tensor, states: Any) -> tuple[Any, Any]:
        time = count - 1 - done if reverse else done
        output, states = step(time, map_structure(lambda x: gather(x, time, axis), inputs), states)
        return map_structure(lambda y: movement.unsqueeze(y, axes=(axis,)), output), states

    def body(done: Tensor, outputs: list[Tensor], carried: list[Tensor]) -> list[Any]:
        output, new = advance(done, pack_sequence_as(states, carried))
        pairs = zip(outputs, flatten(output), strict=True)
        return [done + 1, [concat(p[::-1] if reverse else p, axis) for p in pairs], flatten(new)]

    start = creation.zeros([], "int64")
    first, states = advance(start, states)
    looped = [start + 1, flatten(first), flatten(states)]
    _, outputs, carried = while_loop(lambda done, *_: done < count, body, looped)
    return pack_sequence_as(first, outputs), pack_sequence_as(states, carried)


def rnn(
    cell: Any,
    inputs: Any,
    initial_states: Any = None,
    sequence_length: Tensor | None = None,
    time_major: bool = False,
    is_reverse: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """The outputs of `cell` at every step, and its last states.

    A sequence's states stand still from its `sequence_length` on; its outputs are not masked.
    """
    axis = 0 if time_major else 1
    if initial_states is None:
        initial_states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1 - axis)

    def step(time: Any, x: Any, states: Any) -> tuple[Any, Any]:
        output, new = cell(x, states, **kwargs)
        if sequence_length is not None:
            new = chosen_rows(sequence_length > time, new, states)
        return output, new

    run = _looped if flatten(inputs)[0]._type.shape[axis] == UNKNOWN else _unrolled
    return run(step, inputs, initial_states, axis, is_reverse)


def birnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    initial_states: Sequence[Any] | None = None,
    sequence_length: Tensor | None = None,
    time_major: bool = False,
    **kwargs: Any,
) -> tuple[Any, tuple[Any, Any]]:
    """`rnn` forwards and backwards: the outputs joined on the last axis, and both last states."""
    first_fw, first_bw = (None, None) if initial_states is None else initial_states
    ahead, last_fw = rnn(cell_fw, inputs, first_fw, sequence_length, time_major, False, **kwargs)
    back, last_bw = rnn(cell_bw, inputs, first_bw, sequence_length, time_major, True, **kwargs)
    return map_structure(lambda *pair: concat(pair, -1), ahead, back), (last_fw, last_bw)


class RNN(Layer):
    """A cell, applied to each step of a sequence."""

    def __init__(self, cell: Any, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        order = self.time_major, self.is_reverse
        return rnn(self.cell, inputs, initial_states, sequence_length, *order, **kwargs)


class BiRNN(Layer):
    """Two cells, one of which reads the sequence backwards."""

    def __init__(self, cell_fw: Any, cell_bw: Any, time_major: bool = False) -> None:
        super().__init__()
        sizes = [getattr(cell, "input_size", None) for cell in (cell_fw, cell_bw)]
        if sizes[0] != sizes[1]:
            raise ValueError(f"BiRNN: the cells have different input sizes, {sizes}")
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Sequence[Any] | None = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, tuple[Any, Any]]:
        if isinstance(initial_states, list | tuple) and len(initial_states) != 2:
            raise AssertionError(f"BiRNN: needs 2 initial states, but got {len(initial_states)}")
        cells = self.cell_fw, self.cell_bw
        return birnn(*cells, inputs, initial_states, sequence_length, self.time_major, **kwargs)
