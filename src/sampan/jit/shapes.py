"""What a program's unknown extents come to for given inputs, found without running it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType
from sampan.engine.ops import rules
from sampan.engine.ops.operation import Operation
from sampan.jit import nests
from sampan.jit.extent import Extent, Types, number_as_tensor
from sampan.static import builder
from sampan.static.derivatives import signature_for
from sampan.static.operators import Operator
from sampan.static.program import Block, Program
from sampan.static.variable import Symbol, SymbolicType, plain, temporary_name
from sampan.tensor.postponing import NotYetKnown, postponed

SHAPE_ERRORS = (ValueError, TypeError, IndexError, ArithmeticError, NotYetKnown)


class DeferredCall:
    """An operator's function: a call whose arguments hold extents, which it fills in first.

    Its operands are the call's tensors, and then the types of the variables in `symbols`.
    """

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
        self.function = function
        leaves = nests.leaves_of((args, kwargs))
        self.tensors = [x for x in leaves if isinstance(x, Tensor | SymbolicType)]
        self.extents = [x for x in leaves if type(x) is Extent]
        self.symbols = list({s: None for extent in self.extents for s in extent.symbols})
        self.arguments = (args, kwargs)

    def _filled(self, operands: Sequence[Any], number: Callable[[Extent, Types], Any]) -> Any:
        tensors = iter(operands)
        types = dict(zip(self.symbols, operands[len(self.tensors) :], strict=True))

        def fill(x: Any) -> Any:
            if isinstance(x, Tensor | SymbolicType):
                return next(tensors)
            return number(x, types) if type(x) is Extent else x

        return nests.mapped(fill, self.arguments)

    def __call__(self, *operands: Any) -> list[Tensor]:
        args, kwargs = self._filled(operands, Extent.value)
        return nests.tensors_of(self.function(*args, **kwargs))

    def rehearse(self, types: Sequence[TensorType]) -> Any:
        """The call's result for operands of these types, as variables of a scratch program."""
        with builder.dynamic_mode(), builder.appending_to(block := Program().global_block()):
            operands: list[Any] = [block.new_variable(temporary_name("x"), t) for t in types]
            for position, x in enumerate(operands):
                given = self.tensors[position] if position < len(self.tensors) else None
                if not isinstance(given, Tensor):
                    operands[position] = x._type
            args, kwargs = self._filled(operands, _number_or_variable)
            try:
                return self.function(*args, **kwargs)
            except NotYetKnown as reason:
                return postponed(reason, self.function, args, kwargs)


def _number_or_variable(extent: Extent, types: Types) -> Any:
    try:
        return extent.value(types)
    except NotYetKnown:
        return number_as_tensor(extent.stand_in())


class Sample(dict[Symbol, TensorType]):
    """The types of a program's variables for one choice of input shapes."""

    def __init__(self, feeds: Sequence[Symbol], shapes: Sequence[Shape]) -> None:
        super().__init__({s: s.type.with_shape(n) for s, n in zip(feeds, shapes, strict=True)})
        self.done: set[Operator] = set()
        self.contradicted = False  # an extent that the program takes as known is another here

    def __missing__(self, symbol: Symbol) -> TensorType:
        return plain(symbol.type)

    def operand(self, x: Any) -> Any:
        """An operator's operand, with a type in the place of a variable."""
        if type(x) is SymbolicType:
            return self[x.symbol].with_dtype(x.dtype)
        return self[x] if type(x) is Symbol else x

    def advance(self, block: Block) -> None:
        """Work out the results of the operators that a block has by now."""
        for operator in block.ops:
            if operator not in self.done:
                self.done.add(operator)
                for inner in operator.blocks:
                    self.advance(inner)
                with contextlib.suppress(*SHAPE_ERRORS):  # the run reports them
                    self.update(zip(operator.outputs, self._results(operator), strict=False))

    def _results(self, operator: Operator) -> Sequence[TensorType]:
        function, operands = operator.function, [self.operand(x) for x in operator.operands]
        if isinstance(function, Operation):
            return signature_for(function, operands, operator.attrs).results
        if isinstance(function, DeferredCall):
            found = [plain(x._type) for x in nests.tensors_of(function.rehearse(operands))]
            declared = [symbol.type for symbol in operator.outputs]
            self.contradicted |= len(found) != len(declared) or not all(map(_fits, found, declared))
            return found
        if operator.type == "cond":
            paths = [[self[symbol] for symbol in block.results] for block in operator.blocks]
            return list(map(common_type, *paths))
        return ()


def _fits(found: TensorType, declared: TensorType) -> bool:
    return found.ndim == declared.ndim and all(map(rules.agree, found.shape, declared.shape))


def common_type(first: TensorType, second: TensorType) -> TensorType:
    """`first`, with the extents unknown in which `second` differs."""
    other = second.shape if second.ndim == first.ndim else (UNKNOWN,) * first.ndim
    pairs = zip(first.shape, other, strict=True)
    return first.with_shape(tuple(n if n == m else UNKNOWN for n, m in pairs))


class Shapes:
    """The inputs for which a program does what the Python that built it would do."""

    def __init__(self, program: Program, feeds: Sequence[Symbol], shapes: Sequence[Shape]) -> None:
        self.program, self.feeds = program, feeds
        self.guards: list[tuple[Extent, Any]] = []  # each with the value that Python saw
        self.samples = [Sample(feeds, shapes)]
        # Comparing with a second choice shows which extents of a result depend on the inputs'.
        doubled = [
            tuple(
                2 * n if own == UNKNOWN else n for n, own in zip(shape, s.type.shape, strict=True)
            )
            for s, shape in zip(feeds, shapes, strict=True)
        ]
        if doubled != list(shapes):
            self.samples.append(Sample(feeds, doubled))

    def current(self) -> Iterator[Sample]:
        """The samples, up to date with the program that is being built; the traced one first."""
        for sample in self.samples:
            for block in reversed(list(self.program.current_block().outwards())):
                sample.advance(block)
            yield sample

    def require(self, extent: Extent) -> Any:
        """The traced value of an extent, which other inputs must give as well."""
        value = extent.value(next(self.current()))
        self.guards.append((extent, value))
        return value

    def allow(self, shapes: Sequence[Shape]) -> bool:
        """Whether the program is right for inputs of these shapes."""
        sample = Sample(self.feeds, shapes)
        if not all(_fits(sample[symbol], symbol.type) for symbol in self.feeds):
            return False
        sample.advance(self.program.global_block())
        try:
            return not sample.contradicted and all(x.value(sample) == n for x, n in self.guards)
        except SHAPE_ERRORS:
            return False
