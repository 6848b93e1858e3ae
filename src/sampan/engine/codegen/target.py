"""The processor that code is generated for."""

from __future__ import annotations

import functools
from typing import NamedTuple


class Target(NamedTuple):
    """What LLVM is told, and the few facts from which loops and tiles take their shape."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int  # vector registers
    masked_bytes: int  # the narrowest element that has masked loads and stores; 0 if none has
    converts_float16: bool
    dots_bfloat16: bool = False

    @property
    def lanes(self) -> int:
        """float32 elements in a vector."""
        return self.vector_bytes // 4


@functools.cache
def target_for(isa: str) -> Target:
    """This processor, or the part of it that SAMPAN_ISA allows."""
    import llvmlite.binding as llvm  # not with the package: it takes a while to load

    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    try:
        found = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot ask on every system; the processor's name then decides
        found = llvm.FeatureMap()
    has = {name for name, present in found.items() if present}
    if not triple.startswith("x86_64"):
        if isa != "native":
            raise ValueError(f"SAMPAN_ISA={isa} needs an x86-64 processor, but this is {triple}")
        return Target(triple, cpu, found.flatten(), 16, 32, 0, True)
    if isa == "native" and has >= {"avx512f", "avx512bw", "avx512dq", "avx512vl"}:
        return Target(triple, cpu, found.flatten(), 64, 32, 1, True, "avx512bf16" in has)
    if has >= {"avx2", "fma", "f16c", "bmi2"} and isa != "sse":
        if "avx512f" in has:
            return Target(triple, "x86-64-v3", "", 32, 16, 4, True)
        return Target(triple, cpu, found.flatten(), 32, 16, 4, True)
    if isa == "avx2":
        raise ValueError(f"SAMPAN_ISA=avx2 was asked for, but this processor ({cpu}) lacks AVX2")
    return Target(triple, "x86-64-v2" if "sse4.2" in has else "x86-64", "", 16, 16, 0, False)
