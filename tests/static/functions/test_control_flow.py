"""Branches, loops and calls into Python, in programs and in dynamic mode."""

import numpy as np
import pytest

import sampan as paddle
from sampan import static
from sampan.static import nn

X = np.array([[1.0, -2.0, 3.0], [0.5, 0.25, -1.0]], "float32")


def flag(name="p"):
    return static.data(name, [], "bool")


def rows():
    x = static.data("x", [None, 3])
    x.stop_gradient = False
    return x


def test_cond_chooses_nested_results_and_their_gradients(run, exec_mode):
    x = rows()
    out = nn.cond(flag(), lambda: {"a": x * x, "b": (1, None)}, lambda: {"a": -x, "b": (2, None)})
    assert out["b"][1] is None
    (slope,) = static.gradients(out["a"].sum(), x)
    (curve,) = static.gradients(slope.sum(), x)
    for p, right in ((True, (X * X, 1, 2 * X, 2)), (False, (-X, 2, -1, 0))):
        found = run([out["a"], out["b"][0], slope, curve], x=X, p=np.array(p))
        for value, expected in zip(found, right, strict=True):
            np.testing.assert_allclose(value, expected)


def test_only_the_chosen_branch_writes_to_outer_variables(run, exec_mode):
    x, calls = rows(), static.create_global_var([1], 0, "int64", persistable=True)
    y = x * 2

    def change():
        paddle.increment(calls)
        paddle.assign(y * y, y)

    assert nn.cond(flag(), change) is None
    (slope,) = static.gradients(y.sum(), x)
    for p, right in (
        (True, (4 * X * X, 8 * X, 1)),
        (False, (2 * X, 2, 1)),
        (True, (4 * X * X, 8 * X, 2)),
    ):
        found = run([y, slope, calls], x=X, p=np.array(p))
        for value, expected in zip(found, right, strict=True):
            np.testing.assert_allclose(value, expected)


def test_parameters_made_in_a_branch_are_trained(run):
    x = rows()
    loss = nn.cond(flag(), lambda: nn.batch_norm(nn.fc(x, 2)) - 1, lambda: x[:, :2]).square().mean()
    paddle.optimizer.SGD(0.2).minimize(loss)
    losses = [run([loss], x=X, p=np.array(True))[0] for _ in range(20)]
    assert losses[-1] < losses[0] / 10


def power(x, n):
    def body(i, y):
        odd = nn.cond(i % 2 == 1, lambda: y * 2, lambda: y)
        return paddle.increment(i), odd * x

    return nn.while_loop(
        lambda i, y: i < n, body, [paddle.zeros([], "int64"), paddle.ones_like(x)]
    )[1]


