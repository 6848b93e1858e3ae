"""A contraction as calls of cuBLAS.

An operand that is no stack of strided matrices, such as a convolution's windows, is first unfolded
into a workspace. Where that would be too large, the product is done in pieces.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from sampan.engine.backends.cuda.schedule import strided_copy
from sampan.engine.compiler.blocking import ceil_div, round_up
from sampan.engine.compiler.fuse import Group
from sampan.engine.compiler.loop_launch import Context, copy_launch
from sampan.engine.compiler.plan import Address, Launch
from sampan.engine.ir import views
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import Node

WORKSPACE_BYTES = 256 << 20

_INT_LIMIT = 1 << 31  # cuBLAS counts in `int`
_MAX_BATCHES = (1 << 16) - 1  # some of its kernels spend a grid's third dimension on them
_ROW_BYTES = 16  # tensor cores want rows to start at multiples of it
_ALIGNMENT = 256


class Matrices(NamedTuple):
    """A stack of row-major matrices, or of their transposes. Strides count elements."""

    address: Address
    transposed: bool
    leading: int
    batch_stride: int


class ProductStep(NamedTuple):
    """c = a @ b, or c += a @ b."""

    a: Matrices
    b: Matrices
    c: Matrices
    sizes: tuple[int, int, int, int]  # batches, m, n and k
    operand_type: DType
    result_type: DType
    accumulates: bool

    def __str__(self) -> str:
        return f"cuBLAS product {self.operand_type.label} [{'x'.join(map(str, self.sizes))}]"


class _Operand(NamedTuple):
    node: Node
    roles: str  # of its batches, rows and columns
    address: Address
    strides: tuple[int, ...]  # along each axis of the contraction

    def advanced(self, axis: int, count: int) -> _Operand:
        slot, offset, shift = self.address
        offset += count * self.strides[axis] * self.node.dtype.itemsize
        return self._replace(address=(slot, offset, shift))


class Products:
    """Plans the products of one plan, which take turns in the workspace that starts at `origin`."""

    def __init__(self, origin: Address) -> None:
        self.origin = (origin[0], round_up(origin[1], _ALIGNMENT), origin[2])
        self.end = origin[1]  # of what has been used

    def steps(self, context: Context, group: Group) -> list[Launch | ProductStep]:
        """The copies and the calls that compute a group's contraction."""
        assert group.anchor is not None
        node = group.anchor.node
        access, (roles, order, _) = context.layout.access, node.attr
        extents = tuple([max(pair) for pair in zip(*(x.shape for x in node.inputs), strict=True)])
        kept = [axis for axis, role in enumerate(roles) if role != "k"]
        result = dict(zip(kept, access[node].view.strides, strict=True))
        strides = [views.broadcast(access[x].view, extents).strides for x in node.inputs]
        strides.append(tuple([result.get(axis, 0) for axis in range(len(roles))]))
        a, b, c = (
            _Operand(x, own, context.address(access[x]), steps)
            for x, own, steps in zip(
                (*node.inputs, node), ("bmk", "bkn", "bmn"), strides, strict=True
            )
        )
        self.axes = {role: [kept[i] for i in order if roles[kept[i]] == role] for role in "bmn"}
        larger = a if a.node.size >= b.node.size else b
        summed = [axis for axis, role in enumerate(roles) if role == "k"]
        self.axes["k"] = sorted(summed, key=lambda axis: -abs(larger.strides[axis]))
        return list(self._pieces(a, b, c, extents, False))

    def _count(self, role: str, extents: tuple[int, ...]) -> int:
        return math.prod(extents[axis] for axis in self.axes[role])

    def _stride(self, x: _Operand, role: str, extents: tuple[int, ...]) -> int | None:
        """The one stride along all of a role's axes, if there is one; 0 for a single element."""
        pairs = [(extents[axis], x.strides[axis]) for axis in self.axes[role]]
        _, strides = views.merged(*zip(*pairs, strict=True)) if pairs else ((), ())
        return None if len(strides) > 1 or min(strides, default=0) < 0 else sum(strides)

    def _as_matrices(self, x: _Operand, extents: tuple[int, ...]) -> Matrices | None:
        """An operand as cuBLAS can take it where it is."""
        batch, down, across = (self._stride(x, role, extents) for role in x.roles)
        if batch is None or down is None or across is None:
            return None
        rows, columns = (self._count(role, extents) for role in x.roles[1:])
        ways = [(False, rows, down, columns, across), (True, columns, across, rows, down)]
        for transposed, lines, leading, length, step in ways[: 1 if x.roles == "bmn" else 2]:
            leading = leading if lines > 1 else length
            if (step == 1 or length == 1) and length <= leading < _INT_LIMIT:
                return Matrices(x.address, transposed, leading, batch)
        return None

    def _unfolded(
        self, x: _Operand, extents: tuple[int, ...], offset: int
    ) -> tuple[Launch, Matrices, int]:
        """The copy of an operand to the workspace, the matrices there, and where they end."""
        moving = [
            (abs(x.strides[a]), role)
            for role in x.roles[1:]
            for a in self.axes[role]
            if extents[a] > 1
        ]
        transposed = min(moving, default=(0, ""))[1] == x.roles[1]  # so that reads are adjacent too
        roles = x.roles[0] + (x.roles[:0:-1] if transposed else x.roles[1:])
        itemsize = x.node.dtype.itemsize
        leading = round_up(self._count(roles[2], extents), max(_ROW_BYTES // itemsize, 1))
        matrix = leading * self._count(roles[1], extents)
        loops = []
        for role, unit in zip(roles, (matrix, leading, 1), strict=True):
            shape = tuple([extents[axis] for axis in self.axes[role]])
            for axis, stride in zip(self.axes[role], views.dense_strides(shape), strict=True):
                loops.append((extents[axis], x.strides[axis], stride * unit))
        address = (self.origin[0], offset, self.origin[2])
        copy = strided_copy(copy_launch(x.address, address, x.node), loops)
        end = offset + round_up(matrix * self._count("b", extents) * itemsize, _ALIGNMENT)
        return copy, Matrices(address, transposed, leading, matrix), end

    def _pieces(
        self, a: _Operand, b: _Operand, c: _Operand, extents: tuple[int, ...], accumulates: bool
    ) -> Iterator[Launch | ProductStep]:
        copies, operands, end = [], [], self.origin[1]
        cut, most = "", 0  # the roles that could make the largest copy smaller
        for x in (a, b):
            stack = self._as_matrices(x, extents)
            if stack is None:
                copy, stack, following = self._unfolded(x, extents, end)
                copies.append(copy)
                cut, most = max((cut, most), (x.roles, following - end), key=lambda pair: pair[1])
                end = following
            operands.append(stack)
        batches, m, n, k = sizes = tuple([self._count(role, extents) for role in "bmnk"])
        result, count = (
            self._as_matrices(c, extents),
            ceil_div(end - self.origin[1], WORKSPACE_BYTES),
        )
        if count > 1:
            role = max(cut, key=lambda role: self._count(role, extents))
        elif batches > _MAX_BATCHES or max(sizes) >= _INT_LIMIT:
            role, count = "b" if batches > _MAX_BATCHES else "bmnk"[sizes.index(max(sizes))], 2
        elif result is None:
            uneven = [role for role in "bmn" if self._stride(c, role, extents) is None]
            role, count = (uneven or ["n" if self._stride(c, "n", extents) else "m"])[0], 2
        else:
            self.end = max(self.end, end)
            yield from copies
            matrices, types = (operands[0], operands[1], result), (a.node.dtype, c.node.dtype)
            yield ProductStep(*matrices, (batches, m, n, k), *types, accumulates)
            return
        axis = next(axis for axis in self.axes[role] if extents[axis] > 1)
        length = ceil_div(extents[axis], count)
        for start in range(0, extents[axis], length):
            piece = (*extents[:axis], min(length, extents[axis] - start), *extents[axis + 1 :])
            a_, b_, c_ = (x.advanced(axis, start) for x in (a, b, c))
            yield from self._pieces(a_, b_, c_, piece, accumulates or (role == "k" and start > 0))
