"""`Block.append_op`: an operator by Paddle 2's name for it, which writes existing variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.dtypes import float32
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops.elementwise import assign
from sampan.formats import passes
from sampan.formats.building import Applied, Evaluated
from sampan.formats.model import Body, Model, Op, Value, values_in
from sampan.formats.old_operators import OldOp, translate
from sampan.formats.operators import MEANINGS
from sampan.static import builder, derivatives
from sampan.static.calls import Call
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


def _translated(kind: str, inputs: Slots, outputs: Slots, attrs: Any) -> tuple[Call, list[Tensor]]:
    """The call that an operator stands for, and the variables that take its results."""
    given = {slot: [Value(plain(x._type)) for x in xs] for slot, xs in inputs.items()}
    # What the outputs are declared as says nothing: they take the types of what is written.
    written = {slot: [Value(tensor_type((), float32)) for _ in xs] for slot, xs in outputs.items()}
    listed = {name: list(x) if isinstance(x, tuple) else x for name, x in attrs.items()}
    try:
        ops: list[Op] = translate(OldOp(kind, given, listed, written))
        body = Body(values_in(list(given.values())), ops)
        passes.complete(Model(body))
    except ValueError as error:
        raise ValueError(f"append_op: {str(error).removeprefix('its ')}") from None
    if lacking := [op.kind for op in ops if op.kind not in MEANINGS]:
        raise NotImplementedError(f"append_op: Sampan has no operator {lacking[0]!r}")
    computed = {x for op in ops for x in Applied(op).writes}
    pairs = zip(values_in(list(written.values())), flatten(list(outputs.values())), strict=True)
    targets = {value: x for value, x in pairs if value in computed}
    body.results = list(targets)
    call = Call(Evaluated(body), flatten(list(inputs.values())), {})
    return call, list(targets.values())


def append_op(
    block: Block,
    type: str,
    inputs: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
    stop_gradient: bool = False,
) -> Operator:
    """Append one operator. Each output variable takes the type of what is written to it."""
    from sampan.distributed.operators import OPERATORS as COLLECTIVES

    attrs, slots = dict(attrs or {}), (_variables(block, inputs), _variables(block, outputs))
    if type in COLLECTIVES:
        with builder.appending_to(block):
            COLLECTIVES[type](type, *slots, attrs)
        return block.ops[-1]
    call, targets = _translated(type, *slots, attrs)
    outcome = call.traced([plain(x._type) for x in call.operands])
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
