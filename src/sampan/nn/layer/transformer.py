"""The transformer's encoder and decoder."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops.creation import coordinates
from sampan.engine.ops.elementwise import cast, where
from sampan.framework import get_default_dtype
from sampan.nn import functional
from sampan.nn.layer.attention import MultiHeadAttention, _convert_attention_mask
from sampan.nn.layer.common import Dropout, Linear
from sampan.nn.layer.container import LayerList
from sampan.nn.layer.layers import Layer
from sampan.nn.layer.norm import LayerNorm
from sampan.nn.param_attr import ParamAttr
from sampan.tensor.arguments import as_int

__all__ = [
    "MultiHeadAttention",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]


def _convert_param_attr_to_list(param_attr: Any, n: int) -> list[Any]:
    """One attribute for each of `n` parts. A single named one is numbered."""
    listed = isinstance(param_attr, list | tuple)
    if listed and len(param_attr) != n:
        raise AssertionError(f"{n} parameter attributes are needed, but got {len(param_attr)}")
    attrs = []
    for i, given in enumerate(param_attr if listed else [param_attr] * n):
        attr = given if given is False else copy.copy(ParamAttr._to_attr(given))
        if not listed and attr and attr.name:
            attr.name = f"{attr.name}_{i}"
        attrs.append(attr)
    return attrs


class _Block(Layer):
    """Attention sublayers, then a feed-forward one, each with a residual and a norm."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        layer_norm_eps: float = 1e-05,
    ) -> None:
        config = {key: value for key, value in locals().items() if key not in ("self", "__class__")}
        super().__init__()
        if dim_feedforward < 1:
            raise AssertionError(f"dim_feedforward must be positive, not {dim_feedforward}")
        self._config = config  # from which a stack makes more such layers
        self.normalize_before = normalize_before
        self.activation = getattr(functional, activation)
        parts = len(self._attentions) + 1
        weights = _convert_param_attr_to_list(weight_attr, parts)
        biases = _convert_param_attr_to_list(bias_attr, parts)
        rate = dropout if attn_dropout is None else attn_dropout
        for name, weight, bias in zip(self._attentions, weights, biases, strict=False):
            attention = MultiHeadAttention(d_model, nhead, rate, weight_attr=weight, bias_attr=bias)
            self.add_sublayer(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for i in range(1, parts + 1):
            self.add_sublayer(f"norm{i}", LayerNorm(d_model, layer_norm_eps))
        for i in range(1, parts + 1):
            self.add_sublayer(f"dropout{i}", Dropout(dropout))

    def _attend(
        self,
        attention: Layer,
        norm: Layer,
        dropout: Layer,
        x: Tensor,
        memory: Tensor | None,
        mask: Tensor | None,
        cache: Any,
    ) -> tuple[Tensor, Any]:
        query = norm(x) if self.normalize_before else x
        source = query if memory is None else memory
        if cache is None:
            change = attention(query, source, source, mask)
        else:
            change, cache = attention(query, source, source, mask, cache)
        x = x + dropout(change)
        return (x if self.normalize_before else norm(x)), cache

    def _feed_forward(self, norm: Layer, dropout: Layer, x: Tensor) -> Tensor:
        hidden = self.activation(self.linear1(norm(x) if self.normalize_before else x))
        x = x + dropout(self.linear2(self.dropout(hidden)))
        return x if self.normalize_before else norm(x)


class TransformerEncoderLayer(_Block):
    """Self-attention and a feed-forward network."""

    _attentions = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        """The result, and the new cache if one is given."""
        x, cache = self._attend(
            self.self_attn, self.norm1, self.dropout1, src, None, src_mask, cache
        )
        x = self._feed_forward(self.norm2, self.dropout2, x)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: Tensor) -> Any:
        """An empty cache for the self-attention."""
        return self.self_attn.gen_cache(src, type=self.self_attn.Cache)


