"""Tracing for export. `to_static` can build another program for another size; a file has only one.

So an extent counts as known only if very different sizes of input agree on it, and Python may look
at a comparison of extents only if they agree on that. Otherwise it becomes a branch of the program.
"""

from __future__ import annotations

import itertools
import math
import operator
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.engine.ir.types import UNKNOWN, Shape, TensorType
from sampan.formats.building import Applied
from sampan.formats.model import Op, Value
from sampan.jit.concrete import ConcreteProgram, Feed
from sampan.jit.extent import Extent, number_as_tensor
from sampan.jit.shapes import SHAPE_ERRORS, DeferredCall, Sample, Shapes, largest
from sampan.static import builder
from sampan.static.calls import covering, taken_apart
from sampan.static.program import Program
from sampan.static.variable import Symbol, plain
from sampan.tensor.attribute import shape
from sampan.tensor.postponing import NotYetKnown

_CHEAP_ELEMENTS = 1 << 20
# Each gives an unknown extent from the position of its input and its axis.
_SIZES: list[Callable[[int, int], int]] = [
    *(lambda position, axis, n=n: n for n in (224, 64, 3840, 16, 7, 2, 1)),
    lambda position, axis: 32 * (axis + 2),
    lambda position, axis: 4 + axis + 2 * position * (axis > 0),
]


def _is_asked_by_user() -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return not next(x for x in modules if not x.startswith("sampan.jit.")).startswith("sampan.")


def _is_about_emptiness(extent: Extent) -> bool:
    """Whether it only compares an axis's extent with 0, or with the mark for an unknown one."""
    if extent.function not in (operator.eq, operator.ne):
        return False
    axis, number = extent.arguments
    return type(axis.arguments[0]) is Symbol and type(number) is int and number <= 0


class _AllSizes(Shapes):
    def __init__(
        self, program: Program, feeds: Sequence[Symbol], likely: int | None, branches: bool
    ) -> None:
        self.program, self.feeds, self.assuming = program, feeds, likely is not None
        self.branches = branches
        self.assumed: list[str] = []  # what the samples did not agree on
        choices: dict[tuple[Shape, ...], None] = {}
        for size in _SIZES if likely is None else [lambda position, axis: likely, *_SIZES]:
            shapes = [
                tuple(size(i, axis) if n == UNKNOWN else n for axis, n in enumerate(x.type.shape))
                for i, x in enumerate(feeds)
            ]
            choices[tuple(shapes)] = None
        self.samples = [Sample(feeds, shapes) for shapes in choices]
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
            if call.reads_values and len(outcomes) > 1 and call.most_elements == math.inf:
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

    def require(self, extent: Extent) -> Any:
        """The value that all samples give. The program asserts it, for the sizes between them."""
        values = [extent.value(sample) for sample in self.current()]
        agreed = len(set(values)) == 1 and len(values) > 1
        if self.branches and type(values[0]) is bool and _is_asked_by_user():
            agreed = False
        if not agreed and not (self.assuming and type(values[0]) is bool):
            raise NotYetKnown(f"{extent!r} depends on the size of the input")
        if not agreed:
            self.samples = list(itertools.compress(self.samples, (x == values[0] for x in values)))
            self.assumed.append(f"{extent!r} is {values[0]}")
        if _is_about_emptiness(extent) and not _is_asked_by_user():
            return values[0]  # not worth an operator that converters may lack
        holds = number_as_tensor(Extent(self, operator.eq, extent, values[0]))
        shown = [shape(symbol.variable) for symbol in extent.symbols]
        args = {"condition": Value(holds._type), "data": [Value(plain(x._type)) for x in shown]}
        builder.call(
            "assert", Applied(Op("assert", args, [])), [holds, *shown], [], has_effects=True
        )
        return values[0]


class ProgramForAllSizes(ConcreteProgram):
    """A trace that holds for every size of input that it does not refuse.

    With `branches`, each of the user's comparisons of extents is a branch, however the samples
    answer. Given a `likely` extent, none is: each is taken as it is for that one, and asserted.
    """

    shapes: _AllSizes

    def __init__(self, *args: Any, likely: int | None = None, branches: bool = False) -> None:
        self._options = likely, branches
        super().__init__(*args)

    def _make_shapes(self, symbols: Sequence[Symbol], feeds: Sequence[Feed]) -> Shapes:
        return _AllSizes(self.main_program, symbols, *self._options)
