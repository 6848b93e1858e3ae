"""The compiler's passes in the order that a GPU needs, from a graph to a plan."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from sampan.engine.backends.cuda import rewrite
from sampan.engine.backends.cuda.products import Products
from sampan.engine.backends.cuda.schedule import scheduled
from sampan.engine.codegen.kernels import ARENA, FIRST_BUFFER, NO_SHIFT, SCRATCH_BYTES
from sampan.engine.compiler import pipeline
from sampan.engine.compiler.fuse import Group, fuse
from sampan.engine.compiler.inline import choose_inlined
from sampan.engine.compiler.layout import Layout, assign_layouts
from sampan.engine.compiler.loop_launch import copy_launch
from sampan.engine.compiler.lower import Lowered
from sampan.engine.compiler.memory import Memory, plan_memory
from sampan.engine.compiler.plan import Launch, Plan
from sampan.engine.ir import dtypes
from sampan.engine.ir.graph import Node


class _Layout(Layout):
    def _place_product(self, node: Node) -> None:
        self._own(node, node.attr.order)  # cuBLAS splits a long sum by itself


def _without_epilogues(groups: Iterable[Group]) -> list[Group]:
    """The same steps, with what follows a product as a kernel of its own."""
    steps = []
    for group in groups:
        if group.anchor is not None and group.members:
            steps.append(Group(group.number, None))
            steps[-1].anchor, group.anchor = group.anchor, None
        steps.append(group)
    return steps


def _own_memory(layout: Layout, groups: list[Group], replaced: dict[Node, Node]) -> Memory:
    """Memory in which an input's buffer goes to its own next value, or to no result at all.

    A graph counts on finding each tensor where it left it.
    """
    owners = [layout.access[node].owner for node in layout.outputs]
    while True:
        memory = plan_memory(layout, groups, replaced)
        rightful = {old.attr: new for new, old in replaced.items()}
        holders = {memory.blocks[x].input: x for x in owners}
        taken = [new for number, new in rightful.items() if holders.get(number, new) is not new]
        if not taken:
            return memory
        replaced = {new: old for new, old in replaced.items() if new not in taken}


def plan_for(
    lowered: Lowered, scalars: int, replaces: Sequence[int], tuned: bool, has_bfloat16: bool
) -> Plan:
    """Plan a graph, as `pipeline.compile_graph` does for the CPU."""
    graph, inputs, origins = lowered
    graph = rewrite.order_scatters(
        graph if has_bfloat16 else rewrite.widen_bfloat16_products(graph)
    )
    layout = assign_layouts(graph, inputs, origins, tuned, _Layout)
    replaced = pipeline.superseded(layout, replaces)
    inlined = choose_inlined(layout)
    groups = _without_epilogues(fuse(layout, inlined, replaced))
    memory = _own_memory(layout, groups, replaced)
    products = Products((ARENA, SCRATCH_BYTES + memory.arena_bytes, NO_SHIFT))
    plan = pipeline.write_plan(layout, inlined, groups, memory, scalars, products.steps)
    first_scalar = FIRST_BUFFER + len(inputs) + len(plan.new_buffers)
    overwritten = {FIRST_BUFFER + number for number in plan.overwrites}
    steps: list[Any] = [
        scheduled(step, first_scalar, overwritten) if isinstance(step, Launch) else step
        for step in plan.steps
    ]
    return dataclasses.replace(plan, steps=steps, arena_bytes=products.end)


def staying_in_place(plan: Plan, inputs: int, replaces: Sequence[int]) -> Plan:
    """The same plan, but it copies each next value of an input back into that input's buffer."""
    steps: list[Any] = list(plan.steps)
    outputs, overwrites = list(plan.outputs), set(plan.overwrites)
    for position, ((number, order), old) in enumerate(zip(plan.outputs, replaces, strict=True)):
        if old >= 0 and number != old and (nbytes := plan.new_buffers[number - inputs]):
            unit = dtypes.uint8 if nbytes % 4 else dtypes.int32
            source, target = ((FIRST_BUFFER + x, 0, NO_SHIFT) for x in (number, old))
            copy = copy_launch(source, target, Node("empty", (), (nbytes // unit.itemsize,), unit))
            steps.append(scheduled(copy, 0, target[:1]))
            outputs[position] = old, order
            overwrites.add(old)
    positions = plan.positions + [-1] * (len(steps) - len(plan.steps))
    return dataclasses.replace(
        plan, steps=steps, outputs=outputs, overwrites=sorted(overwrites), positions=positions
    )
