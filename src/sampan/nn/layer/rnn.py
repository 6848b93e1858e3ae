"""SimpleRNN, GRU and LSTM: stacks of recurrent layers, in one direction or both."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.rules import agree
from sampan.nn.functional.common import dropout
from sampan.nn.functional.recurrent import recur
from sampan.nn.layer.cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell  # noqa: F401
from sampan.nn.layer.container import LayerList
from sampan.nn.layer.unrolling import RNN, BiRNN, birnn, rnn, swap_batch_and_time  # noqa: F401
from sampan.tensor.joining import concat, stack, unstack
from sampan.utils.layers_utils import flatten

__all__ = ["GRU", "LSTM", "SimpleRNN"]

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_DIRECTIONS = {"forward": 1, "bidirect": 2, "bidirectional": 2}
_CELLS: dict[str, Any] = {
    "RNN_TANH": SimpleRNNCell,
    "RNN_RELU": functools.partial(SimpleRNNCell, activation="relu"),
    "GRU": GRUCell,
    "LSTM": LSTMCell,
}


def split_states(states: Any, bidirectional: bool = False, state_components: int = 1) -> Any:
    """States of shape [layers * directions, batch, hidden] as one entry for each layer."""
    if state_components == 1:
        cells: list[Any] = unstack(states)
    else:
        cells = list(zip(*map(unstack, states), strict=True))
    return list(zip(cells[::2], cells[1::2], strict=True)) if bidirectional else cells


def concat_states(states: Any, bidirectional: bool = False, state_components: int = 1) -> Any:
    """The inverse of `split_states`."""
    leaves = flatten(states)
    parts = tuple(stack(leaves[i::state_components]) for i in range(state_components))
    return parts[0] if state_components == 1 else parts


class RNNBase(LayerList):
    """A list of `RNN` or `BiRNN` layers, whose weights also go by names like `weight_ih_l0`."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
    ) -> None:
        super().__init__()
        for what, given, allowed in (("mode", mode, _CELLS), ("direction", direction, _DIRECTIONS)):
            if given not in allowed:
                raise ValueError(f"the {what} must be one of {list(allowed)}, but got {given!r}")
        if proj_size and mode != "LSTM":
            raise ValueError(f"only an LSTM takes a proj_size, but the mode is {mode}")
        self.mode, self.input_size, self.hidden_size = mode, input_size, hidden_size
        self.num_layers, self.num_directions = num_layers, _DIRECTIONS[direction]
        self.time_major, self.dropout, self.proj_size = time_major, dropout, proj_size
        self.state_components = 2 if mode == "LSTM" else 1
        self.could_use_cudnn = not proj_size

        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        options = {f"{name}_attr": attr for name, attr in zip(_WEIGHTS, attrs, strict=True)}
        options |= {"proj_size": proj_size} if proj_size else {}
        for depth in range(num_layers):
            width = (proj_size or hidden_size) * self.num_directions if depth else input_size
            cells = [
                _CELLS[mode](width, hidden_size, **options) for _ in range(self.num_directions)
            ]
            kind: Any = BiRNN if cells[1:] else RNN
            self.append(kind(*cells, time_major=time_major))

        # Paddle deals these names out in order, so in its files a projection shifts the later ones.
        sides = ("", "_reverse")[: self.num_directions]
        names = [f"{w}_l{n}{side}" for n in range(num_layers) for side in sides for w in _WEIGHTS]
        weights = [weight for _, weight in self.named_parameters(remove_duplicate=False)]
        for name, weight in zip(names, weights, strict=False):
            setattr(self, name, weight)

    def flatten_parameters(self) -> None:
        """Nothing: the weights need not be adjacent in memory."""

    def _first_states(self, x: Tensor, given: Any) -> list[Sequence[Tensor]]:
        """The states of each cell."""
        cell = next(self[0].children())
        count = self.num_layers * self.num_directions
        if given is None:
            return [flatten(cell.get_initial_states(x, batch_dim_idx=1))] * count
        found = [list(state._type.shape) for state in flatten(given)]
        wanted = [[count, x._type.shape[1], width] for width in flatten(cell.state_shape)]
        if list(map(len, found)) != list(map(len, wanted)) or not all(
            map(agree, flatten(found), flatten(wanted))
        ):
            raise ValueError(
                f"{type(self).__name__}: the initial states must have the shapes {wanted}, but "
                f"got {found}"
            )
        return list(zip(*(unstack(state, num=count) for state in flatten(given)), strict=True))

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Any = None
    ) -> tuple[Tensor, Any]:
        """The last layer's outputs, and the last states as [layers * directions, batch, hidden].

        From its `sequence_length` on, a sequence's outputs are zero and its states stand still.
        """
        shape = inputs._type.shape
        if len(shape) != 3 or not agree(shape[2], self.input_size) or 0 in shape:
            raise ValueError(
                f"{type(self).__name__}: needs a batch of sequences of {self.input_size} features, "
                f"but got the shape {list(shape)}"
            )
        x = inputs if self.time_major else swap_batch_and_time(inputs)
        firsts, lasts = iter(self._first_states(x, initial_states)), []
        for depth, layer in enumerate(self):
            if depth and self.dropout:
                x = dropout(x, self.dropout, training=self.training)
            outputs = []
            for reverse, cell in zip((False, True), layer.children(), strict=False):
                h, *c = next(firsts)
                weights = cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh
                narrow = cell.weight_ho if self.proj_size else None
                operands = (x, h, c[0] if c else None, *weights, narrow, sequence_length)
                y, last = recur(*operands, mode=self.mode, reverse=reverse)
                outputs.append(y)
                lasts.append(last)
            x = concat(outputs, -1) if outputs[1:] else outputs[0]
        states = concat_states(lasts, state_components=self.state_components)
        return (x if self.time_major else swap_batch_and_time(x)), states

    def extra_repr(self) -> str:
        usual = {"num_layers": 1, "time_major": False, "dropout": 0}
        changed = [f"{k}={getattr(self, k)}" for k in usual if getattr(self, k) != usual[k]]
        return ", ".join([f"{self.input_size}, {self.hidden_size}", *changed])


class SimpleRNN(RNNBase):
    """Layers of `SimpleRNNCell`, with dropout between them."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        if activation not in ("tanh", "relu"):
            raise ValueError(f"SimpleRNN: activation must be tanh or relu, not {activation!r}")
        layout = (input_size, hidden_size, num_layers, direction, time_major, dropout)
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__(f"RNN_{activation.upper()}", *layout, *attrs)
        self.activation = activation


class GRU(RNNBase):
    """Layers of `GRUCell`, with dropout between them."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        layout = (input_size, hidden_size, num_layers, direction, time_major, dropout)
        super().__init__("GRU", *layout, weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)


class LSTM(RNNBase):
    """Layers of `LSTMCell`, with dropout between them. The states are the pair (h, c)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        layout = (input_size, hidden_size, num_layers, direction, time_major, dropout)
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__("LSTM", *layout, *attrs, proj_size)
