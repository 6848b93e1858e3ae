"""`CompiledProgram` and `BuildStrategy`. The executor compiles and fuses every program anyway."""

from __future__ import annotations

import copy
import enum
import functools
from typing import Any

from sampan.framework._atomic import replacing
from sampan.static.program import Program


class _ReduceStrategy(enum.Enum):
    AllReduce = 0
    Reduce = 1


_OFF = """
    allow_cuda_graph_capture async_mode build_cinn_pass cache_runtime_context enable_addto
    enable_auto_fusion enable_sequential_execution fix_op_run_order fuse_adamw
    fuse_all_optimizer_ops fuse_bn_act_ops fuse_dot_product_attention fuse_elewise_add_act_ops
    fuse_gemm_epilogue fuse_relu_depthwise_conv fuse_resunit fused_attention fused_feedforward
    sequential_run use_hierarchical_allreduce
"""
_ON = """
    enable_backward_optimizer_op_deps enable_inplace fuse_all_reduce_ops fuse_bn_add_act_ops
    fuse_broadcast_ops
"""
# These choose among Paddle's passes, and change no result.
_SWITCHES: dict[str, Any] = {
    **dict.fromkeys(_OFF.split(), False),
    **dict.fromkeys(_ON.split(), True),
    "memory_optimize": None,
    "reduce_strategy": _ReduceStrategy.AllReduce,
}
# With several trainers, these say how gradients are averaged.
_DISTRIBUTED: dict[str, Any] = {
    "num_trainers": 1,
    "trainer_id": 0,
    "trainers_endpoints": [],
    "nccl_comm_num": 1,
    "bkcl_comm_num": 1,
    "hierarchical_allreduce_inter_nranks": 0,
    "sync_batch_norm": False,
}


class BuildStrategy:
    """Paddle's switches for its graph passes. Only those for several trainers change a run."""

    ReduceStrategy = _ReduceStrategy

    def __init__(self) -> None:
        vars(self).update(_SWITCHES, **copy.deepcopy(_DISTRIBUTED), debug_graphviz_path="")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise AttributeError(f"BuildStrategy has no switch {name!r}")
        if type(_SWITCHES.get(name)) is bool and not isinstance(value, int):
            raise TypeError(f"BuildStrategy: {name} must be True or False, not {value!r}")
        vars(self)[name] = value


def _drawing(program: Program) -> str:
    """The outermost block in Graphviz's language, with an arrow for each variable that is read."""
    from sampan.device.cuda._dot import _label

    lines: list[str] = []
    sources: dict[Any, str] = {}  # the node that gives each symbol its value
    for number, operator in enumerate(program.global_block().ops):
        node = f"op_{number}"
        lines.append(f"{node} [shape=box, label={_label(operator.type, operator.line)}]")
        for symbol in dict.fromkeys(operator.reads()):
            if symbol not in sources:
                sources[symbol] = f"input_{len(sources)}"
                lines.append(f"{sources[symbol]} [label={_label(symbol.name)}]")
            lines.append(f"{sources[symbol]} -> {node} [label={_label(str(symbol.type))}]")
        sources |= dict.fromkeys(operator.writes(), node)
    return "digraph program {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


class CompiledProgram:
    """A program and a strategy, which `Executor.run` takes in place of the program."""

    def __init__(
        self, program_or_graph: Program, build_strategy: BuildStrategy | None = None
    ) -> None:
        if not isinstance(program_or_graph, Program):
            raise TypeError(
                f"CompiledProgram: expected a Program, but got {type(program_or_graph).__name__}"
            )
        self._program = program_or_graph
        self._build_strategy: Any = build_strategy or BuildStrategy()

    @functools.cached_property
    def _to_run(self) -> Program:
        """Settled at the first run, which comes after the startup program's."""
        if self._build_strategy.debug_graphviz_path:
            with replacing(self._build_strategy.debug_graphviz_path) as file:
                file.write(_drawing(self._program).encode())
        if self._build_strategy.num_trainers == 1:
            return self._program
        if self._build_strategy.sync_batch_norm:
            raise NotImplementedError("BuildStrategy: sync_batch_norm works for one trainer only")
        from sampan.distributed.programs import replicated

        return replicated(self._program, self._build_strategy)
