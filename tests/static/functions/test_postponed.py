"""Functions that need values, or extents that only a run knows."""

import numpy as np
import pytest

import sampan as paddle
from sampan import static
from sampan.nn import functional as F


def batch(x):
    return paddle.shape(x)[0]


def with_rows_set(x):
    y = x * 1
    y[1 : batch(x) - 1] = 7
    return y


CALLS = {
    "shape": (paddle.shape, [2]),
    "to_tensor": (lambda x: paddle.to_tensor([batch(x), 2]), [2]),
    "size": (lambda x: paddle.to_tensor(x.size), []),
    "numel": (paddle.numel, []),
    "reshape": (lambda x: x.reshape([batch(x), 2, 3]), [-1, 2, 3]),
    "reshape_by_vector": (lambda x: x.reshape(paddle.shape(x).flip(0)), [-1, -1]),
    "expand": (lambda x: x[:1].expand([batch(x) + 1, -1]), [-1, 6]),
    "full": (lambda x: paddle.full([batch(x), 5], 2.0), [-1, 5]),
    "zeros": (lambda x: paddle.zeros(paddle.shape(x)), [-1, -1]),
    "arange": (lambda x: paddle.arange(3, batch(x)), [-1]),
    "eye": (lambda x: paddle.eye(batch(x)), [-1, -1]),
    "tile": (lambda x: paddle.tile(x[0], [batch(x), 1]), [-1, 6]),
    "slice": (lambda x: paddle.slice(x, [1], [1], [batch(x)]), [-1, -1]),
    "subscript": (lambda x: x[batch(x) - 1, 1:], [5]),
    "assignment": (with_rows_set, [-1, 6]),
    "topk": (lambda x: paddle.topk(x, batch(x) // 2)[0], [-1, -1]),
    "nonzero": (lambda x: paddle.nonzero(x > 0), [-1, 2]),
    "where": (lambda x: paddle.where(x > 0)[1], [-1]),
    "unique": (lambda x: paddle.unique(x[0].round()), [-1]),
    "unique_counts": (lambda x: paddle.unique(x.round(), return_counts=True)[1], [-1]),
    "mask": (lambda x: x[x[:, 0] > 0], [-1, 6]),
    "masked_select": (lambda x: x[0].masked_select(x[1] > 0), [-1]),
    "bincount": (lambda x: paddle.bincount(x[0].abs().astype("int64")), [-1]),
    "histogram": (lambda x: paddle.histogram(x, 4), [4]),
    "one_hot": (lambda x: F.one_hot((x[0] > 0).astype("int64"), batch(x)), [6, -1]),
    "roll": (lambda x: paddle.roll(x, 6, 0), [-1, 6]),
    "interpolate": (lambda x: F.interpolate(x[None, None], [3, 4], mode="bilinear"), [1, 1, 3, 4]),
}


@pytest.mark.parametrize(("function", "shape"), CALLS.values(), ids=CALLS)
def test_each_run_computes_what_dynamic_mode_does(run, exec_mode, function, shape):
    result = function(static.data("x", [None, 6]))
    assert result.shape == shape
    for rows in (4, 7, 4):
        x = 2 * np.random.default_rng(rows).standard_normal((rows, 6), "float32")
        with paddle.base.dygraph.guard():
            right = function(paddle.to_tensor(x)).numpy()
        np.testing.assert_allclose(run([result], x=x)[0], right, atol=1e-6, strict=True)


def test_random_numbers_are_those_of_dynamic_mode_and_fresh_each_run(run, exec_mode):
    noise = paddle.rand([batch(static.data("x", [None])), 2])
    paddle.seed(3)
    found = [run([noise], x=np.zeros(5, "float32"))[0] for _ in range(2)]
    with paddle.base.dygraph.guard():
        paddle.seed(3)
        np.testing.assert_array_equal(found, [paddle.rand([5, 2]).numpy() for _ in range(2)])


def test_what_cannot_wait_for_the_run_is_refused(run):
    x = static.data("x", [None, 6])
    with pytest.raises(RuntimeError, match="not known until the program runs"):
        x.unbind()
    with pytest.raises(RuntimeError, match="no value in static mode"):
        x.sum().item()
    with pytest.raises(ValueError, match="negative extents"):
        paddle.zeros(x.shape)
