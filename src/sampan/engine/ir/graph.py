"""The primitives, and the flat graph of them that the compiler and the reference both read."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.types import Shape, TensorType
from sampan.engine.ir.views import Order, View

FLOAT_FUNCTIONS = frozenset(
    ("exp", "expm1", "log", "log1p", "sin", "cos", "tan", "tanh", "erf", "sqrt")
) | {"asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "lgamma"}
ROUNDINGS = frozenset(("floor", "ceil", "rint", "trunc"))
COMPARISONS = frozenset(("eq", "ne", "lt", "le"))
BINARY = frozenset(("add", "sub", "mul", "div", "rem", "pow", "atan2", "max", "min", "copysign"))
BITWISE = frozenset(("and", "or", "xor", "shl", "shr"))

# These broadcast their inputs, aligned at the last axis. On integers, `div` and `rem` truncate.
# `copy` has the Order that its result must take, or None; `iota` has the step along each axis.
ELEMENTWISE = FLOAT_FUNCTIONS | ROUNDINGS | COMPARISONS | BINARY | BITWISE
ELEMENTWISE |= {"neg", "abs", "select", "cast", "bitcast", "copy", "const", "iota"}

PRIMITIVES = ELEMENTWISE | {
    "input",  # attr: its number
    "scalar",  # a Python number in the parameter block; attr: its number
    "extent",  # an int64 that follows from shapes, so no kernel may be built round it; attr: it
    "empty",  # attr: Order or None
    "view",  # base[, start]; attr: Region
    "update",  # base, value[, start]: the base with a Region replaced
    "gather",  # source, index; attr: the axis that the index chooses along
    "scatter",  # base, index, value; attr: (axis, "set" or a Reduction kind)
    "reduce",  # attr: Reduction; reduced axes keep one element
    "scan",  # attr: Reduction over one axis, inclusive
    "contract",  # a, b, in half precision or the result's dtype; attr: Contraction
    "check",  # value, condition: stops the plan where the condition holds; attr: Failure
    "host",  # attr: HostCall
    "result",  # host; attr: which of its results
}


class Region(NamedTuple):
    """A view. With a `start` input, that scalar is its offset and no part of the graph."""

    view: View
    stays_in_axes: bool = False  # said of a run-time offset, which the compiler cannot see


class Reduction(NamedTuple):
    """How to combine (add, mul, max or min) along which axes."""

    kind: str
    axes: Shape
    window: bool = False  # few elements, and their count is fixed by the model
    order: Order | None = None  # the loop order, where the input's layout should not decide
    parts: int = 0  # set by the compiler: results for this many blocks, on a new first axis
    rough: bool = False  # a sum of products, whose parts may be added up as a contraction's are


class Contraction(NamedTuple):
    """sum(a * b) over the axes marked k; m axes belong to a, n axes to b, and b axes to both."""

    roles: str
    order: Order  # of the result, whose axes are the ones not marked k
    parts: int = 0  # as in Reduction


class Failure(NamedTuple):
    """The exception for a failed check; `{}` in the message stands for the value."""

    error: type[Exception]
    message: str
    safe: range | None = None  # values that are sure to pass
    position: int = 0  # of the operation in its trace


class HostCall(NamedTuple):
    """A Python function from arrays to arrays of known types."""

    name: str
    function: Callable[..., Any]
    types: tuple[TensorType, ...]
    position: int = 0


class Node:
    """One primitive and its result. Operators build more nodes; Python numbers are constants."""

    __slots__ = ("attr", "dtype", "inputs", "op", "shape", "size")

    def __init__(
        self, op: str, inputs: tuple[Node, ...], shape: Shape, dtype: DType, attr: Any = None
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.shape = shape
        self.dtype = dtype
        self.attr = attr
        self.size = math.prod(shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def cast(self, dtype: DType) -> Node:
        """The values converted to `dtype`."""
        return self if self.dtype is dtype else Node("cast", (self,), self.shape, dtype)

    def __neg__(self) -> Node:
        return elementwise("neg", self)

    def __invert__(self) -> Node:
        return elementwise("xor", self, True if self.dtype is dtypes.bool_ else -1)

    def __add__(self, other: Operand) -> Node:
        return elementwise("add", self, other)

    def __sub__(self, other: Operand) -> Node:
        return elementwise("sub", self, other)

    def __rsub__(self, other: Operand) -> Node:
        return elementwise("sub", other, self)

    def __mul__(self, other: Operand) -> Node:
        return elementwise("mul", self, other)

    def __truediv__(self, other: Operand) -> Node:
        return elementwise("div", self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return elementwise("div", other, self)

    def __and__(self, other: Operand) -> Node:
        return elementwise("and", self, other)

    def __or__(self, other: Operand) -> Node:
        return elementwise("or", self, other)

    def __xor__(self, other: Operand) -> Node:
        return elementwise("xor", self, other)

    def __rshift__(self, other: Operand) -> Node:
        return elementwise("shr", self, other)

    def __lt__(self, other: Operand) -> Node:
        return elementwise("lt", self, other)

    def __le__(self, other: Operand) -> Node:
        return elementwise("le", self, other)

    def __gt__(self, other: Operand) -> Node:
        return elementwise("lt", other, self)

    def __ge__(self, other: Operand) -> Node:
        return elementwise("le", other, self)

    def eq(self, other: Operand) -> Node:
        """Elementwise equality; `==` stays identity, so that nodes can be keys."""
        return elementwise("eq", self, other)

    def ne(self, other: Operand) -> Node:
        """Elementwise inequality."""
        return elementwise("ne", self, other)

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Node | float


def const(value: float, dtype: DType, shape: Shape = ()) -> Node:
    """A constant. Its attribute is text, which tells -0.0 from 0.0 and equates NaNs."""
    if dtype.is_integer:
        bits = 8 * dtype.itemsize
        low = -(1 << bits - 1) if dtype.kind == "i" else 0
        value = (int(value) - low) % (1 << bits) + low
    else:
        value = int(bool(value)) if dtype is dtypes.bool_ else float(value)
    return Node("const", (), shape, dtype, repr(value))


def const_value(text: str, dtype: DType) -> float:
    """The number that a constant's attribute stands for."""
    return float(text) if dtype.kind in "fc" else int(text)


