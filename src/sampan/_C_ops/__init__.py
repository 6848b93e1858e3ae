"""Those of Paddle's private operator bindings that published projects call. All is by position."""

from __future__ import annotations

from sampan import tensor as _tensor
from sampan.engine.eager.tensor import Tensor
from sampan.lazy import lazy_groups as _lazy_groups

_HOMES = {
    "sampan._C_ops._detection": """anchor_generator box_coder distribute_fpn_proposals
        generate_proposals matrix_nms multiclass_nms3 prior_box""",
    "sampan.incubate.nn.functional": "fused_bias_act swiglu",
    "sampan.nn.functional": "gelu relu sigmoid silu softmax",
    "sampan.tensor": """abs add add_n cast concat divide exp log matmul maximum minimum multiply
        numel reshape scale sqrt square subtract tanh transpose where""",
}
__getattr__, __dir__ = _lazy_groups(__name__, _HOMES)


def argsort(x: Tensor, axis: int, descending: bool, stable: bool = False) -> tuple[Tensor, Tensor]:
    """The sorted values and their indices."""
    order = _tensor.argsort(x, axis, descending)
    return _tensor.take_along_axis(x, order, axis), order


def squared_l2_norm(x: Tensor) -> Tensor:
    """The sum of squares, with the shape [1]."""
    return x.square().sum().reshape([1])
