"""Groups the values that stand alone into kernels, and puts the kernels in order.

A value joins a kernel if both walk the same loops, it reads that kernel's results only at the
position where they are made, and no other kernel has to run between the two.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sampan.engine.compiler import blocking
from sampan.engine.compiler.inline import streamed
from sampan.engine.compiler.layout import Access, Layout
from sampan.engine.ir import views
from sampan.engine.ir.graph import ELEMENTWISE, Node, broadcast_shapes
from sampan.engine.ir.types import Shape, new_tuple

MAX_MEMBERS = 16
MAX_READS = 24

_NOT_COMPUTED = ("input", "scalar", "extent", "view", "empty", "result")


class Nest(NamedTuple):
    """The loops that compute a value: `axes` of `shape` from the outermost, none of one element."""

    shape: Shape
    axes: Shape
    extents: Shape

    def strides(self, shape: Shape, strides: Shape) -> Shape:
        """How something of another, broadcastable shape moves along each loop."""
        if len(shape) == len(self.axes) and shape == self.shape:  # the usual case, made quick
            return tuple(map(strides.__getitem__, self.axes))
        lead = len(self.shape) - len(shape)
        return tuple(
            [strides[a - lead] if a >= lead and shape[a - lead] > 1 else 0 for a in self.axes]
        )


class Reducing(NamedTuple):
    """Which of a kernel's loops are reduced, and how."""

    loops: tuple[bool, ...]
    window: bool
    parts: int


class Read(NamedTuple):
    """Memory that a value needs. Without `strides`, any part of it may be read at any time."""

    access: Access
    strides: Shape | None


class Member(NamedTuple):
    """A value in a kernel. One that is `kept` walks only the loops that are not reduced."""

    node: Node
    nest: Nest
    reads: list[Read]
    kept: bool = False


class Group:
    """What one step computes: a loop kernel, a product with or without one, or a host call."""

    def __init__(self, number: int, extents: Shape | None) -> None:
        self.number = number
        self.extents = extents  # None if nothing can join
        self.anchor: Member | None = None  # the product or the host call
        self.members: dict[Node, Member] = {}
        self.reducing: Reducing | None = None
        self.accesses: set[Access] = set()  # that the members read
        self.needs: dict[Group, None] = {}
        self.is_needed = False
        self.ancestors = 0  # a bit for each group that must run earlier

    def all_members(self) -> list[Member]:
        """The anchor, if there is one, and then the members."""
        return [*filter(None, [self.anchor]), *self.members.values()]

    def widened(self, strides: Shape, kept: bool) -> Shape:
        """Strides along a member's own loops, as strides along all of the group's."""
        if not kept or self.reducing is None:
            return strides
        own = iter(strides)
        return tuple([0 if reduced else next(own) for reduced in self.reducing.loops])


@functools.lru_cache(maxsize=1 << 12)
def _nest_in(shape: Shape, order: views.Order | None) -> Nest:
    axes = tuple([axis for axis in order or range(len(shape)) if shape[axis] > 1])
    return Nest(shape, axes, tuple([shape[axis] for axis in axes]))


def _nest(layout: Layout, node: Node) -> Nest:
    if node.op in ("reduce", "scan"):
        return _nest_in(node.inputs[0].shape, layout.loops[node])
    if node.op == "check":
        return _nest_in(broadcast_shapes(x.shape for x in node.inputs), None)
    if node.op == "scatter":
        return _nest_in(node.inputs[2].shape, layout.order(node))
    shape, strides, _ = layout.target.get(node, layout.access[node]).view
    return _nest_in(shape, views.order_of(shape, strides))


def _reducing(node: Node, nest: Nest) -> Reducing | None:
    if node.op not in ("reduce", "scan"):
        return None
    _, axes, window, _, parts, _ = node.attr
    if window and math.prod([nest.shape[axis] for axis in axes]) > blocking.MAX_WINDOW:
        # Vectors run across the channels if those are innermost, and else along the window.
        kept = [axis for axis in nest.axes if axis not in axes]
        window = kept[-1:] == [1] and nest.shape[1] >= 4
    return Reducing(tuple([axis in axes for axis in nest.axes]), window, parts)


