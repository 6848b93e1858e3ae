"""Exact simplifications, made as each node is added: shared subexpressions and a few identities."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sampan.engine.ir import views
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import ELEMENTWISE, Graph, Node, Region
from sampan.engine.ir.types import Shape

_NEVER_SIMPLER = ELEMENTWISE - {"add"}


class Simplifier:
    """Makes nodes, or finds existing ones with the same value. `made` is in program order."""

    def __init__(self) -> None:
        self.made: list[Node] = []
        self._checks: list[Node] = []
        self._known: dict[tuple[Any, ...], Node] = {}

    def add(
        self, op: str, inputs: tuple[Node, ...], shape: Shape, dtype: DType, attr: Any = None
    ) -> Node:
        """The node with these parts."""
        key = (op, inputs, shape, dtype, attr)
        node = self._known.get(key)
        if node is None:
            node = Node(op, inputs, shape, dtype, attr)
            simpler = self._simpler(node)
            if simpler is None:
                self.made.append(node)
            node = self._known[key] = simpler or node
        return node

    def splice(
        self, graph: Graph, sources: Mapping[int, Node], position: int = 0, checked: bool = True
    ) -> list[Node]:
        """Add a lowering, with `sources` for its operands, and return its outputs."""
        made: dict[Node, Node] = {}
        known, copy_of = self._known, made.__getitem__
        for node in graph.nodes:
            op, attr = node.op, node.attr
            if op in _NEVER_SIMPLER and node.size:  # most nodes, so `add` is written out for them
                inputs = tuple(map(copy_of, node.inputs))
                key = (op, inputs, node.shape, node.dtype, attr)
                new = known.get(key)
                if new is None:
                    new = known[key] = Node(*key)
                    self.made.append(new)
                made[node] = new
            elif op in ("input", "scalar"):
                made[node] = sources[attr]
            else:
                if op in ("check", "host"):
                    attr = attr._replace(position=position)
                inputs = tuple(map(copy_of, node.inputs))
                made[node] = new = self.add(op, inputs, node.shape, node.dtype, attr)
                if checked and new.op == "check":
                    self._checks.append(new)
        return [made[node] for node in graph.outputs]

    def graph(self, outputs: list[Node]) -> Graph:
        """What some outputs and the checks need, in program order."""
        live = {*outputs, *self._checks}
        for node in reversed(self.made):
            if node in live:
                live.update(node.inputs)
        return Graph([node for node in self.made if node in live], outputs)

    def _simpler(self, node: Node) -> Node | None:
        op, inputs = node.op, node.inputs
        if op == "check":
            return inputs[0] if 0 in inputs[1].shape else None
        if 0 in node.shape and op not in ("empty", "input"):
            return self.add("empty", (), node.shape, node.dtype)
        if op == "view":
            return self._view(node)
        if op == "update" and 0 in inputs[1].shape:
            return inputs[0]
        if op == "add":
            return self._sum(node, *inputs) or self._sum(node, *reversed(inputs))
        return None

    def _view(self, node: Node) -> Node | None:
        base, view = node.inputs[0], node.attr.view
        if base.op == "const":
            return self.add("const", (), node.shape, node.dtype, base.attr)
        if base.size == 1 and (base.op in ELEMENTWISE or base.op in ("scalar", "extent")):
            # As a broadcast, a repeated scalar expression can stay inside the kernel that uses it.
            value = base.inputs[0] if base.op == "copy" else base
            if value.ndim <= node.ndim:
                return self.add("copy", (value,), node.shape, node.dtype)
        if len(node.inputs) > 1:
            return None
        if base.op == "copy" and base.inputs[0].shape == ():
            return self.add("copy", base.inputs, node.shape, node.dtype)
        if view.shape == base.shape and view.offset == 0 and views.is_row_major(*view[:2]):
            return base
        if base.op == "view" and len(base.inputs) == 1:
            direct = views.restride(view, base.attr.view)
            if direct is not None:
                return self.add("view", base.inputs, node.shape, node.dtype, Region(direct))
        return None

    def _sum(self, node: Node, total: Node, term: Node) -> Node | None:
        """Gradients of slices and lookups are mostly zeros: add only the part that is not."""
        if total.shape != node.shape or term.shape != node.shape:
            return None
        if term.op not in ("update", "scatter") or not _is_zero(term.inputs[0]):
            return None
        rest = term.inputs[1:]
        if term.op == "update":
            value, *start = rest
            before = self.add("view", (total, *start), value.shape, node.dtype, term.attr)
            rest = (self.add("add", (before, value), value.shape, node.dtype), *start)
        elif term.attr[1] != "add":
            return None
        return self.add(term.op, (total, *rest), node.shape, node.dtype, term.attr)


def _is_zero(node: Node) -> bool:
    return node.op == "const" and node.attr in ("0", "0.0")
