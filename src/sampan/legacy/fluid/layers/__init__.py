"""Operations and layers as functions, with their old argument names, defaults and shapes."""

from sampan.legacy.fluid._names import old_names as _old_names
from sampan.legacy.fluid.layers.activation import *
from sampan.legacy.fluid.layers.arithmetic import *
from sampan.legacy.fluid.layers.arrays import *
from sampan.legacy.fluid.layers.decays import *
from sampan.legacy.fluid.layers.loss import *
from sampan.legacy.fluid.layers.network import *

__getattr__, __dir__ = _old_names(
    __name__,
    {
        # These have kept their arguments.
        "sampan": """abs acos asin atan cast ceil clip concat cos cosh erf exp floor
            gather_nd is_empty log logical_and logical_not logical_or logical_xor reciprocal round
            rsqrt scatter_nd_add sign sin sinh slice sqrt square stack stanh strided_slice
            transpose unstack""",
        "sampan.nn.functional": """elu gelu label_smooth log_loss relu selu sigmoid softplus
            softsign square_error_cost tanh""",
        "sampan.static": "Print auc py_func",
        "sampan.static.nn": "case cond instance_norm prelu switch_case while_loop",
        "sampan.tensor": "array_length array_read array_write create_array",
    },
    {
        "LoD sequences are not supported; pad them": """DynamicRNN dynamic_gru dynamic_lstm
            dynamic_lstmp beam_search beam_search_decode crf_decoding im2sequence linear_chain_crf
            lod_append lod_reset sequence_concat sequence_conv sequence_expand sequence_expand_as
            sequence_first_step sequence_last_step sequence_pad sequence_pool sequence_reshape
            sequence_reverse sequence_slice sequence_softmax sequence_unpad""",
        "blocks are not supported; use cond, case or while_loop": "IfElse StaticRNN Switch While",
        "readers inside a program are not supported; use io.DataLoader.from_generator": """
            create_py_reader_by_data double_buffer py_reader read_file""",
    },
    dict.fromkeys(["control_flow", "nn", "ops", "tensor"], __name__),
)
