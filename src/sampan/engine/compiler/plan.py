"""A plan: the data that the compiler hands to the runtime."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from sampan.engine.codegen.kernels import PRODUCT_WORDS, Kernel, ProductKernel
from sampan.engine.compiler.layout import Shift
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import Failure, HostCall
from sampan.engine.ir.views import Order, View

Address = tuple[int, int, int]  # a slot of the table, bytes from there, and the slot of a shift


class Launch(NamedTuple):
    """A kernel with its arguments. A product's epilogue has its own among them."""

    kernel: Kernel
    args: list[int]
    tasks: int
    epilogue: Kernel | None = None
    sizes: tuple[int, ...] = ()  # for people to read

    @property
    def stage(self) -> int | None:
        """What a product kernel is to do; None for a loop kernel."""
        is_product = isinstance(self.kernel, ProductKernel)
        return self.args[9 + PRODUCT_WORDS.index("stage")] if is_product else None


class HostArray(NamedTuple):
    """An argument or a result of a host step."""

    address: Address
    view: View
    dtype: DType


class HostStep(NamedTuple):
    """Python, in its turn among the kernels."""

    call: HostCall
    inputs: list[HostArray]
    outputs: dict[int, HostArray]


class Kept(NamedTuple):
    """An input's packed form, which outlasts a run."""

    input: int
    packing: Launch  # for a plan with just that input and one new buffer


@dataclass
class Plan:
    """After its fixed words, a run's table has the inputs, new buffers, scalars and shifts."""

    steps: list[Launch | HostStep]
    new_buffers: list[int]  # their sizes
    outputs: list[tuple[int, Order | None]]  # which of the inputs and new buffers; its layout
    shifts: list[Shift]
    arena_bytes: int
    overwrites: list[int]  # the inputs whose buffers are written to
    checks: list[tuple[Failure, bool]]  # and whether the value that each looks at is a float
    positions: list[int]  # for each step, that of the operation which it mostly stands for
    kept: list[Kept] = field(default_factory=list)  # which are the last of the new buffers
