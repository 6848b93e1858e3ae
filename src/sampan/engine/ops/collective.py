"""Talking to other processes, as host steps of a plan.

Every such step takes a turn, a 0-d integer, as its first operand and gives the next as its first
result. That chain keeps the steps in program order, and alive though nothing reads their results.
"""

from __future__ import annotations

from typing import Any, Protocol

from sampan.engine.ir import build
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ops.operation import operation


class Phase(Protocol):
    """The beginning or the end of a transfer. It is hashable, and equal from step to step."""

    @property
    def name(self) -> str: ...

    @property
    def results(self) -> tuple[TensorType, ...]:
        """The types of what it gives besides the turn."""

    def __call__(self, *arrays: Any) -> Any:
        """The next turn and the results, from the turn and the operands."""


def _infer(turn: TensorType, *xs: TensorType, phase: Phase) -> tuple[TensorType, ...]:
    return turn, *phase.results


@operation(_infer, widens=False)
def communicate(*xs: Node, phase: Phase) -> tuple[Node, ...]:
    turn = tensor_type(xs[0].shape, xs[0].dtype)
    return build.host(phase.name, phase, xs, (turn, *phase.results))
