import copy

import numpy as np
import pytest

import sampan as paddle
from sampan import nn, static
from sampan.nn import functional as F

X = np.array([[1, -2], [3, 5], [0, 4]], "float32")


def test_operations_append_operators_under_paddles_names(main):
    x = static.data("x", [None, 2])
    y = (x + 1).sum(axis=1)
    assert not paddle.in_dynamic_mode() and isinstance(y, static.Variable)
    assert (y.shape, y.dtype) == ([-1], paddle.float32)
    add, total = main.global_block().ops
    assert (add.type, total.type) == ("elementwise_add", "reduce_sum")
    assert (add.input_arg_names, total.output_arg_names) == (["x"], [y.name])
    assert f"{y.name}: float32[-1] = reduce_sum(" in str(main)
    assert main.global_block().var(y.name) is y and not main.global_block().has_var("y")


def test_a_variable_has_no_value():
    x = static.data("x", [1])
    for read in (x.numpy, x.__bool__, x.item):
        with pytest.raises(RuntimeError, match="'x' has no value in static mode"):
            read()


def test_a_variable_of_another_program_is_refused():
    x = static.data("x", [1])
    with static.program_guard(static.Program()), pytest.raises(ValueError, match="another program"):
        x + 1


def test_create_var_and_desc(main):
    block = main.global_block()
    made = block.create_var(name="v", shape=[None, 3], dtype="int32")
    assert block.create_var(name="v") is made and made.desc.shape() == [-1, 3]
    made.desc.set_persistable(True)
    made.name = "w"
    assert made.persistable and block.var("w") is made
    with pytest.raises(ValueError, match="no variable 'v'"):
        block.var("v")
    with pytest.raises(ValueError, match="exists as int32"):
        block.create_var(name="w", dtype="float32")


def test_parameters_are_shared_by_name(main, started):
    attr = paddle.ParamAttr("shared", nn.initializer.Constant(2.0))
    first, second = nn.Linear(2, 2, attr, False), nn.Linear(2, 2, attr, False)
    y = second(first(static.data("x", [3, 2])))
    assert [p.name for p in main.all_parameters()] == ["shared"]
    twos = np.full((2, 2), 2)
    np.testing.assert_allclose(started().run(feed={"x": X}, fetch_list=[y])[0], X @ twos @ twos)
    with pytest.raises(ValueError, match="cannot be shared"):
        nn.Linear(2, 3, attr)


def test_a_copied_layer_starts_from_the_same_values_under_new_names(started):
    layer = nn.Linear(2, 2)
    twin = copy.deepcopy(layer)
    started()
    assert twin.weight.name != layer.weight.name
    np.testing.assert_array_equal(twin.weight.get_value(), layer.weight.get_value())


def test_a_buffer_keeps_its_value_between_runs(started):
    class Counter(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", paddle.ones([1]) * 10)

        def forward(self):
            self.count = self.count + 1
            return self.count

    count = Counter()()
    executor = started()
    assert [executor.run(fetch_list=[count])[0].item() for _ in range(3)] == [11, 12, 13]


def test_a_view_is_a_value_that_later_writes_leave_alone(started, exec_mode):
    held = static.create_global_var([4], 1.0, "float32", persistable=True)
    before = held.reshape([2, 2])
    paddle.assign(held * 3, held)
    executor = started()
    assert [executor.run(fetch_list=[before])[0][0, 0] for _ in range(3)] == [1, 3, 9]


def test_a_test_clone_infers_and_trains_nothing(main, started, exec_mode):
    x = static.data("x", [None, 2])
    x.stop_gradient = False
    norm = nn.BatchNorm1D(2, momentum=0.5)
    y = F.dropout(F.alpha_dropout(nn.Dropout(0.5)(norm(x))), 0.25, mode="downscale_in_infer")
    paddle.optimizer.SGD(0.0).minimize(y.sum())
    test = main.clone(for_test=True)
    assert not {"dropout", "sgd", "moments"} & {op.type for op in test.global_block().ops}
    with static.program_guard(test):
        (slope,) = static.gradients(y, x)
    executor = started()
    executor.run(main, {"x": X})
    mean, deviation = X.mean(0) / 2, np.sqrt((1 + X.var(0)) / 2 + 1e-5)
    for _ in range(2):
        found, gradient = executor.run(test, {"x": X}, [y, slope])
        np.testing.assert_allclose(found, 0.75 * (X - mean) / deviation, rtol=1e-5)
        np.testing.assert_allclose(gradient, np.tile(0.75 / deviation, (3, 1)), rtol=1e-5)


def test_a_clone_grows_apart_from_its_original(main, started):
    weight = static.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(3))
    loss = (weight * weight).sum()
    twin = main.clone()
    paddle.optimizer.SGD(0.25).minimize(twin.global_block().var(loss.name))
    executor = started()
    losses = [executor.run(p, fetch_list=[loss])[0].item() for p in (main, main, twin, main)]
    assert losses == [9, 9, 9, 2.25]


def test_state_dicts_move_values_between_scopes(main, started, tmp_path):
    layer = nn.Linear(2, 1)
    paddle.optimizer.Momentum().minimize(layer(static.data("x", [3, 2])).sum())
    started().run(feed={"x": X})
    assert list(main.state_dict("param")) == ["linear_0.w_0", "linear_0.b_0"]
    assert "linear_0.w_0_velocity_0" in main.state_dict("opt")
    paddle.save(main.state_dict(), str(tmp_path / "state"))
    weight = np.array(layer.weight.get_value())
    with static.scope_guard(static.Scope()):
        started()
        main.set_state_dict(paddle.load(str(tmp_path / "state")))
        np.testing.assert_array_equal(layer.weight.get_value(), weight)
        with pytest.warns(UserWarning, match="skipped 'linear_0.b_0'"):
            main.set_state_dict({"linear_0.b_0": np.zeros(5)})


def test_a_layer_loads_its_state_into_the_scope(main, started):
    layer = nn.Linear(2, 1)
    started()
    layer.set_state_dict({"weight": X[:2, :1], "bias": X[0, :1]})
    assert not main.global_block().ops
    np.testing.assert_array_equal(layer.weight.get_value(), X[:2, :1])


def test_a_programs_own_seed_decides_its_numbers(main):
    noise, executor, drawn = paddle.rand([8]), static.Executor(), []
    for seed in (5, 5, 6):
        main.random_seed = seed
        drawn.append(executor.run(fetch_list=[noise])[0].tolist())
    assert drawn[0] == drawn[1] != drawn[2]
