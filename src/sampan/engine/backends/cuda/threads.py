"""LLVM IR for the threads of a GPU: aligned memory, atomics, and exchanges within a block."""

from __future__ import annotations

from collections.abc import Callable

from sampan.engine.backends.cuda.schedule import BLOCK, WARP
from sampan.engine.codegen.arithmetic import to_memory
from sampan.engine.codegen.writer import (
    Value,
    Variable,
    Writer,
    constant,
    element_bytes,
    vector_type,
)

LIBDEVICE_PREFIX = "__nv_"

_SLOT_BYTES = 32  # the largest vector
_ORDERING = 'syncscope("device") monotonic'


class ThreadWriter(Writer):
    """The code of one thread. A GPU refuses an access that is not aligned to its own size."""

    def load(self, address: Value, element: str, lanes: int = 0) -> Value:
        text = f"load {vector_type(element, lanes)}, {address}, align {_alignment(element, lanes)}"
        return self.emit(text, element, lanes)

    def store(self, x: Value, address: Value) -> None:
        self.lines.append(f"store {x}, {address}, align {_alignment(x.element, x.lanes)}")

    def call(self, function: str | Value, *args: Value, element: str = "", lanes: int = 0) -> Value:
        """What would be a function of the C library is NVIDIA's."""
        if isinstance(function, str) and not function.startswith("llvm."):
            function = LIBDEVICE_PREFIX + function
        return super().call(function, *args, element=element, lanes=lanes)

    def register(self, name: str) -> Value:
        """A thread's or a block's number."""
        return self.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", element="i32")

    def pointer(self, address: Value) -> Value:
        """A word as an address in the device's memory."""
        inside = self.emit(f"inttoptr {address} to ptr addrspace(1)", "ptr addrspace(1)")
        return self.convert("addrspacecast", inside, "ptr")

    def leave_if(self, condition: Value) -> None:
        """End the thread."""
        with self.when(condition):
            self.lines += ["ret void", f"{self._name('after')}:"]

    def atomically(self, op: str, address: Value, x: Value) -> None:
        """One of LLVM's atomic updates."""
        self.emit(f"atomicrmw {op} {address}, {x} {_ORDERING}", x.element)

    def update(self, address: Value, element: str, change: Callable[[Value], Value]) -> None:
        """Any atomic update: try until no other thread has come in between."""
        bits = f"i{8 * element_bytes(element)}"
        seen = self.variable(self.load(address, bits))
        with self.forever() as loop:
            old = self.get(seen)
            new = self.convert("bitcast", change(self.convert("bitcast", old, element)), bits)
            text = f"cmpxchg {address}, {old}, {new} {_ORDERING} monotonic"
            pair = self.emit(text, f"{{ {bits}, i1 }}")
            self.set(seen, self.emit(f"extractvalue {pair}, 0", bits))
            self.proceed_if(self.compare("ne", self.get(seen), old), loop)

    def barrier(self) -> None:
        """Wait for the block's other threads."""
        self.call("llvm.nvvm.barrier.cta.sync.aligned.all", constant(0, "i32"))

    def share(self, x: Value, thread: Value, source: Value) -> Value:
        """The value that the thread `source` of the block has. Every thread must take part."""
        self.module.declarations["slots"] = (
            f"@slots = internal addrspace(3) global [{BLOCK * _SLOT_BYTES} x i8] undef, align 16"
        )
        slots = self.convert("addrspacecast", Value("@slots", "ptr addrspace(3)"), "ptr")
        stored = to_memory(self, x)
        size = element_bytes(stored.element) * max(x.lanes, 1)
        self.store(stored, self.offset(slots, thread, size))
        self.barrier()
        found = self.load(self.offset(slots, source, size), stored.element, x.lanes)
        self.barrier()
        return self.convert("trunc", found, x.element)

    def swap_in_warp(self, x: Value, distance: Value) -> Value:
        """The value of the thread whose number differs in the bits of `distance`."""
        if x.lanes:
            parts = [self.swap_in_warp(self.extract(x, lane), distance) for lane in range(x.lanes)]
            return self.assemble(parts)
        if x.element in ("double", "i64"):
            halves = self.emit(f"bitcast {x} to <2 x i32>", "i32", 2)
            return self.emit(f"bitcast {self.swap_in_warp(halves, distance)} to {x.type}", x.type)
        bits = self.convert("bitcast" if x.is_float else "zext", x, "i32")
        everyone, last = constant(-1, "i32"), constant(WARP - 1, "i32")
        bits = self.call(
            "llvm.nvvm.shfl.sync.bfly.i32", everyone, bits, distance, last, element="i32"
        )
        return self.convert("bitcast" if x.is_float else "trunc", bits, x.element)

    def doubling(self, first: Value, end: Value, body: Callable[[Value], None]) -> None:
        """Run `body` for `first`, twice that, and so on while below `end`."""
        step: Variable = self.variable(first)
        with self.forever() as loop:
            now = self.get(step)
            self.proceed_if(self.compare("ult", now, end), loop)
            body(now)
            self.set(step, self.add(now, now))


def _alignment(element: str, lanes: int) -> int:
    return min(max(element_bytes(element), 1) * max(lanes, 1), 16)
