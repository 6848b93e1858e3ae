"""What SAMPAN_DEBUG prints, on standard error."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence

from sampan.engine.codegen.kernels import (
    MULTIPLIES,
    PACKS,
    PACKS_AND_MULTIPLIES,
    Kernel,
    ProductKernel,
)
from sampan.engine.compiler.plan import HostStep, Launch

_QUIET = ("load", "store", "const", "cast")


def say(text: str) -> None:
    """Print a note."""
    print(f"sampan: {text}", file=sys.stderr)


def kernel_name(kernel: Kernel) -> str:
    """What a kernel does, in a few words."""
    if isinstance(kernel, ProductKernel):
        return f"product {kernel.dtype.label} {kernel.rows}x{kernel.vectors} pack-{kernel.packing}"
    ops = [f"{op}-{attr}" if op in ("reduce", "scan") else op for op, _, _, attr in kernel.body]
    traffic = f"{ops.count('load')} in, {ops.count('store')} out"
    return f"{' '.join(dict.fromkeys(op for op in ops if op not in _QUIET)) or 'copy'} ({traffic})"


def step_name(step: Launch | HostStep) -> str:
    """What a step does, and at what size."""
    if isinstance(step, HostStep):
        return f"{step.call.name} (host)"
    if not isinstance(step, Launch):
        return str(step)  # a GPU's
    what = kernel_name(step.kernel)
    if step.stage == PACKS:
        what = "packing for products"
    elif step.stage == MULTIPLIES:
        what = f"{what.rpartition(' ')[0]} packed"
    name = f"{what} [{'x'.join(map(str, step.sizes))}]"
    return name if step.epilogue is None else f"{name}, then {kernel_name(step.epilogue)}"


def report_times(steps: Sequence[Launch | HostStep], seconds: Sequence[float]) -> None:
    """List a plan's steps with their times."""
    lines = [f"ran {len(steps)} steps in {sum(seconds) * 1e3:.3f} ms"]
    for step, time in zip(steps, seconds, strict=True):
        rate = ""
        if isinstance(step, Launch) and step.stage in (PACKS_AND_MULTIPLIES, MULTIPLIES) and time:
            rate = f"{2e-9 * math.prod(step.sizes) / time:.0f} GFLOP/s"
        lines.append(f"{time * 1e6:10.1f} us {rate:>12}  {step_name(step)}")
    say("\n".join(lines))
