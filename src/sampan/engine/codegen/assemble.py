"""From a kernel's description to LLVM IR, and from that to machine code."""

from __future__ import annotations

import functools

import llvmlite.binding as llvm

from sampan.engine.codegen.kernels import Kernel, LoopKernel
from sampan.engine.codegen.loops import write_loops
from sampan.engine.codegen.product import write_product
from sampan.engine.codegen.queues import write_queues
from sampan.engine.codegen.scheduler import write_scheduler
from sampan.engine.codegen.target import Target
from sampan.engine.codegen.writer import Module

# The generator vectorises and unrolls by itself, so LLVM's light pipeline is enough.
_OPTIMISATION = 1


def source(kernel: Kernel | None, target: Target) -> str:
    """The IR of a kernel, or for None of the scheduler."""
    module = Module(target)
    if kernel is None:
        write_scheduler(module)
        write_queues(module)
    elif isinstance(kernel, LoopKernel):
        write_loops(module, kernel)
    else:
        write_product(module, kernel)
    return str(module)


@functools.cache
def machine(target: Target) -> llvm.TargetMachine:
    """LLVM's back end for a target."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    back_end = llvm.Target.from_triple(target.triple)
    return back_end.create_target_machine(target.cpu, target.features, opt=2, jit=True)


def optimised(text: str, target: Target) -> llvm.ModuleRef:
    """IR, parsed and tidied."""
    module = llvm.parse_assembly(text)
    module.data_layout = str(machine(target).target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(_OPTIMISATION)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine(target), options)
    builder.getModulePassManager().run(module, builder)
    return module


def object_code(text: str, target: Target) -> bytes:
    """IR as an object file."""
    return machine(target).emit_object(optimised(text, target))
