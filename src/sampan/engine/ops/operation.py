"""An operation: its shape rule, its lowering to primitives and its derivatives, side by side."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.engine.ir import dtypes, views
from sampan.engine.ir.graph import Graph, Node, reachable
from sampan.engine.ir.types import TensorType, stored_dtype
from sampan.engine.ir.verify import verify

# What derivative rules compute with: a tensor in dynamic mode, a variable in a static program.
Value = Any
Rule = Callable[..., Any]
Attrs = dict[str, Any]

SIGNATURES_KEPT = 1024  # for each operation

OPERATIONS: dict[str, Operation] = {}


class Derivative(NamedTuple):
    """A rule for one operand's gradient, and the names that it asks for after `g`."""

    rule: Rule
    wants: tuple[str, ...]


class Operation:
    """The unit of recording, type promotion, autograd and error messages.

    Call it with operands by position (tensors, Python numbers or None) and hashable attributes by
    keyword. Attributes are part of a plan's key and operands are not, so a number that changes from
    step to step must be an operand.
    """

    __call__: Callable[..., Value]  # set by the mode that records: see eager/dispatch.py

    def __init__(
        self,
        name: str,
        infer: Rule,
        lower: Rule,
        *,
        alias: Rule | None = None,
        widens: bool = True,
        holomorphic: bool = True,
        listed: bool = True,
    ) -> None:
        self.name = name
        self.infer = infer
        self.lower = lower
        self.alias = alias
        self.widens = widens
        self.holomorphic = holomorphic
        self.signatures: dict[tuple[Any, ...], Signature] = {}
        self.derivatives: dict[int, Derivative] = {}
        code = lower.__code__
        self.variadic = bool(code.co_flags & inspect.CO_VARARGS)
        self.together = self.variadic  # one rule gives a list of all the gradients
        self.operand_names = ("xs",) if self.variadic else code.co_varnames[: code.co_argcount]
        if listed and OPERATIONS.setdefault(name, self) is not self:
            raise ValueError(f"an operation named {name} exists already")

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def derive(self, **rules: Rule) -> None:
        """Give a rule for each differentiable operand, under its name in the lowering.

        A rule takes the result's gradient (a tuple, with None for unused results, if there are
        several), then whatever it names: operands, attributes, `out` (or `out_0`, `out_1`...), or
        `x_like` for the type of operand `x` without its values. Only what is named is kept for the
        backward pass. The tape undoes broadcasting and promotion. A variadic `xs` has only
        `xs_like`, and its rule returns a list.
        """
        for name, rule in rules.items():
            code = rule.__code__
            wants = code.co_varnames[1 : code.co_argcount]
            self.derivatives[self.operand_names.index(name)] = Derivative(rule, wants)

    def derive_together(self, rule: Rule) -> None:
        """`derive`, with one rule that returns a gradient or None for each operand."""
        self.together = True
        self.derive(**dict.fromkeys(self.operand_names, rule))

    def read_operands(self, count: int) -> list[int]:
        """The positions of the operands whose values matter: all but one called `like`."""
        return [i for i in range(count) if self.variadic or self.operand_names[i] != "like"]

    def signature(self, types: Sequence[TensorType | None], attrs: Attrs) -> Signature:
        """This operation on operands of these types; raises if they do not fit it."""
        key = (*types, *attrs.items())
        found = self.signatures.get(key)
        if found is None:
            if len(self.signatures) >= SIGNATURES_KEPT:
                self.signatures.clear()
            found = self.signatures[key] = Signature(self, tuple(types), attrs)
        return found


def _named(name: str) -> Operation:
    return OPERATIONS[name]


def operation(infer: Rule, name: str | None = None, **options: Any) -> Callable[[Rule], Operation]:
    """Make an operation of the decorated lowering, a function from nodes to nodes.

    `infer` maps operand types and attributes to the result's type, or a tuple of them, and must
    accept unknown extents. Half-precision operands reach the lowering as float32, unless `widens`
    is off; results are cast to the inferred dtypes. For complex numbers, the derivatives of a
    `holomorphic` operation are conjugated by the tape.
    """
    return lambda lower: Operation(name or lower.__name__, infer, lower, **options)


