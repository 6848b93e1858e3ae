import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn


def row(n):
    return paddle.arange(n, dtype="float32").reshape([1, 1, 1, n])


@pytest.mark.parametrize(("recompute", "second"), [(None, 0.5), (True, 4 / 7)])
def test_a_scale_places_the_samples_unless_recomputed(recompute, second, exec_mode):
    y = F.interpolate(row(5), None, 1.5, "bilinear", recompute_scale_factor=recompute)
    assert y.shape == [1, 1, 1, 7]
    assert y[0, 0, 0, 1].item() == pytest.approx(second)


def test_sizes_may_be_tensors():
    assert nn.Upsample(paddle.to_tensor([2, 3]))(row(5)).shape == [1, 1, 2, 3]
    assert F.upsample(row(5), [paddle.to_tensor(2), 3]).shape == [1, 1, 2, 3]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.interpolate(x, scale_factor=1),
        lambda x: F.interpolate(x, [4, 3]),
        lambda x: F.pixel_shuffle(x, 1),
        lambda x: F.pad(x, [0, 0, 0, 0], "reflect"),
    ],
)
def test_a_result_has_memory_of_its_own(function, exec_mode):
    x = row(3)
    function(x)[:] = 9
    assert x.flatten().tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: F.pad(x, [3, 0, 0, 0], "reflect"), ValueError),
        (lambda x: F.pad(x, [1, 0, 0, 0], "edge"), AssertionError),
        (lambda x: F.pad(x, [1, 0, 0, 0], data_format="NCL"), AssertionError),
        (lambda x: F.interpolate(x), ValueError),
        (lambda x: F.interpolate(x, [2, 0]), ValueError),
        (lambda x: F.interpolate(x, [2, 2], mode="trilinear"), ValueError),
        (lambda x: F.pixel_shuffle(x, 2), ValueError),
        (lambda x: F.unfold(x, 2), ValueError),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(error):
        call(row(3))


@pytest.mark.parametrize(
    "extent, options, output, pixel",
    [(14, {"size": 46}, 23, 6), (2, {"size": 82}, 41, 0), (16, {"scale_factor": 2.2}, 33, 15)],
)
def test_an_output_on_a_border_takes_paddles_pixel(extent, options, output, pixel):
    x = paddle.arange(extent, dtype="float32").expand([1, 1, extent, extent])
    assert F.interpolate(x, **options)[0, 0, 0, output] == pixel


def test_a_factor_moves_the_samples_of_an_axis_that_keeps_its_size():
    x = paddle.to_tensor([[[[0.0, 10.0, 20.0]]]])
    moved = F.interpolate(x, scale_factor=[2, 1.25], mode="bilinear", align_mode=1)
    np.testing.assert_allclose(moved.numpy()[0, 0], [[0, 8, 16]] * 2, rtol=1e-6)
    assert F.interpolate(x, scale_factor=[1, 1.25], mode="bilinear").tolist() == x.tolist()
