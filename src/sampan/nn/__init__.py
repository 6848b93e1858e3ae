"""Layers, their functional forms and their initializers."""

from sampan.lazy import also_called as _also_called
from sampan.lazy import lazy_names as _lazy_names
from sampan.nn import functional, initializer
from sampan.nn.clip import *
from sampan.nn.layer import loss
from sampan.nn.layer.activation import *
from sampan.nn.layer.attention import *
from sampan.nn.layer.cells import *
from sampan.nn.layer.common import *
from sampan.nn.layer.container import *
from sampan.nn.layer.conv import *
from sampan.nn.layer.distance import *
from sampan.nn.layer.layers import *
from sampan.nn.layer.loss import *
from sampan.nn.layer.norm import *
from sampan.nn.layer.padding import *
from sampan.nn.layer.pooling import *
from sampan.nn.layer.resize import *
from sampan.nn.layer.rnn import *
from sampan.nn.layer.spectral import *
from sampan.nn.layer.transformer import *
from sampan.nn.layer.unrolling import *
from sampan.nn.parameter import *

_RARE = {
    "decode": "BeamSearchDecoder dynamic_decode",
    "layer.fractional_pooling": "FractionalMaxPool2D FractionalMaxPool3D",
    "layer.many_classes": "AdaptiveLogSoftmaxWithLoss HSigmoidLoss",
    "utils": "spectral_norm",
}
__getattr__, __dir__ = _lazy_names(
    __name__, {name: f"{__name__}.{home}" for home in _RARE for name in _RARE[home].split()}
)
_also_called(f"{__name__}.layer.resize", f"{__name__}.layer.vision")