class Signature:
    """An operation with fixed operand types and attributes, and all that follows from them."""

    def __init__(self, op: Operation, types: tuple[TensorType | None, ...], attrs: Attrs) -> None:
        self.op = op
        self.types = types
        self.attrs = {**(op.lower.__kwdefaults__ or {}), **attrs}
        try:
            inferred = op.infer(*types, **self.attrs)
        except (ValueError, TypeError, IndexError) as error:
            raise type(error)(f"{op.name}: {error}") from None
        self.single = isinstance(inferred, TensorType)
        self.results: tuple[TensorType, ...] = (inferred,) if self.single else tuple(inferred)
        every = [t for t in (*types, *self.results) if t is not None]
        self.largest = max(t.size for t in every)
        self.is_complex = any(t.dtype.is_complex for t in every)
        # Generated code has no complex or 8-bit floating-point numbers.
        self.on_host = self.is_complex or any(
            t.dtype.is_float and t.dtype.itemsize == 1 for t in every
        )
        self.inexact_results = [i for i, t in enumerate(self.results) if t.dtype.kind in "fc"]
        self.differentiable = bool(op.derivatives and self.inexact_results)
        self.differentiated = [
            position
            for position, t in enumerate(types)
            if t is not None and t.dtype.kind in "fc" and not t.weak
            if op.variadic or position in op.derivatives
        ]
        self.is_integral = all(t.dtype.kind in "bui" for t in self.results)
        self.numbers = [position for position, t in enumerate(types) if t is not None and t.weak]
        self.tensors = [position for position, t in enumerate(types) if t and not t.weak]
        self.memo: dict[Any, Any] = {}  # what the layers above derive from this signature

    def __repr__(self) -> str:
        parts = [*map(repr, self.types), *(f"{k}={v!r}" for k, v in self.attrs.items())]
        return f"{self.op.name}({', '.join(parts)})"

    @functools.cached_property
    def graph(self) -> Graph:
        """The lowering, with inputs and scalars numbered by operand position."""
        operands = [self._operand(position, t) for position, t in enumerate(self.types)]
        lowered = self.op.lower(*operands, **self.attrs)
        if isinstance(lowered, Graph):  # joined from other lowerings
            return lowered
        outputs = []
        for node, expected in zip(
            (lowered,) if self.single else lowered, self.results, strict=True
        ):
            if node.shape != expected.shape:
                raise AssertionError(f"{self} lowers to shape {node.shape}, not {expected}")
            outputs.append(node.cast(expected.dtype))
        graph = Graph(reachable(outputs), outputs)
        verify(graph)
        _bypass_checks(graph)
        return graph

    @functools.cached_property
    def checks(self) -> Graph | None:
        """The part of the lowering that looks for bad values, if there is one."""
        checks = [node for node in self.graph.nodes if node.op == "check"]
        return Graph(reachable(checks), []) if checks else None

    @functools.cached_property
    def checked_operands(self) -> list[int]:
        """The positions of the tensors that `checks` reads."""
        return (
            [node.attr for node in self.checks.nodes if node.op == "input"] if self.checks else []
        )

    @functools.cached_property
    def calls_host(self) -> bool:
        """Whether any of the work is Python's."""
        return any(node.op == "host" for node in self.graph.nodes)

    @functools.cached_property
    def can_fail(self) -> bool:
        """Whether the values of the operands may make the operation raise."""
        return self.checks is not None or self.calls_host

    @functools.cached_property
    def aliased(self) -> views.View:
        """For an operation that only views its operand, that view of a row-major one."""
        assert self.op.alias is not None and self.types[0] is not None
        return self.op.alias(views.whole(self.types[0].shape), self.results[0].shape, **self.attrs)

    def _operand(self, position: int, type_: TensorType | None) -> Node | None:
        if type_ is None:
            return None
        if type_.weak:
            return Node("scalar", (), (), stored_dtype(type_), position).cast(type_.dtype)
        node = Node("input", (), type_.shape, type_.dtype, position)
        return node.cast(dtypes.widened(node.dtype)) if self.op.widens else node


def _bypass_checks(graph: Graph) -> None:
    """Let users of a check read the checked value itself; the check stays, as a side effect."""

    def bypassed(node: Node) -> Node:
        return node.inputs[0] if node.op == "check" else node

    for node in graph.nodes:
        node.inputs = tuple(map(bypassed, node.inputs))
    graph.outputs = list(map(bypassed, graph.outputs))
