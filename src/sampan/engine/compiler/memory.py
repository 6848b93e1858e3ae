"""Which values reach memory, and where: an input's buffer, a result's own, or the arena."""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field

from sampan.engine.compiler import blocking
from sampan.engine.compiler.fuse import Group, Member, written_strides
from sampan.engine.compiler.layout import Access, Layout
from sampan.engine.ir import views
from sampan.engine.ir.graph import Node

_ALIGNMENT = 64
_STAGGER = 5 * _ALIGNMENT  # large arrays a power of two apart would fight over cache sets


@dataclass(eq=False)
class Block:
    """Memory that holds one value after another, from step `first` to step `last`."""

    nbytes: int
    first: int
    last: int
    input: int | None = None  # the number of the input whose buffer this is
    is_result: bool = False
    offset: int = 0  # in the arena, if it is neither


@dataclass
class Memory:
    """A block for each value that is stored, and the copies that writes need before their step."""

    blocks: dict[Node, Block] = field(default_factory=dict)
    copies: set[Node] = field(default_factory=set)  # updates that cannot write to their base
    fresh: list[Block] = field(default_factory=list)  # each is a new buffer
    arena_bytes: int = 0


def _last_uses(layout: Layout, steps: list[Group]) -> dict[Node, int]:
    """For each value that another step reads, the last such step; for a result, the end."""
    last: dict[Node, int] = {}
    for number, group in enumerate(steps):
        local = {member.node for member in group.all_members()}
        for member in group.all_members():
            last.update(
                (r.access.owner, number) for r in member.reads if r.access.owner not in local
            )
            if member.node.op in ("update", "scatter"):
                last[member.node.inputs[0]] = number
    last.update((layout.access[node].owner, len(steps)) for node in layout.outputs)
    return last


def _is_left_alone(layout: Layout, group: Group, node: Node, read: Access) -> bool:
    """Whether `node`, and the updates that continue it in its step, write none of `read`."""
    if node.op != "update" or read.shift:
        return False
    chain = [node]
    for x in group.members:
        if x.op == "update" and x.inputs[0] is chain[-1]:
            chain.append(x)
    regions = (layout.target[x] for x in chain)
    return all(not x.shift and views.are_disjoint(x.view, read.view) for x in regions)


def _may_overwrite(layout: Layout, group: Group, member: Member, old: Node) -> bool:
    """Whether the step reads each element of `old` only just before `member` is stored there."""
    node = member.node
    if any(
        m is not member and m.node.inputs[:1] == (old,) and m.node.op == "update"
        for m in group.members.values()
    ):
        return False
    written = layout.target.get(node, layout.access[node])
    strides = written_strides(layout, group, member)
    # With reductions a kernel makes several passes, and a later one may read the old value again.
    one_pass = group.reducing is None or (bool(group.reducing.parts) and node.op != "reduce")
    if not (one_pass or member.kept) or node.op == "scatter":
        reads = (read.access for m in group.all_members() for read in m.reads)
        return all(_is_left_alone(layout, group, node, x) for x in reads if x.owner is old)
    same = (strides, written.view.offset, written.shift, node.dtype.itemsize)
    return all(
        (
            read is not None
            and (group.widened(read, m.kept), access.view.offset, access.shift, old.dtype.itemsize)
            == same
        )
        or _is_left_alone(layout, group, node, access)
        for m in group.all_members()
        for access, read in m.reads
        if access.owner is old
    )


