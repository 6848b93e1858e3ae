"""Samples that also work out the small tensors which follow from shapes, such as `paddle.shape`.

They only advise: no type in a program comes from them, and what Python learns is asserted.
"""

from __future__ import annotations

import operator as python
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.recorder import Live
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor, host_array, upload
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType
from sampan.engine.ops.operation import Operation
from sampan.jit.shapes import DeferredCall, Sample
from sampan.static import builder
from sampan.static.calls import taken_apart
from sampan.static.operators import Operator
from sampan.static.program import Block
from sampan.static.variable import Symbol, plain
from sampan.tensor.postponing import NotYetKnown
from sampan.utils.layers_utils import flatten

_MOST_ELEMENTS = 16
_MOST_TURNS = 16  # of a loop


def _is_small(type_: TensorType) -> bool:
    return 0 <= type_.size <= _MOST_ELEMENTS


def _is_true(flag: Tensor) -> bool:
    with builder.dynamic_mode():
        return bool(host_array(flag).all())


def _is_ours(call: DeferredCall) -> bool:
    """The user's own code, such as a `PyLayer`, must not run more often than it asked to."""
    module = getattr(call.function, "__module__", "")
    is_function = not hasattr(call.function, "__self__")
    return call.function is python.getitem or (is_function and module.startswith("sampan."))


class MeasuredSample(Sample):
    """The types of a program's variables, and the values of those that shapes decide."""

    def __init__(self, feeds: Sequence[Symbol], shapes: Sequence[Shape]) -> None:
        super().__init__(feeds, shapes)
        self.tensors: dict[Symbol, Tensor | None] = {}  # None where it is not known

    def tensor(self, symbol: Symbol) -> Tensor | None:
        """A variable's value, if it is known."""
        constant = symbol.external if _is_small(symbol.type) else None
        return self.tensors.get(symbol, constant)

    def truth(self, symbol: Symbol) -> bool | None:
        """The value of a condition, if it is known."""
        return None if (flag := self.tensor(symbol)) is None else _is_true(flag)

    def _given(self, x: Any) -> Any:
        known = self.tensor(x) if type(x) is Symbol else None
        return self.operand(x) if known is None else known

    def _taking(self, symbols: Sequence[Symbol], given: Sequence[Any]) -> list[TensorType]:
        """Give variables values or types, and return their types."""
        types = [plain(x._type) if isinstance(x, Tensor) else x for x in given]
        self.update(zip(symbols, types, strict=True))
        for symbol, x in zip(symbols, given, strict=True):
            self.tensors[symbol] = x if isinstance(x, Tensor) else None
        return types

    def _forget(self, block: Block) -> None:
        for operator in block.ops:
            self.done.discard(operator)
            for symbol in operator.outputs:
                self.pop(symbol, None)
                self.tensors.pop(symbol, None)
            for inner in operator.blocks:
                self._forget(inner)

    def _through(self, block: Block, state: Sequence[Any]) -> list[Any]:
        self._forget(block)
        self._taking([x._symbol for x in block.arguments], state)
        self.advance(block)
        return list(map(self._given, block.results))

    def _looped(self, operator: Operator) -> list[Any]:
        """The state after a loop, if shapes decide how long it runs."""
        state = list(map(self._given, operator.operands))
        for _ in range(_MOST_TURNS):
            going, *written = self._through(operator.blocks[0], state)
            state[len(state) - len(written) :] = written
            if not isinstance(going, Tensor):
                break
            if not _is_true(going):
                return state
            state = self._through(operator.blocks[1], state)
        raise NotYetKnown("the end of a loop depends on the values of a tensor")

    def _results(self, operator: Operator) -> Sequence[TensorType]:
        function, operands = operator.function, operator.operands
        if operator.mutates and self.tensor(operands[0]) is not None:
            self.tensors = dict.fromkeys([*self.tensors, *operator.mutates])  # any may be a view
        if operator.type == "cond" and (flag := self.truth(operands[0])) is not None:
            taken = operator.blocks[flag].results
            return self._taking(operator.outputs, list(map(self._given, taken)))
        if operator.type == "while" and len(operator.blocks) == 2:
            return self._taking(operator.outputs, self._looped(operator))
        given = list(map(self._given, operands))
        if isinstance(function, DeferredCall) and _is_ours(function):
            types = [plain(x._type) for x in taken_apart(function.rehearse(given)[0])[1]]
            draws = len(operands) > len(function.operands)
        elif isinstance(function, Operation) and not operator.mutates:
            types, draws = list(super()._results(operator)), Live in map(type, operands)
        else:
            return super()._results(operator)
        if operator.type == "shape" and UNKNOWN not in (extents := self[operands[0]].shape):
            with builder.dynamic_mode():
                self.tensors[operator.outputs[0]] = upload(np.array(extents), types[0].dtype)
        elif not draws and all(map(_is_small, types)):
            self._compute(operator, given)
        return types

    def _compute(self, operator: Operator, given: list[Any]) -> None:
        pairs = zip(operator.operands, given, strict=True)
        if any(type(x) is Symbol and not isinstance(own, Tensor) for x, own in pairs):
            return
        if any(isinstance(x, TensorType) and UNKNOWN in x.shape for x in given):
            return
        attrs = operator.attrs if isinstance(operator.function, Operation) else {}
        with builder.dynamic_mode(), GradMode(False):
            results = flatten(operator.function(*given, **attrs))
            for x in results:
                host_array(x)  # so that a failure is this sample's, and not the program's
        self.tensors.update(zip(operator.outputs, results, strict=False))
