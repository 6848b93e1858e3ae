"""The builder of a traced function: static mode, but with dynamic mode's meaning."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, cast

from sampan.engine.eager.inplace import modify, overwrite, rebind
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ir.types import UNKNOWN, Shape
from sampan.engine.ops import rules
from sampan.engine.ops.elementwise import assign
from sampan.engine.ops.movement import slice_, squeeze, write_back
from sampan.engine.ops.operation import Operation
from sampan.jit.extent import Extent
from sampan.jit.shapes import DeferredCall, Shapes
from sampan.static import builder, nests
from sampan.static.calls import Outcome, filled, taken_apart
from sampan.static.variable import Symbol, Variable, symbol_of


def _write(target: Tensor, value: Tensor) -> None:
    """Change the real tensor, so that its views and the caller see it."""
    if this_thread.trace.grad_enabled and not (value.stop_gradient and target._node is None):
        modify(target, lambda _: value)
    else:
        overwrite(target, assign(value))


def _thaw(x: Tensor) -> None:
    x.stop_gradient = False


def _new_leaf(x: Tensor) -> Tensor:
    leaf = detached(x)
    _thaw(leaf)
    return leaf


class Tracer:
    """Takes the operations of a function that `to_static` is tracing."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self.leaves = {s for s in shapes.feeds if not s.variable.stop_gradient}  # at run time too
        self.bases: dict[Symbol, Symbol] = {}  # of what may be a view at run time

    def keep_leaves(self, values: Any) -> None:
        """Have the run follow wherever the function has set `stop_gradient` to False."""
        for x in nests.tensors_of(values):
            symbol = symbol_of(x)
            if symbol is None or x.stop_gradient or not x.is_leaf:
                continue
            if x is not symbol.variable:  # it was detached
                with GradMode(False):
                    (leaf,) = builder.call("detach", _new_leaf, [x], [x._type])
                rebind(x, leaf)
                symbol = leaf._symbol
                symbol.variable = cast(Variable, x)
            elif symbol not in self.leaves and all(x is not y for y in x.block.arguments):
                builder.call("set_stop_gradient", _thaw, [x], [], has_effects=True)
            self.leaves.add(symbol)

    def __call__(self, op: Operation, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        self.keep_leaves(operands)
        if op is write_back:
            builder.call("assign", _write, operands, [], has_effects=True)
            builder.current_block().ops[-1].mutates = [self._base(operands[0])]
            if symbol_of(operands[0]) is not None:
                operands[0]._storage.version += 1
            return operands[0]
        if op is squeeze and attrs["axes"] and (index := self._single(operands[0], attrs["axes"])):
            return slice_(operands[0], index=index)
        if any(type(x) is Extent for x in nests.leaves_of((operands, attrs))):
            return self.defer(op, operands, attrs)
        result = builder.build(op, operands, attrs)
        self._keep_stops(operands)
        self._note_view(op, operands, result)
        return result

    def _single(self, x: Tensor, axes: Shape) -> tuple[Any, ...]:
        """The index that drops those of some axes that have one element, if one is unknown."""
        named = {rules.axis_index(axis, x.ndim) for axis in axes}
        known = {axis for axis in named if x._type.shape[axis] == 1}
        unknown = [axis for axis in sorted(named) if x._type.shape[axis] == UNKNOWN]
        found = {axis for axis in unknown if self.shapes.is_single(self.shape_of(x)[axis])}
        if not found:
            return ()
        return tuple(0 if axis in known | found else (None, None, None) for axis in range(x.ndim))

    def _base(self, x: Tensor) -> Symbol:
        symbol = builder.symbol_in(builder.current_block(), x)
        return self.bases.get(symbol, symbol)

    def _note_view(self, function: Any, operands: Any, result: Any) -> None:
        views = function is operator.getitem or getattr(function, "alias", None) is not None
        if views and isinstance(result, Variable) and isinstance(operands[0], Tensor):
            self.bases[result._symbol] = self._base(operands[0])

    def _keep_stops(self, operands: Any) -> None:
        """An input or a parameter may stop gradients for only a part of the function."""
        stops = [i for i, x in enumerate(operands) if isinstance(x, Tensor) and is_stopped(x)]
        builder.current_block().ops[-1].detached = tuple(stops)

    def shape_of(self, x: Tensor) -> list[Any]:
        """A variable's shape, with an `Extent` for each unknown axis."""
        symbol = symbol_of(x)
        assert symbol is not None
        axes = enumerate(x._type.shape)
        return [Extent.of(self.shapes, symbol, a) if n == UNKNOWN else n for a, n in axes]

    def defer(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Append a whole call as one operator, and return variables for its results."""
        self.keep_leaves((args, kwargs))
        call, block = DeferredCall(function, args, kwargs), builder.current_block()
        operands = call.operands
        stored = [builder.symbol_in(block, x) if isinstance(x, Tensor) else x for x in operands]
        result, draws, types = self.shapes.rehearse(call, stored)
        nest, results = taken_apart(result)
        name = getattr(function, "__name__", None) or repr(function)
        shown = {"extents": call.extents} if call.extents else None
        # It may write to its arguments, so it is kept if it is anything but an operation.
        effects = not isinstance(function, Operation)
        outcome = Outcome(nest, types, draws, replayable=False)
        variables = call.append(name, outcome, attrs=shown, has_effects=effects)
        self._keep_stops(operands)
        for variable, rehearsed in zip(variables, results, strict=True):
            variable.stop_gradient &= rehearsed.stop_gradient
        result = filled(nest, variables)
        self._note_view(function, args, result)
        return result


def is_stopped(x: Tensor) -> bool:
    """Whether a run must cut the gradient here, and not leave it to the operations before."""
    symbol = symbol_of(x)
    given = symbol is None or symbol.is_data
    return x.dtype.kind in "fc" and (x.stop_gradient if given else builder._is_detached(x))