def _reads(
    layout: Layout, inlined: Mapping[Node, Iterable[Node]], node: Node, nest: Nest
) -> list[Read]:
    if node.op in ("contract", "host"):
        return [Read(layout.access[x], None) for x in node.inputs]
    leaves = {node: None} if node.op == "gather" else {}
    for x in streamed(node):
        leaves.update(dict.fromkeys(inlined.get(x, (x,))))
    reads = []
    for leaf in leaves:
        if leaf.op == "gather" and (leaf is node or leaf in inlined):
            reads.append(Read(layout.access[leaf.inputs[0]], None))
        elif leaf.op not in ("scalar", "extent"):
            access = layout.access[leaf]
            shape, strides, _ = access.view
            reads.append(new_tuple(Read, (access, nest.strides(shape, strides))))
    return reads


def written_strides(layout: Layout, group: Group, member: Member) -> Shape:
    """How a member's result moves along the group's loops, leaving a first axis of parts aside."""
    node = member.node
    shape, strides, _ = layout.target.get(node, layout.access[node]).view
    if node.op == "reduce" and node.attr.parts:
        shape, strides = shape[1:], strides[1:]
    return group.widened(member.nest.strides(shape, strides), member.kept)


def _product_extents(node: Node, nest: Nest) -> Shape | None:
    """A product takes an epilogue if its result lies as rows of adjacent columns."""
    roles = [role for role in node.attr.roles if role != "k"]
    if node.attr.parts:
        return None
    walked = "".join(roles[axis] for axis in nest.axes)
    return nest.extents if walked.lstrip("b").lstrip("m") == "n" else None


def _as_member(
    layout: Layout, group: Group, member: Member, reducing: Reducing | None
) -> Member | None:
    """`member` as it would be in `group`, or None if their loops or positions do not agree."""
    present = group.reducing
    if group.extents is None or len(group.members) >= MAX_MEMBERS:
        return None
    crowded = len(group.accesses) + len(member.reads) > MAX_READS
    if crowded and len(group.accesses.union([access for access, _ in member.reads])) > MAX_READS:
        return None
    if member.nest.extents != group.extents:
        if reducing is not None or present is None or present.parts:
            return None
        kept = [n for n, reduced in zip(group.extents, present.loops, strict=True) if not reduced]
        if list(member.nest.extents) != kept:
            return None
        member = member._replace(kept=True)
    elif reducing is None:
        if present is not None and present.window:
            return None
    elif present is not None:
        if reducing != present:
            return None
    elif reducing.window or (group.anchor and not _sums_rows(group.anchor.node, reducing)):
        return None

    for access, strides in member.reads:
        maker = group.members.get(access.owner)
        if maker is None and group.anchor is not None and group.anchor.node is access.owner:
            maker = group.anchor
        if maker is None:
            continue
        if strides is None or access.view.offset or access.shift or maker.node.op == "update":
            return None
        if maker.node.op == "reduce" and maker.node.attr.parts:
            return None
        if group.widened(strides, member.kept) != written_strides(layout, group, maker):
            return None
    return member


def _sums_rows(product: Node, reducing: Reducing) -> bool:
    """Whether a reduction can follow a product block by block."""
    extents = zip(product.attr.roles, *(x.shape for x in product.inputs), strict=True)
    stacked = any(role == "b" and max(pair) > 1 for role, *pair in extents)
    return (
        bool(reducing.parts) and not stacked and all(reducing.loops[:-1]) and not reducing.loops[-1]
    )


def _passing_updates(layout: Layout) -> set[Node]:
    """The updates whose one use is as the base of the next."""
    bases = {x.inputs[0] for x in layout.target if x.inputs[0].op == "update"}
    if not bases:
        return bases
    uses = [x for node in layout.nodes for x in node.inputs if x in bases]
    return {x for x, count in Counter(uses + layout.outputs).items() if count == 1} & bases


