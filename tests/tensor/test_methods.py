import copy
import pickle

import numpy as np
import pytest

import sampan as paddle


@pytest.fixture
def x():
    return paddle.to_tensor([[1.0, 2, 3], [4, 5, 6]])


def test_shape_and_strides(x):
    assert (x.size, x.size(), x.size(-1), x.dim(), len(x)) == (6, [2, 3], 3, 2, 2)
    assert (x.strides, x.T.strides, x[1].offset) == ([3, 1], [1, 3], 12)
    assert x.contiguous() is x
    assert not x.T.is_contiguous()
    assert x.T.contiguous().strides == [2, 1]
    assert (paddle.shape(x).tolist(), x.numel().item(), x.rank().item()) == ([2, 3], 6, 2)


def test_python_numbers(x, exec_mode):
    one = x[1:, 1] / 2
    assert (float(one), int(one), bool(one), one.item(), f"{one[0]:.2f}") == (
        2.5,
        2,
        True,
        2.5,
        "2.50",
    )
    assert (x.item(4), x.item(0, 2), "abc"[paddle.to_tensor(1)]) == (5, 3, "b")
    assert [row.tolist() for row in x] == x.tolist()


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (float, AssertionError),
        (bool, AssertionError),
        (lambda x: x.item(), ValueError),
        (lambda x: x.item(6), ValueError),
        (lambda x: len(x[0, 0]), AssertionError),
        (lambda x: list(x[0, 0]), TypeError),
        (lambda x: x.set_value(np.ones((2, 3))), AssertionError),
        (lambda x: x.set_value(x[0]), AssertionError),
        (lambda x: x.copy_(x.long()), RuntimeError),
        (lambda x: x.to("gpu"), ValueError),
        (lambda x: x.cuda(), ValueError),
    ],
)
def test_misuse(x, call, error):
    with pytest.raises(error):
        call(x)


def test_to(x):
    assert x.to("cpu", "int32").dtype is x.to(x.int()).dtype is paddle.int32
    assert x.to(paddle.CPUPlace(), paddle.float64, False).dtype is paddle.float64
    assert x.astype("float32") is x.float() is x
    assert not x.to(copy=True)._is_shared_buffer_with(x)


def test_writes_reach_views_and_spare_their_source(x, exec_mode):
    row, source = x[0], paddle.ones([2, 3]) * 2
    x.set_value(source)
    assert row.tolist() == [2, 2, 2]
    row.copy_(x[1] + 1)
    x.data[1].zero_()
    x[:, 0].fill_(7)
    assert (x.tolist(), x.inplace_version) == ([[7, 3, 3], [7, 0, 0]], 4)
    assert (source.numpy() == 2).all()


def test_numpy_operands_on_either_side(x):
    assert (np.ones(3) + x).tolist() == (x + np.float64(1)).tolist() == [[2, 3, 4], [5, 6, 7]]
    assert (np.ones((1, 2)) @ x).tolist() == [[5, 7, 9]]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_attributes_but_not_memory_or_history(x, duplicate, exec_mode):
    x.stop_gradient = False
    y = (x * 2).T
    y.note = ["kept"]
    twin = duplicate(y)
    with paddle.no_grad():
        y.zero_()
    assert twin.tolist() == [[2, 8], [4, 10], [6, 12]]
    assert (twin.is_leaf, twin.stop_gradient, twin.note) == (True, False, ["kept"])


def test_numpy_sees_an_exported_tensor_change(x, exec_mode):
    doubled = x * 2
    array, address = np.from_dlpack(x.T), x.data_ptr()
    x.add_(x)
    assert array[0].tolist() == [2, 8]
    assert x.data_ptr() == address == array.ctypes.data
    assert doubled.tolist() == x.tolist()


@pytest.mark.parametrize(
    "wrap", [paddle.from_dlpack, paddle.from_numpy, lambda a: paddle.from_dlpack(a.__dlpack__())]
)
def test_a_tensor_on_an_arrays_memory(wrap, exec_mode):
    array = np.arange(6.0)
    x = wrap(array[::-2])
    before = x + 0
    array[5] = 9
    x[1] = -1
    assert (before.tolist(), x.tolist(), array[3]) == ([5, 3, 1], [9, -1, 1], -1)


def test_capsules_share_and_read_only_memory_is_copied(x):
    paddle.from_dlpack(paddle.utils.dlpack.to_dlpack(x))[0] = 0
    assert x[0].tolist() == [0, 0, 0]
    array = np.ones(2)
    array.flags.writeable = False
    paddle.from_dlpack(array).zero_()
    assert array.tolist() == [1, 1]
    x.stop_gradient = False
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(x)


@pytest.mark.parametrize(("shape", "wrap"), [((3, 4), False), ((7, 2), True), ((2, 2, 2), False)])
def test_fill_diagonal(shape, wrap):
    expected = np.zeros(shape)
    np.fill_diagonal(expected, 5, wrap)
    assert paddle.zeros(shape).fill_diagonal_(5, wrap=wrap).tolist() == expected.tolist()


def test_a_shallow_copy_has_values_of_its_own():
    x = paddle.ones([2])
    twin = copy.copy(x)
    x.zero_()
    assert twin.tolist() == [1, 1]


def test_a_library_may_replace_to_by_a_call_of_the_private_one(x, monkeypatch):
    def to(self, device=None, dtype=None, blocking=None):
        return paddle.Tensor._to(self, device, dtype, blocking)

    monkeypatch.setattr(paddle.Tensor, "to", to)
    assert x.to("cpu", "float64", True).dtype == x.to(dtype="float64").dtype == paddle.float64


def test_zero_copy_uses_the_array_s_memory():
    array = np.zeros(2, "float64")
    made = paddle.Tensor(array, zero_copy=True), paddle.Tensor(value=array, zero_copy=True)
    copied = paddle.Tensor(array)
    array[0] = 3
    assert [(x + 1).tolist() for x in (*made, copied)] == [[4, 1], [4, 1], [1, 1]]
    assert made[0].dtype == paddle.float64


def test_data_of_another_shape_leaves_the_graph():
    x = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False)
    y = x * 2
    y.copy_(paddle.to_tensor([5.0, 6.0, 7.0]))
    (y * y).sum().backward()
    assert x.grad is None and y.grad.tolist() == [10, 12, 14]
