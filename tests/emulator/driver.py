"""The driver's functions, with their parameters as in `cuda.h`. An `int` is a C int."""

import ctypes
import hashlib
import os
from pathlib import Path

from emulator import machine as m
from emulator import ptx
from emulator.machine import INVALID_VALUE, current, lookup, put, register, require, stream_of

_MAJOR, _MINOR, _PROCESSORS = 75, 76, 16
_DISABLE_TIMING = 2
_RELAXED = 2
_DEVICE_ORDINAL = 9


class _Event:
    def __init__(self, flags):
        self.gpu, self.is_timed, self.point = current(), not flags & _DISABLE_TIMING, None


class _Loaded:
    def __init__(self, module, entry=None):
        self.gpu, self.module, self.entry = current(), module, entry


class _Graph:
    def __init__(self, steps, is_executable):
        self.gpu, self.steps, self.is_executable = current(), steps, is_executable


def _gpu(ordinal):
    require(m.started, m.NOT_INITIALIZED)
    require(0 <= ordinal < len(m.gpus), m.INVALID_DEVICE)
    return m.gpus[ordinal]


# Devices


def cuDriverGetVersion(out):
    put(out, int(os.environ.get("EMULATED_DRIVER", "12090")), ctypes.c_int)


def cuInit(flags: int):
    require(flags == 0, INVALID_VALUE)
    if not m.started:
        m.gpus += map(m.Gpu, filter(None, os.environ.get("EMULATED_GPUS", "8.0,9.0").split(",")))
        m.started.append(os.getpid())
    require(m.gpus, m.NO_DEVICE)


def cuDeviceGetCount(out):
    require(m.started, m.NOT_INITIALIZED)
    put(out, len(m.gpus), ctypes.c_int)


def cuDeviceGet(out, ordinal: int):
    _gpu(ordinal)
    put(out, ordinal, ctypes.c_int)


def cuDeviceGetName(out, length: int, ordinal: int):
    _gpu(ordinal)
    name = b"Emulated GPU"[: length - 1] + b"\0"
    ctypes.memmove(out, name, len(name))


def cuDeviceGetAttribute(out, attribute: int, ordinal: int):
    known = {_MAJOR: _gpu(ordinal).major, _MINOR: _gpu(ordinal).minor, _PROCESSORS: 1}
    require(attribute in known, INVALID_VALUE)
    put(out, known[attribute], ctypes.c_int)


def cuDeviceTotalMem(out, ordinal: int):
    _gpu(ordinal)
    put(out, m.MEMORY_BYTES)


def cuDevicePrimaryCtxRetain(out, ordinal: int):
    put(out, _gpu(ordinal).handle)


def cuCtxSetCurrent(context):
    m.state.gpu = lookup(context, m.Gpu, m.INVALID_CONTEXT) if context else None


def cuCtxSynchronize():
    current().synchronize()


def cuCtxGetStreamPriorityRange(least, greatest):
    current()
    put(least, 0, ctypes.c_int)
    put(greatest, -5, ctypes.c_int)


# Memory


def cuMemAlloc(out, nbytes):
    m.unsafe()
    put(out, current().allocate(nbytes))


def cuMemFree(address):
    m.unsafe()
    current().free(address)  # with no wait, which the driver does not promise


def cuMemGetInfo(free, total):
    put(free, m.MEMORY_BYTES - current().used)
    put(total, m.MEMORY_BYTES)


def cuMemHostAlloc(out, nbytes, flags: int):
    m.unsafe()
    require(current() and nbytes > 0 and 0 <= flags < 8, INVALID_VALUE)
    array = m.np.full(nbytes, 0xFF, "uint8")
    m.pinned.add(array.ctypes.data, array)
    put(out, array.ctypes.data)


def cuMemFreeHost(address):
    m.unsafe()
    m.pinned.remove(address)[:] = 0xFF


def cuPointerGetAttribute(out, attribute: int, address):
    owners = [number for number, gpu in enumerate(m.gpus) if gpu.memory.find(address, address + 1)]
    require(current() and attribute == _DEVICE_ORDINAL and owners, INVALID_VALUE)
    put(out, owners[0], ctypes.c_int)


def _copy(stream, target, source):
    """Each end is looked up now, and again when its turn comes."""
    target(), source()
    stream.enqueue(lambda: m.np.copyto(target(), source()))


def _on(memory, address, nbytes):
    return lambda: memory.range(address, nbytes)


def cuMemcpyHtoDAsync(target, source, nbytes, handle):
    stream, data = stream_of(handle), _on(m.pinned, source, nbytes)
    if not m.pinned.find(source, source + nbytes):
        stream.refuse_capture()
        data = m.host_bytes(source, nbytes).copy().view
    _copy(stream, _on(stream.gpu.memory, target, nbytes), data)


def cuMemcpyDtoHAsync(target, source, nbytes, handle):
    stream = stream_of(handle)
    data = _on(stream.gpu.memory, source, nbytes)
    if m.pinned.find(target, target + nbytes):
        _copy(stream, _on(m.pinned, target, nbytes), data)
    else:
        _copy(stream, m.host_bytes(target, nbytes).view, data)


def cuMemcpyDtoDAsync(target, source, nbytes, handle):
    stream = stream_of(handle)
    _copy(stream, *(_on(stream.gpu.memory, address, nbytes) for address in (target, source)))


def cuMemcpyPeerAsync(target, target_context, source, source_context, nbytes, handle):
    to, from_ = (lookup(x, m.Gpu, m.INVALID_CONTEXT) for x in (target_context, source_context))
    _copy(stream_of(handle), _on(to.memory, target, nbytes), _on(from_.memory, source, nbytes))


