"""The allocator, and memory that is shared with other libraries."""

import gc
import weakref

import numpy as np
import pytest

import sampan as paddle
from sampan.device import Stream, stream_guard
from sampan.engine.backends.cuda import gpu
from sampan.engine.backends.cuda.driver import call, cu
from sampan.engine.eager.recorder import flush
from sampan.utils.dlpack import from_dlpack, to_dlpack


def read(address, count, dtype="float32"):
    """As another library would."""
    array = np.empty(count, dtype)
    call(cu.cuMemcpyDtoHAsync, array.ctypes.data, address, array.nbytes, 0)
    call(cu.cuStreamSynchronize, 0)
    return array.tolist()


def computed(count):
    x = paddle.full([count], 1.0)
    flush()
    return x


def test_a_freed_block_serves_its_own_stream_at_once_and_is_counted():
    paddle.device.empty_cache()
    before = paddle.device.memory_allocated()
    address = computed(1 << 14)._storage.buffer.address
    x = computed(1 << 14)
    assert x._storage.buffer.address == address
    assert paddle.device.memory_allocated() == before + (1 << 16)
    del x
    reserved = paddle.device.memory_reserved()
    paddle.device.empty_cache()
    assert paddle.device.memory_allocated() == before
    assert paddle.device.memory_reserved() <= reserved - (1 << 16)


def test_no_other_stream_gets_a_block_that_is_still_being_read():
    with stream_guard(Stream()):
        total = computed(5000).sum()
    other = paddle.full([5000], 7.0)
    assert (other.numpy()[0], total.item()) == (7, 5000)


def test_a_large_upload_goes_in_pieces_and_is_over_for_the_caller(monkeypatch):
    monkeypatch.setattr(gpu, "STAGED_BYTES", 4096)
    array = np.arange(70_001, dtype="float32")
    x = paddle.to_tensor(array)
    array[:] = 0
    assert np.array_equal(x.numpy(), np.arange(70_001)) and x[-2::-9000].tolist()[1] == 60_999


@pytest.mark.emulated
def test_running_out_frees_the_cache_first_and_is_an_error_that_can_be_survived():
    def take(share):
        backend = paddle.device.current_stream()._queue.gpu
        return backend.allocate(int(share * paddle.cuda.mem_get_info()[1]), backend.incoming)

    weight = paddle.ones([10]) * 3
    weight.numpy()
    take(0.45)
    held = take(0.7)
    with pytest.raises(MemoryError, match=r"cannot allocate 536,870,912 bytes on gpu:0: .* free"):
        weight.scale_(2)
        _ = paddle.ones([1 << 27]) * weight[0]
        flush()
    del held
    paddle.device.empty_cache()
    assert (weight + 1).tolist() == [4] * 10


def test_an_address_is_real_and_stays():
    x = paddle.arange(6, dtype="float32").reshape([2, 3])
    address = x.data_ptr()
    x.scale_(2)
    assert read(address, 6) == [0, 2, 4, 6, 8, 10] and x[1, 1:].data_ptr() == address + 16
    said = x.T.__cuda_array_interface__
    assert (said["data"][0], said["shape"], said["strides"]) == (address, (3, 2), (4, 12))
    assert not hasattr(x.cpu(), "__cuda_array_interface__")


def test_a_result_in_another_layout_is_shared_row_major():
    x, w = paddle.rand([1, 4, 5, 5]), paddle.rand([4, 4, 2, 2])
    y = paddle.nn.functional.conv2d(x, w)
    values = y.numpy().ravel()
    assert y._storage.order and read(y.data_ptr(), 64) == values.tolist()
    paddle.assign(paddle.nn.functional.conv2d(x, w) * 2, y)
    assert read(y.data_ptr(), 64) == (2 * values).tolist()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize("bare", [False, True])
def test_dlpack_carries_the_gpus_memory_both_ways(dtype, bare):
    x = paddle.arange(12).astype(dtype).reshape([3, 4])
    part = x[1:, 1:3]
    shared = from_dlpack(to_dlpack(part) if bare else Producer(part))
    assert part.__dlpack_device__() == (2, 0) and shared.data_ptr() == part.data_ptr()
    shared[0] = 20
    assert shared.dtype == x.dtype and x[1].astype("int32").tolist() == [4, 20, 20, 7]
    memory = weakref.ref(x._storage.buffer)
    del x, part
    assert (shared * 2).astype("int32").tolist() == [[40, 40], [18, 20]] and memory()
    del shared
    paddle.device.synchronize()
    gc.collect()
    assert memory() is None


class Producer:
    """Another library's array."""

    def __init__(self, x):
        self.__dlpack_device__ = x.__dlpack_device__
        self.__dlpack__ = lambda stream: x.__dlpack__(stream=stream, max_version=(1, 0))


def test_other_libraries_arrays_are_copied_on_the_gpu_and_numpy_gets_a_copy():
    x = paddle.arange(8, dtype="float32")
    foreign = type("Array", (), {"__cuda_array_interface__": x[1::3].__cuda_array_interface__})()
    copy = paddle.to_tensor(foreign)
    x.zero_()
    assert copy.tolist() == [1, 4, 7] and np.from_dlpack(copy, device="cpu").tolist() == [1, 4, 7]
