"""Where each value's elements would lie in memory.

Every computed value gets a dense layout, which follows its operands' so that a channels-last
convolution result stays that way through everything after it. Views become strides on the memory
of their base; one that the layout cannot express gets a copy. Long sums, whose shape in memory
depends on the layout too, are split here into parts and a sum of the parts.

Without tuning, elementwise values and all of a plan's results are row-major.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from sampan.engine.compiler import blocking
from sampan.engine.ir import dtypes, views
from sampan.engine.ir.graph import ELEMENTWISE, Graph, Node, Reduction, Region
from sampan.engine.ir.types import Shape, new_tuple
from sampan.engine.ir.views import Order, View

_WORTH_A_VECTOR = 8  # elements


class Shift(NamedTuple):
    """An offset known only at run time: that of the element which a scalar numbers."""

    scalar: int
    shape: Shape
    strides: Shape
    itemsize: int


class Access(NamedTuple):
    """A strided view, in elements, of the memory of `owner`."""

    owner: Node
    view: View
    shift: Shift | None = None


@functools.lru_cache(maxsize=1 << 12)
def _order(shape: Shape, strides: Shape) -> Order | None:
    if any(s == 0 and n > 1 for n, s in zip(shape, strides, strict=True)):
        return None
    return views.order_of(shape, strides)


class Layout:
    """The graph with its copies added, and an access for each of its nodes."""

    def __init__(
        self, inputs: dict[Node, Order | None], origins: dict[Node, int], tuned: bool
    ) -> None:
        self.inputs, self.origins, self.tuned = inputs, origins, tuned
        self.nodes: list[Node] = []
        self.outputs: list[Node] = []  # each is a dense view of all of an owner of its own
        self.access: dict[Node, Access] = {}
        self.target: dict[Node, Access] = {}  # the region that an update writes
        self.loops: dict[Node, Order] = {}  # the loop order of a reduction
        self.results: dict[Node, list[Node]] = {}  # of a host call
        self._copies: dict[tuple[Node, Order | None], Node] = {}

    def order(self, node: Node) -> Order | None:
        """The order of a node's axes in memory; None if it is row-major, or repeats elements."""
        shape, strides, _ = self.access[node].view
        return _order(shape, strides)

    def _own(self, node: Node, order: Order | None) -> Node:
        self.access[node] = new_tuple(Access, (node, views.dense(node.shape, order), None))
        self.nodes.append(node)
        return node

    def _copy(self, node: Node, order: Order | None = None) -> Node:
        return self._own(Node("copy", (node,), node.shape, node.dtype), order)

    def _in_memory(self, node: Node) -> Node:
        """A node that a kernel can be given the address of."""
        return self._copy(node) if node.op in ("scalar", "extent") else node

    def _region(self, node: Node, base: Node, start: Node | None) -> Access:
        """The access for a view or update of `base`, which is replaced if it has to be copied."""
        view, stays_in_axes = node.attr
        owner, layout, shift = self.access[base]
        if start is None:
            placed = views.restride(view, layout)
            if placed is not None:
                return Access(owner, placed, shift)
        elif shift is None and (stays_in_axes or views.is_row_major(*layout[:2])):
            shape, strides = layout[:2] if stays_in_axes else ((base.size,), (1,))
            steps = views.translated_strides(view.strides, shape, strides)
            shift = Shift(start.attr, shape, strides, node.dtype.itemsize)
            return Access(owner, View(view.shape, steps, layout.offset), shift)
        key = base, self._order_for(view, base) if start is None and self.tuned else None
        if key not in self._copies or node.op == "update":
            self._copies[key] = self._copy(*key)
        node.inputs = (self._copies[key], *node.inputs[1:])
        return self._region(node, node.inputs[0], start)

    def _order_for(self, view: View, base: Node) -> Order | None:
        """For a copy that `view` is to read: the base's adjacent axis stays so, if it can."""
        shape, strides, _ = self.access[base].view
        adjacent = [a for a, n in enumerate(shape) if strides[a] == 1 and n >= _WORTH_A_VECTOR]
        order = (*(a for a in range(len(shape)) if a not in adjacent), *adjacent)
        fits = adjacent and views.restride(view, views.dense(shape, order)) is not None
        return order if fits else None

    def place(self, node: Node) -> None:
        """Lay out the next node."""
        op = node.op
        if op in ELEMENTWISE:
            order = node.attr if op == "copy" else None
            if order is None and self.tuned and len(node.shape) > 1:
                order = self._followed_order(node)
            self._own(node, order)
        elif op == "view":
            base, *start = node.inputs = (self._in_memory(node.inputs[0]), *node.inputs[1:])
            self.access[node] = self._region(node, base, start[0] if start else None)
            self.nodes.append(node)
        elif op in ("update", "scatter"):
            self._place_write(node)
        elif op in ("reduce", "scan"):
            self._place_reduction(node)
        elif op == "contract":
            self._place_product(node)
        elif op in ("host", "gather"):
            node.inputs = tuple(map(self._in_memory, node.inputs))
            self._own(node, self.order(node.inputs[0]) if op == "gather" else None)
        else:
            self._own(node, self.inputs[node] if op == "input" else None)
            if op == "result":
                self.results.setdefault(node.inputs[0], []).append(node)

    def _followed_order(self, node: Node) -> Order | None:
        for x in node.inputs:
            if x.shape == node.shape and (order := self.order(x)) is not None:
                return order
        return None

    def _place_write(self, node: Node) -> None:
        base, value = node.inputs[:2]
        if base.op == "empty":
            order = base.attr or (self.order(value) if value.ndim == base.ndim else None)
            base = self._own(Node("empty", (), base.shape, base.dtype), order)
        elif self.access[base].owner is not base or (not base.inputs and base.op != "input"):
            # A view has no memory to write to, and a constant is best made again.
            base = self._copy(base, self.order(base))
        node.inputs = (base, *node.inputs[1:])
        if node.op == "update":
            region = self._region(node, base, node.inputs[2] if len(node.inputs) > 2 else None)
            self.target[node] = region._replace(owner=node)
        self.access[node] = Access(node, self.access[node.inputs[0]].view)
        self.nodes.append(node)

    def _place_reduction(self, node: Node) -> None:
        (x,), (kind, axes, window, order, _, rough) = node.inputs, node.attr
        order = order or self.order(x) or tuple(range(x.ndim))
        loops = [axis for axis in order if x.shape[axis] > 1]
        parts = 0
        if node.op == "reduce" and not window:
            parts = blocking.reduction_parts(
                [x.shape[a] for a in loops], [a in axes for a in loops]
            )
        if not parts:
            self.loops[self._own(node, order)] = order
            return
        widens = kind == "add" and not (rough and loops[-1] not in axes)
        dtype = dtypes.float64 if widens and node.dtype is dtypes.float32 else node.dtype
        partial = Node("reduce", (x,), (parts, *node.shape), dtype, node.attr._replace(parts=parts))
        self.loops[partial] = order
        self._combine_parts(node, partial, kind, order)

    def _place_product(self, node: Node) -> None:
        a, b = node.inputs
        roles, order, _ = node.attr
        extents = zip(roles, a.shape, b.shape, strict=True)
        parts = blocking.product_parts(
            node.size, math.prod(max(e) for r, *e in extents if r == "k")
        )
        if not parts:
            self._own(node, order)
            return
        attr = node.attr._replace(parts=parts)
        self._combine_parts(
            node, Node("contract", (a, b), (parts, *node.shape), node.dtype, attr), "add", order
        )

    def _combine_parts(self, node: Node, partial: Node, kind: str, order: Order) -> None:
        """Turn `node` into a view of the combination of `partial` along its first axis."""
        order = (0, *(axis + 1 for axis in order))
        self._own(partial, order)
        if node in self.origins:
            self.origins[partial] = self.origins[node]
        total = Node("reduce", (partial,), (1, *node.shape), node.dtype, Reduction(kind, (0,)))
        self.loops[self._own(total, order)] = order
        node.op, node.inputs, node.attr = "view", (total,), Region(views.whole(node.shape))
        self.place(node)

    def add_output(self, node: Node, taken: set[Node]) -> None:
        """Make sure that a result fills a buffer that no other result or input has."""
        owner, (shape, strides, offset), shift = self.access[node]
        order = self.order(node) if self.tuned else None
        dense = views.same_strides(shape, strides, views.dense_strides(shape, order))
        fills = dense and node.size == owner.size and not offset and shift is None
        if not fills or owner in taken or owner.op in ("input", "scalar", "extent"):
            node = owner = (
                self._copy(node, order)
                if node.size
                else self._own(Node("empty", (), node.shape, node.dtype), None)
            )
        taken.add(owner)
        self.outputs.append(node)


def assign_layouts(
    graph: Graph,
    inputs: dict[Node, Order | None],
    origins: dict[Node, int],
    tuned: bool,
    kind: type[Layout] = Layout,
) -> Layout:
    """Lay out a graph, whose nodes are changed to read the copies that this adds."""
    layout = kind(inputs, origins, tuned)
    for node in graph.nodes:
        layout.place(node)
    taken: set[Node] = set()
    for node in graph.outputs:
        layout.add_output(node, taken)
    return layout
