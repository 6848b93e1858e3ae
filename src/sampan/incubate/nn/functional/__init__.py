"""Paddle's hand-fused functions. Here they are compositions, which the compiler fuses."""

from sampan._stand_ins import stand_in as _stand_in
from sampan.incubate.nn.functional.fused_matmul_bias import *
from sampan.incubate.nn.functional.fused_transformer import *
from sampan.incubate.nn.functional.norms import *
from sampan.incubate.nn.functional.rotary import *
from sampan.nn.functional import swiglu

# Kernels of inference servers, with their own cache layouts.
block_multihead_attention = _stand_in(__name__, "block_multihead_attention")
fused_multi_transformer = _stand_in(__name__, "fused_multi_transformer")
masked_multihead_attention = _stand_in(__name__, "masked_multihead_attention")
variable_length_memory_efficient_attention = _stand_in(
    __name__, "variable_length_memory_efficient_attention"
)
