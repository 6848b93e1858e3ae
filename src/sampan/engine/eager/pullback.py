"""All of an operation's derivative rules as one operation, so that a backward step is one call.

The rules are run once on stand-ins, and the lowerings of the operations that they call are joined.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan.engine.compiler.simplify import Simplifier
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tensor import Tensor, on_storage
from sampan.engine.ir.graph import Node, const
from sampan.engine.ir.types import NUMBER_TYPES, TensorType, stored_dtype
from sampan.engine.ops.movement import transfer
from sampan.engine.ops.operation import Operation


class _NeedsValues(Exception):
    """The rules do something that a lowering cannot."""


class _Joiner:
    def __init__(self) -> None:
        self.nodes = Simplifier()
        self.values: dict[Storage, Node] = {}

    def stand_in(self, type_: TensorType, node: Node) -> Tensor:
        storage = Storage(type_)
        storage.error = _NeedsValues()
        self.values[storage] = node
        return on_storage(storage, type_)

    def operand(self, position: int, type_: TensorType | None) -> Tensor | None:
        if type_ is None:
            return None
        if type_.weak:
            return self.stand_in(
                type_, self.nodes.add("scalar", (), (), stored_dtype(type_), position)
            )
        return self.stand_in(type_, self.nodes.add("input", (), type_.shape, type_.dtype, position))

    def node_of(self, x: Any) -> Node:
        if isinstance(x, Tensor):
            if x._storage not in self.values:
                raise _NeedsValues
            return self.values[x._storage]
        number = const(x, stored_dtype(NUMBER_TYPES[type(x)]))
        return self.nodes.add("const", (), (), number.dtype, number.attr)

    def apply(self, op: Operation, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        types = [
            x._type if isinstance(x, Tensor) else NUMBER_TYPES.get(type(x), x) for x in operands
        ]
        if not all(t is None or type(t) is TensorType for t in types):
            raise _NeedsValues
        signature = op.signature(types, attrs)
        # Python would do arithmetic on numbers alone in float64.
        if signature.on_host or op is transfer or all(t is None or t.weak for t in types):
            raise _NeedsValues
        given = [(i, x) for i, x in enumerate(operands) if not (x is None or type(x) is TensorType)]
        outputs = self.nodes.splice(signature.graph, {i: self.node_of(x) for i, x in given})
        pairs = zip(signature.results, outputs, strict=True)
        results = tuple(self.stand_in(type_, node) for type_, node in pairs)
        return results[0] if signature.single else results


def as_one_operation(
    name: str, types: Sequence[TensorType | None], rules: Callable[..., Sequence[Tensor | None]]
) -> tuple[Operation, list[int]] | None:
    """An operation that does what `rules` does to operands of exactly these types, and the places
    in the rules' list of its results. None if the rules need more than operations."""
    joiner, trace = _Joiner(), this_thread.trace
    outer, trace.intercept = trace.intercept, joiner.apply
    try:
        found = rules(*(joiner.operand(position, type_) for position, type_ in enumerate(types)))
        results = {place: x for place, x in enumerate(found) if x is not None}
        outputs = [joiner.node_of(x) for x in results.values()]
    except _NeedsValues:
        return None
    finally:
        trace.intercept = outer
    if not results:
        return None
    graph = joiner.nodes.graph(outputs)
    result_types = tuple(x._type for x in results.values())
    op = Operation(name, lambda *_: result_types, lambda *xs: graph, widens=False, listed=False)
    return op, list(results)