def test_a_loop_runs_as_often_as_each_feed_says(run, exec_mode):
    x = rows()
    y = power(x, static.data("n", [], "int64"))
    (slope,) = static.gradients(y.sum(), x)
    for n in (3, 0, 4):
        value, gradient = run([y, slope], x=X, n=np.array(n))
        np.testing.assert_allclose(value, 2 ** (n // 2) * X**n, rtol=1e-6)
        np.testing.assert_allclose(gradient, 2 ** (n // 2) * n * X ** (n - 1), rtol=1e-6)


def test_the_same_loop_in_dynamic_mode():
    np.testing.assert_allclose(power(paddle.to_tensor(X), 3).numpy(), 2 * X**3)


def test_a_loop_variable_may_grow(run):
    x, total = static.data("x", [2, 3]), paddle.zeros([], "int64")

    def body(y):
        total.add_(paddle.numel(y))
        return paddle.concat([y, x])

    (y,) = nn.while_loop(lambda y: paddle.shape(y)[0] < 6, body, [x])
    assert y.shape == [-1, 3]
    value, counted = run([y, total], x=X)
    np.testing.assert_array_equal(value, np.tile(X, (3, 1)))
    assert counted == 6 + 12


def test_a_loops_gradient_sees_the_random_numbers_of_each_round(run, exec_mode):
    x = rows()
    _, y = nn.while_loop(
        lambda i, y: i < 3, lambda i, y: (i + 1, paddle.nn.functional.dropout(y, 0.5)), [0, x]
    )
    value, slope = run([y, *static.gradients(y.sum(), x)], x=np.ones((500, 3), "float32"))
    np.testing.assert_array_equal(value, slope)
    assert 0.08 < (value != 0).mean() < 0.17


def choices(i):
    number = [lambda n=n: paddle.full([1], n) for n in range(3)]
    return [
        nn.case([(i < 1, number[0]), (i < 5, number[1])], number[2]),
        nn.case([(i < 1, number[0]), (i < 0, number[1])]),
        nn.switch_case(i, {4: number[1], 0: number[0]}, number[2]),
        nn.switch_case(i, number),
    ]


@pytest.mark.parametrize(("i", "right"), [(0, [0, 0, 0, 0]), (4, [1, 1, 1, 2]), (9, [2, 1, 2, 2])])
def test_case_and_switch_case(run, i, right):
    assert [
        x.item() for x in run(choices(static.data("i", [1], "int64")), i=np.array([i]))
    ] == right
    with paddle.base.dygraph.guard():
        assert [x.item() for x in choices(paddle.to_tensor([i]))] == right


def test_mistakes_are_named(run):
    x, p = rows(), flag()
    for error, words, mistake in [
        (ValueError, "structure", lambda: nn.cond(p, lambda: x, lambda: (x, x))),
        (ValueError, "structure", lambda: nn.cond(p, lambda: x)),
        (ValueError, "dtype", lambda: nn.cond(p, lambda: x, lambda: x > 0)),
        (TypeError, "one element", lambda: nn.cond(x > 0, lambda: x, lambda: x)),
        (TypeError, "callable", lambda: nn.cond(p, 3)),
        (ValueError, "structure", lambda: nn.while_loop(lambda y: p, lambda y: (y, y), [x])),
        (TypeError, "bool", lambda: nn.while_loop(lambda y: y.sum(), lambda y: y, [x])),
        (ValueError, "two branches", lambda: nn.switch_case(p.astype("int32"), [(1, min)] * 2)),
    ]:
        with pytest.raises(error, match=words):
            mistake()


def test_py_func_and_its_gradient(run, exec_mode):
    x, seen = rows(), []
    y = static.default_main_program().current_block().create_var("y", [-1, 3], "float32")
    static.py_func(np.tanh, x, y, lambda y, g: np.array(g) * (1 - np.array(y) ** 2), x)
    static.py_func(lambda value: seen.append(np.array(value).shape), y, None)
    fetches = [y, *static.gradients((y * 3).sum(), x)]
    for feed in (X, X[:1]):
        value, slope = run(fetches, x=feed)
        np.testing.assert_allclose(value, np.tanh(feed), rtol=1e-6)
        np.testing.assert_allclose(slope, 3 / np.cosh(feed) ** 2, rtol=1e-4)
    assert seen == [(2, 3), (1, 3)]


def test_py_func_checks_what_it_is_given(run):
    y = static.default_main_program().current_block().create_var("y", [2], "float32")
    static.py_func(lambda: np.zeros(3), None, y)
    with pytest.raises(ValueError, match=r"shape \[3\]"):
        run([y])


def test_print_shows_values_and_gradients_as_often_as_asked(run, capsys):
    x = rows()
    fetches = static.gradients((static.Print(x, 2, "look", summarize=2) * 5).sum(), x)
    for _ in range(3):
        run(fetches, x=X)
    printed = capsys.readouterr().out
    assert (printed.count("data: [1.0 -2.0]"), printed.count("data: [5.0 5.0]")) == (2, 2)
    assert "Variable: x@GRAD\n  - message: look" in printed


def test_blocks_write_values_of_other_shapes_to_outer_variables(run):
    x, chosen, grown = rows(), paddle.zeros([1, 3]), paddle.ones([1])
    nn.cond(flag(), lambda: paddle.assign(x * 2, chosen), lambda: chosen)

    def body(i, total):
        total = total + grown.mean()
        paddle.assign(paddle.concat([grown, grown * 3]), grown)
        return i + 1, total

    _, total = nn.while_loop(lambda i, _: i < 3, body, [paddle.zeros([]), paddle.zeros([])])
    (slope,) = static.gradients(chosen.sum(), x)
    found = run([chosen, slope, grown, total], x=X, p=True)
    assert [v.tolist() for v in found[:2]] == [(2 * X).tolist(), [[2] * 3] * 2]
    assert found[2].shape == (8,) and found[3] == 1 + 2 + 4
    assert run([chosen], x=X, p=False)[0].tolist() == [[0] * 3]
    with pytest.raises(ValueError, match="cannot become"):
        nn.cond(flag("q"), lambda: paddle.assign(x.sum(), chosen), lambda: chosen)


def test_a_traced_function_assigns_an_unknown_extent_to_a_buffer():
    layer = paddle.nn.Layer()
    layer.register_buffer("total", paddle.zeros([3]))

    @paddle.jit.to_static(input_spec=[static.InputSpec([None])], full_graph=True)
    def gather(x):
        return paddle.assign(x + layer.total.sum(), layer.total) * 1

    assert [gather(paddle.ones([3])).tolist()[0] for _ in range(3)] == [1, 4, 13]
    assert layer.total.tolist() == [13] * 3
