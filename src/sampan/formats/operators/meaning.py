"""How an operator is described: a signature in one line, and a function of dynamic mode.

    inputs | attributes | attributes that mean nothing here -> results

The function gets the inputs and the attributes by position, in that order.

An input is a tensor, or `name:list` a list of them. The kinds `number`, `ints` and `numbers` are
one tensor in a file, and `scalars` a list of them, but all reach the function as Python's numbers.
An input that ends in `?` may be absent.

An attribute is `name:kind=default`, with the kind as Paddle 3 stores it; `[]` makes it a list.

A result is a tensor or a `name:list`. One that starts with `-` serves only Paddle's own backward
pass, and is not computed; its kind, if it has one, is its dtype.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any, NamedTuple

from sampan.engine.ir.dtypes import DType

Rule = Callable[..., Any]

REQUIRED = object()
_PYTHON_TYPES: dict[str, Any] = {
    "bool": int, "i32": int, "i64": int, "f32": int | float, "f64": int | float, "str": str,
    "dtype": DType | None, "place": object,
}  # fmt: skip


class Slot(NamedTuple):
    """One input, attribute or result."""

    name: str
    kind: str
    default: Any = REQUIRED

    def admits(self, value: Any) -> bool:
        """Whether an attribute may have a value."""
        kind = "i64[]" if self.kind == "intarray" else self.kind
        wanted = _PYTHON_TYPES[kind.removesuffix("[]")]
        if kind.endswith("[]"):
            return type(value) is list and all(isinstance(x, wanted) for x in value)
        return isinstance(value, wanted)


class Meaning(NamedTuple):
    """An operator's signature and its function."""

    rule: Rule
    inputs: list[Slot]
    attributes: list[Slot]
    ignored: list[Slot]
    results: list[Slot]
    scratch: list[Slot]  # the results that are not computed
    reads_values: bool = False  # of its tensors, in Python
    is_random: bool = False
    has_effects: bool = False
    needs_shapes_only: bool = False

    @property
    def parameters(self) -> list[Slot]:
        """What the function takes."""
        return self.inputs + self.attributes


MEANINGS: dict[str, Meaning] = {}


def _slot(text: str) -> Slot:
    text, _, literal = text.partition("=")
    name, _, kind = text.lstrip("-").rstrip("?").partition(":")
    if text.endswith("?") or kind == "place":
        return Slot(name, kind, None)
    if not literal:
        return Slot(name, kind)
    return Slot(name, kind, literal if kind == "str" else ast.literal_eval(literal))


def define(names: str, signature: str, rule: Rule, **traits: bool) -> None:
    """Give one meaning to some operators."""
    taken, arrow, given = signature.partition("->")
    sections = [list(map(_slot, part.split())) for part in f"{taken}||".split("|")[:3]]
    inputs, attributes, ignored = sections
    results = given.split() if arrow else ["out"]
    computed = [_slot(x) for x in results if x[0] != "-"]
    scratch = [_slot(x) for x in results if x[0] == "-"]
    meaning = Meaning(rule, inputs, attributes, ignored, computed, scratch, **traits)
    MEANINGS.update(dict.fromkeys(names.split(), meaning))


def means(names: str, signature: str, **traits: bool) -> Callable[[Rule], Rule]:
    """`define`, as a decorator."""

    def decorate(rule: Rule) -> Rule:
        define(names, signature, rule, **traits)
        return rule

    return decorate


def define_each(module: Any, names: str, signature: str) -> None:
    """Define operators as a module's functions: `name`, or `name=function` where they differ."""
    for entry in names.split():
        name, _, function = entry.partition("=")
        define(name, signature, getattr(module, function or name))
