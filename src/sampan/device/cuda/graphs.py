"""Capturing work once and replaying it without its Python, on any device."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from pathlib import Path
from typing import Any, ClassVar

from sampan.device.cuda._dot import as_dot
from sampan.device.place import device_of
from sampan.engine.eager.capture import Capture, Recording
from sampan.engine.eager.recorder import this_thread

ALL_MODES = ["global", "thread_local", "relaxed"]


def is_cuda_graph_supported() -> bool:
    """True: every device captures, the CPU too."""
    return True


def _check_mode(caller: str, mode: str) -> None:
    if mode not in ALL_MODES:
        raise AssertionError(f"{caller}: mode must be one of {ALL_MODES}, but is {mode!r}")


def _abandon(capture: Capture) -> None:
    """Cancel a capture; but if the collector came in half way through an operation, at its next."""
    if not this_thread.trace.lock._is_owned():  # type: ignore[attr-defined]
        capture.cancel()
        return

    def cycle() -> object:
        return cycle

    weakref.finalize(cycle, _abandon, capture)


class CUDAGraph:
    """The work between `capture_begin` and `capture_end`, which runs only at each `replay`.

    The modes "global" and "relaxed" take the work of all threads, and "relaxed" lets any of them
    end the capture. All graphs that replay on one stream share its memory for temporaries, so
    `pool_id` has nothing left to choose.
    """

    _newest: ClassVar[weakref.ref[Capture] | None] = None  # only one may be open in a process
    _beginning = threading.Lock()

    def __init__(
        self, place: Any = None, mode: str = "thread_local", pool_id: int | None = None
    ) -> None:
        _check_mode("CUDAGraph", mode)
        if not isinstance(pool_id, int | None):
            raise TypeError(f"CUDAGraph: pool_id must be an integer, but is {pool_id!r}")
        self._device, self._mode = device_of(place), mode
        self._capture: Capture | None = None
        self._recording: Recording | None = None

    def capture_begin(self) -> None:
        """Record work from now on, and run none of it."""
        with CUDAGraph._beginning:
            other = CUDAGraph._newest() if CUDAGraph._newest else None
            if other is not None and other.is_open:
                raise RuntimeError(
                    "capture_begin: a capture is under way already; end it, or reset its graph"
                )
            self._capture = Capture(self._device, all_threads=self._mode != "thread_local")
            CUDAGraph._newest = weakref.ref(self._capture)
        self._recording, self._thread = None, threading.current_thread()
        # A graph that is dropped half way must not go on swallowing the program's work.
        self._abandon = weakref.finalize(self, _abandon, self._capture)

    def capture_end(self) -> None:
        """Stop recording, and compile."""
        capture = self._capture
        if capture is None:
            raise RuntimeError("capture_end: this graph has not begun a capture")
        if self._mode != "relaxed" and threading.current_thread() is not self._thread:
            raise RuntimeError(
                f"capture_end: in the mode {self._mode!r}, only the thread that began a capture "
                "may end it"
            )
        self._capture = None
        self._abandon.detach()
        recording = capture.end()
        recording.compile()
        self._recording = recording

    def _captured(self, caller: str) -> Recording:
        if self._recording is None:
            raise RuntimeError(f"{caller}: this graph was reset, or has not finished a capture")
        return self._recording

    def replay(self) -> None:
        """Launch the work on the current stream, on the values that its inputs have now."""
        self._captured("replay").replay()

    def reset(self) -> None:
        """Drop the work, and any capture that this graph has open. Tensors keep their values."""
        if self._capture is not None:
            self._abandon()
        self._capture = self._recording = None

    def print_to_dot_files(self, dirname: str | os.PathLike[str], flags: int | None = None) -> None:
        """Draw each segment's kernels, and what it waits for, in `segment_<i>.dot`."""
        drawings = as_dot(self._captured("print_to_dot_files"))
        folder = Path(os.fsdecode(dirname))
        folder.mkdir(parents=True, exist_ok=True)
        for number, drawing in enumerate(drawings):
            (folder / f"segment_{number}.dot").write_text(drawing, "utf-8", "replace")


def wrap_cuda_graph(function: Any, mode: str = "thread_local", memory_pool: Any = "default") -> Any:
    """A function, or the same layer, whose Python runs once for each signature and is then
    replayed. Gradients flow through it. `memory_pool` is as idle as `CUDAGraph`'s `pool_id`."""
    from sampan.device.cuda._wrapped import GraphedForward, graphed
    from sampan.nn.layer.layers import Layer

    _check_mode("wrap_cuda_graph", mode)
    if not callable(function):
        raise TypeError(f"wrap_cuda_graph: expected a function or a layer, but got {function!r}")
    all_threads = mode != "thread_local"
    if not isinstance(function, Layer):
        return functools.wraps(function)(graphed(function, all_threads))
    function.forward = GraphedForward(function, function.forward, all_threads)  # type: ignore[method-assign]
    return function