class _Fuser:
    def __init__(self, layout: Layout, inlined: Mapping[Node, Iterable[Node]]) -> None:
        self.layout, self.inlined = layout, inlined
        self.passing = _passing_updates(layout)
        self.groups: list[Group] = []
        self.maker: dict[Node, Group] = {}
        self.readers: dict[Node, dict[Group, None]] = {}
        self.lone: Group | None = None  # the latest kernel of single elements

    def add(self, node: Node, replaces: Node | None) -> None:
        nest = _nest(self.layout, node)
        member = Member(node, nest, _reads(self.layout, self.inlined, node, nest))
        reducing = _reducing(node, nest)
        owners = [read.access.owner for read in member.reads]
        needs = dict.fromkeys(self.maker[x] for x in owners if x in self.maker)
        base = node.inputs[0] if node.op in ("update", "scatter") else None
        earlier = self.maker.get(base) if base else None
        if earlier is not None:
            needs[earlier] = None
        # To write over a value, come after those that have read it.
        needs.update(self.readers.get(base or replaces or node, ()))

        group = None
        if node.op in ELEMENTWISE or node.op in ("update", "reduce", "gather"):
            for candidate in self._candidates(member, needs):
                joined = _as_member(self.layout, candidate, member, reducing)
                if joined is not None and (candidate is not earlier or self._continues(node)):
                    group, member = candidate, joined
                    break
        if group is None:
            closed = node.op in ("host", "check", "scatter", "scan")
            extents = _product_extents(node, nest) if node.op == "contract" else nest.extents
            group = Group(len(self.groups), None if closed else extents)
            self.groups.append(group)
            if group.extents == ():
                self.lone = group
        if node.op in ("contract", "host"):
            group.anchor = member
        else:
            group.members[node] = member
            group.accesses.update([access for access, _ in member.reads])
            group.reducing = group.reducing or reducing
        self.maker[node] = group
        for owner in owners:
            self.readers.setdefault(owner, {})[group] = None
        self._depend(group, needs)

    def _continues(self, node: Node) -> bool:
        """Whether an update may be made at the same time as those that lead up to it."""
        base, target = node.inputs[0], self.layout.target
        if base not in self.passing or target[node].shift:
            return False
        members = self.maker[base].members
        while base in members and base.op == "update":
            if target[base].shift or not views.are_disjoint(target[base].view, target[node].view):
                return False
            base = base.inputs[0]
        return base not in members

    def _candidates(self, member: Member, needs: dict[Group, None]) -> list[Group]:
        """The kernels that make a value's operands, or that read its large ones, latest first."""
        found, size = dict(needs), math.prod(member.nest.extents)
        for access, strides in member.reads:
            if strides is not None and 2 * access.owner.size > size > 1:
                found.update(dict.fromkeys(list(self.readers.get(access.owner, ()))[-2:]))
        if size == 1 and self.lone is not None and not self.lone.is_needed:
            found[self.lone] = None  # a step of its own would cost more than such a value
        blocked = 0
        for group in needs:
            blocked |= group.ancestors
        free = [group for group in found if not blocked >> group.number & 1]
        if len(free) < 2:
            return free
        return sorted(free, key=lambda group: (group not in needs, -group.number))

    def _depend(self, group: Group, needs: Iterable[Group]) -> None:
        before = group.ancestors
        for other in needs:
            if other is not group:
                group.needs[other], other.is_needed = None, True
                group.ancestors |= other.ancestors | 1 << other.number
        if group.ancestors != before and group.is_needed:
            for other in self.groups:
                if other.ancestors >> group.number & 1:
                    other.ancestors |= group.ancestors


def fuse(
    layout: Layout, inlined: Mapping[Node, Iterable[Node]], replaced: Mapping[Node, Node]
) -> list[Group]:
    """The steps in running order. `replaced` says which input each result is a new value of."""
    fuser = _Fuser(layout, inlined)
    for node in layout.nodes:
        if node.op == "result":
            fuser.maker[node] = fuser.maker[node.inputs[0]]
        elif node.op not in _NOT_COMPUTED and node not in inlined:
            fuser.add(node, replaced.get(node))
    ordered: dict[Group, None] = {}
    # An input is written only after the last check; any earlier, all of it would have to be copied.
    scatters = (x for x in replaced if x.op == "scatter")
    late = {fuser.maker[x] for x in scatters if x.inputs[0] is replaced[x]}
    for group in sorted(fuser.groups, key=late.__contains__) if late else fuser.groups:
        stack = [group]
        while stack:
            waiting = next((x for x in stack[-1].needs if x not in ordered), None)
            if waiting is None:
                ordered[stack.pop()] = None
            else:
                stack.append(waiting)
    return list(ordered)
