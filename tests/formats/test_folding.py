"""Folding must leave fewer operators, and the same numbers."""

import itertools
from collections import Counter

import numpy as np
import pytest

import sampan as paddle
from sampan import inference
from sampan.engine import settings
from sampan.formats.folding import fold
from sampan.formats.model import Body, Model, Op, Value, Weight, declared
from sampan.nn import functional as F

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2, 4, 4, 4), "float32")


def w(*shape):
    return paddle.to_tensor(RNG.uniform(0.5, 1.5, shape).astype("float32"))


FULL, POINT, DEPTH, MATRIX, COLUMN = (
    w(4, 4, 3, 3),
    w(4, 4, 1, 1),
    w(4, 1, 3, 3),
    w(4, 4),
    w(4, 1, 1),
)
B, STATISTICS = w(4), [w(4) for _ in range(4)]
GROUPED = w(4, 2, 2, 2)


def norm(x, **options):
    return F.batch_norm(x, *STATISTICS, **options)


def twice(x):
    y = F.conv2d(x, FULL)
    return norm(y) + y


ROWS = {
    "norm_after": (lambda x: norm(F.conv2d(x, FULL, B) * 2) - 1, "conv2d add"),
    "transposed": (lambda x: norm(F.conv2d_transpose(x, FULL, B)), "conv2d_transpose add"),
    "grouped_transposed": (
        lambda x: F.conv2d_transpose(x, GROUPED, groups=2) * COLUMN,
        "conv2d_transpose multiply",
    ),
    "scale_before": (lambda x: F.conv2d(F.relu(x) * 3 + 1, POINT, B), "relu conv2d add"),
    "shift_before_padding": (
        lambda x: F.conv2d(x * 3 + 1, DEPTH, padding=1, groups=4),
        "multiply add depthwise_conv2d",
    ),
    "along_the_width": (lambda x: F.conv2d(x, POINT) * B, "conv2d multiply"),
    "read_twice": (twice, "conv2d multiply add add"),
    "one_weight_twice": (lambda x: F.conv2d(F.conv2d(x, POINT) * 2, POINT), "conv2d conv2d"),
    "linear": (lambda x: (1 - F.linear(x / 2 - 1, MATRIX, B)) / B, "matmul add"),
    "rows_of_a_product": (lambda x: x @ MATRIX * COLUMN, "matmul multiply"),
    "transposed_matrix": (
        lambda x: paddle.matmul(x + 1, MATRIX, transpose_y=True) * B,
        "matmul add",
    ),
    "constants": (lambda x: x @ (MATRIX.exp().T + paddle.eye(4)), "matmul"),
    "by_zero": (lambda x: F.conv2d(x, POINT) / (B * 0), "conv2d divide"),
    "broadcast_by_ones": (lambda x: x[..., :1] * paddle.ones([4]), "slice multiply"),
}


@pytest.mark.parametrize("name", ROWS)
def test_folding(name, tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "exec_mode", "reference")
    function, left = ROWS[name]
    paddle.jit.save(function, tmp_path / "model", [paddle.static.InputSpec([None, 4, 4, 4])])
    predictor, x = inference.create_predictor(inference.Config(tmp_path)), paddle.to_tensor(X)
    np.testing.assert_allclose(predictor.run([x])[0].numpy(), function(x).numpy(), 1e-5, 2e-5)
    assert Counter(step.operator.type for step in predictor._routine.steps) == Counter(left.split())


def test_a_constant_that_is_larger_than_declared_is_not_computed():
    result = Value(declared([1], paddle.float32))
    full = Op("full", {"shape": [1 << 24], "value": 0.5, "dtype": paddle.float32}, [result])
    fold(model := Model(Body([], [full], [result])))
    assert [op.kind for op in model.body.ops] == ["full"] and not model.weights


def test_a_chain_of_constants_cannot_double_for_ever():
    values = [Value(declared([1 << n], paddle.float32)) for n in range(27)]
    ops = [Op("concat", {"x": [x, x], "axis": 0}, [y]) for x, y in itertools.pairwise(values)]
    weights = {values[0]: Weight(array=np.ones(1, "float32"))}
    fold(model := Model(Body([], ops, values[-1:]), weights=weights))
    (weight,) = model.weights.values()
    assert 1 << 16 < weight.array.size <= 1 << 22
