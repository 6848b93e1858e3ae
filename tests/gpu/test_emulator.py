"""The emulator refuses what a GPU would, or the other tests would prove little."""

import ctypes

import pytest

import sampan as paddle
from sampan.engine.backends.cuda import cublas, ptx, schedule
from sampan.engine.backends.cuda.driver import call, cu
from sampan.engine.backends.cuda.threads import ThreadWriter
from sampan.engine.backends.registry import backend_of
from sampan.engine.runtime.lru import Cache

pytestmark = pytest.mark.emulated


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """With no plan or kernel from before, and none left for later."""
    backend = backend_of(paddle.CUDAPlace(0))
    monkeypatch.setattr(backend, "_plans", Cache(1 << 20))
    monkeypatch.setattr(backend.gpus[0], "_functions", {})
    monkeypatch.setattr(ptx, "ptx", ptx._compile)
    backend.gpus[0].context.activate()
    return backend.gpus[0]


def short_of_a_thread(self, barrier=ThreadWriter.barrier):
    self.leave_if(self.compare("eq", self.register("tid"), 7))
    barrier(self)


@pytest.mark.parametrize(
    ("owner", "name", "faulty", "words"),
    [
        (ThreadWriter, "barrier", lambda self: None, "no barrier between"),
        (ThreadWriter, "barrier", short_of_a_thread, "only some of 256 threads"),
        (schedule, "_is_aligned", lambda x, words: x.moves[-1] == "1", "misaligned"),
        (schedule, "_divisor", lambda extent: (extent, 0, 0), "outside any allocation"),
    ],
)
def test_a_faulty_kernel_is_caught(gpu, monkeypatch, capfd, owner, name, faulty, words):
    x = paddle.ones([70, 1025])
    x.numpy()
    monkeypatch.setattr(owner, name, faulty)
    with pytest.raises(RuntimeError, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
        total, turned = x[:, 1:].sum(1), x.T + paddle.zeros([1025, 70]).add(x.T.flip(0))
        total.numpy(), turned.numpy()
    assert words in capfd.readouterr().err


def test_bad_calls_are_refused(gpu):
    x = paddle.ones([8, 8]) * 2
    address = x.data_ptr()
    (function, *_), arguments = gpu._functions.values(), (ctypes.c_void_p * 1)()
    for blocks, threads in ((0, 256), (1, 512)):
        with pytest.raises(RuntimeError, match="cuLaunchKernel failed with CUDA_ERROR_INVALID_V"):
            shape = blocks, 1, 1, threads, 1, 1
            call(cu.cuLaunchKernel, function, *shape, 0, 0, ctypes.addressof(arguments), 0)
    with pytest.raises(RuntimeError, match="INVALID_VALUE"):
        call(cu.cuMemcpyDtoDAsync, address, address + 256, 1 << 20, 0)
    handle, one = ctypes.c_void_p(), ctypes.pointer(ctypes.c_float(1))
    cublas.call("cublasCreate_v2", ctypes.byref(handle))
    narrow = (address, 0, 7)
    with pytest.raises(RuntimeError, match="cublasGemmEx failed with CUBLAS_STATUS_INVALID_VALUE"):
        cublas.call("cublasGemmEx", handle, 0, 0, 8, 8, 8, one, *narrow * 2, one, *narrow, 68, -1)


@pytest.mark.parametrize("name", ["cuMemAlloc", "cuStreamSynchronize"])
def test_a_forbidden_call_ends_a_capture(gpu, name):
    stream = gpu.lane().handle
    call(cu.cuStreamBeginCapture, stream, cu.CUstreamCaptureMode(0))
    with pytest.raises(RuntimeError, match="CAPTURE_UNSUPPORTED"):
        call(getattr(cu, name), 512 if name == "cuMemAlloc" else stream)
    with pytest.raises(RuntimeError, match="CAPTURE_INVALIDATED"):
        call(cu.cuStreamEndCapture, stream)
