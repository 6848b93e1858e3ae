import numpy as np
import pytest

import sampan as paddle
from sampan.engine.eager.recorder import this_thread

A = np.arange(60, dtype="float32").reshape(3, 4, 5)
S = np.s_
INDICES = [
    1, -1, (), ..., None, S[::-1], S[5:9], S[1, 2, 3], S[..., -2], S[:, None, 3:0:-2], np.int32(1),
    True, False, [], [2, 0, 2], range(2), [True, False, True], A > 30, A > 99, S[:, A[0] > 7],
    S[[0, 1], [1, 2]], S[[0, 1], :, [1, 2]], S[:, [[0], [1]], [1, 2]], S[[0, 1], None, [1, 2]],
    S[None, [0, 1]], S[::2, (0, 3)], S[:, 0, [1, 2]], S[np.array(1), ::2],
    S[A[:, 0, 0] > 0, 1:, [4, 0]],
]  # fmt: skip


def as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(as_tensors, index))
    return paddle.to_tensor(index) if isinstance(index, np.ndarray) else index


@pytest.mark.parametrize("index", INDICES, ids=map(str, range(len(INDICES))))
def test_reads_and_writes_what_numpy_does(index, exec_mode):
    x, expected = paddle.to_tensor(A), A.copy()
    np.testing.assert_array_equal(x[index].numpy(), A[index], strict=True)
    np.testing.assert_array_equal(x[as_tensors(index)].numpy(), A[index], strict=True)
    for value in (-7.5, np.array(-A[index])):
        x[index] = expected[index] = value
        np.testing.assert_array_equal(x.numpy(), expected)


def test_integers_apply_before_lists():
    assert paddle.to_tensor(A)[0, :, [1, 2]].tolist() == A[0][:, [1, 2]].tolist()


def test_basic_indices_view_and_others_copy(exec_mode):
    x = paddle.zeros([3, 2])
    row, picked = x[paddle.to_tensor(1)], x[[1]]
    row[0] = 1
    x[:, 1] += 2
    assert (x.tolist(), row.tolist()) == ([[0, 2], [1, 2], [0, 2]], [1, 2])
    assert picked.tolist() == [[0, 0]]


def test_a_tensor_can_be_its_own_index_and_value(exec_mode):
    x = paddle.to_tensor([2, 0, 1])
    x[x] = x
    assert x.tolist() == [0, 1, 2]


def test_the_value_takes_the_tensors_dtype():
    x = paddle.zeros([3], "int32")
    x[0], x[1:] = 2.7, paddle.to_tensor([1.5, -1.5])
    assert (x.tolist(), x.dtype) == ([2, 1, -1], paddle.int32)


def test_assigning_a_number_under_a_mask_reads_nothing(compiled):
    x = paddle.arange(4.0)
    mask = x > 1
    x[mask] = 9
    assert mask._storage.trace is this_thread.trace
    assert x.tolist() == [0, 1, 9, 9]


@pytest.mark.parametrize(
    ("index", "error", "words"),
    [
        (3, IndexError, "index 3"),
        (S[0, 0, 0, 0], IndexError, "too many"),
        (S[[0], 0, 0, 0], IndexError, "too many"),
        ([0, -4], IndexError, "index -4"),
        (S[[0], [4]], IndexError, "index 4"),
        ([True, False], IndexError, r"mask of shape \[2\]"),
        (S[[0, 1], [0, 1, 2]], ValueError, "broadcast"),
        (1.5, ValueError, "1.5"),
        ([0.5], ValueError, "float64"),
        (S[::0], ValueError, "step"),
        (S[:1.0], ValueError, "slice"),
        (S[..., ...], ValueError, "one ellipsis"),
    ],
)
def test_a_bad_index_is_refused_and_writes_nothing(index, error, words, exec_mode):
    x = paddle.to_tensor(A)
    with pytest.raises(error, match=words):
        x[index]
    with pytest.raises(error, match=words):
        x[index] = 0
    np.testing.assert_array_equal(x.numpy(), A)


@pytest.mark.parametrize("index", [0, [0, 1], [True, False, True], A > 3])
def test_a_value_that_does_not_fit_is_refused(index):
    with pytest.raises(ValueError, match=r"value of shape \[7\]"):
        paddle.to_tensor(A)[index] = paddle.ones([7])


def test_a_leaf_that_needs_gradients_is_written_only_under_no_grad():
    w = paddle.ones([2], requires_grad=True)
    with pytest.raises(ValueError, match="leaf"):
        w[0] = 5
    with paddle.no_grad():
        w[0] = 5
    assert (w.tolist(), w.stop_gradient, w.is_leaf) == ([5, 1], False, True)
