"""Those of Paddle's private operator bindings that published projects call. All is by position."""

from __future__ import annotations

from typing import Any

from sampan import tensor as _tensor
from sampan.engine.eager.tensor import Tensor
from sampan.lazy import lazy_names as _lazy_names

_HOMES = {
    "sampan._C_ops._detection": "anchor_generator multiclass_nms3",
    "sampan.incubate.nn.functional": "fused_bias_act swiglu",
    "sampan.nn.functional": "gelu relu sigmoid silu softmax",
    "sampan.tensor": """abs add add_n cast concat divide exp log matmul maximum minimum multiply
        numel reshape scale sqrt square subtract tanh transpose where""",
}
__getattr__, __dir__ = _lazy_names(
    __name__, {name: home for home, names in _HOMES.items() for name in names.split()}
)


def argsort(x: Tensor, axis: int, descending: bool, stable: bool = False) -> tuple[Tensor, Tensor]:
    """The sorted values and their indices."""
    order = _tensor.argsort(x, axis, descending)
    return _tensor.take_along_axis(x, order, axis), order


def squared_l2_norm(x: Tensor) -> Tensor:
    """The sum of squares, with the shape [1]."""
    return x.square().sum().reshape([1])


def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float = 0.0,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
) -> tuple[Any, ...]:
    """`vision.ops.matrix_nms`, which gives the rows, their indices and each image's count."""
    from sampan.vision import ops

    limits = score_threshold, post_threshold, nms_top_k, keep_top_k
    options = use_gaussian, gaussian_sigma, background_label, normalized
    rows, counts, indices = ops.matrix_nms(bboxes, scores, *limits, *options, return_index=True)
    return rows, indices, counts
