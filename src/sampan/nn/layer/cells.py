"""One step of a recurrent network."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.nn.functional.activation import relu, sigmoid, tanh
from sampan.nn.functional.recurrent import gru_step, lstm_step, projected
from sampan.nn.initializer import Constant, Uniform
from sampan.nn.layer.layers import Layer
from sampan.tensor.creation import full
from sampan.tensor.manipulation import known_extent
from sampan.tensor.postponing import postponable
from sampan.utils.layers_utils import flatten, map_structure, pack_sequence_as

__all__ = ["GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNNCell"]


class _Shape:
    """A shape as one leaf of a nest."""

    def __init__(self, extents: Sequence[int]) -> None:
        self.extents = list(extents[1:] if extents and extents[0] == -1 else extents)


def _shapes_as_leaves(nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: _shapes_as_leaves(part) for key, part in nest.items()}
    if all(isinstance(part, int) for part in nest):
        return _Shape(nest)
    parts = [_shapes_as_leaves(part) for part in nest]
    return type(nest)(*parts) if hasattr(nest, "_fields") else type(nest)(parts)


@postponable
def filled_batch(like: Tensor, axis: int, shape: list[int], value: float, dtype: Any) -> Tensor:
    """One constant block of `shape` for each position of `like` along `axis`."""
    return full([known_extent(like, axis), *shape], value, dtype)


class RNNCellBase(Layer):
    """A layer that maps (inputs, states) to (outputs, new states)."""

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: Any = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """Constant states, nested like `shape` or `state_shape`, for the batch of `batch_ref`."""
        like = flatten(batch_ref)[0]
        shapes = _shapes_as_leaves(self.state_shape if shape is None else shape)
        try:
            dtype = self.state_dtype if dtype is None else dtype
        except NotImplementedError:
            dtype = None  # the default one
        if len(flatten(dtype)) == 1:
            dtype = pack_sequence_as(shapes, flatten(dtype) * len(flatten(shapes)))
        return map_structure(
            lambda leaf, kind: filled_batch(like, batch_dim_idx, leaf.extents, init_value, kind),
            shapes,
            dtype,
        )

    @property
    def state_shape(self) -> Any:
        """The shape of each state, without the batch axis."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_shape")

    @property
    def state_dtype(self) -> Any:
        """The dtype of each state, or one for all."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_dtype")


class _GatedCell(RNNCellBase):
    """The weights that the built-in cells have in common."""

    def __init__(
        self, gates: int, input_size: int, hidden_size: int, width: int, attrs: Sequence[Any]
    ) -> None:
        super().__init__()
        if hidden_size <= 0:
            raise ValueError(
                f"{type(self).__name__}: hidden_size must be positive, but got {hidden_size}"
            )
        self.input_size, self.hidden_size = input_size, hidden_size
        rows = gates * hidden_size
        self.weight_ih = self._new((rows, input_size), attrs[0])
        self.weight_hh = self._new((rows, width), attrs[1])
        self.bias_ih = self._new((rows,), attrs[2])
        self.bias_hh = self._new((rows,), attrs[3])

    def _new(self, shape: tuple[int, ...], attr: Any) -> Any:
        """A parameter. If `attr` is False it is frozen: a weight at ones, a bias at zeros."""
        is_bias, bound = len(shape) == 1, 1 / math.sqrt(self.hidden_size)
        if attr is not False:
            return self.create_parameter(shape, attr, None, is_bias, Uniform(-bound, bound))
        frozen = self.create_parameter(shape, None, None, is_bias, Constant(float(not is_bias)))
        frozen.stop_gradient = True
        return frozen

    def _projections(self, inputs: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        from_x = projected(inputs, self.weight_ih, self.bias_ih)
        return from_x, projected(h, self.weight_hh, self.bias_hh)

    @property
    def state_shape(self) -> Any:
        return (self.hidden_size,)

    @property
    def state_dtype(self) -> Any:
        return self.weight_hh.dtype

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(_GatedCell):
    """h = activation(W_ih x + b_ih + W_hh h + b_hh)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        if activation not in ("tanh", "relu"):
            raise ValueError(f"SimpleRNNCell: activation must be tanh or relu, not {activation!r}")
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__(1, input_size, hidden_size, hidden_size, attrs)
        self.activation = activation
        self._activation_fn = tanh if activation == "tanh" else relu

    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        h = self.get_initial_states(inputs) if states is None else states
        from_x, from_h = self._projections(inputs, h)
        h = self._activation_fn(from_x + from_h)
        return h, h

    def extra_repr(self) -> str:
        sizes = super().extra_repr()
        return sizes if self.activation == "tanh" else f"{sizes}, activation={self.activation}"


class GRUCell(_GatedCell):
    """A gated recurrent unit. The weights' rows hold the reset, update and candidate parts."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__(3, input_size, hidden_size, hidden_size, attrs)
        self._gate_activation, self._activation = sigmoid, tanh

    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        h = self.get_initial_states(inputs) if states is None else states
        (h,) = gru_step(*self._projections(inputs, h), h, self._gate_activation, self._activation)
        return h, h


class LSTMCell(_GatedCell):
    """A long short-term memory with the states (h, c); `proj_size` narrows h by one more weight.

    The weights' rows hold the input, forget, candidate and output parts.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        if proj_size and not 0 < proj_size < hidden_size:
            raise ValueError(f"LSTMCell: proj_size {proj_size} is outside [0, {hidden_size})")
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__(4, input_size, hidden_size, proj_size or hidden_size, attrs)
        self.proj_size = proj_size
        if proj_size:
            self.weight_ho = self._new((hidden_size, proj_size), weight_hh_attr)
        self._gate_activation, self._activation = sigmoid, tanh

    def forward(
        self, inputs: Tensor, states: Sequence[Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        h, c = self.get_initial_states(inputs) if states is None else states
        h, c = lstm_step(*self._projections(inputs, h), c, self._gate_activation, self._activation)
        if self.proj_size:
            h = h @ self.weight_ho
        return h, (h, c)

    @property
    def state_shape(self) -> Any:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)
