"""Tracing for export. `to_static` can build another program for another size; a file has only one.

So an extent counts as known only if very different sizes of input agree on it, and Python may look
at a comparison of extents only if they agree on that. Otherwise it becomes a branch of the program.
"""

from __future__ import annotations

import math
import operator
import traceback
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from sampan.engine.eager.recorder import user_line
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType
from sampan.jit.concrete import ConcreteProgram, Feed
from sampan.jit.extent import Extent, number_as_tensor
from sampan.jit.measuring import MeasuredSample
from sampan.jit.shapes import SHAPE_ERRORS, DeferredCall, Sample, Shapes, largest
from sampan.static import builder
from sampan.static.calls import covering, taken_apart
from sampan.static.program import Program
from sampan.static.variable import Symbol, plain
from sampan.tensor.postponing import NotYetKnown

_CHEAP_ELEMENTS = 1 << 20
# Each gives an unknown extent from the position of its input and its axis. No two give the same,
# since any two may be the only ones that a model takes.
_SIZES: list[Callable[[int, int], int]] = [
    *(lambda position, axis, n=n: n for n in (224, 64, 3840, 16, 7, 2, 1)),
    lambda position, axis: 96 * (axis + 1),
    lambda position, axis: 3 + 3 * axis + 3 * position * (axis > 0),
]


def _is_asked_by_user() -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return not next(x for x in modules if not x.startswith("sampan.jit.")).startswith("sampan.")


def _is_equation(extent: Extent) -> bool:
    """Whether it compares for equality, other than with the mark for an unknown extent."""
    other = extent.arguments[-1]
    return extent.function in (operator.eq, operator.ne) and (type(other), other) != (int, UNKNOWN)


def _excludes_a_size(extent: Extent, answer: Any) -> bool:
    """Whether an answer rules out a number that the code names, perhaps the model's usual one."""
    unequal = _is_equation(extent) and answer == (extent.function is operator.ne)
    return unequal and type(number := extent.arguments[-1]) is int and number > 0


def _is_about_emptiness(extent: Extent) -> bool:
    """Whether it only compares an axis's extent with 0, or with the mark for an unknown one."""
    if extent.function not in (operator.eq, operator.ne):
        return False
    axis, number = extent.arguments
    return type(axis.arguments[0]) is Symbol and type(number) is int and number <= 0


def _varying(choices: Iterable[tuple[Any, ...]]) -> set[tuple[int, int]]:
    """The operands and axes whose known extents differ among some choices of operands."""
    seen = defaultdict(set)
    for operands in choices:
        for position, x in enumerate(operands):
            for axis, n in enumerate(x.shape if isinstance(x, TensorType) else ()):
                seen[position, axis].add(n)
    return {place for place, extents in seen.items() if len(extents - {UNKNOWN}) > 1}


