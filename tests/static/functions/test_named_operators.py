"""`Block.append_op`, against NumPy."""

import numpy as np
import pytest

import sampan as paddle
from sampan import static
from sampan.base.core import VarDesc

A = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3)).astype("float32")
B, ROW, IDS = A[::-1].copy(), A[:, 0].copy(), np.array([1, 0, 1])
X, XY = {"X": A}, {"X": A, "Y": B}
EXPONENTIALS = np.exp(A) / np.exp(A).sum(0)

ROWS = [
    ("elementwise_sub", {"X": A, "Y": ROW}, {"axis": 0}, A - ROW[:, None]),
    ("elementwise_div", XY, {"use_onednn": True}, A / B),
    ("less_than", XY, {}, A < B),
    ("reduce_min", X, {"axis": 1, "keepdim": True}, A.min(0)),
    ("reduce_sum", X, {"dim": [1], "keep_dim": True}, A.sum(1, keepdims=True)),
    ("reduce_mean", X, {"reduce_all": True}, A.mean()),
    ("arg_max", X, {"axis": 1}, A.argmax(1)),
    ("arg_min", X, {"flatten": True}, A.argmin()),
    ("cast", X, {"out_dtype": VarDesc.VarType.FP64}, A.astype("float64")),
    ("cast", X, {"in_dtype": 5, "out_dtype": 2}, A.astype("int32")),
    ("clip", X, {"min": 0.3, "max": 0.5}, A.clip(0.3, 0.5)),
    ("concat", {"X": [A, B]}, {"axis": 1}, np.hstack([A, B])),
    ("elu", {"X": -A}, {"alpha": 2.0}, 2 * np.expm1(-A)),
    ("expand_v2", {"X": ROW}, {"shape": [3, -1]}, np.tile(ROW, (3, 1))),
    ("fill_any_like", X, {"value": 2}, A * 0 + 2),
    ("fill_constant", {}, {"shape": [2], "value": 3, "dtype": 3}, np.array([3, 3])),
    ("fill_zeros_like", X, {}, A * 0),
    ("flatten_contiguous_range", X, {"start_axis": 0}, A.ravel()),
    ("gather", {"X": A, "Index": IDS}, {}, A[IDS]),
    ("gaussian_random", {}, {"shape": [2], "mean": 4.0, "std": 0.0}, ROW * 0 + 4),
    ("gelu", {"X": A + 9}, {}, A + 9),
    ("increment", {"X": ROW[:1]}, {"step": 2.0}, ROW[:1] + 2),
    ("leaky_relu", {"X": -A}, {}, -0.02 * A),
    ("log_softmax", X, {"axis": 0}, np.log(EXPONENTIALS)),
    ("lookup_table_v2", {"W": A, "Ids": IDS}, {}, A[IDS]),
    ("matmul", XY, {"transpose_Y": True, "alpha": 2.0}, 2 * A @ B.T),
    ("matmul_v2", XY, {"trans_x": True}, A.T @ B),
    ("mul", {"X": A[:, None], "Y": B.T}, {}, A @ B.T),
    ("pow", X, {"factor": 3.0}, A**3),
    ("relu", {"X": A - 0.5}, {}, np.maximum(A - 0.5, 0)),
    ("reshape2", X, {"shape": [3, -1]}, A.reshape(3, 2)),
    ("reshape2", {"X": A, "Shape": np.array([3, 2])}, {}, A.reshape(3, 2)),
    ("scale", X, {"scale": 2.0, "bias": 1.0, "bias_after_scale": False}, 2 * A + 2),
    ("sgd", {"Param": A, "Grad": B, "LearningRate": ROW[:1]}, {}, A - ROW[0] * B),
    ("shape", {"Input": A}, {}, np.array([2, 3], "int32")),
    (
        "slice",
        {"Input": A},
        {"axes": [1], "starts": [1], "ends": [2], "decrease_axis": [1]},
        A[:, 1],
    ),
    ("softmax", X, {"axis": 0}, EXPONENTIALS),
    ("softplus", X, {}, np.log1p(np.exp(A))),
    ("split", X, {"sections": [1, 2], "axis": 1}, [A[:, :1], A[:, 1:]]),
    ("squeeze2", {"X": A[None]}, {"axes": [0]}, A),
    ("stack", {"X": [A, B]}, {}, np.stack([A, B])),
    ("sum", {"X": [A, B, B]}, {}, A + 2 * B),
    ("tanh", X, {}, np.tanh(A)),
    ("top_k_v2", X, {}, [A.max(1, keepdims=True), A.argmax(1, keepdims=True)]),
    ("transpose2", X, {"axis": [1, 0]}, A.T),
    ("uniform_random", {}, {"shape": [2], "min": 4.0, "max": 4.0}, ROW * 0 + 4),
    ("unsqueeze2", X, {"axes": [1]}, A[:, None]),
    ("where", {"Condition": A < B, **XY}, {}, np.minimum(A, B)),
]


@pytest.fixture
def block(run):
    return static.default_main_program().global_block()


@pytest.mark.parametrize(("kind", "inputs", "attrs", "right"), ROWS, ids=[row[0] for row in ROWS])
def test_one_operator_computes_what_its_name_says(run, block, kind, inputs, attrs, right):
    right = right if isinstance(right, list) else [right]
    inputs = paddle.utils.map_structure(paddle.to_tensor, inputs)
    outs, before = [block.create_var() for _ in right], len(block.ops)
    slots = {"sgd": ["ParamOut"], "stack": ["Y"], "top_k_v2": ["Out", "Indices"]}.get(kind, ["Out"])
    outputs = dict(zip(slots, outs, strict=True)) if slots[1:] else {slots[0]: outs}
    operator = block.append_op(type=kind, inputs=inputs, outputs=outputs, attrs=attrs)
    assert block.ops[before:] == [operator] and operator.type == kind
    for found, expected in zip(run(outs), right, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, strict=True)


def test_gradients_flow_through_an_operator_that_writes_its_input(run, block, exec_mode):
    x = static.data("x", [None, 3])
    x.stop_gradient = False
    y = x * 2
    block.append_op("square", {"X": y.name}, {"Out": [y.name]})
    np.testing.assert_allclose(run(static.gradients(y.sum(), x), x=A)[0], 8 * A, rtol=1e-6)


def test_mistakes_are_named(block):
    x, out = static.data("x", [2]), {"Out": block.create_var()}
    with pytest.raises(NotImplementedError, match="'warpctc'"):
        block.append_op("warpctc", {"X": x}, out)
    with pytest.raises(ValueError, match="needs the input 'Y'"):
        block.append_op("elementwise_add", {"X": x}, out)
    with pytest.raises(NotImplementedError, match="relu with the input Min"):
        block.append_op("relu", {"X": x, "Min": x}, out)
    with pytest.raises(ValueError, match="no variable 'z'"):
        block.append_op("relu", {"X": "z"}, out)
