"""The functions of `incubate`, which Paddle fuses by hand."""

import numpy as np
from scipy.special import expit, softmax

import sampan as paddle
from sampan.incubate.nn import functional as F
from table import Case


def _rotated(x, angles, adjacent):
    first, second = (x[..., ::2], x[..., 1::2]) if adjacent else np.split(x, 2, -1)
    turned = (first + 1j * second) * np.exp(1j * angles)
    return np.stack([turned.real, turned.imag], -1 if adjacent else -2).reshape(x.shape)


def _angles(positions):
    return positions[..., None, None] * 100.0 ** -np.array([0, 0.5])


def _rotated_at(x, positions):
    angles = np.tile(_angles(np.arange(6)), 2)[None]
    sin, cos = (paddle.to_tensor(f(angles), x.dtype) for f in (np.sin, np.cos))
    return F.fused_rotary_position_embedding(x, None, None, sin, cos, positions, False)[0]


def _rms(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1)


def _standard(x):
    return _rms(x - x.mean(-1, keepdims=True))


def _rows(d):
    return [d.normal(), d.normal(), d.normal(d.columns), d.normal(d.columns)]


def _weights():
    rng = np.random.default_rng(1)
    return [rng.standard_normal(shape) for shape in ((3, 2, 2, 4), (4, 4), (2, 1, 2, 1, 2))]


def _attention(x):
    qkv, out, cache = (paddle.to_tensor(w, x.dtype) for w in _weights())
    options = {"pre_ln_epsilon": 0.1, "cache_kv": cache, "training": False}
    return F.fused_multi_head_attention(x.reshape([1, -1, 4]), qkv, out, True, **options)


def _attended(x):
    qkv, out, cache = _weights()
    q, *new = np.einsum("bsw,thdw->tbhsd", _standard(x), qkv)
    k, v = cache = np.concatenate([cache, new], 3)
    heads = softmax(q @ k.swapaxes(2, 3) / 2**0.5, -1) @ v
    return x + heads.swapaxes(1, 2).reshape(x.shape) @ out, cache


CASES = [
    Case(
        "rotary_of_neighbours",
        lambda q, k: F.fused_rotary_position_embedding(
            q, k, time_major=True, rotary_emb_base=100.0
        )[:2],
        lambda *xs: tuple(_rotated(x, _angles(np.arange(len(x)))[:, None], True) for x in xs),
        lambda d: [d.normal(d.rows, 2, 2, 4), d.normal(d.rows, 2, 1, 4)],
        gradients=1,
    ),
    Case(
        "rotary_of_halves",
        _rotated_at,
        lambda x, positions: _rotated(x, _angles(positions), False),
        lambda d: [d.normal(2, d.rows, 2, 4), d.integers(0, 6, 2, d.rows)],
        gradients=1,
    ),
    Case(
        "rms_norm",
        lambda x, r, w, b: F.fused_rms_norm(x, w, b, 0.1, 1, b, r),
        lambda x, r, w, b: (_rms(x + b + r) * w + b, x + b + r),
        _rows,
        gradients=1,
    ),
    Case(
        "layer_norm",
        lambda x, r, w, b: F.fused_layer_norm(x, w, b, 0.1, 2.0, residual=r)[:3],
        lambda x, r, w, b: (_standard(x + 2 * r) * w + b, x + 2 * r, (x + 2 * r).mean(1)),
        _rows,
        gradients=1,
    ),
    Case(
        "linear_and_gate",
        lambda x, w, b: F.fused_bias_act(F.fused_linear(x, w, None, True), b, act_method="swiglu"),
        lambda x, w, b: (y := x @ w.T + b)[:, :2] * expit(y[:, :2]) * y[:, 2:],
        lambda d: [d.normal(d.rows, 3), d.normal(4, 3), d.normal(4)],
        gradients=1,
    ),
    Case(
        "feedforward",
        lambda x, a, b: F.fused_feedforward(x, a, b, ln2_epsilon=0.1, training=False),
        lambda x, a, b: _standard(x + np.maximum(x @ a, 0) @ b),
        lambda d: [d.normal(d.rows, 4), d.normal(4, 3), d.normal(3, 4)],
        gradients=1,
    ),
    Case(
        "residuals",
        lambda x, r, w, b: (
            F.fused_dropout_add(x, r, 0.25, False, "downscale_in_infer"),
            F.fused_bias_dropout_residual_layer_norm(x, r, b, w, b, 0.0, 0.1),
            F.fused_rms_norm_ext(x, w, 0.1)[0],
        ),
        lambda x, r, w, b: (0.75 * x + r, _standard(x + b + r) * w + b, _rms(x) * w),
        _rows,
        gradients=1,
    ),
    Case(
        "linear_activation",
        lambda x, w, b: F.fused_linear_activation(x, w, b, trans_y=True, activation="relu"),
        lambda x, w, b: np.maximum(x @ w.T + b, 0),
        lambda d: [d.normal(d.rows, 3), d.normal(4, 3), d.normal(4)],
        gradients=1,
    ),
    Case(
        "masked_softmax",
        lambda x, mask: (
            paddle.incubate.softmax_mask_fuse(x, mask),
            paddle.incubate.identity_loss(x, "mean"),
        ),
        lambda x, mask: (softmax(x + mask, -1), x.mean()),
        lambda d: [d.normal(2, 2, d.rows, 4), d.normal(2, 1, d.rows, 4)],
        gradients=1,
    ),
    Case("attention", _attention, _attended, lambda d: [d.normal(1, d.rows, 4)], gradients=1),
    Case(
        "causal_softmax",
        paddle.incubate.softmax_mask_fuse_upper_triangle,
        lambda x: softmax(np.where(np.tri(*x.shape), x, -np.inf), -1),
        lambda d: [d.normal()],
        gradients=1,
    ),
]
