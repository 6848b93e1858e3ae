"""Reading Paddle 2's programs: a protocol buffer, with operators that write named variables."""

from __future__ import annotations

from collections import ChainMap
from typing import Any

from sampan.engine.ir import dtypes
from sampan.formats import wire
from sampan.formats.model import Body, Model, Op, Value, Weight, check_depth, declared
from sampan.formats.old_operators import OldOp, translate

Names = ChainMap[str, Value]

_UNREAD = frozenset(["op_callstack", "op_namescope", "op_role_var", "op_device"])


def _scalar(stored: Any) -> Any:
    return getattr(stored, wire.SCALAR_FIELDS[stored.kind])


def _attribute(stored: Any, names: Names) -> Any:
    field = wire.ATTRIBUTE_FIELDS[stored.kind]
    readers: dict[str, Any] = {"text": bytes.decode, "variable": names.get, "scalar": _scalar}
    read = readers.get(field.removesuffix("s"), lambda x: x)
    data = getattr(stored, field)
    return list(map(read, data)) if field.endswith("s") else read(data)


def _slots(stored: Any, names: Names) -> dict[str, list[Value]]:
    found = {slot.name: [names[x] for x in slot.variables if x != "@EMPTY@"] for slot in stored}
    return {name: values for name, values in found.items() if values}


class _Reader:
    def __init__(self, program: Any) -> None:
        version = program.version.number
        written_by = f"{version // 10**6}.{version // 1000 % 1000}.{version % 1000}"
        self.model = Model(
            format="Paddle 2 protobuf" + f", written by {written_by}" * (version > 0)
        )
        self.unread = dict(enumerate(program.blocks))
        self.ends: dict[str, dict[int, Value]] = {"feed": {}, "fetch": {}}

    def block(self, index: int, outer: Names, depth: int) -> Body:
        check_depth(depth)
        if index not in self.unread:
            raise ValueError(f"its block {index} is missing, or is used twice")
        stored, body, names = self.unread.pop(index), Body(), outer.new_child()
        for variable in stored.variables:
            if variable.name not in names or not variable.persistable:
                names[variable.name] = self._declare(variable, body)
        for operator in stored.operators:
            attrs = {
                x.name: _attribute(x, names) for x in operator.attributes if x.name not in _UNREAD
            }
            inputs, outputs = _slots(operator.inputs, names), _slots(operator.outputs, names)
            if operator.type in self.ends:
                (value,) = outputs["Out"] if operator.type == "feed" else inputs["X"]
                self.ends[operator.type][attrs["col"]] = value
                continue
            self.model.counts[operator.type] += 1
            if operator.type in ("conditional_block", "while"):
                inner = self.block(attrs["sub_block"], names, depth + 1)
                body.ops.append(_controlled(operator.type, inputs, inner))
            else:
                body.ops += translate(OldOp(operator.type, inputs, attrs, outputs))
        return body

    def _declare(self, stored: Any, body: Body) -> Value:
        kind = stored.type.kind
        if kind not in (wire.DENSE, wire.ARRAY):
            return Value(declared([0], dtypes.float32), stored.name)
        tensor = (stored.type.dense if kind == wire.DENSE else stored.type.array).tensor
        type_ = declared(tensor.extents, wire.dtype_of(tensor.dtype))
        value = Value(type_, stored.name, kind == wire.ARRAY)
        if value.is_array:
            body.ops.append(Op("create_array", {"dtype": type_.dtype}, [value]))
        elif stored.persistable:
            self.model.weights[value] = Weight(type_.dtype.is_float and not stored.stop_gradient)
        return value


def _controlled(kind: str, inputs: dict[str, list[Value]], inner: Body) -> Op:
    """Such blocks give their results by writing the variables around them."""
    if kind == "while":
        inner.results = inputs["Condition"][:1]
        return Op("while", {"condition": inner.results[0], "carried": []}, [], [inner])
    return Op("if", {"condition": inputs["Cond"][0]}, [], [inner, Body()])


def read_protobuf(data: bytes) -> Model:
    """The model that a program describes, without its weights' values."""
    program = wire.parse("Program", data)
    if not program.blocks:
        raise ValueError("it is no program of Paddle's")
    reader = _Reader(program)
    model = reader.model
    body = model.body = reader.block(0, ChainMap(), 0)
    body.arguments, body.results = ([x for _, x in sorted(e.items())] for e in reader.ends.values())
    model.output_names = [x.name for x in body.results]
    # Early releases do not say which weights learn, but a batch norm's statistics never do.
    for op in body.walk():
        for name in ("mean", "variance") if op.kind.endswith("batch_norm") else ():
            if op.args[name] in model.weights:
                model.weights[op.args[name]].trainable = False
    return model
