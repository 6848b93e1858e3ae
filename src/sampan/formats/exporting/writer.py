"""What the export rules write with, and the tables of those rules.

A rule takes the writer and then an operator's arguments, with a `Value` for each tensor and for
each number that only a run knows. It raises `NotImplementedError` for what Paddle cannot express.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.types import NUMBER_TYPES, UNKNOWN, Shape, TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.formats.model import Body, Model, Op, Value, values_in
from sampan.formats.operators import MEANINGS

Rule = Callable[..., Any]
Extents = list[Any]  # ints, and 0-d values

OPERATION_RULES: dict[str, Rule] = {}  # these take operands by position and attributes by name
CALL_RULES: dict[str, Rule] = {}  # these take, by name, the arguments that they honour

INDEX = tensor_type((), dtypes.int64)
END = (1 << 31) - 1  # as the bound of a slice


def _registering(table: dict[str, Rule]) -> Callable[[str], Callable[[Rule], Rule]]:
    def for_names(names: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            table.update(dict.fromkeys(names.split(), rule))
            return rule

        return register

    return for_names


for_operation, for_call = _registering(OPERATION_RULES), _registering(CALL_RULES)


class Made(NamedTuple):
    """The operation whose result a value is. A rule may look back, to write one larger operator."""

    name: str = ""
    operands: Sequence[Any] = ()
    attrs: dict[str, Any] = {}  # noqa: RUF012
    position: int = 0  # among its results
    notes: dict[str, Any] = {}  # noqa: RUF012  that its rule has left


def unknown(ndim: int, dtype: DType) -> TensorType:
    """A type of which only the rank is known."""
    return tensor_type((UNKNOWN,) * ndim, dtype)


def outline(extents: Sequence[Any]) -> Shape:
    """A shape, from extents of which some are values."""
    return tuple(n if type(n) is int else UNKNOWN for n in extents)


def fixed(*numbers: Any) -> Sequence[Any]:
    """Numbers that Paddle takes only as attributes."""
    if values_in(list(numbers)):
        raise NotImplementedError("a number that only a run knows")
    return numbers


class Writer:
    """Appends operators to a model."""

    def __init__(self) -> None:
        self.model = Model()
        self.body = self.model.body
        self.types: list[TensorType] = []  # of the results of the operator at hand
        self.making = Made()  # that operator, if it is an operation
        self.made: dict[Value, Made] = {}
        self.numbers: set[Value] = set()  # that promote as Python's numbers do

    @property
    def result(self) -> TensorType:
        """The type of the first result of the operator at hand."""
        return self.types[0]

    @contextlib.contextmanager
    def inside(self, body: Body) -> Iterator[Body]:
        """A block in which operators go to another body."""
        outer, self.body = self.body, body
        try:
            yield body
        finally:
            self.body = outer

    def several(self, kind: str, types: Sequence[Any], /, *args: Any, **named: Any) -> list[Any]:
        """Append an operator whose results have these types; a list of types makes a list."""
        given = dict(zip((slot.name for slot in MEANINGS[kind].parameters), args, strict=False))
        listed = {k: list(x) if isinstance(x, tuple) else x for k, x in (given | named).items()}
        outputs = [[Value(x) for x in t] if type(t) is list else Value(t) for t in types]
        self.body.ops.append(Op(kind, listed, outputs))
        return outputs

    def typed(self, kind: str, type_: TensorType, /, *args: Any, **named: Any) -> Value:
        """Append an operator with one result."""
        return self.several(kind, [type_], *args, **named)[0]

    def last(self, kind: str, /, *args: Any, **named: Any) -> Value:
        """Append the operator that gives the result of the operator at hand."""
        return self.typed(kind, self.result, *args, **named)

    def each(self, kind: str, /, *args: Any, **named: Any) -> Value:
        """Append an elementwise operator, whose result has the dtype of its last tensor."""
        types = [x.type for x in values_in(list(args))]
        shape = rules.broadcast_shape(*(t.shape for t in types))
        return self.typed(kind, types[-1].with_shape(shape), *args, **named)

    def lacking(self, label: str, types: Sequence[TensorType]) -> list[Value]:
        """Results that Paddle cannot compute: an error, if the model turns out to need them."""
        self.body.ops.append(op := Op(label, {}, [Value(t) for t in types]))
        return op.outputs

    def maker(self, x: Any) -> Made:
        """How a value came about, if an operation made it and nothing has changed it."""
        return self.made.get(x, Made()) if type(x) is Value else Made()

    def type_of(self, x: Any) -> TensorType:
        """The type of a tensor, or the weak one of a number."""
        if type(x) is not Value:
            return x if isinstance(x, TensorType) else NUMBER_TYPES[type(x)]
        return TensorType((), x.type.dtype, weak=True) if x in self.numbers else x.type

    def tensor(self, x: Any, dtype: DType) -> Value:
        """A number or a value, as a value of a dtype."""
        if type(x) is not Value:
            return self.full([], x, dtype)
        if x.type.dtype is dtype:
            return x
        return self.typed("cast", x.type.with_dtype(dtype), x, dtype)

    def full(self, shape: Extents, value: Any, dtype: DType) -> Value:
        """A tensor with one value everywhere."""
        type_ = tensor_type(outline(shape), dtype)
        if type(value) is not Value and float(value) != value and value == value:
            value = self.reshaped(
                self.typed("full_int_array", INDEX.with_shape((1,)), [value], INDEX.dtype), []
            )
        if type(value) is Value:  # also an integer that a double cannot hold
            single = self.reshaped(self.tensor(value, dtype), [])
            return self.typed("expand", type_, single, shape) if shape else single
        if UNKNOWN in type_.shape:
            return self.typed("expand", type_, self.full([], value, dtype), shape)
        return self.typed("full", type_, shape, value, dtype)

    def shape_of(self, x: Value) -> Value:
        """The extents of a value, as a tensor."""
        return self.typed("shape64", INDEX.with_shape((x.type.ndim,)), x)

    def entry(self, x: Value, position: int) -> Value:
        """One element of a 1-d value."""
        bounds = [position], [position + 1]
        return self.typed("slice", x.type.with_shape(()), x, *bounds, [0], [0], infer_flags=[1])

    def extents(self, like: Value | TensorType) -> Extents:
        """The extents of a value or of a type: numbers where they are known."""
        if isinstance(like, TensorType):
            return list(like.shape)
        shape, known = self.shape_of(like), enumerate(like.type.shape)
        return [self.entry(shape, axis) if n == UNKNOWN else n for axis, n in known]

    def listed(self, given: Any) -> Extents:
        """The entries of an argument that is a number, a tensor or a list of those."""
        if type(given) is Value and given.type.ndim:
            if given.type.size == UNKNOWN:
                raise NotImplementedError("a list of unknown length")
            return [self.entry(given, i) for i in range(given.type.size)]
        entries = given if isinstance(given, list | tuple) else [given]
        return [self.reshaped(x, []) if type(x) is Value else x for x in entries]

    def reshaped(self, x: Value, shape: Extents) -> Value:
        """A value in another shape."""
        if x.type.shape == outline(shape) and UNKNOWN not in x.type.shape:
            return x
        return self.typed("reshape", x.type.with_shape(outline(shape)), x, shape)

    def expanded(self, x: Value, shape: Extents) -> Value:
        """A value broadcast to a shape."""
        if x.type.shape == outline(shape) and UNKNOWN not in x.type.shape:
            return x
        return self.typed("expand", x.type.with_shape(outline(shape)), x, shape)

    def unsqueezed(self, x: Value, axis: int) -> Value:
        """A value with an axis of one element at a position from the front."""
        shape = (*x.type.shape[:axis], 1, *x.type.shape[axis:])
        return self.typed("unsqueeze", x.type.with_shape(shape), x, [axis])

    def transposed(self, x: Value, order: Sequence[int]) -> Value:
        """A value with its axes in another order."""
        if list(order) == sorted(order):
            return x
        shape = tuple(x.type.shape[axis] for axis in order)
        return self.typed("transpose", x.type.with_shape(shape), x, list(order))

    def integer(self, kind: str, x: Any, y: Any) -> Value:
        """Arithmetic on extents and indices."""
        return self.each(kind, self.tensor(x, dtypes.int64), self.tensor(y, dtypes.int64))
