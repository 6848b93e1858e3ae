"""The passes in order: from a graph of primitives to a plan."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from sampan.engine.codegen.kernels import ARENA, FIRST_BUFFER, NO_SHIFT, SCRATCH_BYTES
from sampan.engine.codegen.target import Target
from sampan.engine.compiler.fuse import Group, fuse
from sampan.engine.compiler.inline import choose_inlined
from sampan.engine.compiler.layout import Access, Layout, Shift, assign_layouts
from sampan.engine.compiler.loop_launch import Context, copy_launch, loop_launch
from sampan.engine.compiler.lower import Lowered
from sampan.engine.compiler.memory import Block, Memory, plan_memory
from sampan.engine.compiler.plan import Address, HostArray, HostStep, Kept, Launch, Plan
from sampan.engine.compiler.prepacking import Packing, choose_packings
from sampan.engine.compiler.product_launch import product_launch
from sampan.engine.ir.graph import Node

Product = Callable[[Context, Group], Sequence[Any]]  # gives the steps of a group that has one


class Options(NamedTuple):
    """What a plan depends on besides its graph."""

    target: Target
    threads: int
    tunes_layout: bool
    choose: Callable[[Callable[[int], Launch]], Launch]  # among a product's numbered candidates


class _Table:
    """Hands out the slots of a run's table."""

    def __init__(self, memory: Memory, inputs: int, scalars: int) -> None:
        self.blocks = memory.blocks
        self.fresh = {block: inputs + number for number, block in enumerate(memory.fresh)}
        self.first_scalar = FIRST_BUFFER + inputs + len(self.fresh)
        self.first_shift = self.first_scalar + scalars
        self.shifts: dict[Shift, int] = {}

    def buffer(self, block: Block) -> int | None:
        return self.fresh.get(block) if block.input is None else block.input

    def address(self, access: Access) -> Address:
        block, shift = self.blocks[access.owner], NO_SHIFT
        offset, buffer = access.view.offset * access.owner.dtype.itemsize, self.buffer(block)
        if access.shift is not None:
            shift = self.shifts.setdefault(access.shift, self.first_shift + len(self.shifts))
        if buffer is None:
            return ARENA, SCRATCH_BYTES + block.offset + offset, shift
        return FIRST_BUFFER + buffer, offset, shift


def _host_step(layout: Layout, table: _Table, call: Node) -> HostStep:
    def array(node: Node) -> HostArray:
        access = layout.access[node]
        return HostArray(table.address(access), access.view._replace(offset=0), node.dtype)

    results = {node.attr: array(node) for node in layout.results.get(call, ())}
    return HostStep(call.attr, [array(x) for x in call.inputs], results)


def _steps(context: Context, table: _Table, group: Group, product: Product) -> Sequence[Any]:
    if group.anchor is None:
        return [loop_launch(context, group)]
    if group.anchor.node.op == "host":
        return [_host_step(context.layout, table, group.anchor.node)]
    return product(context, group)


def _position(group: Group, origins: dict[Node, int]) -> int:
    """Nodes that a pass added go by the operation that made their input."""
    node = group.all_members()[0].node
    while node not in origins and node.inputs:
        node = node.inputs[0]
    return origins.get(node, -1)


def compile_graph(
    lowered: Lowered,
    scalars: int,
    replaces: Sequence[int],
    weights: Sequence[int],
    options: Options,
) -> Plan:
    """Plan a graph. For each output, `replaces` numbers the input that it supersedes, or is -1.

    The inputs that `weights` numbers are likely to be the same at the next run.
    """
    graph, inputs, origins = lowered
    layout = assign_layouts(graph, inputs, origins, options.tunes_layout)
    replaced = superseded(layout, replaces)
    inlined = choose_inlined(layout)
    groups = fuse(layout, inlined, replaced)
    numbered = list(layout.inputs)
    unchanged = {numbered[number] for number in weights}.difference(replaced.values())
    packings = choose_packings(layout, groups, unchanged, options.target)
    memory = plan_memory(layout, groups, replaced, {x.packed.owner: x.block for x in packings})
    packing_of = {group: packing for packing in packings for group in packing.groups}

    def product(context: Context, group: Group) -> list[Launch]:
        packed, steps = None, []
        if packing := packing_of.get(group):
            packed = context.address(packing.packed)
            if group is packing.groups[0] and not packing.block.is_result:
                steps.append(packing.packer.launch(context.address(packing.source), packed))
        where = (context, group, packed, options.target, options.threads)
        return [*steps, options.choose(lambda rank: product_launch(*where, rank))]

    plan = write_plan(layout, inlined, groups, memory, scalars, product)
    plan.kept = [_kept(x) for x in packings if x.block.is_result]
    return plan


def _kept(packing: Packing) -> Kept:
    weight, view, _ = packing.source
    source = FIRST_BUFFER, view.offset * weight.dtype.itemsize, NO_SHIFT
    launch = packing.packer.launch(source, (FIRST_BUFFER + 1, 0, NO_SHIFT))
    return Kept(weight.attr, launch)


def superseded(layout: Layout, replaces: Sequence[int]) -> dict[Node, Node]:
    """For each result that is the next value of an input, that input."""
    numbered, pairs = list(layout.inputs), zip(layout.outputs, replaces, strict=True)
    return {layout.access[node].owner: numbered[old] for node, old in pairs if old >= 0}


def write_plan(
    layout: Layout,
    inlined: Container[Node],
    groups: list[Group],
    memory: Memory,
    scalars: int,
    product: Product,
) -> Plan:
    """The last pass, for any device: each group's steps, with their arguments."""
    table = _Table(memory, len(layout.inputs), scalars)
    checks = {x: i for i, x in enumerate((x for x in layout.nodes if x.op == "check"), 1)}
    context = Context(layout, inlined, memory.blocks, table.address, table.first_scalar, checks)
    steps: list[Launch | HostStep] = []
    positions: list[int] = []
    for group in groups:
        for node in group.members:
            if node in memory.copies:
                source, copy = (table.address(layout.access[x]) for x in (node.inputs[0], node))
                steps.append(copy_launch(source, copy, node))
        steps += _steps(context, table, group, product)
        positions += [_position(group, layout.origins)] * (len(steps) - len(positions))

    outputs = []
    for node in layout.outputs:
        buffer = table.buffer(memory.blocks[layout.access[node].owner])
        assert buffer is not None
        outputs.append((buffer, layout.order(node)))
    overwritten = {b.input for x, b in memory.blocks.items() if x.op != "input"}
    return Plan(
        steps,
        [block.nbytes for block in table.fresh],
        outputs,
        list(table.shifts),
        SCRATCH_BYTES + memory.arena_bytes,
        [number for number in overwritten if number is not None],
        [(node.attr, node.dtype.is_float) for node in checks],
        positions,
    )