def broadcast_shapes(shapes: Iterable[Shape]) -> Shape:
    """The shape that compatible shapes broadcast to."""
    result: Shape = ()
    for shape in shapes:
        if len(shape) > len(result):
            shape, result = result, shape
        if shape and shape != result:
            lead = len(result) - len(shape)
            tail = (b if a == 1 else a for a, b in zip(result[lead:], shape, strict=True))
            result = (*result[:lead], *tail)
    return result


def elementwise(op: str, *operands: Operand) -> Node:
    """An elementwise node. Numbers and scalars take the dtype of the other operands."""
    condition, values = (operands[:1], operands[1:]) if op == "select" else ((), operands)
    nodes = [x for x in values if isinstance(x, Node)]
    dtype = next((x for x in nodes if x.op != "scalar"), nodes[0]).dtype
    inputs = tuple(x for x in condition if isinstance(x, Node)) + tuple(
        const(x, dtype) if not isinstance(x, Node) else x.cast(dtype) if x.op == "scalar" else x
        for x in values
    )
    shape = broadcast_shapes(x.shape for x in inputs)
    return Node(op, inputs, shape, dtypes.bool_ if op in COMPARISONS else dtype)


@dataclass
class Graph:
    """Nodes in an order in which each follows its inputs, and the ones that are results."""

    nodes: list[Node]
    outputs: list[Node]


def reachable(roots: Iterable[Node]) -> list[Node]:
    """The nodes that `roots` need, inputs first."""
    seen: dict[Node, None] = {}
    for root in roots:
        stack = [(root, iter(root.inputs))]
        while stack:
            node, remaining = stack[-1]
            following = next((x for x in remaining if x not in seen), None)
            if following is None:
                seen[node] = None
                stack.pop()
            else:
                stack.append((following, iter(following.inputs)))
    return list(seen)
