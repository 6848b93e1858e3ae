"""Reading Paddle 3's programs: JSON, with operators whose inputs and results are numbered."""

from __future__ import annotations

import json
import math
from typing import Any

from sampan.engine.ir import dtypes
from sampan.formats.model import Body, Model, Op, Value, Weight, check_depth, declared
from sampan.formats.operators import MEANINGS

NEWEST_VERSION = 4
TYPE_NAMES = {
    "bool": "bool", "uint8": "ui8", "int8": "i8", "int16": "i16", "int32": "i32", "int64": "i64",
    "bfloat16": "bf16", "float16": "f16", "float32": "f32", "float64": "f64", "complex64": "c64",
    "complex128": "c128",
}  # fmt: skip
NO_DTYPE = "Undefined(ALL_DTYPE)"

_DTYPES = {f"0.t_{name}": dtypes.BY_LABEL[label] for label, name in TYPE_NAMES.items()}
_NOT_FINITE = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan}


def _attribute(stored: Any) -> Any:
    if "VD" in stored:
        return _NOT_FINITE[stored["VD"]]
    kind, data = stored["#"], stored.get("D")
    if kind == "0.a_array":
        return [_attribute(x) for x in data]
    if kind == "1.a_dtype":
        return None if data == NO_DTYPE else dtypes.BY_LABEL[data]
    return data[1] if kind == "1.a_scalar" else data


def _attributes(stored: Any) -> dict[str, Any]:
    return {x["N"]: _attribute(x["AT"]) for x in stored}


def _value(stored: Any) -> Any:
    """A new value of a type, or a list of them."""
    kind = stored["#"]
    if kind == "0.t_vec":
        return [_value(x) for x in stored["D"]]
    if kind not in ("0.t_dtensor", "1.t_dense_tensor_array"):
        return Value(declared([0], dtypes.float32))  # only operators that Sampan lacks use these
    element, extents = stored["D"][:2]
    is_array = kind != "0.t_dtensor"
    if element["#"] not in _DTYPES and not is_array:
        raise ValueError(f"it has tensors of the type {element['#']!r}, which Sampan lacks")
    return Value(declared(extents, _DTYPES.get(element["#"], dtypes.float32)), "", is_array)


def _text(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError("a name must be text")
    return name


class _Reader:
    def __init__(self, version: int) -> None:
        self.model = Model(format=f"Paddle 3 JSON, version {version}")
        self.values: dict[int, Any] = {0: None}  # 0 is an absent input
        self.fetched: dict[int, tuple[str, Value]] = {}

    def block(self, stored: Any, body: Body, depth: int) -> Body:
        check_depth(depth)
        for argument in stored["args"]:
            body.arguments.append(value := _value(argument["TT"]))
            self.values[argument["#"]] = value
        for operator in stored["ops"]:
            if operator["#"] == "p":
                self._parameter(operator, body)
            else:
                self._operator(operator, body, depth)
        return body

    def _parameter(self, stored: Any, body: Body) -> None:
        value = self.values[stored["O"]["%"]] = _value(stored["O"]["TT"])
        value.name = _text(stored["A"][3])
        persistable, stop_gradient, trainable = stored.get("OA") or (1, 1, 0)
        if persistable:
            self.model.weights[value] = Weight(bool(trainable and not stop_gradient))
        else:  # scratch memory, which the weights' file lacks
            body.ops.append(
                Op("full", {"shape": [0], "value": 0, "dtype": value.type.dtype}, [value])
            )

    def _operator(self, stored: Any, body: Body, depth: int) -> None:
        dialect, _, kind = stored["#"].partition(".")
        attrs = _attributes(stored["A"])
        inputs = [self.values[x["%"]] for x in stored["I"]]
        outputs = [_value(x["TT"]) for x in stored["O"]]
        if dialect in ("0", "2") and kind in ("combine", "split", "slice", "yield"):
            if kind == "yield":
                body.results = inputs
            elif kind == "combine":
                outputs = [inputs]
            else:
                outputs = inputs[0] if kind == "split" else [inputs[0][attrs["index"]]]
        elif kind in ("data", "feed"):
            outputs[0].name = _text(attrs["name"])
            if any(_attributes(stored.get("OA", ())).get("persistable", ())):
                self.model.weights[outputs[0]] = Weight()
            else:
                self.model.body.arguments.append(outputs[0])
        elif kind == "fetch":
            self.fetched[attrs["col"]], outputs = (_text(attrs["name"]), inputs[0]), inputs
        else:
            self.model.counts[kind] += 1
            blocks = [block for region in stored.get("regions", ()) for block in region["blocks"]]
            bodies = [self.block(block, Body(), depth + 1) for block in blocks]
            body.ops.append(
                op := _op(kind if dialect == "1" else stored["#"], inputs, attrs, outputs)
            )
            op.bodies, outputs = bodies, op.outputs
        self.values.update(zip([x["%"] for x in stored["O"]], outputs, strict=True))


def _op(kind: str, inputs: list[Any], attrs: dict[str, Any], outputs: list[Any]) -> Op:
    if kind == "if":
        return Op(kind, {"condition": inputs[0]}, outputs)
    if kind == "while":
        return Op(kind, {"condition": inputs[0], "carried": inputs[1:]}, outputs)
    if kind == "assign_out_":
        return Op("assign", {"x": inputs[0]}, [inputs[1]])
    if kind == "array_write_":
        outputs = inputs[:1]
    elif kind not in MEANINGS and kind.removesuffix("_") in MEANINGS:
        kind = kind.removesuffix("_")
        # It writes over its first input. Batch norm's underscore is for its statistics.
        if not kind.endswith("batch_norm") and inputs[0].type.matches(outputs[0].type):
            outputs = [inputs[0], *outputs[1:]]
    if kind not in MEANINGS:
        return Op(kind, {"inputs": inputs}, outputs)
    # Some inputs were attributes in earlier releases.
    names = [slot.name for slot in MEANINGS[kind].inputs]
    return Op(kind, attrs | dict(zip(names, inputs, strict=False)), outputs)


def read_json(data: bytes) -> Model:
    """The model that a program describes, without its weights' values."""
    try:
        stored = json.loads(data)
    except ValueError as error:
        raise ValueError(f"its JSON is damaged or cut short: {error}") from None
    if not isinstance(stored, dict) or stored.get("base_code", {}).get("magic") != "pir":
        raise ValueError("it is JSON, but no program of Paddle's")
    version = stored["base_code"]["version"]
    if version > NEWEST_VERSION:
        raise ValueError(f"its version is {version}, and Sampan reads up to {NEWEST_VERSION}")
    reader = _Reader(version)
    model = reader.model
    reader.block(stored["program"]["regions"][0]["blocks"][0], model.body, 0)
    fetched = [reader.fetched[column] for column in sorted(reader.fetched)]
    model.output_names = [name for name, _ in fetched]
    model.body.results = [value for _, value in fetched]
    return model