class _AllSizes(Shapes):
    def __init__(
        self,
        program: Program,
        feeds: Sequence[Symbol],
        likely: int | None,
        branches: bool,
        settled: Collection[str],
    ) -> None:
        self.program, self.feeds, self.assuming = program, feeds, likely is not None
        self.branches, self.settled = branches, settled
        self.assumed: list[str] = []  # what the samples did not agree on
        choices: dict[tuple[Shape, ...], None] = {}
        for size in _SIZES if likely is None else [lambda position, axis: likely, *_SIZES]:
            shapes = [
                tuple(size(i, axis) if n == UNKNOWN else n for axis, n in enumerate(x.type.shape))
                for i, x in enumerate(feeds)
            ]
            choices[tuple(shapes)] = None
        self.samples = [Sample(feeds, shapes) for shapes in choices]
        self.twins: dict[tuple[Shape, ...], MeasuredSample] = {}
        self.varies = len(self.samples) > 1

    def current(self) -> Iterator[Sample]:
        """The samples that the program can take so far; the first, if it can take none."""
        samples = list(super().current())
        self.samples = [sample for sample in samples if not sample.failed] or samples[:1]
        return iter(self.samples)

    def _outcomes(self, call: DeferredCall, stored: list[Any]) -> list[tuple[Any, int]]:
        """What a call gives for each sample. Those that it refuses are dropped."""
        given = [tuple(sample.operand(x) for x in stored) for sample in self.current()]
        outcomes, errors = {}, {}
        for operands in sorted(dict.fromkeys(given), key=largest):
            if largest(operands) <= call.most_elements:
                try:
                    outcomes[operands] = call.rehearse(operands)
                except SHAPE_ERRORS as error:
                    errors[operands] = error
            enough = len(outcomes) > 1 and _varying(outcomes) >= _varying(given)
            if call.reads_values and enough and call.most_elements == math.inf:
                call.most_elements = max(largest(operands), _CHEAP_ELEMENTS)
        if not outcomes:
            raise errors[given[0]]
        self.samples = [s for s, own in zip(self.samples, given, strict=True) if own not in errors]
        return [outcomes[operands] for operands in dict.fromkeys(given) if operands in outcomes]

    def rehearse(self, call: DeferredCall, stored: list[Any]) -> tuple[Any, int, list[TensorType]]:
        """What a call gives for the first sample that it takes, and types that cover them all."""
        outcomes = self._outcomes(call, stored)
        first, *others = ([plain(x._type) for x in taken_apart(r)[1]] for r, _ in outcomes)
        if any(len(types) != len(first) for types in others):
            raise NotYetKnown("the number of results depends on an extent that is not known")
        for types in others:
            # An extent of 1 that is squeezed away says nothing about the usual result.
            first = [
                covering(a, b) if a.ndim == b.ndim else a for a, b in zip(first, types, strict=True)
            ]
        if self.varies and len(self.samples) == 1:
            first = [t.with_shape((UNKNOWN,) * t.ndim) for t in first]
        return *outcomes[0], first

    def _measured(self) -> list[MeasuredSample]:
        """A twin of each sample, up to date. They are dearer, so they are made only on demand."""
        twins = []
        for sample in self.current():
            shapes = tuple(sample[symbol].shape for symbol in self.feeds)
            twins.append(self.twins.setdefault(shapes, MeasuredSample(self.feeds, shapes)))
            for block in reversed(list(self.program.current_block().outwards())):
                twins[-1].advance(block)
        return twins

    def _flags(self, test: Tensor) -> list[bool | None]:
        """The value of a bool for each sample, where shapes decide it."""
        symbol = builder.symbol_in(self.program.current_block(), test)
        return [twin.truth(symbol) for twin in self._measured() if not twin.failed]

    def _values(self, extent: Extent) -> list[tuple[Sample, Any]]:
        try:
            return [(sample, extent.value(sample)) for sample in self.current()]
        except NotYetKnown:
            if not _is_asked_by_user() and not _is_equation(extent):
                raise  # a call of ours can wait for the run
            pairs = zip(self._measured(), self.samples, strict=True)
            if values := [(own, extent.value(twin)) for twin, own in pairs if not twin.failed]:
                return values
            raise

    def require(self, extent: Extent) -> Any:
        """The value that all samples give. The program asserts it, for the sizes between them."""
        if self.branches and extent.__class__ is bool and _is_asked_by_user():
            raise NotYetKnown(f"{extent!r} depends on the size of the input")
        values = self._values(extent)
        first = values[0][1]
        if len(values) == 1 or any(x != first for _, x in values):
            if not (self.assuming and type(first) is bool):
                raise NotYetKnown(f"{extent!r} depends on the size of the input")
            self.samples = [sample for sample, x in values if x == first]
            self.assumed.append(f"{extent!r} is {first}")
        elif _excludes_a_size(extent, first) and _is_asked_by_user():
            self.assumed.append(f"{extent!r} is {first}")
        # One of ours about emptiness is not worth an operator that converters may lack.
        if _is_asked_by_user() or not _is_about_emptiness(extent):
            holds = number_as_tensor(Extent(self, operator.eq, extent, first))
            super().assume(holds, "", list(extent.symbols))
        return first

    def assume(self, holds: Tensor, words: str, shown: Sequence[Symbol] = ()) -> None:
        """Assert it, and note it for the warning if it is false for one of the samples."""
        super().assume(holds, words, shown or self.feeds)
        if False in self._flags(holds) and words not in self.assumed:
            self.assumed.append(words)

    def decide(self, test: Tensor, line: str) -> bool | None:
        """The first sample's answer, if it may be assumed and shapes decide it. Runs assert it."""
        flags = self._flags(test) if self.assuming or line in self.settled else []
        if not flags or flags[0] is None:
            return None
        words = f"the condition at {line} is {flags[0]}"
        self.assume(test if flags[0] else ~test, words)
        self.assumed += [words] * (words not in self.assumed)  # the other arm was there for a size
        return flags[0]

    def is_single(self, extent: Extent) -> bool:
        """As in Paddle, an axis that `squeeze` names is taken to have one element."""
        holds = number_as_tensor(Extent(self, operator.eq, extent, 1))
        self.assume(holds, f"the axis to squeeze at {user_line()} is 1 long", list(extent.symbols))
        return True


class ProgramForAllSizes(ConcreteProgram):
    """A trace that holds for every size of input that it does not refuse.

    With `branches`, each of the user's comparisons of extents is a branch, however the samples
    answer, but for those on the `settled` lines. Given a `likely` extent, none is. What is no
    branch is taken as it is for the first sample, and asserted.
    """

    shapes: _AllSizes

    def __init__(
        self,
        *args: Any,
        likely: int | None = None,
        branches: bool = False,
        settled: Collection[str] = (),
    ) -> None:
        self._options = likely, branches, settled
        super().__init__(*args)

    def _make_shapes(self, symbols: Sequence[Symbol], feeds: Sequence[Feed]) -> Shapes:
        return _AllSizes(self.main_program, symbols, *self._options)
