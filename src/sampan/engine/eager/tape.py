"""The autograd graph: what each operation keeps so that its derivative rules can run later.

A node points to the nodes and leaves that it was computed from, and keeps storages, never tensors,
so that the graph has no cycles and goes away with its last tensor.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.engine.eager.recorder import placement, this_thread
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tensor import Tensor, on_storage
from sampan.engine.ir.types import INT_SCALAR, TensorType
from sampan.engine.ir.views import View
from sampan.engine.ops.complex import conj
from sampan.engine.ops.movement import read_view
from sampan.engine.ops.operation import Signature

Hook = Callable[[Tensor], Tensor | None]

_sequence = itertools.count()


class GradMode:
    """A block in which this thread does, or does not, put operations on the tape."""

    __slots__ = ("enabled", "outside")

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled

    def __enter__(self) -> None:
        trace = this_thread.trace
        self.outside, trace.grad_enabled = trace.grad_enabled, self.enabled

    def __exit__(self, *_: object) -> None:
        this_thread.trace.grad_enabled = self.outside


class GradNode:
    """A step of the backward pass: from the gradients of its results to those of its operands."""

    name = ""
    hooks: dict[int, dict[int, Hook]] | None = None  # for each result
    retained: dict[int, Callable[[Tensor], None]] | None = None  # told the hooks' final gradient

    def __init__(self, edges: Sequence[Edge], results: Sequence[TensorType]) -> None:
        self.edges = edges
        self.results = results
        self.sequence = next(_sequence)  # a node's operands all come from earlier nodes

    def backward(self, grads: list[Tensor | None], needed: Sequence[Edge]) -> Sequence[Any]:
        """A gradient or None for each edge; `needed` has None where none is wanted."""
        raise NotImplementedError

    def release(self) -> None:
        """Let go of what was saved for `backward`."""

    def adopt(self, tensor: Tensor, index: int) -> None:
        """Make `tensor` this node's result number `index`."""
        tensor._node = self
        tensor._index = index
        tensor.stop_gradient = False


Edge = Tensor | tuple[GradNode, int] | None  # a leaf, a node's result, or no gradient


class Saved(NamedTuple):
    """A tensor's value at one version of its storage."""

    storage: Storage
    type: TensorType
    view: View | None
    version: int

    @staticmethod
    def of(tensor: Tensor) -> Saved:
        """The value that `tensor` has now."""
        storage = tensor._storage
        return Saved(storage, tensor._type, tensor._view, storage.version)

    def restore(self, user: str, edge: Edge) -> Tensor:
        """The tensor again, in its old place in the graph."""
        storage, type_, view, version = self
        if storage.version != version:
            raise RuntimeError(
                f"{user}: its gradient needs the tensor '{storage.writer}' of shape "
                f"{list(type_.shape)}, which an in-place operation has changed since "
                f"(version {storage.version}, saved at {version})"
            )
        if isinstance(edge, Tensor) and edge._storage is storage and not edge.stop_gradient:
            return edge
        tensor = on_storage(storage, type_, view)
        if isinstance(edge, tuple):
            edge[0].adopt(tensor, edge[1])
        return tensor


class _Recipe(NamedTuple):
    """What to save and what to run, for one signature and one choice of tracked operands."""

    operands: list[tuple[str, int]]
    results: list[tuple[str, int]]
    known: dict[str, Any]  # attributes and types


def _recipe(signature: Signature, tracked: tuple[bool, ...]) -> _Recipe:
    op, recipe = signature.op, _Recipe([], [], dict(signature.attrs))
    rules = [d for position, d in op.derivatives.items() if op.variadic or tracked[position]]
    for name in sorted({name for rule in rules for name in rule.wants} - set(recipe.known)):
        if name in op.operand_names:
            recipe.operands.append((name, op.operand_names.index(name)))
        elif name.endswith("_like"):
            position = op.operand_names.index(name.removesuffix("_like"))
            recipe.known[name] = signature.types if op.variadic else signature.types[position]
        else:
            recipe.results.append((name, int(name.partition("_")[2] or 0)))
    return recipe


