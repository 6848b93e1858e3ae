"""PTX for a kernel: from disk, else from LLVM. The driver makes machine code of it."""

from __future__ import annotations

import functools
import hashlib
import time
from pathlib import Path

import llvmlite.binding as llvm

from sampan.engine import settings
from sampan.engine.backends.cuda import grid
from sampan.engine.backends.cuda.driver import libdevice
from sampan.engine.backends.cuda.schedule import GridKernel
from sampan.engine.backends.cuda.threads import LIBDEVICE_PREFIX
from sampan.engine.runtime import debug, disk_cache, loader


@functools.cache
def _machine() -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    back_end = llvm.Target.from_triple(grid.TARGET.triple)
    return back_end.create_target_machine(grid.TARGET.cpu, grid.TARGET.features, opt=2)


@functools.cache
def _version() -> str:
    digest = hashlib.sha256(loader.generator_version().encode())
    for path in (*sorted(Path(__file__).parent.glob("*.py")), libdevice()):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@functools.cache
def _library() -> llvm.ModuleRef:
    library = llvm.parse_bitcode(libdevice().read_bytes())
    library.triple, library.data_layout = grid.TARGET.triple, str(_machine().target_data)
    for function in library.functions:
        if not function.is_declaration:
            function.linkage = "linkonce_odr"  # so that only what is called comes along
    return library


def _compile(kernel: GridKernel) -> bytes:
    machine, text = _machine(), grid.source(kernel)
    module = llvm.parse_assembly(text)
    module.data_layout = str(machine.target_data)
    module.verify()
    if f"@{LIBDEVICE_PREFIX}" in text:
        module.link_in(_library(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.name != "kernel":
                function.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(1)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return machine.emit_assembly(module).encode()


def ptx(kernel: GridKernel) -> bytes:
    """The text of a module whose entry is `kernel`."""
    key = hashlib.sha256(f"{_version()} {kernel}".encode()).hexdigest()
    text = disk_cache.load(key)
    loader.counts["compiled" if text is None else "read"] += 1
    if text is None:
        began = time.perf_counter()
        text = _compile(kernel)
        disk_cache.store(key, text)
        if settings.debug:
            taken = (time.perf_counter() - began) * 1e3
            debug.say(f"compiled {debug.kernel_name(kernel.loops)} to PTX in {taken:.0f} ms")
    if settings.debug >= 3:
        debug.say(f"code of {debug.kernel_name(kernel.loops)}:\n{text.decode()}")
    return text
