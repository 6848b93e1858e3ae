"""Print the arithmetic in a step of a workload, or the most that this machine can do.

    sampan run benchmarks/arithmetic.py WORKLOAD     # GFLOP in matrix products and convolutions
    sampan run benchmarks/arithmetic.py              # GFLOP/s on all threads, for each dtype

The peak is that of a loop of independent multiply-adds, on registers alone.
"""

import ctypes
import json
import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm

from sampan.engine import settings
from sampan.engine.codegen import assemble
from sampan.engine.codegen.kernels import ProductKernel
from sampan.engine.codegen.target import target_for
from sampan.engine.codegen.writer import Module
from sampan.engine.runtime import debug
from sampan.engine.runtime.threads import thread_count

SUMS, TURNS = 14, 2_000_000  # enough sums to hide the latency, and few enough for any registers


def peak(pairs):
    target = target_for("native")
    module = Module(target)
    with module.function("spin", True, "void", memory="ptr") as w:
        (memory,) = w.parameters
        a, *starts = (w.load(w.offset(memory, 64 * i), "float", target.lanes) for i in range(15))
        sums = [w.variable(x) for x in starts[:SUMS]]
        with w.loop(0, TURNS):
            for total in sums:
                if pairs:
                    name, x = "llvm.x86.avx512bf16.dpbf16ps.512", w.reinterpret(a, "bfloat")
                    w.set(total, w.call(name, w.get(total), x, x, element="float", lanes=16))
                else:
                    w.set(total, w.multiply_add(a, w.get(total), a))
        for i, total in enumerate(sums):
            w.store(w.get(total), w.offset(memory, 64 * i))
    builder = llvm.JITLibraryBuilder().add_object_img(assemble.object_code(str(module), target))
    library = builder.export_symbol("spin").link(llvm.create_lljit_compiler(), "peak")
    spin, threads = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library["spin"]), thread_count()

    def seconds(_):
        began = time.perf_counter()
        spin(ctypes.create_string_buffer(1024))
        return time.perf_counter() - began

    with ThreadPoolExecutor(threads) as pool:
        best = min(max(pool.map(seconds, range(threads))) for _ in range(100))
    return threads * TURNS * SUMS * target.lanes * (4 if pairs else 2) / best / 1e9


def gflop(workload):
    import paddle_workloads

    step, sizes = paddle_workloads.build(workload), []
    for _ in range(5):
        step()
    debug.say = lambda text: None
    debug.report_times = lambda steps, _: sizes.extend(
        x.sizes for x in steps if isinstance(getattr(x, "kernel", None), ProductKernel)
    )
    settings.debug, steps = 1, 20 if workload.endswith("ragged") else 1
    for _ in range(steps):
        step()
    return 2 * sum(map(math.prod, sizes)) / steps / 1e9


if len(sys.argv) > 1:
    print(json.dumps(gflop(sys.argv[1])))
else:
    plain = peak(False)
    dots = target_for("native").dots_bfloat16
    print(json.dumps({"float32": plain, "bfloat16": peak(True) if dots else plain}))