class OperationNode(GradNode):
    """The derivative rules of one call of an operation."""

    def __init__(
        self,
        signature: Signature,
        edges: Sequence[Edge],
        operands: Sequence[Any],
        results: Sequence[Tensor],
    ) -> None:
        super().__init__(edges, signature.results)
        self.signature = signature
        self.name = signature.op.name
        tracked = tuple([edge is not None for edge in edges])
        recipe = signature.memo.get(tracked)
        if recipe is None:
            recipe = signature.memo[tracked] = _recipe(signature, tracked)
        self.recipe: _Recipe = recipe
        kept = [operands[i] for _, i in recipe.operands] + [results[i] for _, i in recipe.results]
        self.saved: list[Any] | None = [Saved.of(x) if isinstance(x, Tensor) else x for x in kept]

    def backward(self, grads: list[Tensor | None], needed: Sequence[Edge]) -> Sequence[Any]:
        signature, op = self.signature, self.signature.op
        known = self._restored()
        conjugate = signature.is_complex and op.holomorphic
        if conjugate:
            grads = [None if g is None else conj(g) for g in grads]
        g = grads[0] if signature.single else tuple(grads)
        found: Sequence[Any]
        if op.variadic:
            rule, wants = op.derivatives[0]
            found = rule(g, *[known[name] for name in wants])
        else:
            found = [None] * len(needed)
            for position, (rule, wants) in op.derivatives.items():
                if needed[position] is not None:
                    found[position] = rule(g, *[known[name] for name in wants])
        return [None if x is None else conj(x) for x in found] if conjugate else found

    def release(self) -> None:
        if self.saved:
            self.saved = None

    def _restored(self) -> dict[str, Any]:
        if self.saved is None:
            raise RuntimeError(
                f"{self.name}: an earlier backward pass has freed this part of the graph; "
                "give that pass retain_graph=True"
            )
        operands, results, known = self.recipe
        if not self.saved:
            return known
        known, saved = known.copy(), iter(self.saved)
        linked = this_thread.trace.grad_enabled
        for (name, position), x in zip(operands, saved, strict=False):
            edge = self.edges[position] if linked else None
            known[name] = x.restore(self.name, edge) if type(x) is Saved else x
        for (name, index), x in zip(results, saved, strict=False):
            tracked = linked and x.type.dtype.kind in "fc"
            known[name] = x.restore(self.name, (self, index) if tracked else None)
        return known


def edge_of(x: Any) -> Edge:
    """Where the gradient of an operand goes."""
    if not isinstance(x, Tensor) or x.stop_gradient or x._type.dtype.kind not in "fc":
        return None
    if x._base is not None and x._base_version != x._storage.version:
        _follow_base(x, base_of(x))
    return x if x._node is None else (x._node, x._index)


def base_of(view: Tensor) -> Tensor | None:
    """The tensor that shows all of a view's storage, though its base may have been rebound."""
    base = view._base
    if base is not None and base._base is not None:
        base = base._base
    whole = base is not None and base._storage is view._storage and base._view is None
    return base if whole else None


def _follow_base(view: Tensor, base: Tensor | None) -> None:
    """The storage was written since `view` was made, so its history is now its base's."""
    view._base_version = view._storage.version
    if base is None or base._node is None or base.stop_gradient:
        return
    if view._view is None:
        view._node, view._index = base._node, base._index
    else:
        start, region = placement(view._view, base._type.shape)
        types = (base._type, None if start is None else INT_SCALAR)
        link(read_view.signature(types, {"region": region}), (base, start), [view])


def link(signature: Signature, operands: Sequence[Any], results: Sequence[Tensor]) -> None:
    """Put an operation on the tape, if any operand that it can differentiate is tracked."""
    op = signature.op
    rules = op.derivatives
    edges = [edge_of(x) if op.variadic or i in rules else None for i, x in enumerate(operands)]
    for edge in edges:
        if edge is not None:
            break
    else:
        return
    node = OperationNode(signature, edges, operands, results)
    for index, tensor in enumerate(results):
        if tensor._type.dtype.kind in "fc":
            node.adopt(tensor, index)
