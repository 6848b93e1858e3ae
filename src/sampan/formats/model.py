"""A model as plain data: operators by Paddle 3's names, the values between them, and weights."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.types import UNKNOWN, TensorType, tensor_type
from sampan.engine.runtime.buffers import Array

MAX_DEPTH = 32  # of branches and loops inside each other
MAX_RANK = 16


class Value:
    """A tensor, or a list of tensors that grows. Its type is what the file declares."""

    __slots__ = ("is_array", "name", "type")  # no dataclass, so that it is a leaf in a nest

    def __init__(self, type_: TensorType, name: str = "", is_array: bool = False) -> None:
        self.type, self.name, self.is_array = type_, name, is_array

    def __repr__(self) -> str:
        return f"{self.name}: {self.type}".removeprefix(": ")


@dataclasses.dataclass(eq=False, slots=True)
class Op:
    """One operator. `args` has its inputs and attributes: values, lists of them and constants.

    An "if" has a `condition` and two bodies. A "while" has a `condition`, the `carried` values,
    and a body that maps those to the next condition and the next values.
    """

    kind: str
    args: dict[str, Any]
    outputs: list[Any]  # a value or a list of values for each result
    bodies: list[Body] = dataclasses.field(default_factory=list)

    def reads(self) -> list[Value]:
        """The values among its arguments."""
        return values_in(list(self.args.values()))

    def writes(self) -> list[Value]:
        """The values among its results."""
        return values_in(self.outputs)


@dataclasses.dataclass(eq=False, slots=True)
class Body:
    """Operators in order. They may also read the values of the bodies around this one."""

    arguments: list[Value] = dataclasses.field(default_factory=list)
    ops: list[Op] = dataclasses.field(default_factory=list)
    results: list[Value] = dataclasses.field(default_factory=list)

    def walk(self) -> Iterator[Op]:
        """Its operators, each after those of its own bodies."""
        for op in self.ops:
            for inner in op.bodies:
                yield from inner.walk()
            yield op

    def uses(self) -> Counter[Value]:
        """How often each value is read, here or further in."""
        counts = Counter(self.results)
        for op in self.walk():
            counts.update(op.reads())
            for inner in op.bodies:
                counts.update(inner.results)
        return counts


@dataclasses.dataclass(eq=False, slots=True)
class Weight:
    """A value that is stored beside the program."""

    trainable: bool = False
    array: Array | None = None


@dataclasses.dataclass(eq=False)
class Model:
    """The arguments of `body` are the inputs, and its results the outputs."""

    body: Body = dataclasses.field(default_factory=Body)
    output_names: list[str] = dataclasses.field(default_factory=list)
    weights: dict[Value, Weight] = dataclasses.field(default_factory=dict)
    format: str = ""
    counts: Counter[str] = dataclasses.field(default_factory=Counter)  # by the file's own names


def values_in(nest: Any) -> list[Value]:
    """The values in a list, and in the lists that it holds."""
    if type(nest) is list:
        return [x for part in nest if type(part) in (Value, list) for x in values_in(part)]
    return [nest] if type(nest) is Value else []


def with_values(function: Callable[[Value], Any], nest: Any) -> Any:
    """A value, a constant or a list of them, with `function` applied to each value."""
    if type(nest) is list:
        return [with_values(function, part) for part in nest]
    return function(nest) if type(nest) is Value else nest


def declared(extents: Any, dtype: DType) -> TensorType:
    """The type that a file gives a value. Paddle has several negative numbers for "unknown"."""
    if len(extents) > MAX_RANK or not all(type(n) is int for n in extents):
        raise ValueError(f"a shape must be at most {MAX_RANK} integers, not {list(extents)!r:.80}")
    return tensor_type(tuple(max(n, UNKNOWN) for n in extents), dtype)


def check_depth(depth: int) -> None:
    """Refuse a body that lies too far inside others."""
    if depth > MAX_DEPTH:
        raise ValueError(f"its branches and loops are nested more than {MAX_DEPTH} deep")
