"""Paddle's hand-fused layers. Here they are compositions, which the compiler fuses."""

from sampan._stand_ins import stand_in as _stand_in
from sampan.incubate.nn import functional
from sampan.incubate.nn.layer.fused_dropout_add import FusedDropoutAdd
from sampan.incubate.nn.layer.fused_linear import FusedLinear
from sampan.incubate.nn.layer.fused_transformer import (
    FusedBiasDropoutResidualLayerNorm,
    FusedFeedForward,
    FusedMultiHeadAttention,
    FusedTransformerEncoderLayer,
)

FusedMultiTransformer = _stand_in(__name__, "FusedMultiTransformer")
