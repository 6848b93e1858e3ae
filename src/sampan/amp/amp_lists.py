"""Which of Paddle's operators run in half precision, and what they are called in the engine."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from sampan.engine.eager.autocast import Policy
from sampan.engine.ir.dtypes import DType, float32
from sampan.static.operators import PADDLE_NAMES

Lists = dict[str, dict[str, set[str]]]

_WHITE = """conv2d einsum flash_attn fused_gemm_epilogue fused_rotary_position_embedding linear_v2
    matmul matmul_v2 max_pool2d_with_index mul"""
_WHITE_IN_FLOAT16 = """fake_quantize_dequantize_abs_max fused_attention fused_feedforward
    fake_quantize_dequantize_moving_average_abs_max"""
_RESIZING = [f"{x}_interp_v2" for x in ("bicubic", "bilinear", "linear", "nearest", "trilinear")]
_BLACK_IN_O2 = {*_RESIZING, "lookup_table", "lookup_table_v2", "scatter"}
_BLACK = """acos asin atanh c_softmax_with_cross_entropy c_softmax_with_multi_label_cross_entropy
    cosh cross_entropy cross_entropy2 cumprod cumsum dist erfinv exp expm1 frobenius_norm group_norm
    hsigmoid_loss huber_loss layer_norm log log10 log2 log_loss log_softmax margin_cross_entropy
    mean nll_loss pnorm pow reciprocal reduce_mean reduce_prod reduce_sum renorm rsqrt
    sigmoid_cross_entropy_with_logits sinh softmax softmax_with_cross_entropy softmin softplus
    square tan tanh_shrink triplet_margin_loss"""

# Paddle has no half-precision kernels for these, so no list makes them white.
_FLOAT32_ONLY = frozenset({
    "as_complex", "binary_cross_entropy", "cholesky", "cofactors", "complex", "det", "eig", "eigh",
    "inverse", "linalg", "matrix_exp", "qr", "region_mean", "slogdet", "solve", "svd", "yolo_box",
    "yolo_loss",
})  # fmt: skip

_ENGINE_NAMES = {paddle: (own,) for own, paddle in PADDLE_NAMES.items()} | {
    **dict.fromkeys(("matmul", "matmul_v2", "mul"), ("matmul", "linear")),
    **dict.fromkeys(("linear_v2", "fused_gemm_epilogue"), ("linear",)),
    **dict.fromkeys(("pool2d", "pool3d"), ("max_pool", "sum_pool")),
    **dict.fromkeys(_RESIZING, ("interpolate",)),
    "cross_entropy2": ("cross_entropy",),
    "cross_entropy_with_softmax": ("cross_entropy",),
    **dict.fromkeys(("lookup_table", "lookup_table_v2"), ("embedding",)),
    "p_norm": ("pnorm",),
    "swish": ("silu",),
    "sync_batch_norm": ("batch_norm",),
    "frobenius_norm": ("pnorm",),
    "sigmoid_cross_entropy_with_logits": ("binary_cross_entropy_with_logits",),
}


def white_list() -> Lists:
    """The operators that run in half precision, by dtype and level."""
    names = {"float16": f"{_WHITE} {_WHITE_IN_FLOAT16}", "bfloat16": _WHITE}
    return {d: {level: set(x.split()) for level in ("OD", "O1", "O2")} for d, x in names.items()}


def black_list() -> Lists:
    """The operators that run in float32, by dtype and level."""
    return {
        dtype: {"OD": set(), "O1": {*_BLACK.split(), *_BLACK_IN_O2}, "O2": set(_BLACK_IN_O2)}
        for dtype in ("float16", "bfloat16")
    }


def custom_lists(
    white: Iterable[str] | None, black: Iterable[str] | None
) -> tuple[frozenset[str], frozenset[str]]:
    """A user's two lists, which must have no name in common."""
    for names in (white, black):
        if isinstance(names, str):
            raise TypeError(f"a custom list must hold operator names, but is the string {names!r}")
    white, black = frozenset(white or ()), frozenset(black or ())
    if white & black:
        raise ValueError(f"the custom white and black lists both have {sorted(white & black)}")
    return white, black


def own_names(names: Iterable[str]) -> frozenset[str]:
    """What the engine calls some of Paddle's operators."""
    return frozenset(own for name in names for own in _ENGINE_NAMES.get(name, (name,)))


@functools.lru_cache(maxsize=64)
def policy_for(
    dtype: DType, level: str, promotes: bool, white: frozenset[str], black: frozenset[str]
) -> Policy:
    """The policy of a level, with custom lists that override the usual ones."""
    white = own_names(white)
    black = own_names(black) | (own_names(black_list()[dtype.label][level]) - white)
    white |= own_names(white_list()[dtype.label][level])
    others = float32 if level == "OD" else dtype if level == "O2" and not promotes else None
    return Policy(dtype, white, black | _FLOAT32_ONLY, others)
