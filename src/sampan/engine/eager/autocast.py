"""Mixed precision: an interceptor that casts an operation's operands and hands it on."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar
from typing import cast as typed

from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.dtypes import DType, bfloat16, float16, float32
from sampan.engine.ops.elementwise import cast
from sampan.engine.ops.operation import Operation

Function = TypeVar("Function", bound=Callable[..., Any])

CASTABLE = (float32, float16, bfloat16)

# These convert or move data, or choose their own precision.
_LEFT_ALONE = frozenset({
    "assign", "cast", "floored_variance", "memcpy", "moments", "normalize", "read_view",
    "set_value", "write_view",
})  # fmt: skip


def name_of(op: Operation, operands: Any, attrs: dict[str, Any]) -> str | None:
    """The name under which a policy knows a call, or None if it is never cast."""
    if op.alias is not None or not op.derivatives or op.name in _LEFT_ALONE:
        return None
    if op.name == "sparse_embedding":
        return "embedding"
    if op.name not in ("conv", "conv_transpose"):
        return op.name
    name = "conv3d" if len(attrs["sliding"].strides) == 3 else "conv2d"
    if op.name == "conv_transpose":
        return f"{name}_transpose"
    depthwise = name == "conv2d" and 1 < attrs["groups"] == operands[0].shape[1]
    return "depthwise_conv2d" if depthwise else name


def _is_castable(x: Any) -> bool:
    return isinstance(x, Tensor) and x._type.dtype in CASTABLE


def _converted(x: Any, dtype: DType) -> Any:
    return cast(x, dtype=dtype) if _is_castable(x) and x._type.dtype is not dtype else x


class Policy(NamedTuple):
    """Which operations compute in `dtype` (white), and which in float32 (black)."""

    dtype: DType
    white: frozenset[str]
    black: frozenset[str]
    others: DType | None  # None: `dtype` if all operands have it, and else float32

    def choice(self, name: str, operands: Iterable[Any]) -> DType:
        """The dtype for an operation's floating-point operands."""
        if name in self.black:
            return float32
        if name in self.white:
            return self.dtype
        if self.others is not None:
            return self.others
        narrow = all([x._type.dtype is self.dtype for x in operands if _is_castable(x)])
        return self.dtype if narrow else float32

    def apply(self, op: Operation, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        """Carry out an operation in the precision that it should have."""
        trace = this_thread.trace
        trace.autocast, trace.intercept = None, trace.uncast
        try:
            name = name_of(op, operands, attrs)
            if name is None:
                return op(*operands, **attrs)
            read = op.read_operands(len(operands))
            dtype = self.choice(name, [operands[i] for i in read])
            if name == "embedding":  # the rows that were asked for, not the whole table
                return _converted(op(*operands, **attrs), dtype)
            given = [_converted(x, dtype) if i in read else x for i, x in enumerate(operands)]
            return op(*given, **attrs)
        finally:
            trace.autocast, trace.intercept = self, self.apply


class Precision:
    """A block in which this thread follows a policy, or with None casts nothing."""

    __slots__ = ("outside", "policy")

    def __init__(self, policy: Policy | None = None) -> None:
        self.policy = policy

    def __enter__(self) -> None:
        self.outside = _exchange(self.policy)

    def __exit__(self, *_: object) -> None:
        _exchange(self.outside)


def _exchange(policy: Policy | None) -> Policy | None:
    trace = this_thread.trace
    before = trace.autocast
    if before is not policy:
        trace.autocast = policy
        trace.refresh()
    return before


def as_operator(name: str, first_only: bool = False) -> Callable[[Function], Function]:
    """Make a composition one operator: its tensor arguments are cast, and nothing inside it.

    With `first_only`, the first tensor alone counts, as a norm's parameters stay in float32.
    """

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def whole(*args: Any, **kwargs: Any) -> Any:
            policy = this_thread.trace.autocast
            if policy is None:
                return function(*args, **kwargs)
            named = [x for key, x in kwargs.items() if key != "out"]
            tensors: list[Any] = [x for x in (*args, *named) if isinstance(x, Tensor)]
            if first_only:
                tensors = [args[0] if args else kwargs.get("x", kwargs.get("input"))]
            with Precision():
                dtype = policy.choice(name, tensors)
                given = {id(x): _converted(x, dtype) for x in tensors}
                kwargs = {key: given.get(id(x), x) for key, x in kwargs.items()}
                return function(*[given.get(id(x), x) for x in args], **kwargs)

        return typed(Function, whole)

    return decorate


def following(x: Tensor, leader: Tensor) -> Tensor:
    """`x`, under autocast in the dtype of `leader`, so that it does not promote a result."""
    return x if this_thread.trace.autocast is None else _converted(x, leader.dtype)
