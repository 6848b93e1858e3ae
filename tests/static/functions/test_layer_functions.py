"""`static.nn`'s layers, and the older names around programs."""

import numpy as np
import pytest

import sampan as paddle
from sampan import base, static
from sampan.nn import functional as F
from sampan.static import nn

IMAGES = np.random.default_rng(0).standard_normal((2, 4, 5, 5), "float32")
ATTR = paddle.ParamAttr()

# The call, its parameters' shapes by name, and the same in terms of those parameters.
LAYERS = [
    (
        lambda x: nn.fc(x, 3, activation="relu"),
        {"fc_0.w_0": [100, 3], "fc_0.b_0": [3]},
        lambda x, w, b: F.relu(x.flatten(1) @ w + b),
    ),
    (
        lambda x: nn.fc([x, -x], 3, -1, bias_attr=False, name="a"),
        {"a.w_0": [5, 3], "a.w_1": [5, 3]},
        lambda x, v, w: x @ (v - w),
    ),
    (
        lambda x: nn.conv2d(x, 6, 3, padding=1, groups=2, act="tanh"),
        {"conv2d_0.w_0": [6, 2, 3, 3], "conv2d_0.b_0": [6]},
        lambda x, w, b: F.conv2d(x, w, b, padding=1, groups=2).tanh(),
    ),
    (
        lambda x: nn.conv3d(x[:, None], 2, 2, 2, bias_attr=False),
        {"conv3d_0.w_0": [2, 1, 2, 2, 2]},
        lambda x, w: F.conv3d(x[:, None], w, stride=2),
    ),
    (
        lambda x: nn.conv2d_transpose(x, 2, output_size=9, stride=2, padding=1),
        {"conv2d_transpose_0.w_0": [4, 2, 3, 3], "conv2d_transpose_0.b_0": [2]},
        lambda x, w, b: F.conv2d_transpose(x, w, b, 2, 1),
    ),
    (
        nn.batch_norm,
        {f"batch_norm_0.{name}": [4] for name in ("w_0", "b_0", "w_1", "w_2")},
        lambda x, *_: paddle.nn.BatchNorm2D(4)(x),
    ),
    (
        lambda x: nn.layer_norm(x, shift=False, begin_norm_axis=2),
        {"layer_norm_0.w_0": [25]},
        lambda x, w: F.layer_norm(x, [5, 5]),
    ),
    (
        lambda x: nn.group_norm(x, 2, param_attr=ATTR),
        {"group_norm_0.w_0": [4]},
        lambda x, w: F.group_norm(x, 2),
    ),
    (nn.instance_norm, {}, F.instance_norm),
    (
        lambda x: nn.prelu(x, "channel"),
        {"prelu_0.w_0": [1, 4, 1, 1]},
        lambda x, w: F.leaky_relu(x, 0.25),
    ),
    (
        lambda x: nn.prelu(x, "element"),
        {"prelu_0.w_0": [1, 4, 5, 5]},
        lambda x, w: F.leaky_relu(x, 0.25),
    ),
    (
        lambda x: nn.embedding((x > 0).astype("int64"), [2, 3], padding_idx=0),
        {"embedding_0.w_0": [2, 3]},
        lambda x, w: (x > 0).astype("float32")[..., None] * w[1],
    ),
    (
        lambda x: nn.bilinear_tensor_product(x[:, 0, 0], x[:, :, 1, 1], 2),
        {"bilinear_tensor_product_0.w_0": [2, 5, 4], "bilinear_tensor_product_0.b_0": [1, 2]},
        lambda x, w, b: paddle.einsum("ni,kij,nj->nk", x[:, 0, 0], w, x[:, :, 1, 1]),
    ),
]


@pytest.mark.parametrize(("layer", "shapes", "right"), LAYERS)
def test_parameters_and_values(run, layer, shapes, right):
    with base.unique_name.guard():
        y = layer(static.data("x", [None, 4, 5, 5]))
    parameters = static.default_main_program().all_parameters()
    assert {p.name: p.shape for p in parameters} == shapes
    found, *values = run([y, *parameters], x=IMAGES)
    with base.dygraph.guard():
        expected = right(*map(paddle.to_tensor, (IMAGES, *values))).numpy()
    np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


def test_a_weight_needs_known_extents(run):
    with pytest.raises(ValueError, match=r"fc: the shape \[-1, -1\]"):
        nn.fc(static.data("x", [None, None]), 2)


def test_guards_restore_the_mode():
    assert base.dygraph.base.switch_to_static_graph(paddle.in_dynamic_mode)() is False
    with paddle.pir_utils.OldIrGuard():
        with base.dygraph.guard():
            assert paddle.ones([1], base.core.VarDesc.VarType.INT32).numpy().dtype == "int32"
        assert not base.framework.in_dygraph_mode()
    assert paddle.in_dynamic_mode()


def test_every_older_name_resolves():
    for module in (base, base.core, base.framework, static):
        assert all(hasattr(module, name) for name in dir(module))
    assert (base.Program, base.core.Scope) == (static.Program, static.Scope)
    assert static.cpu_places(2) == [base.CPUPlace()] * 2


def test_a_build_strategy_refuses_what_it_cannot_do():
    strategy = static.BuildStrategy()
    strategy.fuse_all_optimizer_ops = True
    assert strategy.fuse_all_optimizer_ops
    with pytest.raises(AttributeError, match="fuse_everything"):
        strategy.fuse_everything = True
    strategy.sync_batch_norm, strategy.num_trainers = True, 2
    with pytest.raises(NotImplementedError, match="sync_batch_norm"):
        static.Executor().run(static.CompiledProgram(static.Program(), strategy))


def test_flags_come_from_the_environment_until_they_are_set(monkeypatch):
    name = "FLAGS_fraction_of_gpu_memory_to_use"
    monkeypatch.setattr("sampan.framework.flags._chosen", {})
    monkeypatch.setenv(name, "0.5")
    assert paddle.get_flags(name) == {name: 0.5}
    paddle.set_flags({name: 0.25})
    assert paddle.get_flags([name]) == {name: 0.25}
    with pytest.raises(ValueError, match="takes a float"):
        paddle.set_flags({name: "half"})


def test_a_check_that_the_environment_asks_for_is_said_to_be_missing(run_code):
    code = "import paddle; print(paddle.get_flags('FLAGS_check_nan_inf'))"
    done = run_code(code, FLAGS_check_nan_inf="1")
    assert "FLAGS_check_nan_inf=1 in the environment has no effect" in done.stderr
    assert "False" in done.stdout
