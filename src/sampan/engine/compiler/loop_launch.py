"""A group of values as a loop kernel: its instructions, its merged loops and its arguments."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple

from sampan.engine.codegen.kernels import (
    ADJACENT,
    FIXED,
    INTERLEAVED_LANES,
    STRIDED,
    Instruction,
    LoopKernel,
    Operand,
    dependences,
)
from sampan.engine.compiler import blocking
from sampan.engine.compiler.fuse import Group, Member, written_strides
from sampan.engine.compiler.inline import COSTS
from sampan.engine.compiler.layout import Access, Layout
from sampan.engine.compiler.plan import Address, Launch
from sampan.engine.ir import dtypes, views
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import Shape, new_tuple

_POLYNOMIALS = ("exp", "expm1", "log1p", "tanh", "erf")


class Context(NamedTuple):
    """What the passes before have decided."""

    layout: Layout
    inlined: Container[Node]
    stored: Container[Node]
    address: Callable[[Access], Address]
    first_scalar: int  # its slot in the table
    checks: Mapping[Node, int]  # their numbers, from 1


class _Source(NamedTuple):
    """An operand before loops are merged: its words, and its strides along the group's loops."""

    kind: str
    dtype: DType
    head: tuple[int, ...]
    strides: Shape
    tail: tuple[int, ...] = ()
    part_stride: int = 0


class _Body:
    """Collects a group's instructions and operands, each only once."""

    def __init__(self, context: Context, group: Group, tile_width: int) -> None:
        self.context, self.group, self.tile_width = context, group, tile_width
        self.instructions: dict[tuple[Any, ...], int] = {}  # the fields of each Instruction
        self.sources: dict[_Source, int] = {}
        self.made: dict[Node, int] = {}
        nest = None
        for member in group.members.values():
            self.member = member
            if member.nest is not nest or member.kept:  # else what is known is read alike
                nest, self.known = None if member.kept else member.nest, dict[Node, int]()
                self.still = group.widened((0,) * len(member.nest.axes), member.kept)
            self._add_member(member)

    def _emit(self, op: str, dtype: DType, inputs: tuple[int, ...] = (), attr: Any = None) -> int:
        return self.instructions.setdefault((op, dtype, inputs, attr), len(self.instructions))

    def _source(
        self,
        kind: str,
        dtype: DType,
        head: tuple[int, ...],
        strides: Shape,
        tail: tuple[int, ...] = (),
        part_stride: int = 0,
    ) -> int:
        source = new_tuple(_Source, (kind, dtype, head, strides, tail, part_stride))
        return self.sources.setdefault(source, len(self.sources))

    def _strides(self, shape: Shape, strides: Shape) -> Shape:
        return self.group.widened(self.member.nest.strides(shape, strides), self.member.kept)

    def _indexed(self, access: Access, axis: int) -> int:
        shape, strides, _ = access.view
        dtype = access.owner.dtype
        moves = self._strides((*shape[:axis], 1, *shape[axis + 1 :]), strides)
        tail = (strides[axis] * dtype.itemsize, shape[axis])
        return self._source("indexed", dtype, self.context.address(access), moves, tail)

    def _add_member(self, member: Member) -> None:
        node, layout = member.node, self.context.layout
        if node.op == "check":
            number = self._source("word", dtypes.int64, (self.context.checks[node],), self.still)
            wide = dtypes.float64 if node.dtype.is_float else dtypes.int64
            value, bad = map(self._value, node.inputs)
            self._emit("check", dtypes.bool_, (self._emit("cast", wide, (value,)), bad), number)
            return
        if node.op == "scatter":
            axis, kind = node.attr
            inputs = (self._value(node.inputs[1]), self._value(node.inputs[2]))
            self._emit(
                "scatter", node.dtype, inputs, (self._indexed(layout.access[node], axis), kind)
            )
            return
        if node.op in ("reduce", "scan"):
            value = self._emit(node.op, node.dtype, (self._value(node.inputs[0]),), node.attr.kind)
        else:
            value = self._value(node.inputs[1]) if node.op == "update" else self._computed(node)
        self.made[node] = value
        if node in self.context.stored:
            access = layout.target.get(node, layout.access[node])
            in_parts = node.op == "reduce" and node.attr.parts
            address, strides = (
                self.context.address(access),
                written_strides(layout, self.group, member),
            )
            part_stride = access.view.strides[0] if in_parts else 0
            target = self._source("memory", node.dtype, address, strides, (), part_stride)
            self._emit("store", node.dtype, (value,), target)

    def _value(self, node: Node) -> int:
        value = self.known.get(node)
        if value is None:
            value = self._computed(node) if node in self.context.inlined else self._loaded(node)
            self.known[node] = value
        return value

    def _computed(self, node: Node) -> int:
        op, dtype = node.op, node.dtype
        if op == "iota":
            steps = self._strides(node.shape, node.attr)
            return self._emit("load", dtype, (), self._source("iota", dtype, (), steps))
        if op == "gather":
            source = self._indexed(self.context.layout.access[node.inputs[0]], node.attr)
            return self._emit(op, dtype, (self._value(node.inputs[1]),), source)
        if op == "copy":
            return self._value(node.inputs[0])
        instruction = (op, dtype, tuple(map(self._value, node.inputs)), node.attr)
        return self.instructions.setdefault(instruction, len(self.instructions))

    def _loaded(self, node: Node) -> int:
        access, dtype = self.context.layout.access[node], node.dtype
        if access.owner in self.made:
            return self.made[access.owner]
        if node.op == "scalar":
            source = self._source(
                "scalar", dtype, (self.context.first_scalar + node.attr,), self.still
            )
        elif node.op == "extent":
            source = self._source("word", dtype, (node.attr,), self.still)
        elif access.owner not in self.context.stored:
            assert self.group.extents is not None
            rows = views.dense_strides((*self.group.extents[:-1], self.tile_width))
            source = self._source("tile", dtype, (), rows)
        else:
            strides = self._strides(*access.view[:2])
            source = self._source("memory", dtype, self.context.address(access), strides)
        return self._emit("load", dtype, (), source)


