"""The autograd graph: what each operation keeps so that its derivative rules can run later.

A node points to the nodes and leaves that it was computed from, and keeps storages, never tensors,
so that the graph has no cycles and goes away with its last tensor.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.engine import settings
from sampan.engine.eager.pullback import as_one_operation
from sampan.engine.eager.recorder import placement, this_thread
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tensor import Tensor, on_storage
from sampan.engine.ir.types import INT_SCALAR, TensorType, new_tuple
from sampan.engine.ir.views import View
from sampan.engine.ops.complex import conj
from sampan.engine.ops.indexing import sparse_embedding
from sampan.engine.ops.movement import read_view
from sampan.engine.ops.operation import Operation, Signature
from sampan.engine.ops.reduction import sum_like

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


class _Recipe:
    """What to save and what to run, for one signature and one choice of tracked operands."""

    def __init__(self, signature: Signature, tracked: int) -> None:
        op = signature.op
        self.known: dict[str, Any] = dict(signature.attrs)  # and types
        self.saved: dict[str, int] = {}  # positions among the operands, and then the results
        self.joined: dict[Any, tuple[Operation, list[int]] | None] = {}
        rules = [
            d for position, d in op.derivatives.items() if op.variadic or tracked >> position & 1
        ]
        for name in sorted({name for rule in rules for name in rule.wants} - set(self.known)):
            if name in op.operand_names:
                self.saved[name] = op.operand_names.index(name)
            elif name.endswith("_like"):
                position = op.operand_names.index(name.removesuffix("_like"))
                self.known[name] = signature.types if op.variadic else signature.types[position]
            else:
                self.saved[name] = len(signature.types) + int(name.partition("_")[2] or 0)
        self.positions = tuple(self.saved.values())


def fitted(g: Tensor, type_: TensorType) -> Tensor:
    """A gradient with broadcasting and promotion undone."""
    return g if g._type is type_ or g._type.matches(type_) else sum_like(g, type_)


class OperationNode(GradNode):
    """The derivative rules of one call of an operation. Made by `link`."""

    signature: Signature
    recipe: _Recipe
    saved: list[Any] | None

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.signature.op.name

    def backward(self, grads: list[Tensor | None], needed: Sequence[Edge]) -> Sequence[Any]:
        trace, saved = this_thread.trace, self.saved
        if saved is None:
            raise RuntimeError(
                f"{self.name}: an earlier backward pass has freed this part of the graph; "
                "give that pass retain_graph=True"
            )
        if trace.grad_enabled:
            return self._by_rules(grads, self._linked(saved), needed)
        values = saved.copy()
        for i, x in enumerate(saved):
            if type(x) is Saved:
                storage, type_, view, version = x
                stale = storage.version != version
                values[i] = (
                    x.restore(self.name, None) if stale else on_storage(storage, type_, view)
                )
        if (
            needed is not self.edges
            or trace.builder is not None
            or settings.exec_mode == "reference"
        ):
            return self._by_rules(grads, values, needed)
        key = len(grads) == 1 or tuple([g is None for g in grads])
        known = self.recipe.joined
        joined = known[key] if key in known else known.setdefault(key, self._joined(grads))
        if joined is None:
            return self._by_rules(grads, values, needed)
        found: list[Any] = [None] * len(needed)
        for place, g in zip(joined[1], joined[0](*grads, *values), strict=False):
            found[place] = g
        return found

    def release(self) -> None:
        if self.saved:
            self.saved = None

    def _linked(self, saved: list[Any]) -> list[Any]:
        """The saved tensors, each in its place in the graph."""
        own = [(self, i) if t.dtype.kind in "fc" else None for i, t in enumerate(self.results)]
        edges = [*self.edges, *own]
        return [
            x.restore(self.name, edges[position]) if type(x) is Saved else x
            for position, x in zip(self.recipe.positions, saved, strict=True)
        ]

    def _joined(self, grads: list[Tensor | None]) -> tuple[Operation, list[int]] | None:
        signature, count = self.signature, len(grads)
        if signature.on_host or signature.op is sparse_embedding:
            return None

        def rules(*operands: Any) -> list[Tensor | None]:
            found = self._by_rules(list(operands[:count]), operands[count:], self.edges)
            return [
                None if g is None or edge is None or type_ is None else fitted(g, type_)
                for g, edge, type_ in zip(found, self.edges, signature.types, strict=True)
            ]

        every = (*signature.types, *signature.results)
        types = [None if g is None else t for g, t in zip(grads, self.results, strict=True)]
        types += [every[position] for position in self.recipe.positions]
        return as_one_operation(f"{self.name}_grad", types, rules)

    def _by_rules(
        self, grads: list[Tensor | None], saved: Sequence[Any], needed: Sequence[Edge]
    ) -> Sequence[Any]:
        signature, op = self.signature, self.signature.op
        known = self.recipe.known | dict(zip(self.recipe.saved, saved, strict=True))
        conjugate = signature.is_complex and op.holomorphic
        if conjugate:
            grads = [None if g is None else conj(g) for g in grads]
        g = grads[0] if signature.single else tuple(grads)
        found: Sequence[Any]
        if op.together:
            rule, wants = op.derivatives[0]
            found = rule(g, *[known[name] for name in wants])
        else:
            found = [None] * len(needed)
            for position, (rule, wants) in op.derivatives.items():
                if needed[position] is not None:
                    found[position] = rule(g, *[known[name] for name in wants])
        return [None if x is None else conj(x) for x in found] if conjugate else found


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
    edges: list[Edge] = [None] * len(operands)
    tracked = 0
    for position in signature.differentiated:
        x = operands[position]
        if isinstance(x, Tensor) and not x.stop_gradient:
            if x._base is not None:
                edges[position] = edge_of(x)
            else:
                edges[position] = x if x._node is None else (x._node, x._index)
            tracked |= 1 << position
    if not tracked:
        return
    recipe = signature.memo.get(tracked)
    if recipe is None:
        recipe = signature.memo[tracked] = _Recipe(signature, tracked)
    node = OperationNode(edges, signature.results)
    node.signature, node.recipe = signature, recipe
    node.saved = saved = []
    every = (*operands, *results)
    for position in recipe.positions:
        x = every[position]
        if isinstance(x, Tensor):
            x = new_tuple(Saved, (x._storage, x._type, x._view, x._storage.version))
        saved.append(x)
    for index in signature.inexact_results:
        x = results[index]
        x._node, x._index, x.stop_gradient = node, index, False
