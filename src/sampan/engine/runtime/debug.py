"""What SAMPAN_DEBUG prints, on standard error."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from sampan.engine.codegen.kernels import Kernel, ProductKernel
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


def report_times(steps: Sequence[Launch | HostStep], seconds: Sequence[float]) -> None:
    """List a plan's steps with their times."""
    lines = [f"ran {len(steps)} steps in {sum(seconds) * 1e3:.3f} ms"]
    for step, time in zip(steps, seconds, strict=False):
        if isinstance(step, HostStep):
            what = f"host {step.call.name}"
        else:
            what = f"{'x'.join(map(str, step.sizes)):24} {kernel_name(step.kernel)}"
            if isinstance(step.kernel, ProductKernel):
                m, n, k, batches = *step.sizes[1:], step.sizes[0]
                what += f", {2e-9 * batches * m * n * k / time:.0f} GFLOP/s"
            what += f", then {kernel_name(step.epilogue)}" if step.epilogue else ""
        lines.append(f"{time * 1e6:12.1f} us  {what}")
    say("\n".join(lines))
