"""Transformer blocks with the parameter names and layouts of Paddle's fused ones."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.incubate.nn import functional
from sampan.incubate.nn.functional._parts import refuse
from sampan.nn.initializer import Constant
from sampan.nn.layer.layers import Layer


def _norm_parameters(layer: Layer, width: int, scale_attr: Any, bias_attr: Any) -> tuple[Any, Any]:
    scale = layer.create_parameter([width], scale_attr, default_initializer=Constant(1.0))
    return scale, layer.create_parameter([width], bias_attr, is_bias=True)


class FusedBiasDropoutResidualLayerNorm(Layer):
    """`layer_norm(residual + dropout(x + bias))`."""

    def __init__(
        self,
        embed_dim: int,
        dropout_rate: float = 0.5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        epsilon: float = 1e-5,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.linear_bias = self.create_parameter([embed_dim], bias_attr, is_bias=True)
        self.ln_scale, self.ln_bias = _norm_parameters(self, embed_dim, weight_attr, bias_attr)
        self.dropout_rate, self._epsilon = dropout_rate, epsilon

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        weights = self.linear_bias, self.ln_scale, self.ln_bias
        return functional.fused_bias_dropout_residual_layer_norm(
            x, residual, *weights, self.dropout_rate, self._epsilon, self.training
        )


class FusedMultiHeadAttention(Layer):
    """Self-attention with its residual and norm. As in Paddle, `key` and `value` are not read."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout_rate: float = 0.5,
        attn_dropout_rate: float = 0.5,
        kdim: int | None = None,
        vdim: int | None = None,
        normalize_before: bool = False,
        need_weights: bool = False,
        qkv_weight_attr: Any = None,
        qkv_bias_attr: Any = None,
        linear_weight_attr: Any = None,
        linear_bias_attr: Any = None,
        pre_ln_scale_attr: Any = None,
        pre_ln_bias_attr: Any = None,
        ln_scale_attr: Any = None,
        ln_bias_attr: Any = None,
        epsilon: float = 1e-5,
        nranks: int = 1,
        ring_id: int = -1,
        transpose_qkv_wb: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        refuse(
            "FusedMultiHeadAttention",
            need_weights=need_weights,
            kdim=kdim not in (None, embed_dim),
            vdim=vdim not in (None, embed_dim),
            nranks=nranks != 1,
            ring_id=ring_id != -1,
        )
        if num_heads < 1 or embed_dim % num_heads:
            raise AssertionError(f"a width of {embed_dim} does not divide into {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        outputs = [3 * embed_dim] if transpose_qkv_wb else [3, num_heads, self.head_dim]
        shape = [embed_dim, *outputs] if transpose_qkv_wb else [*outputs, embed_dim]
        self.qkv_weight = self.create_parameter(shape, qkv_weight_attr)
        self.qkv_bias = self.create_parameter(outputs, qkv_bias_attr, is_bias=True)
        self.linear_weight = self.create_parameter([embed_dim, embed_dim], linear_weight_attr)
        self.linear_bias = self.create_parameter([embed_dim], linear_bias_attr, is_bias=True)
        before = after = None, None
        if normalize_before:
            before = _norm_parameters(self, embed_dim, pre_ln_scale_attr, pre_ln_bias_attr)
        else:
            after = _norm_parameters(self, embed_dim, ln_scale_attr, ln_bias_attr)
        self.pre_ln_scale, self.pre_ln_bias, self.ln_scale, self.ln_bias = *before, *after
        self.normalize_before, self.transpose_qkv_wb = normalize_before, transpose_qkv_wb
        self.dropout_rate, self.attn_dropout_rate = dropout_rate, attn_dropout_rate
        self._epsilon = epsilon

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Tensor | None = None,
    ) -> Any:
        norms = self.pre_ln_scale, self.pre_ln_bias, self.ln_scale, self.ln_bias
        return functional.fused_multi_head_attention(
            query,
            self.qkv_weight,
            self.linear_weight,
            self.normalize_before,
            *norms,
            self._epsilon,
            self.qkv_bias,
            self.linear_bias,
            cache,
            attn_mask,
            self.dropout_rate,
            self.attn_dropout_rate,
            self._epsilon,
            self.training,
            num_heads=self.num_heads,
            transpose_qkv_wb=self.transpose_qkv_wb,
        )


