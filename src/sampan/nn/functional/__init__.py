"""The layers as functions of their inputs and weights."""

from sampan.lazy import lazy_names as _lazy_names
from sampan.nn.functional.activation import *
from sampan.nn.functional.adaptive_pooling import *
from sampan.nn.functional.attention import *
from sampan.nn.functional.common import *
from sampan.nn.functional.conv import *
from sampan.nn.functional.input import *
from sampan.nn.functional.loss import *
from sampan.nn.functional.margin_loss import *
from sampan.nn.functional.norm import *
from sampan.nn.functional.padding import *
from sampan.nn.functional.pooling import *
from sampan.nn.functional.resize import *
from sampan.nn.functional.warping import *

__getattr__, __dir__ = _lazy_names(__name__, {})
