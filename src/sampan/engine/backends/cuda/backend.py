"""The back end of NVIDIA GPUs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sampan.engine import settings
from sampan.engine.backends.cuda import cublas, driver
from sampan.engine.backends.cuda.driver import cu
from sampan.engine.backends.cuda.gpu import Gpu
from sampan.engine.backends.cuda.memory import GpuBuffer
from sampan.engine.backends.cuda.queues import GpuStream, Lane
from sampan.engine.backends.interface import Backend, Properties, Share, Work
from sampan.engine.runtime import debug, devices, streams
from sampan.engine.runtime.buffers import Buffer
from sampan.engine.runtime.devices import PINNED, Device
from sampan.engine.runtime.lru import Cache
from sampan.engine.runtime.streams import Stream

if TYPE_CHECKING:
    from sampan.engine.backends.cpu import Request


class CudaBackend(Backend):
    """Every GPU that the process may see. The compiler loads with the first plan."""

    def __init__(self) -> None:
        self.gpus = [Gpu(index, self) for index in range(driver.device_count())]
        if self.gpus:
            cublas.library()
            driver.libdevice()
        self._plans: Cache[Any] = Cache(64 << 20)
        self._external: dict[tuple[Device, int], Stream] = {}

    def gpu_of(self, device: Device) -> Gpu:
        """For pinned memory, the GPU that is current."""
        if device is PINNED:
            device = devices.current if devices.current.backend is self else self.gpus[0].device
        return self.gpus[device.index or 0]

    def properties(self, device: Device) -> Properties:
        return self.gpu_of(device).context.properties

    def new_stream(self, device: Device, urgent: bool, is_default: bool) -> Stream:
        gpu = self.gpu_of(device)
        # CUDA's own default stream, so that what other libraries put there is in order with ours.
        return GpuStream(gpu, Lane(gpu, cu.CUstream(0))) if is_default else gpu.new_stream(urgent)

    def stream_with_handle(self, device: Device, handle: int) -> Stream | None:
        if handle == cu.CU_STREAM_LEGACY:
            return streams.default_stream(device)
        own = [x for x in streams.all_streams() if isinstance(x, GpuStream) and x.raw == handle]
        if own or not isinstance(handle, int) or handle < 4096:  # which is no address
            return own[0] if own else None
        gpu = self.gpu_of(device)
        gpu.context.activate()
        status, context = cu.cuStreamGetCtx(handle)
        if status == cu.CUresult.CUDA_ERROR_INVALID_HANDLE:
            return None
        if int(driver.results(cu.cuStreamGetCtx, (status, context))) != int(gpu.context.handle):
            raise ValueError(f"get_stream_from_external: the stream is not one of {device}")
        stream = self._external[device, handle] = GpuStream(gpu, Lane(gpu, cu.CUstream(handle)))
        return stream

    def synchronize(self, device: Device) -> None:
        with streams.lock:  # since it would end another thread's capture
            self.gpu_of(device).context.call(cu.cuCtxSynchronize)

    def receive(self, buffer: Buffer, device: Device) -> Buffer:
        gpu, nbytes = self.gpu_of(device), buffer.nbytes
        if device is not PINNED:
            copy = gpu.allocate(nbytes, gpu.incoming)
            gpu.copy(gpu.incoming, copy, buffer, nbytes)
            return copy
        pinned = gpu.allocate_pinned(nbytes, PINNED)
        if isinstance(buffer, GpuBuffer):
            arguments = cu.cuMemcpyDtoHAsync, pinned.address, buffer.address, nbytes
            buffer.gpu.enqueue(buffer.gpu.outgoing, [buffer], [pinned], *arguments)
        else:
            pinned.memory[:nbytes] = buffer.read(0, nbytes)
        return pinned

    def adopt(self, device: Device, address: int, nbytes: int, owner: Any) -> Buffer:
        """Another library's memory, which stays as long as `owner` does."""
        return GpuBuffer(self.gpu_of(device), owner, (address, []), nbytes, device)

    def device_at(self, address: int) -> Device:
        """The GPU whose memory has an address."""
        attribute = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        context = self.gpu_of(PINNED).context
        return self.gpus[context.call(cu.cuPointerGetAttribute, attribute, address)].device

    def write_shared(self, target: GpuBuffer, source: Buffer, nbytes: int) -> None:
        """Fill memory that another library can see, and wait for that."""
        target.gpu.copy(target.gpu.incoming, target, source, nbytes)
        target.gpu.incoming.synchronize()

    def executable(self, request: Request, device: Device) -> Any:
        key = device, request._replace(isa="", tiles=0)
        found = self._plans.get(key)
        if found is None:
            found = _planned(request, self.gpu_of(device))
            self._plans.put(key, found, found.nbytes + request.nbytes)
        return found

    def start(
        self,
        code: Any,
        inputs: list[Buffer],
        scalars: Sequence[float],
        stream: Any,
        lines: Mapping[int, str],
        waits: bool,
    ) -> Work:
        return code.run(inputs, scalars, stream, lines, waits)

    def graphs(self, segments: Sequence[Any]) -> Any:
        from sampan.engine.backends.cuda.graphs import Graphs

        return Graphs(segments) if segments else None

    def overhead(self, device: Device) -> tuple[int, int]:
        gpu = self.gpu_of(device)
        return gpu.overhead.used, gpu.pool.held()

    def release(self, device: Device) -> None:
        with streams.lock:
            for stream in streams.all_streams():
                if isinstance(stream, GpuStream) and stream.device is device:
                    stream.arenas.clear()
                    stream.workspaces.clear()
            self.gpu_of(device).release()

    def free_memory(self, device: Device) -> int:
        return self.gpu_of(device).context.call(cu.cuMemGetInfo)[0]

    def communicator(self, rank: int, size: int, share: Share) -> Any:
        from sampan.engine.backends.cuda.nccl import Communicator

        return Communicator(self.gpu_of(PINNED), rank, size, share)


def _planned(request: Request, gpu: Gpu) -> Any:
    from sampan.engine.backends.cpu import scalar_formats
    from sampan.engine.backends.cuda.planner import plan_for
    from sampan.engine.backends.cuda.run import Executable
    from sampan.engine.backends.reference import operation_evaluator
    from sampan.engine.compiler.lower import lower

    lowered = lower(request.code, request.outputs, operation_evaluator, request.unchecked)
    inputs, formats = len(lowered.inputs), scalar_formats(request)
    if settings.debug:
        debug.say(f"new plan for {len(request.code) - inputs} operations on {gpu.device}")
    has_bfloat16 = gpu.context.properties.major >= 8
    plan = plan_for(lowered, len(formats), request.replaces, request.tunes_layout, has_bfloat16)
    return Executable(plan, gpu, inputs, formats)
