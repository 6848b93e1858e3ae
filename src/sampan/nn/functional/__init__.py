"""The layers as functions of their inputs and weights."""

from sampan.lazy import also_called as _also_called
from sampan.lazy import lazy_names as _lazy_names
from sampan.nn.functional.activation import *
from sampan.nn.functional.adaptive_pooling import *
from sampan.nn.functional.attention import *
from sampan.nn.functional.common import *
from sampan.nn.functional.conv import *
from sampan.nn.functional.distance import *
from sampan.nn.functional.extension import *
from sampan.nn.functional.input import *
from sampan.nn.functional.loss import *
from sampan.nn.functional.margin_loss import *
from sampan.nn.functional.norm import *
from sampan.nn.functional.padding import *
from sampan.nn.functional.pooling import *
from sampan.nn.functional.regression_loss import *
from sampan.nn.functional.resize import *
from sampan.nn.functional.sequence_loss import *
from sampan.nn.functional.warping import *

_RARE = {
    "experts": "moe_permute moe_unpermute",
    "flash_attention": """flash_attention_v3_varlen flash_attn_qkvpacked flashmask_attention
        flash_attn_varlen_qkvpacked sdp_kernel sparse_attention""",
    "fractional_pooling": "fractional_max_pool2d fractional_max_pool3d",
    "many_classes": """adaptive_log_softmax_with_loss class_center_sample hsigmoid_loss
        margin_cross_entropy""",
}
__getattr__, __dir__ = _lazy_names(
    __name__, {name: f"{__name__}.{home}" for home in _RARE for name in _RARE[home].split()}
)
_also_called(__name__, f"{__name__}.vision")
