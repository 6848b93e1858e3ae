"""`Block.append_op`: an operator by Paddle's name for it, which writes existing variables."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.elementwise import assign
from sampan.static import builder, derivatives
from sampan.static.calls import Call
from sampan.static.operator_table import MEANINGS, Meaning
from sampan.static.operators import Operator
from sampan.static.program import Block
from sampan.static.variable import plain
from sampan.utils.layers_utils import flatten

Slots = dict[str, list[Tensor]]


def _variables(block: Block, slots: Mapping[str, Any] | None) -> Slots:
    def find(x: Any) -> Tensor:
        if not isinstance(x, str | Tensor):
            raise TypeError(f"append_op: expected a variable or a name, but got {x!r}")
        return block._var_recursive(x) if isinstance(x, str) else x

    listed = {slot: [x for x in flatten(xs) if x is not None] for slot, xs in (slots or {}).items()}
    return {slot: list(map(find, xs)) for slot, xs in listed.items() if xs}


def _arguments(kind: str, meaning: Meaning, inputs: Slots, attrs: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(meaning.rule).parameters
    arguments = {name: value for name, value in attrs.items() if name in parameters}
    for slot, xs in inputs.items():
        if slot not in parameters:
            raise NotImplementedError(f"append_op: the input {slot!r} of {kind} is not supported")
        if len(xs) > 1 and not meaning.takes_list:
            raise ValueError(f"append_op: {kind} takes one variable as {slot}, not {len(xs)}")
        arguments[slot] = xs if meaning.takes_list else xs[0]
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            role = "input" if name[0].isupper() else "attribute"
            raise ValueError(f"append_op: {kind} needs the {role} {name!r}")
    return arguments


def append_op(
    block: Block,
    type: str,
    inputs: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
    stop_gradient: bool = False,
) -> Operator:
    """Append one operator. Each output variable takes the type of what is written to it."""
    if type not in MEANINGS:
        from sampan.distributed.operators import OPERATORS

        if type not in OPERATORS:
            raise NotImplementedError(f"append_op: Sampan has no operator {type!r}")
        slots = _variables(block, inputs), _variables(block, outputs)
        with builder.appending_to(block):
            OPERATORS[type](type, *slots, attrs or {})
        return block.ops[-1]
    meaning, attrs, named = MEANINGS[type], dict(attrs or {}), _variables(block, outputs)
    targets = [x for slot in meaning.outputs for x in named.get(slot, ())]
    call = Call(meaning.rule, (), _arguments(type, meaning, _variables(block, inputs), attrs))
    outcome = call.traced([plain(x._type) for x in call.operands])
    if len(targets) != len(outcome.types):
        raise ValueError(
            f"append_op: {type} gives {len(outcome.types)} results as "
            f"{' and '.join(meaning.outputs)}, but has {len(targets)} variables for them"
        )
    tracked = not stop_gradient and not any(getattr(x, "is_parameter", False) for x in targets)
    with builder.appending_to(block):
        for position, x in enumerate(call.operands):
            if tracked and not x.stop_gradient and any(x._storage is y._storage for y in targets):
                call.operands[position] = assign(x)  # the gradient needs the old value
        for target in targets:
            if target._node is not None:
                target._node, target.stop_gradient = None, True
        derivative = derivatives.recomputed if tracked else None
        call.append(type, outcome, attrs=attrs, into=targets, derivative=derivative)
    return block.ops[-1]
