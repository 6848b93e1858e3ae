"""Operations and layers as functions, with their old argument names, defaults and shapes."""

from sampan.legacy.fluid._names import LAYER_MODULES as _OLD_MODULES
from sampan.legacy.fluid._names import old_names as _old_names
from sampan.legacy.fluid.layers.activation import *
from sampan.legacy.fluid.layers.arithmetic import *
from sampan.legacy.fluid.layers.arrays import *
from sampan.legacy.fluid.layers.blocks import *
from sampan.legacy.fluid.layers.decays import *
from sampan.legacy.fluid.layers.images import *
from sampan.legacy.fluid.layers.loss import *
from sampan.legacy.fluid.layers.network import *

__getattr__, __dir__ = _old_names(
    __name__,
    {
        # These have kept their arguments.
        "sampan": """abs acos asin atan cast ceil clip concat cos cosh erf exp floor is_empty
            linspace log logical_and logical_not logical_or logical_xor multiplex rank reciprocal
            round rsqrt scatter_nd shard_index sign sin sinh slice sqrt square stanh tan transpose
            triu unbind unstack""",
        "sampan.nn.functional": """dice_loss elu gelu log_loss relu selu sequence_mask sigmoid
            softplus softsign square_error_cost tanh thresholded_relu""",
        "sampan.static": "Print auc py_func",
        "sampan.static.nn": """case cond instance_norm nce prelu spectral_norm switch_case
            while_loop""",
        "sampan.static.nn.control_flow": "Assert",
        "sampan.legacy.fluid.layers.decays": "_decay_step_counter",
        "sampan.legacy.fluid.reader": "create_py_reader_by_data double_buffer py_reader read_file",
        "sampan.tensor": "array_length array_read array_write create_array",
    },
    {
        "LoD sequences are not supported; pad them": """DynamicRNN dynamic_gru dynamic_lstm
            dynamic_lstmp beam_search beam_search_decode crf_decoding im2sequence linear_chain_crf
            lod_append lod_reset sequence_concat sequence_conv sequence_expand sequence_expand_as
            sequence_first_step sequence_last_step sequence_pad sequence_pool sequence_reshape
            sequence_reverse sequence_slice sequence_softmax sequence_unpad""",
        "use cond or while_loop": "IfElse StaticRNN",
    },
    {
        **dict.fromkeys(_OLD_MODULES, __name__),
        "utils": "sampan.utils.layers_utils",
    },
)
