"""Numbers that follow from the unknown extents of a program's variables."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import UNKNOWN, TensorType
from sampan.engine.ops import elementwise
from sampan.static.variable import Symbol
from sampan.tensor.creation import full
from sampan.tensor.postponing import NotYetKnown, Symbolic

if TYPE_CHECKING:
    from sampan.jit.shapes import Shapes

Types = Mapping[Symbol, TensorType]

_UFUNCS = {np.ceil: math.ceil, np.floor: math.floor, np.sqrt: math.sqrt}


def _extent_of(type_: TensorType, axis: int) -> int:
    if type_.shape[axis] == UNKNOWN:
        raise NotYetKnown("this extent depends on the values of a tensor")
    return type_.shape[axis]


def _arithmetic(function: Any, on_tensors: Any, reflected: bool = False) -> Any:
    def method(self: Extent, other: Any) -> Any:
        pair = (other, self) if reflected else (self, other)
        if isinstance(other, Tensor):
            return on_tensors(*pair)
        if isinstance(other, Extent | int | float | np.integer | np.floating):
            return Extent(self.shapes, function, *pair)
        return NotImplemented

    return method


def _comparison(function: Any, on_tensors: Any) -> Any:
    symbolic = _arithmetic(function, on_tensors)

    def method(self: Extent, other: Any) -> Any:
        result = symbolic(self, other)
        if not isinstance(result, Extent):
            return result
        try:
            return result.fixed()
        except NotYetKnown:
            return on_tensors(number_as_tensor(self), other)

    return method


class Extent(Symbolic):
    """`function(*arguments)`, where an argument is a number, an extent, or a symbol for its type.

    Arithmetic gives further extents. Whatever makes Python look at the value, a comparison too,
    holds the program to inputs for which the answer is the same.
    """

    def __init__(self, shapes: Shapes, function: Callable[..., Any], *arguments: Any) -> None:
        self.shapes, self.function, self.arguments = shapes, function, arguments
        self.symbols: dict[Symbol, None] = {x: None for x in arguments if type(x) is Symbol}
        for x in arguments:
            self.symbols |= x.symbols if type(x) is Extent else {}

    @classmethod
    def of(cls, shapes: Shapes, symbol: Symbol, axis: int) -> Extent:
        """The extent of one axis of a variable."""
        return cls(shapes, _extent_of, symbol, axis)

    def value(self, types: Types) -> Any:
        """The number, given the types of its variables."""
        return self.function(
            *[
                x.value(types) if type(x) is Extent else types[x] if type(x) is Symbol else x
                for x in self.arguments
            ]
        )

    def fixed(self) -> Any:
        """The number for the traced inputs, which all inputs of the program must then give."""
        return self.shapes.require(self)

    def stand_in(self) -> Any:
        """A number of the same type, for an extent that depends on the values of a tensor."""
        return self.value({s: s.type.with_shape((240,) * s.type.ndim) for s in self.symbols})

    @functools.cached_property
    def __class__(self) -> type:
        """The type of the number, so that `isinstance(n, int)` is as in dynamic mode."""
        ones = [x.__class__(1) if type(x) is Extent else x for x in self.arguments]
        return int if self.function is _extent_of else type(self.function(*ones))

    __add__ = _arithmetic(operator.add, elementwise.add)
    __radd__ = _arithmetic(operator.add, elementwise.add, True)
    __sub__ = _arithmetic(operator.sub, elementwise.subtract)
    __rsub__ = _arithmetic(operator.sub, elementwise.subtract, True)
    __truediv__ = _arithmetic(operator.truediv, elementwise.divide)
    __rtruediv__ = _arithmetic(operator.truediv, elementwise.divide, True)
    __floordiv__ = _arithmetic(operator.floordiv, elementwise.floor_divide)
    __rfloordiv__ = _arithmetic(operator.floordiv, elementwise.floor_divide, True)
    __mod__ = _arithmetic(operator.mod, elementwise.remainder)
    __rmod__ = _arithmetic(operator.mod, elementwise.remainder, True)
    __pow__ = _arithmetic(operator.pow, elementwise.power)
    __rpow__ = _arithmetic(operator.pow, elementwise.power, True)
    __mul__ = __rmul__ = _arithmetic(operator.mul, elementwise.multiply)
    __lt__ = _comparison(operator.lt, elementwise.less_than)
    __le__ = _comparison(operator.le, elementwise.less_equal)
    __gt__ = _comparison(operator.gt, elementwise.greater_than)
    __ge__ = _comparison(operator.ge, elementwise.greater_equal)
    __eq__ = _comparison(operator.eq, elementwise.equal)
    __ne__ = _comparison(operator.ne, elementwise.not_equal)

    def __neg__(self) -> Extent:
        return Extent(self.shapes, operator.neg, self)

    def __abs__(self) -> Extent:
        return Extent(self.shapes, abs, self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return operator.index(self.fixed())

    def __int__(self) -> int:
        return int(self.fixed())

    def __float__(self) -> float:
        return float(self.fixed())

    def __round__(self, digits: int | None = None) -> Any:
        return Extent(self.shapes, round, self, digits)

    def __floor__(self) -> Extent:
        return Extent(self.shapes, math.floor, self)

    def __ceil__(self) -> Extent:
        return Extent(self.shapes, math.ceil, self)

    def __hash__(self) -> int:
        return hash(self.fixed())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.fixed(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if ufunc in _UFUNCS and method == "__call__" and not kwargs:
            return Extent(self.shapes, float, Extent(self.shapes, _UFUNCS[ufunc], self))
        numbers = [x.fixed() if type(x) is Extent else x for x in inputs]
        return getattr(ufunc, method)(*numbers, **kwargs)

    def __format__(self, spec: str) -> str:
        return format(self.fixed(), spec)

    def __str__(self) -> str:
        return str(self.fixed())

    def __deepcopy__(self, memo: dict[int, Any]) -> Extent:
        return self

    def __repr__(self) -> str:
        if self.function is _extent_of:
            return "{!r}.shape[{}]".format(*self.arguments)
        return f"{self.function.__name__}({', '.join(map(repr, self.arguments))})"


def number_as_tensor(number: Extent | float) -> Tensor:
    """A number or an extent as a 0-d tensor."""
    kind = number.__class__
    return full([], number, "bool" if kind is bool else "int64" if kind is int else None)
