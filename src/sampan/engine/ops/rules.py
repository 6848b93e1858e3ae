"""Pieces that shape rules share. All accept unknown extents."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType, tensor_type


def same_type(x: TensorType, *_: Any, **__: Any) -> TensorType:
    """The result has the first operand's type."""
    return tensor_type(x.shape, x.dtype)


def floating(x: TensorType | Node, *_: Any, **__: Any) -> TensorType:
    """The result has the first operand's type, with integers made float32."""
    return tensor_type(x.shape, x.dtype if x.dtype.kind in "fc" else dtypes.float32)


def float_only(x: TensorType, *_: Any, **__: Any) -> TensorType:
    """The result has the first operand's type, which must be floating-point."""
    require_kind(x, "f", "the input")
    return same_type(x)


def require_kind(x: TensorType, kinds: str, what: str) -> None:
    """Refuse a dtype whose kind is not among `kinds`."""
    if x.dtype.kind not in kinds:
        words = {"b": "bool", "i": "an integer", "f": "a floating-point", "c": "a complex"}
        wanted = " or ".join(words[kind] for kind in kinds if kind in words)
        raise TypeError(f"{what} must have {wanted} dtype, but has {x.dtype.label}")


def agree(a: int, b: int) -> bool:
    """Whether two extents can be equal."""
    return a == b or UNKNOWN in (a, b)


def broadcast_shape(*shapes: Shape) -> Shape:
    """The shape that `shapes` broadcast to."""
    ndim = max(map(len, shapes))
    result = []
    for extents in zip(*((1,) * (ndim - len(s)) + s for s in shapes), strict=True):
        known = set(extents) - {1, UNKNOWN}
        if len(known) > 1:
            listed = " and ".join(str(list(s)) for s in shapes if s)
            raise ValueError(f"shapes {listed} cannot be broadcast together")
        result.append(known.pop() if known else min(extents))
    return tuple(result)


def require_broadcast(x: Shape, target: Shape, what: str) -> None:
    """Refuse a shape that does not broadcast to `target`."""
    pairs = zip(reversed(x), reversed(target), strict=False)
    if len(x) > len(target) or not all(own == 1 or agree(own, full) for own, full in pairs):
        raise ValueError(f"{what} of shape {list(x)} cannot be broadcast to {list(target)}")


def axis_index(axis: int, ndim: int) -> int:
    """An axis counted from the front. A 0-d tensor takes axis 0 or -1."""
    bound = max(ndim, 1)
    if not -bound <= axis < bound:
        raise ValueError(f"axis {axis} is out of range for a tensor of {ndim} dimensions")
    return axis % bound


def axis_indices(axes: Iterable[int] | None, ndim: int) -> Shape:
    """Distinct axes counted from the front, in ascending order; None means all."""
    if axes is None:
        return tuple(range(ndim))
    found = sorted(axis_index(axis, ndim) for axis in axes)
    if len(set(found)) != len(found):
        raise ValueError(f"axes {list(axes)} name one axis twice")
    return tuple(found) if ndim else ()


def with_extent(shape: Shape, axis: int, *extents: int) -> Shape:
    """`shape` with one axis replaced by any number of others."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def _is_number(x: TensorType | Node) -> bool:
    if isinstance(x, Node):
        return x.op == "scalar" or (x.op == "cast" and x.inputs[0].op == "scalar")
    return x.weak


def promoted(x: TensorType | Node, y: TensorType | Node) -> DType:
    """The dtype in which Paddle combines two operands.

    A Python number yields to a tensor, and a 0-d tensor to a larger one, unless it is of a higher
    category. Two larger tensors mix only if both are floats or one is complex.
    """
    a, b = x.dtype, y.dtype
    if _is_number(x) or _is_number(y):
        number, other = (a, b) if _is_number(x) else (b, a)
        if dtypes.category(number) > dtypes.category(other):
            return dtypes.float32 if number.is_float else number
        return other
    if bool(x.shape) != bool(y.shape):
        larger, single = (a, b) if x.shape else (b, a)
        if dtypes.category(single) <= dtypes.category(larger) and not larger.is_complex:
            return larger
        if larger.is_complex and single.is_complex:
            return larger
    elif x.shape and a is not b and not (a.is_float and b.is_float) and "c" not in a.kind + b.kind:
        raise TypeError(f"tensors of dtypes {a.label} and {b.label} do not mix; cast one first")
    return dtypes.common_dtype(a, b)
