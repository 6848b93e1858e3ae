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


def _few_passes() -> llvm.ModulePassManager:
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    return passes


def optimised(kernel: Kernel | str | None, target: Target) -> llvm.ModuleRef:
    """A kernel, or IR text, parsed and tidied."""
    module = llvm.parse_assembly(kernel if isinstance(kernel, str) else source(kernel, target))
    module.data_layout = str(machine(target).target_data)
    module.verify()
    # The generator vectorises and unrolls by itself, so LLVM's lightest pipeline is enough. Loop
    # kernels, which are many, hoist by themselves too, and do as well in a third of its time.
    options = llvm.create_pipeline_tuning_options(1)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine(target), options)
    passes = _few_passes() if isinstance(kernel, LoopKernel) else builder.getModulePassManager()
    passes.run(module, builder)
    return module


def object_code(kernel: Kernel | str | None, target: Target) -> bytes:
    """A kernel, or IR text, as an object file."""
    return machine(target).emit_object(optimised(kernel, target))
