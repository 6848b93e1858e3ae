import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.tensor import array_length, array_read, array_write, create_array


def test_resize_keeps_the_first_elements_and_shrinks_in_place():
    x = paddle.arange(6)
    first = x[:2]
    assert x.resize_([2, 2]).tolist() == [[0, 1], [2, 3]]
    x[0, 0] = 7
    assert first.tolist() == [7, 1]
    assert x.resize_([5], fill_zero=True).tolist() == [7, 1, 2, 3, 0]
    assert x.resize_([3, 0]).shape == [3, 0]


def test_set_shares_the_memory_of_its_source():
    source = paddle.arange(8.0)
    x = paddle.zeros([1]).set_(source, [2, 2], [1, 2], offset=4)
    source[1] = 9
    assert x.tolist() == [[9, 3], [2, 4]]
    with pytest.raises(ValueError, match="does not lie within"):
        x.set_(source, [9])
    assert x.set_().shape == [0]


def test_a_dense_tensor_handle_writes_to_its_tensor():
    x = paddle.zeros([2])
    view, handle = x[1:], x.value().get_tensor()
    handle.set(np.array([1, 2], "float32"), paddle.CPUPlace())
    assert view.tolist() == [2]
    handle.set(np.eye(2))
    assert x.dtype == paddle.float64
    assert np.array(handle).tolist() == x.tolist() == [[1, 0], [0, 1]]
    handle._clear()
    assert repr(x) == "Tensor(Not initialized)"


def test_lazy_parameters_have_no_data_until_loaded_or_initialized(exec_mode):
    with paddle.LazyGuard():
        layer = nn.Linear(2, 3, bias_attr=nn.initializer.Constant(5))
    x = paddle.ones([1, 2])
    assert not layer.weight._is_initialized()
    with pytest.raises(RuntimeError, match="has no data"):
        layer(x).numpy()
    layer.weight.set_value(paddle.ones([2, 3]))
    layer.bias.initialize()
    assert layer(x).tolist() == [[7, 7, 7]]
    assert nn.Linear(2, 3).weight._is_initialized()


def test_a_created_tensor_takes_what_is_assigned():
    x = paddle.tensor.create_tensor("float32")
    paddle.assign(paddle.ones([2]), x)
    assert x.tolist() == [1, 1]


def test_a_mapped_file_is_never_written(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(np.arange(4, dtype="int16").tobytes())
    storage = paddle.MmapStorage(path, 8)
    x = storage.get_slice("int16", 2, 4)
    assert x.add_(1).tolist() == [2, 3]
    assert np.fromfile(path, "int16").tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="beyond the 8 mapped"):
        storage.get_slice("int16", 2, 6)
    with pytest.raises(ValueError, match="cannot map 9"):
        paddle.MmapStorage(path, 9)


def test_an_array_grows_by_one_at_its_end():
    array = create_array("float32", [paddle.ones([1, 2])])
    array_write(paddle.zeros([1, 1]), paddle.to_tensor([1]), array)
    assert array_length(array) == 2
    assert array_read(array, paddle.to_tensor([1])).tolist() == [[0]]
    joined, sizes = paddle.tensor.tensor_array_to_tensor(array)
    assert (joined.tolist(), sizes.tolist()) == ([[1, 1, 0]], [2, 1])
    with pytest.raises(AssertionError, match="beyond the end"):
        array_write(joined, paddle.to_tensor([3]), array)
