"""`break` and `continue` under a tensor's condition: one program does what Python does."""

import itertools

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.jit import control, to_static
from sampan.static import InputSpec


def breaks_a_range(x):
    for i in range(6):
        x = x * 1.5 + i
        if x.sum() > 20:
            break
        x = x - 0.25
    return x + i


def breaks_forever(x):
    steps = 0
    while True:
        x = x.abs() * 2 + 1
        steps += 1
        if x.mean() > 30:
            break
    return x * steps


def continues(x):
    for i in range(4):
        if x.sum() > i:
            continue
        x = x * 0.5 + 2
    return x * 1


def does_both_with_else(x):
    turn = paddle.zeros([])
    while turn < 5:
        turn += 1
        if x.min() < 0:
            x = x + turn
            continue
        elif x.max() > 9:
            with paddle.amp.auto_cast(False):
                break
        x = x * 1.3
    else:
        x = -x
    return x * turn


def breaks_a_list(x):
    for scale, shift in [(2.0, 1), (0.5, 3), (3.0, -1)]:
        if x.sum() > 10:
            break
        x = x * scale + shift
    else:
        x = x * 7
    return x * 1


def breaks_twice(x):
    for _ in range(3):
        for _ in range(4):
            x = x * 1.1 + 1
            if x[0] > 3:
                break
        else:
            continue
        x = x * 0.9
        if x[1] > 6:
            break
    return x


def collects(x):
    found = []
    for _ in range(5):
        x = x * 1.5 + 1
        found.append(x)
        if x.sum() > 25:
            break
    return paddle.stack(found).sum(0)


def jumps_by_python(x):
    items = iter(range(9))
    for item in items:
        if item == 1:
            continue
        try:
            x = x + item
        finally:
            x = x * 2
        if item == 3:
            break
    while item < 9:
        try:
            item += 1
            if item > 5:
                break
        finally:
            x = x + 1
    return (x if x.sum() > 60 else -x) * next(items) + item


FUNCTIONS = [breaks_a_range, breaks_forever, continues, does_both_with_else, breaks_a_list]
FUNCTIONS += [breaks_twice, collects, jumps_by_python]
INPUTS = [np.array([0.5, 1, -0.25], "float32") * scale for scale in (-30, -2, 0.1, 1, 4, 50)]


def value_and_gradient(function, array):
    x = paddle.to_tensor(array, stop_gradient=False)
    y = function(x)
    y.sum().backward()
    return y.numpy(), x.grad.numpy()


@pytest.mark.parametrize("function", FUNCTIONS)
def test_values_and_gradients_on_every_path(function):
    converted = to_static(function, full_graph=True)
    for array in INPUTS:
        expected = value_and_gradient(function, array)
        np.testing.assert_allclose(value_and_gradient(converted, array), expected, 1e-5, 1e-6)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_an_export_takes_every_path(function, tmp_path):
    class Net(nn.Layer):
        def forward(self, x):
            return function(x)

    paddle.jit.save(Net(), tmp_path / "net", [InputSpec([None])])
    loaded = paddle.jit.load(tmp_path / "net")
    for x in map(paddle.to_tensor, INPUTS):
        np.testing.assert_allclose(loaded(x).numpy(), function(x).numpy(), 1e-5, 1e-6)


def test_items_that_never_end_are_refused(monkeypatch):
    def endless(x):
        for item in itertools.count():
            x = x + item
            if x.sum() > 9:
                break
        return x

    monkeypatch.setattr(control, "_MOST_UNROLLED", 5)
    with pytest.raises(RuntimeError, match=r"test_loop_exits.py:\d+ .* over 5 items"):
        to_static(endless, full_graph=True)(paddle.ones([2]))