class _Planner:
    def __init__(self, layout: Layout, steps: list[Group], replaced: Mapping[Node, Node]) -> None:
        self.layout, self.replaced = layout, replaced
        self.last = _last_uses(layout, steps)
        self.end = len(steps)
        self.memory = Memory()
        self.holder: dict[Block, Node] = {}
        self.spare_inputs = set(replaced.values())
        # Until nothing can fail any more, every input stays as it was.
        self.safe_from = 0
        for number, group in enumerate(steps):
            if group.all_members()[0].node.op in ("check", "host"):
                self.safe_from = number + 1
        for node in layout.inputs:
            self._put(node, Block(node.size * node.dtype.itemsize, -1, -1, input=node.attr))
        filled = {node.inputs[0] for node in layout.target}  # whose memory is their update's
        for node in layout.nodes:
            if node.op == "empty" and (not node.size or (node in self.last and node not in filled)):
                self._fresh(node, 0)

    def _put(self, node: Node, block: Block) -> None:
        self.memory.blocks[node], self.holder[block] = block, node
        block.last = max(block.last, self.last.get(node, block.first))
        block.is_result = block.last == self.end

    def _fresh(self, node: Node, step: int) -> None:
        self._put(node, Block(node.size * node.dtype.itemsize, step, step))

    def _is_free(self, old: Node, step: int) -> bool:
        block = self.memory.blocks.get(old)
        if block is None or self.holder[block] is not old or block.last > step:
            return False
        return old.op != "input" or (old in self.spare_inputs and step >= self.safe_from)

    def _reusable(self, group: Group, member: Member) -> list[Node]:
        node = member.node
        if node.op in ("update", "scatter"):
            return [node.inputs[0]]
        if self.last[node] == self.end:
            return [self.replaced[node]] if node in self.replaced else []
        if group.extents and len(group.extents) > 1 and blocking.is_ragged(group.extents[-1]):
            return []
        blocks, nbytes = self.memory.blocks, node.size * node.dtype.itemsize
        owners = (r.access.owner for m in group.members.values() for r in m.reads)
        return [
            x
            for x in owners
            if x in blocks and blocks[x].input is None and blocks[x].nbytes == nbytes
        ]

    def place(self, group: Group, step: int) -> None:
        if group.anchor is not None:
            anchor = group.anchor.node
            for node in self.layout.results.get(anchor, ()):
                self._fresh(node, step)
            if anchor.op == "contract" and (anchor in self.last or not group.members):
                self._fresh(anchor, step)
        for node, member in group.members.items():
            if node not in self.last:
                continue
            if node.op == "update" and node.inputs[0] in group.members:
                self._put(node, self.memory.blocks[node.inputs[0]])  # which has no other use
                continue
            for old in self._reusable(group, member):
                made_here = old in group.members or (group.anchor and old is group.anchor.node)
                if (
                    not made_here
                    and self._is_free(old, step)
                    and _may_overwrite(self.layout, group, member, old)
                ):
                    self._put(node, self.memory.blocks[old])
                    break
            else:
                self._fresh(node, step)
                if node.op in ("update", "scatter") and node.inputs[0].op != "empty":
                    self.memory.copies.add(node)


def _pack(blocks: list[Block]) -> int:
    """Give each block the smallest gap that is free while it lives; returns the arena's size."""
    live: list[tuple[int, int, int]] = []  # offset, end, last step
    size = 0
    for block in sorted(blocks, key=lambda block: (block.first, -block.nbytes)):
        live = [entry for entry in live if entry[2] >= block.first]
        need = -(-block.nbytes // _ALIGNMENT) * _ALIGNMENT + _STAGGER * (block.nbytes > 4096)
        end, gaps = 0, []
        for offset, following_end, _ in live:
            if offset - end >= need:
                gaps.append((offset - end, end))
            end = max(end, following_end)
        block.offset = min(gaps)[1] if gaps else end
        bisect.insort(live, (block.offset, block.offset + need, block.last))
        size = max(size, block.offset + need)
    return size


def plan_memory(
    layout: Layout,
    steps: list[Group],
    replaced: Mapping[Node, Node],
    further: Mapping[Node, Block] | None = None,
) -> Memory:
    """Place every stored value, and `further` blocks. No later plan needs a `replaced` input."""
    planner = _Planner(layout, steps, replaced)
    for number, group in enumerate(steps):
        planner.place(group, number)
    planner.memory.blocks.update(further or {})
    blocks = dict.fromkeys(planner.memory.blocks.values())
    planner.memory.fresh = [b for b in blocks if b.input is None and b.is_result]
    temporaries = [b for b in blocks if b.input is None and not b.is_result]
    planner.memory.arena_bytes = _pack(temporaries)
    return planner.memory
