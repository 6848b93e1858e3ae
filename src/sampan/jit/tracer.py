"""The builder of a traced function: static mode, but with dynamic mode's meaning."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.engine.eager.inplace import modify, overwrite
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import UNKNOWN
from sampan.engine.ops.elementwise import assign
from sampan.engine.ops.movement import write_back
from sampan.engine.ops.operation import Operation
from sampan.jit import nests
from sampan.jit.extent import Extent
from sampan.jit.shapes import SHAPE_ERRORS, DeferredCall, Shapes, common_type
from sampan.static import builder
from sampan.static.variable import SymbolicType, plain, symbol_of


def _write(target: Tensor, value: Tensor) -> None:
    """Change the real tensor, so that its views and the caller see it."""
    if this_thread.trace.grad_enabled and not (value.stop_gradient and target._node is None):
        modify(target, lambda _: value)
    else:
        overwrite(target, assign(value))


class Tracer:
    """Takes the operations of a function that `to_static` is tracing."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes

    def __call__(self, op: Operation, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        if op is write_back:
            builder.call("assign", _write, operands, [], has_effects=True)
            if symbol_of(operands[0]) is not None:
                operands[0]._storage.version += 1
            return operands[0]
        if any(type(x) is Extent for x in nests.leaves_of((operands, attrs))):
            return self.defer(op, operands, attrs)
        result = builder.build(op, operands, attrs)
        self._keep_stops(operands)
        return result

    def _keep_stops(self, operands: Any) -> None:
        """An input or a parameter may stop gradients for only a part of the function."""
        operator = builder.current_block().ops[-1]
        operator.detached = tuple(
            position
            for position, x in enumerate(operands)
            if position in operator.detached or (isinstance(x, Tensor) and _is_stopped_leaf(x))
        )

    def shape_of(self, x: Tensor) -> list[Any]:
        """A variable's shape, with an `Extent` for each unknown axis."""
        symbol = symbol_of(x)
        assert symbol is not None
        axes = enumerate(x._type.shape)
        return [Extent.of(self.shapes, symbol, a) if n == UNKNOWN else n for a, n in axes]

    def defer(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Append a whole call as one operator, and return variables for its results."""
        call, block = DeferredCall(function, args, kwargs), builder.current_block()
        operands = [*call.tensors, *(symbol.type for symbol in call.symbols)]
        stored = [x if type(x) is SymbolicType else builder.symbol_in(block, x) for x in operands]
        traced, *others = ([s.operand(x) for x in stored] for s in self.shapes.current())
        result = call.rehearse(traced)
        types = [plain(x._type) for x in nests.tensors_of(result)]
        for other in others if others != [traced] else ():
            try:
                second = nests.tensors_of(call.rehearse(other))
                types = [common_type(t, x._type) for t, x in zip(types, second, strict=True)]
            except SHAPE_ERRORS:
                types = [t.with_shape((UNKNOWN,) * t.ndim) for t in types]
        name = getattr(function, "__name__", None) or repr(function)
        shown = {"extents": call.extents} if call.extents else None
        # It may write to its arguments, so it is kept if it is anything but an operation.
        variables = builder.call(
            name,
            call,
            operands,
            types,
            attrs=shown,
            replayable=False,
            has_effects=not isinstance(function, Operation),
        )
        self._keep_stops(operands)
        return nests.with_tensors(result, variables)


def _is_stopped_leaf(x: Tensor) -> bool:
    symbol = symbol_of(x)
    return x.stop_gradient and x.dtype.kind in "fc" and (symbol is None or symbol.is_data)