class _Loop(NamedTuple):
    extent: int
    reduced: bool
    strides: Shape  # for each source


def _merged(loops: list[_Loop], apart: Container[int]) -> list[_Loop]:
    """Join neighbours that every operand walks as one loop, but not the loops `apart`."""
    merged: list[_Loop] = []
    for number, loop in enumerate(loops):
        if merged and number not in apart:
            extent, reduced, strides = merged[-1]
            if reduced == loop.reduced and strides == tuple(
                [s * loop.extent for s in loop.strides]
            ):
                merged[-1] = loop._replace(extent=extent * loop.extent)
                continue
        merged.append(loop)
    return merged


@functools.lru_cache(maxsize=1 << 12)
def _operand(kind: str, dtype: DType, strides: Shape) -> tuple[Operand, Shape]:
    """An operand that moves so along the loops, and the strides among its words."""
    moves = [STRIDED if stride else FIXED for stride in strides]
    if strides[-1] == 1:
        moves[-1] = ADJACENT
    unit = 1 if kind == "iota" else dtype.itemsize
    steps = [stride * unit for stride, move in zip(strides, moves, strict=True) if move == STRIDED]
    return Operand(kind, dtype, "".join(moves)), tuple(steps)


@functools.lru_cache(maxsize=1 << 10)
def _instructions(fields: tuple[tuple[Any, ...], ...]) -> tuple[tuple[Instruction, ...], int]:
    """A body that all plans share, and its work for each element."""
    body = tuple([Instruction(*x) for x in fields])
    return body, sum(COSTS.get(instruction.op, 1) for instruction in body) // 4 + 1


