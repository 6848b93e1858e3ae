import numpy as np
import pytest

import sampan as paddle


def test_to_tensor_and_numpy_copy(exec_mode):
    array = np.ones((40, 50), "float32")
    x = paddle.to_tensor(array)
    array[:] = 2
    x.numpy()[:] = 3
    paddle.to_tensor(x).zero_()
    assert (x.numpy() == 1).all()
    assert x.T.numpy().flags.c_contiguous


def test_ways_to_give_a_shape():
    two = paddle.to_tensor(2)
    shapes = [[2, 3], (two, 3), paddle.to_tensor([2, 3]), np.array([2, 3])]
    made = [*map(paddle.zeros, shapes), paddle.ones(2, 3), paddle.rand(size=[2, 3])]
    assert all(x.shape == [2, 3] for x in made)


def test_full_infers_its_dtype():
    values = [1, True, 1j, paddle.to_tensor([2]), "1.5"]
    made = [paddle.full([], value) for value in values]
    assert [x.item() for x in made] == [1, True, 1j, 2, 1.5]
    assert [x.dtype.name for x in made] == ["FLOAT32", "BOOL", "COMPLEX128", "FLOAT32", "FLOAT32"]
    assert paddle.full([], 2**62 + 1, "int64").item() == 2**62 + 1


def test_ranges():
    assert paddle.arange(3, 0).shape == [0]
    assert paddle.arange(paddle.to_tensor(2)).tolist() == [0, 1]
    assert paddle.range(0, 2).tolist() == [0, 1, 2]
    assert paddle.linspace(0, 10, 4, "int32").tolist() == [0, 3, 6, 10]
    assert paddle.linspace(5, 9, 1).tolist() == [5]
    assert paddle.tril_indices(2, 3).tolist() == [[0, 1, 1], [0, 0, 1]]


def test_assign_and_out_write_into_a_tensor(exec_mode):
    w, out = paddle.zeros([2], requires_grad=True), paddle.zeros([1])
    assert paddle.assign(np.ones(2, "float32"), w) is w
    assert (w.tolist(), w.is_leaf, w.stop_gradient) == ([1, 1], True, False)
    assert paddle.arange(3, out=out) is out
    assert out.tolist() == [0, 1, 2]


def test_the_constructors():
    x = paddle.to_tensor([1, 2])
    paddle.Tensor(x)[0] = 5
    assert x.tolist() == [5, 2]
    assert paddle.Tensor([1]).dtype is paddle.float32
    assert paddle.Tensor(np.ones(1)).dtype is paddle.float64
    assert (paddle.Tensor(2, 3).shape, paddle.Tensor().shape) == ([2, 3], [0])
    assert not paddle.tensor([1.0], requires_grad=True).stop_gradient


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: paddle.to_tensor("a"), TypeError, "str"),
        (lambda: paddle.to_tensor(None), TypeError, "NoneType"),
        (lambda: paddle.to_tensor(["a"]), ValueError, "numbers"),
        (lambda: paddle.to_tensor([None], "float32"), ValueError, "numbers"),
        (lambda: paddle.to_tensor([1], "real"), TypeError, "real"),
        (lambda: paddle.to_tensor([1], place=paddle.CUDAPlace(0)), ValueError, "gpu:0"),
        (lambda: paddle.zeros([2, -1]), ValueError, r"zeros.*\[2, -1\]"),
        (lambda: paddle.ones([1.5]), TypeError, "ones.*1.5"),
        (lambda: paddle.arange(0, 3, 0), ValueError, "steps of 0"),
        (lambda: paddle.tril(paddle.ones([3])), ValueError, "tril"),
        (lambda: paddle.meshgrid(paddle.ones([2, 2])), ValueError, "vectors"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_fractional_range_is_as_long_as_paddles():
    lengths = [len(paddle.arange(-0.6, 1.5, 0.3, dtype)) for dtype in ("float32", "float64")]
    assert lengths == [7, 8]
