"""What a program's unknown extents come to for given inputs, found without running it."""

from __future__ import annotations

import math
import operator as python
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.engine.eager.recorder import Live, this_thread
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType
from sampan.engine.ops import rules
from sampan.engine.ops.movement import write_back
from sampan.engine.ops.operation import Operation
from sampan.formats.building import Applied
from sampan.formats.model import Op, Value
from sampan.jit.extent import Extent, Types, number_as_tensor
from sampan.static import builder, nests
from sampan.static.calls import Call, covering, filled, taken_apart
from sampan.static.derivatives import signature_for
from sampan.static.operators import Operator
from sampan.static.program import Block, Program
from sampan.static.variable import Symbol, SymbolicType, plain, temporary_name
from sampan.tensor.attribute import shape
from sampan.tensor.postponing import NotYetKnown, postponed

SHAPE_ERRORS = (ValueError, TypeError, IndexError, ArithmeticError, NotYetKnown)


class DeferredCall(Call):
    """A call whose arguments hold extents. The types of their variables are its last operands."""

    reads_values = False  # so a rehearsal computes on stand-ins,
    most_elements: float = math.inf  # of which larger ones are refused

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
        super().__init__(function, args, kwargs)
        self.extents = [x for x in nests.leaves_of(self.arguments) if type(x) is Extent]
        self.symbols = list({s: None for extent in self.extents for s in extent.symbols})
        self.operands += [symbol.type for symbol in self.symbols]

    def _applied(self, operands: Sequence[Any]) -> Any:
        types = dict(zip(self.symbols[::-1], operands[::-1], strict=False))
        number = Extent.value if this_thread.trace.builder is None else _number_or_variable
        args, kwargs = nests.mapped(
            lambda x: number(x, types) if type(x) is Extent else x, filled(self.arguments, operands)
        )
        try:
            return self.function(*args, **kwargs)
        except NotYetKnown as reason:
            return postponed(reason, self.function, args, kwargs)

    def _check(self, found: list[TensorType]) -> None:
        """`Shapes.allow` has done that, before the run."""

    def rehearse(self, types: Sequence[Any]) -> tuple[Any, int]:
        """`counted`, for operands of these types, in a scratch program."""
        if largest(types) > self.most_elements:
            raise NotYetKnown("the result's extents are too dear to find out")
        with builder.dynamic_mode(), builder.appending_to(block := Program().global_block()):

            def stand_in(given: Any, type_: Any) -> Any:
                if type(given) is Live:
                    return given.value
                if isinstance(type_, Tensor):  # a sample knows the value too
                    return type_
                variable = block.new_variable(temporary_name("x"), type_)
                return variable if isinstance(given, Tensor) else variable._type

            outcome = self.counted(list(map(stand_in, self.operands, types)))
        self.reads_values = not all(operator.replayable for operator in block.ops)
        return outcome


def largest(operands: Sequence[Any]) -> int:
    """The number of elements of the largest type among some operands."""
    return max((x.size for x in operands if isinstance(x, TensorType)), default=0)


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
        self.failed = False  # an operator cannot take these shapes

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
                try:
                    self.update(zip(operator.outputs, self._results(operator), strict=False))
                except SHAPE_ERRORS as error:  # the run reports it
                    self.failed |= block.parent is None and not isinstance(error, NotYetKnown)

    def _results(self, operator: Operator) -> Sequence[TensorType]:
        function, operands = operator.function, [self.operand(x) for x in operator.operands]
        if function is write_back:  # a tensor array's, whose extents stay unknown
            return ()
        if isinstance(function, Operation):
            return signature_for(function, operands, operator.attrs).results
        if isinstance(function, DeferredCall):
            found = [plain(x._type) for x in taken_apart(function.rehearse(operands)[0])[1]]
            declared = [symbol.type for symbol in operator.outputs]
            self.contradicted |= len(found) != len(declared) or not all(map(_fits, found, declared))
            return found
        if operator.type == "cond":
            paths = [[self[symbol] for symbol in block.results] for block in operator.blocks]
            return list(map(covering, *paths))
        return ()


def _fits(found: TensorType, declared: TensorType) -> bool:
    return found.ndim == declared.ndim and all(map(rules.agree, found.shape, declared.shape))


class Shapes:
    """The inputs for which a program does what the Python that built it would do."""

    def __init__(self, program: Program, feeds: Sequence[Symbol], shapes: Sequence[Shape]) -> None:
        self.program, self.feeds = program, feeds
        self.guards: list[tuple[Extent, Any]] = []  # each with the value that Python saw
        self.samples = [Sample(feeds, shapes)]
        # Comparing with a second choice shows which extents of a result depend on the inputs'.
        doubled = [
            tuple(
                2 * n if own == UNKNOWN else n for n, own in zip(given, s.type.shape, strict=True)
            )
            for s, given in zip(feeds, shapes, strict=True)
        ]
        if doubled != list(shapes):
            self.samples.append(Sample(feeds, doubled))

    def current(self) -> Iterator[Sample]:
        """The samples, up to date with the program that is being built; the traced one first."""
        for sample in self.samples:
            for block in reversed(list(self.program.current_block().outwards())):
                sample.advance(block)
            yield sample

    def rehearse(self, call: DeferredCall, stored: list[Any]) -> tuple[Any, int, list[TensorType]]:
        """A call's result and its number of draws, and types that cover those of all samples."""
        traced, *others = ([s.operand(x) for x in stored] for s in self.current())
        result, draws = call.rehearse(traced)
        types = [plain(x._type) for x in taken_apart(result)[1]]
        for other in others if others != [traced] else ():
            try:
                second = taken_apart(call.rehearse(other)[0])[1]
                types = [covering(t, x._type) for t, x in zip(types, second, strict=True)]
            except SHAPE_ERRORS:
                types = [t.with_shape((UNKNOWN,) * t.ndim) for t in types]
        return result, draws, types

    def require(self, extent: Extent) -> Any:
        """The traced value of an extent, which other inputs must give as well."""
        value = extent.value(next(self.current()))
        self.guards.append((extent, value))
        return value

    def assume(self, holds: Tensor, words: str, shown: Sequence[Symbol] = ()) -> None:
        """Have each run fail unless a bool is true; the error has the shapes of `shown`.

        `words` say what is assumed, for a warning.
        """
        shapes = [shape(symbol.variable) for symbol in shown]
        args = {"condition": Value(holds._type), "data": [Value(plain(x._type)) for x in shapes]}
        check = Applied(Op("assert", args, []))
        builder.call("assert", check, [holds, *shapes], [], replayable=False, has_effects=True)

    def decide(self, test: Tensor, line: str) -> bool | None:
        """The answer that Python may take for a condition, or None if it needs a branch."""
        return None

    def is_single(self, extent: Extent) -> bool:
        """Whether `squeeze` drops an axis that it was given."""
        try:
            return self.require(Extent(self, python.eq, extent, 1))
        except NotYetKnown:
            return False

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
