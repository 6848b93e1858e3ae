"""`paddle.save` and `load` in static mode, and runs of a part of a program."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sampan as paddle
from sampan import static

X = np.array([[1.0, 2.0, 3.0], [0.5, 0.25, 4.0]], "float32")


def test_training_goes_on_from_saved_state_dicts(run, tmp_path):
    layer, path = paddle.nn.Linear(3, 1), str(tmp_path / "state")
    loss = layer(static.data("x", [None, 3])).square().mean()
    rate = paddle.optimizer.lr.StepDecay(0.1, 1, 0.5)
    optimizer = paddle.optimizer.Adam(rate)
    optimizer.minimize(loss)

    def train():
        return [(run(loss, x=X)[0], rate.step())[0] for _ in range(3)]

    train()
    paddle.save([layer.state_dict(), optimizer.state_dict(), layer.bias], path)
    expected, (weights, moments, bias) = train(), paddle.load(path)
    layer.set_state_dict(weights)
    optimizer.set_state_dict(moments)
    assert_allclose(np.array(layer.bias.get_value()), bias.numpy())
    assert train() == expected
    with pytest.raises(RuntimeError, match="no value"):
        paddle.save(loss, path)


def test_a_saved_program_runs_on_the_values_in_the_scope(run, tmp_path):
    hidden = paddle.nn.functional.dropout(static.nn.fc(static.data("x", [None, 3]), 2))
    y, path, main = hidden.tanh(), str(tmp_path / "program"), static.default_main_program()
    with pytest.raises(NotImplementedError, match="for_test"):
        paddle.save(main, path)
    main.set_is_test_attr()
    paddle.save(main, path)
    loaded = paddle.load(path)
    assert loaded.get_all_parameter_values().keys() == main.get_all_parameter_values().keys()
    assert_allclose(run(y, x=X), static.Executor().run(loaded, {"x": X}, [y.name]), 1e-6)


def test_use_prune_runs_the_fetched_updates_only(run):
    a, b = (static.create_parameter([1], "float32", is_bias=True) for _ in range(2))
    first, _ = (paddle.optimizer.SGD(1.0).minimize(-w.sum()) for w in (a, b))
    calls = paddle.increment(static.create_global_var([1], 0, "int64", True))
    run([])
    executor = static.Executor()
    for fetches, expected in (([first], [2, 1, 1]), ([], [3, 2, 1]), ([calls, first], [4, 2, 2])):
        executor.run(fetch_list=fetches, use_prune=True)
        assert [np.array(x.get_value()).item() for x in (a, b, calls)] == expected


def test_a_program_is_drawn_with_its_names_as_text(run, tmp_path):
    y, strategy = static.data('a"b', [1]).exp(), static.BuildStrategy()
    strategy.debug_graphviz_path = str(tmp_path / "graph")
    compiled = static.CompiledProgram(static.default_main_program(), strategy)
    static.Executor().run(compiled, {'a"b': [0.0]}, y)
    drawing = (tmp_path / "graph").read_text()
    assert r'input_0 [label="a\"b"]' in drawing and "input_0 -> op_0" in drawing
