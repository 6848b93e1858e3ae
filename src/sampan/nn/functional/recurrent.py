"""The time loop of SimpleRNN, GRU and LSTM: one layer, in one direction."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.elementwise import assign, where
from sampan.engine.ops.matmul import matmul
from sampan.engine.ops.movement import slice_, unsqueeze
from sampan.engine.ops.recurrence import recurrence
from sampan.nn.functional.activation import sigmoid, tanh
from sampan.tensor.creation import arange
from sampan.tensor.joining import split
from sampan.tensor.postponing import known, outlined_by

States = tuple[Tensor, ...]  # the hidden state, and for an LSTM then the cell's
Activation = Callable[[Tensor], Tensor]


def projected(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x @ weight.T + bias: recurrent weights are stored as [out, in]."""
    y = matmul(x, weight, tx=False, ty=True)
    return y if bias is None else y + bias


def gru_step(
    from_x: Tensor, from_h: Tensor, h: Tensor, gate: Activation = sigmoid, act: Activation = tanh
) -> States:
    """The next state, from projections that hold the reset, update and candidate parts."""
    (x_reset, x_update, x_new), (h_reset, h_update, h_new) = (
        split(part, 3, -1) for part in (from_x, from_h)
    )
    candidate = act(x_new + gate(x_reset + h_reset) * h_new)
    return ((h - candidate) * gate(x_update + h_update) + candidate,)


def lstm_step(
    from_x: Tensor, from_h: Tensor, c: Tensor, gate: Activation = sigmoid, act: Activation = tanh
) -> States:
    """The next states, from projections that hold the input, forget, candidate and output parts."""
    admit, forget, candidate, emit = split(from_x + from_h, 4, -1)
    c = gate(forget) * c + gate(admit) * act(candidate)
    return gate(emit) * act(c), c


def _outline(
    x: Tensor, h: Tensor, c: Tensor | None, *weights: Any, **options: Any
) -> tuple[Tensor, States]:
    return x[:, :, :1] + h, (h,) if c is None else (h, c)


@as_operator("rnn")
@outlined_by(_outline)
def recur(
    x: Tensor,
    h: Tensor,
    c: Tensor | None,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor | None,
    bias_hh: Tensor | None,
    weight_ho: Tensor | None,
    lengths: Tensor | None,
    *,
    mode: str,
    reverse: bool,
) -> tuple[Tensor, States]:
    """The hidden states [time, batch, hidden] for `x` [time, batch, input], and the last states.

    `c` is an LSTM's cell state, and `weight_ho` projects its hidden state. At and after its entry
    of `lengths`, a sequence's states stand still and its outputs are zero.
    """
    known(x._type.shape[:1])
    operands = (h, h if c is None else c, weight_hh, bias_hh, weight_ho, lengths)
    from_x = projected(x, weight_ih, bias_ih)
    outputs, memories, _ = recurrence(from_x, *operands, cell=mode, reverse=reverse)
    last = [slice_(z, index=(0 if reverse else -1,)) for z in (outputs, memories)]
    if lengths is not None:
        times = unsqueeze(arange(x._type.shape[0], dtype=lengths.dtype), axes=(1, 2))
        outputs = where(times < unsqueeze(lengths, axes=(1,)), outputs, 0.0)
    return outputs, (assign(last[0]),) if c is None else (assign(last[0]), assign(last[1]))