def loop_launch(context: Context, group: Group, tile_width: int = 0) -> Launch:
    """The launch for a group's members; if a product makes their input, that of its epilogue."""
    body = _Body(context, group, tile_width)
    sources, first = list(body.sources), next(iter(group.members.values()))
    extents = group.extents or first.nest.extents
    flags, window, parts = group.reducing or ((False,) * len(extents), False, 0)
    along = zip(*[source.strides for source in sources], strict=True)
    loops = [new_tuple(_Loop, x) for x in zip(extents, flags, along, strict=True)]
    apart = [i for i, reduced in enumerate(flags) if reduced and window]
    loops = _merged(loops, [*apart, len(loops) - 1] if group.anchor else apart)
    kept, reduced = [x for x in loops if not x.reduced], [x for x in loops if x.reduced]
    ends_reduced = bool(loops) and loops[-1].reduced and not window
    lanes_reduced = ends_reduced and first.node.op != "scan"
    if lanes_reduced:
        rows, columns = kept, []
    elif kept and not ends_reduced:
        rows, columns = kept[:-1], kept[-1:]
    else:
        rows, columns = kept, [_Loop(1, False, (0,) * len(sources))]
    if parts:
        rows = [_Loop(parts, False, tuple([source.part_stride for source in sources])), *rows]
    loops = [*rows, *reduced, *columns]

    operands = []
    words: list[int] = []
    moving = zip(*[loop.strides for loop in loops], strict=True)
    for (kind, dtype, head, _, tail, _), strides in zip(sources, moving, strict=True):
        operand, steps = _operand(kind, dtype, strides)
        operands.append(operand)
        words += head + steps + tail
    body_instructions, work = _instructions(tuple(body.instructions))
    taps = tuple([loop.extent for loop in reduced]) if window else ()
    by_rows = bool(parts) and not lanes_reduced and _sums_wide_rows(group, loops[-1])
    if lanes_reduced or window or group.anchor:
        interleaved = False
    elif parts and len(rows) > 1 and _sums_products(group):
        # A filter's gradient reads each part once for every tap, so that is in cache.
        by_rows, interleaved = False, loops[-1].extent >= INTERLEAVED_LANES
    else:
        is_long = len(loops) == 1 or loops[-1].extent >= blocking.LONG_ROW
        interleaved = is_long and _is_chain(body_instructions, operands)
    kernel = LoopKernel(
        len(rows),
        len(reduced),
        lanes_reduced,
        taps if math.prod(taps) <= blocking.MAX_WINDOW else (),
        bool(parts),
        loops[-1].extent == 1,
        group.anchor is not None,
        tuple(operands),
        body_instructions,
        blocking.most_lanes(loops[-1].extent if len(loops) > 1 and not lanes_reduced else 0),
        by_rows,
        interleaved,
    )
    part = blocking.PART_ELEMENTS if lanes_reduced else blocking.PART_ROWS
    row_count, column_count = (math.prod(loop.extent for loop in x) for x in (rows, columns))
    if first.node.op == "scatter":
        kernel = kernel._replace(narrow=kernel.narrow or _lanes_may_collide(kernel))
    if first.node.op in ("scatter", "check"):  # in order: indices may repeat, or several be bad
        task = row_count, column_count
    else:
        depth = math.prod(loop.extent for loop in reduced)
        work *= min(depth, part) if parts else depth
        task = blocking.loop_task(row_count, column_count, work, by_rows)
    tasks = blocking.ceil_div(row_count, task[0]) * blocking.ceil_div(column_count, task[1])
    sizes = tuple([loop.extent for loop in loops])
    return Launch(kernel, [*sizes, *task, part, *words], tasks, sizes=sizes)


def _is_chain(body: tuple[Instruction, ...], operands: list[Operand]) -> bool:
    """Whether most of the work is polynomials, one after another, of a few plain arrays."""
    arrays = [x for x in operands if x.kind in ("memory", "indexed")]
    return (
        len(arrays) <= 4
        and all([x[:2] == ("memory", dtypes.float32) and x.moves[-1] != STRIDED for x in arrays])
        and any([x.op in _POLYNOMIALS and x.dtype is dtypes.float32 for x in body])
    )


def _sums_products(group: Group) -> bool:
    return all([x.attr.rough for x in group.members if x.op == "reduce"])


def _sums_wide_rows(group: Group, columns: _Loop) -> bool:
    totals = [x.dtype for x in group.members if x.op == "reduce"]
    return columns.extent >= blocking.WIDE_ROW and not any([x.is_half for x in totals])


def _lanes_may_collide(kernel: LoopKernel) -> bool:
    _, _, (index, _), (target, _) = kernel.body[-1]
    moves = kernel.operands[target].moves
    return moves[-1] == FIXED or len(moves) - 1 in dependences(kernel)[index]


def copy_launch(source: Address, target: Address, node: Node) -> Launch:
    """The launch that copies all of a value's memory."""
    operand = Operand("memory", node.dtype, ADJACENT)
    body = (Instruction("load", node.dtype, (), 0), Instruction("store", node.dtype, (0,), 1))
    kernel = LoopKernel(0, 0, False, (), False, False, False, (operand, operand), body)
    task = blocking.loop_task(1, node.size, 1)
    args = [node.size, *task, 0, *source, *target]
    return Launch(kernel, args, blocking.ceil_div(node.size, task[1]), sizes=(node.size,))
