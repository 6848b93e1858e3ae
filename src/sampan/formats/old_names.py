"""The operators of Paddle 2 that differ from Paddle 3's only in names.

An entry gives the new operator, and then for each of its parameters the old inputs and attributes
that may hold it. The first one present counts, and a number among them is the default. Without an
entry, `padding_idx` is looked for as `PaddingIdx` and as `padding_idx`.
"""

from sampan.formats.operators.networks import CONVOLUTIONS, RESIZINGS, TRANSPOSED_CONVOLUTIONS

BOUNDS = "x=Input starts=StartsTensor|StartsTensorList|starts ends=EndsTensor|EndsTensorList|ends"
SHAPE = "shape=ShapeTensor|ShapeTensorList|shape"
PLACE = """x=Input starts=StartsTensorList|starts ends=EndsTensorList|ends
    steps=StepsTensorList|steps"""
_RESIZING = "data_format=data_layout scale_tensor=Scale scale=scale"
VALUES = "values=values|fp32_values|fp64_values|int32_values|int64_values|bool_values"
ELEMENTWISE = {
    "add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "max": "maximum",
    "min": "minimum", "pow": "elementwise_pow", "mod": "remainder", "floordiv": "floor_divide",
}  # fmt: skip
RENAMED = {
    **{f"elementwise_{old}": new for old, new in ELEMENTWISE.items()},
    **{
        f"reduce_{name}": f"{name} axis=dim|0 keepdim=keep_dim dtype=out_dtype"
        for name in ("all", "amax", "amin", "any", "max", "mean", "min", "prod", "sum")
    },
    **{name: f"{name} x=Input" for name in f"{CONVOLUTIONS} {TRANSPOSED_CONVOLUTIONS}".split()},
    **{
        f"{mode}_interp{v}": f"{mode}_interp {_RESIZING}" for mode in RESIZINGS for v in ("", "_v2")
    },
    **{f"{name}_v2": name for name in ("isfinite", "isinf", "isnan")},
    **{
        name: f"{name} data_format=data_layout"
        for name in ("batch_norm", "group_norm", "sync_batch_norm")
    },
    **{
        name: f"{name} kernel_size=ksize"
        for name in ("pool2d", "pool3d", "max_pool2d_with_index", "max_pool3d_with_index")
    },
    "affine_grid": "affine_grid output_shape=OutputShape|output_shape",
    "arg_max": "argmax axis=axis|-1",
    "arg_min": "argmin axis=axis|-1",
    "assign_value": f"assign_value {VALUES}",
    "brelu": "hardtanh",
    "cast": "cast dtype=out_dtype",
    "concat": "concat axis=AxisTensor|axis|0",
    "cross": "cross axis=dim",
    "cumsum": "cumsum axis=axis|-1",
    "deformable_conv": "deformable_conv x=Input",
    "deformable_conv_v1": "deformable_conv x=Input",
    "dropout": "dropout seed_tensor=Seed p=dropout_prob mode=dropout_implementation",
    "einsum": "einsum x=Operands",
    "expand": "tile repeat_times=ExpandTimes|expand_times_tensor|expand_times",
    "expand_as_v2": "expand_as",
    "expand_v2": "expand shape=Shape|expand_shapes_tensor|shape",
    "eye": "eye rows=num_rows columns=num_columns",
    "fill_any_like": "full_like value=value|0",
    "fill_constant_batch_size_like": "full_batch_size_like x=Input",
    "flatten_contiguous_range": "flatten",
    "generate_proposals_v2": """generate_proposals pre_nms_top_n=pre_nms_topN
        post_nms_top_n=post_nms_topN""",
    "gaussian_random": f"gaussian {SHAPE} dtype=dtype|5",
    "gather": "gather axis=Axis|axis|0",
    "grid_sampler": "grid_sample",
    "hard_shrink": "hardshrink",
    "hard_sigmoid": "hardsigmoid",
    "hard_swish": "hardswish",
    "increment": "increment value=step",
    "index_select": "index_select axis=dim",
    "leaky_relu": "leaky_relu negative_slope=alpha",
    "linspace": "linspace number=Num",
    "lod_array_length": "array_length array=X",
    "lookup_table_v2": "embedding x=Ids weight=W",
    "matmul_v2": "matmul transpose_x=trans_x transpose_y=trans_y",
    "matrix_nms": "matrix_nms bboxes=BBoxes",
    "mean": "mean_all",
    **{f"multiclass_nms{v}": "multiclass_nms3 bboxes=BBoxes" for v in ("2", "3")},
    "nms": "nms x=Boxes threshold=iou_threshold",
    "one_hot_v2": "one_hot num_classes=depth_tensor|depth",
    "pad3d": "pad3d pad_value=value",
    "pow": "pow y=factor",
    "put_along_axis": """put_along_axis x=Input indices=Index values=Value
        include_self=Include_self""",
    "randint": f"randint {SHAPE}",
    "read_from_array": "array_read array=X",
    "repeat_interleave": "repeat_interleave axis=dim",
    "reshape2": "reshape shape=ShapeTensor|Shape|shape",
    "rnn": "rnn x=Input",
    "roi_align": "roi_align boxes=ROIs boxes_num=RoisNum",
    "roi_pool": "roi_pool boxes=ROIs boxes_num=RoisNum",
    "roll": "roll shifts=ShiftsTensor|shifts",
    "scale": "scale scale=ScaleTensor|scale|1",
    "scatter": "scatter index=Ids",
    "sequence_mask": "sequence_mask max_len=MaxLenTensor|maxlen",
    "shape": "shape x=Input",
    "shuffle_channel": "channel_shuffle groups=group",
    "size": "numel x=Input",
    "slice": f"slice {BOUNDS}",
    "softshrink": "softshrink threshold=lambda",
    "softmax_with_cross_entropy": """cross_entropy_with_softmax input=Logits
        use_softmax=use_softmax|1""",
    "squeeze2": "squeeze axis=axes|[]",
    "sum": "add_n",
    "take_along_axis": "take_along_axis x=Input indices=Index",
    "tensor_array_to_tensor": "array_to_tensor array=X",
    "tile": "tile repeat_times=RepeatTimes|repeat_times_tensor|repeat_times",
    "top_k": "topk k=K|k|1",
    "top_k_v2": "topk k=K|k|1",
    "transpose2": "transpose perm=axis",
    "uniform_random": f"uniform {SHAPE} min=min|-1 max=max|1 dtype=dtype|5",
    "unpool": "unpool padding=paddings",
    "unsqueeze2": "unsqueeze axis=AxesTensor|AxesTensorList|axes",
    "viterbi_decode": "viterbi_decode potentials=Input transition_params=Transition lengths=Length",
    "where_index": "nonzero x=Condition",
}