def cuMemsetD8Async(target, value: int, count, handle):
    stream = stream_of(handle)
    _copy(stream, _on(stream.gpu.memory, target, count), lambda: value & 0xFF)


# Streams and events


def cuStreamCreateWithPriority(out, flags: int, priority: int):
    require(flags == 1, INVALID_VALUE)  # streams that wait for the default one are not emulated
    put(out, register(m.Stream(current(), min(max(priority, -5), 0))))


def cuStreamGetPriority(handle, out):
    put(out, stream_of(handle).priority, ctypes.c_int)


def cuStreamGetCtx(handle, out):
    put(out, lookup(handle, m.Stream).gpu.handle)


def cuStreamSynchronize(handle):
    m.unsafe()
    stream_of(handle).synchronize()


def cuStreamQuery(handle):
    m.unsafe()
    stream = stream_of(handle)
    stream.refuse_capture()
    require(not stream.queue or m.is_patient(), m.NOT_READY)
    stream.synchronize()


def cuStreamWaitEvent(handle, event, flags: int):
    require(flags == 0, INVALID_VALUE)
    stream, point = stream_of(handle), lookup(event, _Event).point
    if point is not None:
        stream.wait(point)


def cuEventCreate(out, flags: int):
    require(0 <= flags < 4, INVALID_VALUE)
    put(out, register(_Event(flags)))


def cuEventRecord(event, handle):
    event, stream = lookup(event, _Event), stream_of(handle)
    require(event.gpu is stream.gpu, m.INVALID_HANDLE)
    event.point = stream.record()


def cuEventQuery(event):
    m.unsafe()
    point = lookup(event, _Event).point
    if point is not None:
        require(point.capture is None, m.CAPTURED_EVENT)
        require(point.time is not None or m.is_patient(), m.NOT_READY)
        point.reach()
    current()


def cuEventElapsedTime(out, start, end):
    events = [lookup(handle, _Event) for handle in (start, end)]
    require(all(x.is_timed and x.point and x.gpu is current() for x in events), m.INVALID_HANDLE)
    require(all(x.point.time is not None for x in events), m.NOT_READY)
    put(out, 1e3 * (events[1].point.time - events[0].point.time), ctypes.c_float)


# Kernels


def cuModuleLoadData(out, image):
    m.unsafe()
    text, gpu = ctypes.string_at(image), current()
    module = ptx.Module(text.decode())
    require(module.target <= 10 * gpu.major + gpu.minor, m.INVALID_PTX)
    path = Path(os.environ["EMULATOR_FOLDER"], hashlib.sha256(text).hexdigest()[:12] + ".ptx")
    path.write_bytes(text)
    put(out, register(_Loaded(module)))


def cuModuleGetFunction(out, handle, name):
    module, name = lookup(handle, _Loaded).module, ctypes.string_at(name).decode()
    require(name in module.functions, m.NOT_FOUND)
    put(out, register(_Loaded(module, module.functions[name])))


def cuLaunchKernel(
    function, gx: int, gy: int, gz: int, bx: int, by: int, bz: int, shared: int,
    handle, parameters, extra,
):  # fmt: skip
    loaded, stream = lookup(function, _Loaded), stream_of(handle)
    require(loaded.entry is not None and loaded.gpu is stream.gpu, m.INVALID_HANDLE)
    require(gx > 0 and 0 < bx <= loaded.entry.max_threads and bx % 32 == 0, INVALID_VALUE)
    # More dimensions, and memory that is sized at the launch, are not emulated.
    require((gy, gz, by, bz, shared, extra) == (1, 1, 1, 1, 0, 0) and parameters, INVALID_VALUE)
    sizes = loaded.entry.parameter_sizes
    require(sum(sizes.values()) <= 32764, INVALID_VALUE)
    addresses = (ctypes.c_void_p * len(sizes)).from_address(parameters)
    pairs = zip(sizes.items(), addresses, strict=True)
    values = {name: m.host_bytes(address, size).copy() for (name, size), address in pairs}
    stream.enqueue(lambda: ptx.launch(loaded.entry, gx, bx, values, stream.gpu))


# Graphs


def cuStreamBeginCapture(handle, mode: int):
    stream = stream_of(handle)
    require(stream is not stream.gpu.default, m.CAPTURE_UNSUPPORTED)
    require(stream.capture is None, m.ILLEGAL_STATE)
    require(0 <= mode <= _RELAXED, INVALID_VALUE)
    stream.capture = m.state.capture = m.Capture(stream)
    stream.nodes = frozenset()


def cuStreamEndCapture(handle, out):
    stream = stream_of(handle)
    capture, m.state.capture = stream.capture, None
    require(capture is not None and capture.origin is stream, m.ILLEGAL_STATE)
    for joined in capture.streams:
        joined.capture = None
    require(capture.is_valid, m.CAPTURE_INVALIDATED)
    steps = capture.order(stream.nodes)
    require(len(steps) == len(capture.nodes), m.CAPTURE_UNJOINED)
    put(out, register(_Graph(steps, False)))


def _graph(handle, is_executable):
    graph = lookup(handle, _Graph, INVALID_VALUE)
    require(graph.is_executable == is_executable and graph.gpu is current(), INVALID_VALUE)
    return graph


def cuGraphInstantiateWithFlags(out, handle, flags):
    require(flags == 0, INVALID_VALUE)
    put(out, register(_Graph(_graph(handle, False).steps, True)))


def cuGraphLaunch(graph, handle):
    stream = stream_of(handle)
    stream.refuse_capture()
    for step in _graph(graph, True).steps:
        stream.enqueue(step)


def cuGraphDestroy(handle):
    m.forget(_graph(handle, False))


def cuGraphExecDestroy(handle):
    m.forget(_graph(handle, True))