class TransformerDecoderLayer(_Block):
    """Self-attention, attention to the encoder's result, and a feed-forward network."""

    _attentions = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        """The result, and the new pair of caches if one is given."""
        own, cross = (None, None) if cache is None else cache
        x, own = self._attend(self.self_attn, self.norm1, self.dropout1, tgt, None, tgt_mask, own)
        x, cross = self._attend(
            self.cross_attn, self.norm2, self.dropout2, x, memory, memory_mask, cross
        )
        x = self._feed_forward(self.norm3, self.dropout3, x)
        return x if cache is None else (x, (own, cross))

    def gen_cache(self, memory: Tensor) -> tuple[Any, Any]:
        """An empty cache for the self-attention, and the projections of `memory`."""
        own = self.self_attn.gen_cache(memory, type=self.self_attn.Cache)
        return own, self.cross_attn.gen_cache(memory, memory, type=self.cross_attn.StaticCache)


class _Stack(Layer):
    """A layer, more of its kind with weights of their own, and maybe a norm."""

    def __init__(self, first: Layer, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        self.layers = LayerList(
            [type(first)(**first._config) if i else first for i in range(num_layers)]
        )
        self.num_layers = num_layers
        self.norm = norm

    def _run(self, x: Tensor, cache: Sequence[Any] | None, *inputs: Tensor, **masks: Any) -> Any:
        masks = {key: _convert_attention_mask(mask, x.dtype) for key, mask in masks.items()}
        caches = []
        for i, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *inputs, **masks)
            else:
                x, grown = layer(x, *inputs, **masks, cache=cache[i])
                caches.append(grown)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)


class TransformerEncoder(_Stack):
    """A stack of encoder layers."""

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        """The result, and the new caches if some are given."""
        return self._run(src, cache, src_mask=src_mask)

    def gen_cache(self, src: Tensor) -> list[Any]:
        """A cache for each layer."""
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Stack):
    """A stack of decoder layers."""

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        """The result, and the new caches if some are given."""
        return self._run(tgt, cache, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """A pair of caches for each layer, or with `do_zip` a pair of tuples of them."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches, strict=True)) if do_zip else caches


def _for_both_stacks(attr: Any) -> tuple[Any, Any]:
    """The encoder's and decoder's share of [all], [attention, rest] or [self, cross, rest]."""
    if not isinstance(attr, list | tuple):
        return attr, attr
    if not 1 <= len(attr) <= 3:
        raise ValueError(f"Transformer: needs 1 to 3 parameter attributes, but got {len(attr)}")
    return [attr[0], attr[-1]], [attr[0], attr[1] if len(attr) == 3 else attr[0], attr[-1]]


class Transformer(Layer):
    """An encoder and a decoder."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        options = (
            d_model,
            nhead,
            dim_feedforward,
            dropout,
            activation,
            attn_dropout,
            act_dropout,
            normalize_before,
        )
        weights, biases = _for_both_stacks(weight_attr), _for_both_stacks(bias_attr)
        if custom_encoder is None:
            first: Layer = TransformerEncoderLayer(*options, weights[0], biases[0])
            custom_encoder = TransformerEncoder(first, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            first = TransformerDecoderLayer(*options, weights[1], biases[1])
            custom_decoder = TransformerDecoder(first, num_decoder_layers, LayerNorm(d_model))
        self.encoder = custom_encoder
        self.decoder = custom_decoder
        self.d_model = d_model
        self.nhead = nhead

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        src_mask, tgt_mask, memory_mask = (
            _convert_attention_mask(mask, src.dtype) for mask in (src_mask, tgt_mask, memory_mask)
        )
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int | Tensor) -> Tensor:
        """A mask that hides later positions: -inf above the diagonal, and 0 elsewhere."""
        square = tensor_type((as_int(length),) * 2, dtypes.bool_)
        later = coordinates(square, axis=1) > coordinates(square, axis=0)
        return cast(where(later, -math.inf, 0.0), dtype=dtypes.as_dtype(get_default_dtype()))
