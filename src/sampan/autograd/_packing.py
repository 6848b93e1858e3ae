"""Tape nodes that hold, in place of a saved tensor, the means to get it back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tape import Edge, GradMode, OperationNode, Saved
from sampan.engine.eager.tensor import Tensor


class Packed(NamedTuple):
    """A saved tensor that `unpack` gives back, and its storage's version when it was saved."""

    unpack: Callable[[], Saved]
    version: int

    def saved(self, edge: Edge, linked: bool) -> Saved:
        """The value again. To be `linked` into the graph, a leaf must be itself and no copy."""
        if linked and isinstance(edge, Tensor):
            return Saved.of(edge)._replace(version=self.version)
        with GradMode(False):
            return self.unpack()

    def restore(self, user: str, edge: Edge) -> Tensor:
        """As `Saved.restore`."""
        return self.saved(edge, this_thread.trace.grad_enabled).restore(user, edge)


class _PackedNode(OperationNode):
    def backward(self, grads: list[Tensor | None], needed: Sequence[Edge]) -> Sequence[Any]:
        packed = self.saved
        if packed is not None:
            edges, linked = dict(enumerate(self.edges)), this_thread.trace.grad_enabled
            self.saved = [
                x.saved(edges.get(position), linked) if type(x) is Packed else x
                for position, x in zip(self.recipe.positions, packed, strict=True)
            ]
        try:
            return super().backward(grads, needed)
        finally:
            self.saved = packed


def saved_values(node: Any) -> list[Saved]:
    """The tensors that a node holds itself for its derivative rules."""
    saved = node.saved if isinstance(node, OperationNode) else None
    return [x for x in saved or () if type(x) is Saved]


def pack_node(node: Any, pack: Callable[[Saved], Callable[[], Saved]]) -> None:
    """Replace each of a node's `saved_values` by the function that `pack` makes of it."""
    if saved_values(node):
        node.saved = [Packed(pack(x), x.version) if type(x) is Saved else x for x in node.saved]
        node.__class__ = _PackedNode
