"""Tensor arrays in programs and under `to_static`, against Python's lists."""

import numpy as np
import pytest

import sampan as paddle
from sampan import static
from sampan.tensor import (
    array_length,
    array_read,
    array_write,
    create_array,
    tensor_array_to_tensor,
)

X = np.arange(6, dtype="float32").reshape(2, 3) / 4


def rows():
    x = static.data("x", [None, 3])
    x.stop_gradient = False
    return x


def index(n):
    return paddle.full([1], n, "int64")


def test_items_of_several_shapes_are_written_replaced_and_read(run):
    x, i = rows(), static.data("i", [1], "int64")
    array = array_write(x, index(0))
    array_write(x[:1] * 2, index(1), array)
    first = array_read(array, index(0))
    array_write(paddle.concat([x, x]) * 3, i, array)
    last = array.pop()
    assert last.shape == [-1, 3]
    (slope,) = static.gradients(first.sum() + last.sum() + array[0].sum(), x)
    fetches = [first, last, array_length(array), slope]
    for position, item, length, right in (
        (0, X[:1] * 2, 1, [[9], [7]]),
        (2, np.tile(X * 3, (2, 1)), 2, 8),
    ):
        found = run(fetches, x=X, i=np.array([position]))
        for value, expected in zip(found, (X, item, [length], right + 0 * X), strict=True):
            np.testing.assert_array_equal(value, expected)
    for beyond in (3, -3):
        with pytest.raises(IndexError):
            run(fetches, x=X, i=np.array([beyond]))


@pytest.mark.parametrize("passed", [False, True])
def test_a_loop_fills_an_array_and_gradients_flow_back(run, passed):
    x, count = rows(), static.data("n", [1], "int64")
    powers = create_array("float32", [x])

    def body(i, *rest):
        array_write(array_read(powers, i - 1) * x, i, powers)
        return i + 1, *rest

    static.nn.while_loop(lambda i, *_: i < count, body, [index(1), *[powers] * passed])
    stacked, _ = tensor_array_to_tensor(powers, axis=1, use_stack=True)
    (slope,) = static.gradients(stacked.sum(), x)
    for n in (1, 3):
        value, gradient = run([stacked, slope], x=X, n=np.array([n]))
        np.testing.assert_allclose(value, np.stack([X ** (k + 1) for k in range(n)], 1))
        np.testing.assert_allclose(gradient, sum((k + 1) * X**k for k in range(n)))


def test_a_loop_reads_the_shapes_that_its_earlier_rounds_wrote(run):
    array = create_array("float32", [static.data("x", [2, 3])])

    def body(i):
        array.append(array[-1].t())
        return i + 1

    static.nn.while_loop(lambda i: i < 2, body, [index(0)])
    np.testing.assert_array_equal(run(array[2], x=X)[0], X)


def test_a_branch_adds_a_number(run):
    x, flag, array = rows(), static.data("flag", [], "bool"), create_array("float32")
    array.append(x.sum())
    static.nn.cond(flag, lambda: array.append(x.square().sum()))
    (slope,) = static.gradients(paddle.stack(array).sum() + array[0], x)
    for taken in (0, 1):
        np.testing.assert_allclose(run(slope, x=X, flag=bool(taken))[0], 2 + taken * 2 * X)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_items_join_along_an_axis_in_which_they_differ(run, axis):
    whole = np.arange(5**3, dtype="float32").reshape(5, 5, 5)
    x = static.data("x", [None, 5, 5])
    parts = [paddle.slice(x, [axis], [start], [stop]) for start, stop in ((0, 2), (2, 3), (3, 5))]
    joined, extents = run(tensor_array_to_tensor(create_array("float32", parts), axis), x=whole)
    np.testing.assert_array_equal(joined, whole)
    np.testing.assert_array_equal(extents, np.array([2, 1, 2], "int32"), strict=True)


def test_misuse_is_an_error(run):
    x = rows()
    with pytest.raises(ValueError, match="before any operator writes"):
        array_read(create_array("float32"), index(0))
    array = create_array("float32", [x, x[:1], paddle.concat([x, x[:1]])])
    with pytest.raises(ValueError, match="number of axes"):
        array.append(x[0])
    with pytest.raises(TypeError, match="float32 tensors"):
        array.append(x.astype("int64"))
    with pytest.raises(ValueError, match=r"differ along axis 0; \[2, 1, 3\]"):
        run(paddle.stack(array), x=X)


def positive_rows(x):
    kept = [x[0] * 0]
    for i in range(paddle.shape(x)[0]):
        if x[i].sum() > 1:
            kept.append(x[i] * len(kept))
    return kept


def test_a_list_that_grows_under_a_tensors_condition_becomes_an_array():
    converted = paddle.jit.to_static(positive_rows, [static.InputSpec([None, 3])], full_graph=True)
    for values in (X, np.tile(X, (2, 1))):
        x = paddle.to_tensor(values, stop_gradient=False)
        expected, found = (paddle.stack(f(x)) for f in (positive_rows, converted))
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(
            *(paddle.grad(y.square().sum(), x) for y in (found, expected))
        )
    assert converted.get_traced_count() == 1


def test_a_list_with_two_names_is_refused():
    def aliased(x):
        kept = other = []
        if x.sum() > 0:
            kept.append(x)
        return other

    with pytest.raises(RuntimeError, match="changes a list"):
        paddle.jit.to_static(aliased, full_graph=True)(paddle.ones([2]))


@pytest.mark.parametrize("join", [paddle.stack, paddle.concat])
def test_a_model_that_grows_a_list_is_saved(tmp_path, join):
    path, x = str(tmp_path / "model"), paddle.to_tensor(np.tile(X, (2, 1)))
    spec = [static.InputSpec([None, 3])]
    paddle.jit.save(paddle.jit.to_static(lambda x: join(positive_rows(x))), path, spec)
    np.testing.assert_array_equal(paddle.jit.load(path)(x), join(positive_rows(x)))
    with pytest.raises(NotImplementedError, match="tensor array"):
        paddle.jit.save(paddle.jit.to_static(lambda x: (x, positive_rows(x))), path, spec)