class FusedFeedForward(Layer):
    """Two linear layers round an activation, with their residual and norm."""

    def __init__(
        self,
        d_model: int,
        dim_feedforward: int,
        dropout_rate: float = 0.1,
        epsilon: float = 1e-5,
        activation: str = "relu",
        act_dropout_rate: float | None = None,
        normalize_before: bool = False,
        linear1_weight_attr: Any = None,
        linear1_bias_attr: Any = None,
        linear2_weight_attr: Any = None,
        linear2_bias_attr: Any = None,
        ln1_scale_attr: Any = None,
        ln1_bias_attr: Any = None,
        ln2_scale_attr: Any = None,
        ln2_bias_attr: Any = None,
        nranks: int = 1,
        ring_id: int = -1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        refuse("FusedFeedForward", nranks=nranks != 1, ring_id=ring_id != -1)
        make = self.create_parameter
        self._linear1_weight = make([d_model, dim_feedforward], linear1_weight_attr)
        self._linear1_bias = make([dim_feedforward], linear1_bias_attr, is_bias=True)
        self._linear2_weight = make([dim_feedforward, d_model], linear2_weight_attr)
        self._linear2_bias = make([d_model], linear2_bias_attr, is_bias=True)
        before = after = None, None
        if normalize_before:
            before = _norm_parameters(self, d_model, ln1_scale_attr, ln1_bias_attr)
        else:
            after = _norm_parameters(self, d_model, ln2_scale_attr, ln2_bias_attr)
        self._ln1_scale, self._ln1_bias, self._ln2_scale, self._ln2_bias = *before, *after
        self._dropout_rate, self._epsilon, self._act_method = dropout_rate, epsilon, activation
        self._act_dropout_rate = dropout_rate if act_dropout_rate is None else act_dropout_rate
        self._normalize_before = normalize_before

    def forward(self, src: Tensor, cache: Any = None) -> Tensor:
        names = "linear1_weight linear1_bias linear2_weight linear2_bias"
        names += " ln1_scale ln1_bias ln2_scale ln2_bias"
        return functional.fused_feedforward(
            src,
            **{name: getattr(self, f"_{name}") for name in names.split()},
            dropout1_rate=self._act_dropout_rate,
            dropout2_rate=self._dropout_rate,
            activation=self._act_method,
            ln1_epsilon=self._epsilon,
            ln2_epsilon=self._epsilon,
            pre_layer_norm=self._normalize_before,
            training=self.training,
        )


def _pair(attr: Any) -> list[Any]:
    return list(attr) if isinstance(attr, list | tuple) else [attr, attr]


class FusedTransformerEncoderLayer(Layer):
    """`FusedMultiHeadAttention`, then `FusedFeedForward`; an attribute may be a pair, for each."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout_rate: float = 0.1,
        activation: str = "relu",
        attn_dropout_rate: float | None = None,
        act_dropout_rate: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        self._config = {k: v for k, v in locals().items() if k not in ("self", "__class__")}
        super().__init__()
        first, second = zip(_pair(weight_attr), _pair(bias_attr), strict=True)
        on_shares = dropout_rate if attn_dropout_rate is None else attn_dropout_rate
        self.normalize_before = normalize_before
        self.fused_attn = FusedMultiHeadAttention(
            d_model, nhead, dropout_rate, on_shares, None, None, normalize_before, False, *first * 2
        )
        options = dropout_rate, 1e-5, activation, act_dropout_rate, normalize_before
        self.ffn = FusedFeedForward(d_model, dim_feedforward, *options, *second * 2)

    def forward(
        self, src: Tensor, src_mask: Tensor | None = None, cache: Tensor | None = None
    ) -> Any:
        if cache is None:
            return self.ffn(self.fused_attn(src, attn_mask=src_mask))
        attended, cache = self.fused_attn(src, attn_mask=src_mask, cache=cache)
        return self.ffn(attended), cache
