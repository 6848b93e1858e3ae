"""Writing a model as a program of Paddle 3."""

from __future__ import annotations

import itertools
import json
import math
from typing import Any

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, tensor_type
from sampan.formats.json_reader import NEWEST_VERSION, NO_DTYPE, TYPE_NAMES
from sampan.formats.model import Body, Model, Op, Value, values_in
from sampan.formats.operators import MEANINGS, Slot
from sampan.formats.passes import CONTROL, NUMERIC

Json = dict[str, Any]

_STORED_AS = {"batch_norm": "batch_norm_", "sync_batch_norm": "batch_norm_"}
_ANYWHERE, _HOST = [0, 0, ""], [1, 0, ""]


def _attribute(kind: str, value: Any) -> Json:
    if kind.endswith("[]"):
        return {"#": "0.a_array", "D": [_attribute(kind[:-2], x) for x in value]}
    if kind == "dtype":
        return {"#": "1.a_dtype", "D": NO_DTYPE if value is None else value.label}
    if kind in ("place", "intarray"):
        return {"#": f"1.a_{kind}", "D": _ANYWHERE if value is None else value}
    if kind in ("f32", "f64") and not math.isfinite(value):
        return {"#": f"0.a_{kind}", "VD": "INF" if value > 0 else "-INF" if value < 0 else "NaN"}
    convert = {"bool": bool, "f32": float, "f64": float, "str": str}.get(kind, int)
    return {"#": f"0.a_{kind}", "D": convert(value)}


def _type(value: Any) -> Json:
    if type(value) is list:
        return {"#": "0.t_vec", "D": [_type(x) for x in value]}
    if value.type.dtype.label not in TYPE_NAMES:
        raise NotImplementedError(f"cannot export a tensor of {value.type.dtype.label}")
    parts = [{"#": f"0.t_{TYPE_NAMES[value.type.dtype.label]}"}, list(value.type.shape), "NCHW"]
    if value.is_array:
        return {"#": "1.t_dense_tensor_array", "D": parts}
    return {"#": "0.t_dtensor", "D": [*parts, [], 0]}


class _Writer:
    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}  # of values, and of lists by their id
        self.results, self.arguments = itertools.count(1), itertools.count(-1, -1)
        self.regions = itertools.count()
        self.ops: list[Json] = []

    def _result(self, x: Any) -> Json:
        number = self.numbers[id(x) if type(x) is list else x] = next(self.results)
        return {"%": number, "TT": _type(x)}

    def append(self, name: str, inputs: Any, attrs: Any, outputs: Any, **more: Any) -> None:
        """`inputs` are numbers, and `attrs` triples of a name, a kind and a value."""
        stops = [not any(x.type.dtype.is_float for x in values_in(y)) for y in outputs]
        flags = [{"AT": _attribute("bool[]", stops), "N": "stop_gradient"}] if outputs else []
        self.ops.append(
            {
                "#": name,
                "A": [{"AT": _attribute(kind, value), "N": key} for key, kind, value in attrs],
                "I": [{"%": number} for number in inputs],
                "O": [self._result(x) for x in outputs],
                "OA": flags,
                **more,
            }
        )

    def _made(self, kind: str, shape: Any, dtype: dtypes.DType, /, **args: Any) -> Value:
        defaults = {x.name: x.default for x in MEANINGS[kind].parameters + MEANINGS[kind].ignored}
        self.op(Op(kind, defaults | args, [value := Value(tensor_type(tuple(shape), dtype))]))
        return value

    def _copy(self, x: Value) -> Value:
        return x if x.is_array else self._made("assign", x.type.shape, x.type.dtype, x=x)

    def _number(self, x: Any, shape: list[int], dtype: dtypes.DType) -> Value:
        if type(x) is not Value:
            return self._made("full", shape, dtype, shape=shape, value=x, dtype=dtype, place=_HOST)
        if x.type.dtype is not dtype:
            x = self._made("cast", x.type.shape, dtype, x=x, dtype=dtype)
        same = list(x.type.shape) == shape
        return x if same else self._made("reshape", shape, dtype, x=x, shape=shape)

    def _as_tensors(self, op: Op, slot: Slot, given: Any) -> Any:
        """An input that may be held as numbers, as the tensors that a file has for it."""
        listed, wide = given if type(given) is list else [given], dtypes.int64
        if slot.kind == "scalars":
            return [self._number(x, [1], dtypes.int32) for x in listed]
        if type(given) is Value:
            return given
        if slot.kind == "number":
            dtype = op.args.get("dtype") or values_in(op.outputs)[0].type.dtype
            if op.kind in ("arange", "linspace"):  # whose kernels read their bounds as they are
                dtype = dtypes.int32 if slot.name == "number" else dtype
            elif type(listed[0]) is not float:
                dtype = wide
            elif dtype is not dtypes.float64:
                dtype = dtypes.float32
            return self._number(listed[0], [1], dtype)
        if slot.kind == "ints" and not values_in(listed):
            numbers = {"value": listed, "dtype": wide, "place": _HOST}
            return self._made("full_int_array", [len(listed)], wide, **numbers)
        dtype = dtypes.float32 if slot.kind == "numbers" else wide
        return self._made(
            "stack", [len(listed)], dtype, x=[self._number(x, [], dtype) for x in listed]
        )

    def _input(self, op: Op, slot: Slot) -> int:
        given = op.args[slot.name]
        if given is None and slot.name != "output_size":
            return 0
        given = (
            self._as_tensors(op, slot, [] if given is None else given)
            if slot.kind in NUMERIC
            else given
        )
        if type(given) is list:
            self.append("0.combine", [self.numbers[x] for x in given], (), [joined := list(given)])
            return self.numbers.pop(id(joined))
        return self.numbers[given]

    def op(self, op: Op) -> None:
        if op.kind in CONTROL:
            regions = [self.region(body, op.kind == "while") for body in op.bodies]
            # Paddle's loop writes over its condition and frees its start, whoever reads them later.
            given = map(self._copy, op.reads()) if op.kind == "while" else op.reads()
            inputs = [self.numbers[x] for x in given]
            self.append(f"1.{op.kind}", inputs, (), op.outputs, regions=regions)
            return
        meaning = MEANINGS[op.kind]
        inputs = [self._input(op, slot) for slot in meaning.inputs]
        outputs = op.outputs[: len(meaning.results)]
        for slot in meaning.scratch:
            dtype = dtypes.BY_LABEL.get(slot.kind, outputs[0].type.dtype)
            spare = [Value(tensor_type((UNKNOWN,), dtype)) for _ in op.reads()]
            outputs.append(spare if slot.kind == "list" else spare[0])
        attrs = [(x.name, x.kind, op.args[x.name]) for x in meaning.attributes + meaning.ignored]
        self.append(f"1.{_STORED_AS.get(op.kind, op.kind)}", inputs, attrs, outputs)
        for listed in outputs[: len(meaning.results)]:
            if type(listed) is list:
                self.append("0.split", [self.numbers.pop(id(listed))], (), listed)

    def region(self, body: Body, looping: bool = False, model: Model | None = None) -> Json:
        number, arguments = next(self.regions), []
        outer, self.ops = self.ops, []
        if model is not None:
            self._inputs(model)
        for x in body.arguments if looping else ():
            self.numbers[x] = next(self.arguments)
            arguments.append({"#": self.numbers[x], "TT": _type(x)})
        for op in body.ops:
            self.op(op)
        # Paddle wants each result to be made by an operator of its own, in this very block.
        own = {x for op in body.ops if op.kind != "share_data_" for x in op.writes()}
        results, latest = [], dict(zip(body.results, body.results, strict=True))
        for x in body.results:
            if x not in own and not x.is_array:
                latest[x] = self._copy(latest[x])
            results.append(latest[x])
            own.discard(x)
        if model is None:
            self.append("2.yield", [self.numbers[x] for x in results], (), [])
        else:
            self._outputs(model, results)
        ops, self.ops = self.ops, outer
        block = {"#": f"block_{number}", "args": arguments, "ops": ops}
        return {"#": f"region_{number}", "blocks": [block]}

    def _inputs(self, model: Model) -> None:
        for value, weight in model.weights.items():
            flags = [1, int(not weight.trainable), int(weight.trainable)]
            described = {"#": "p", "A": [0, 1, 1, value.name], "DA": [], "O": self._result(value)}
            self.ops.append(described | {"OA": flags, "QA": []})
        for x in model.body.arguments:
            attrs = [("name", "str", x.name), ("shape", "intarray", list(x.type.shape))]
            more = [("dtype", "dtype", x.type.dtype), ("place", "place", None)]
            self.append("1.data", (), [*attrs, *more], [x])

    def _outputs(self, model: Model, results: list[Value]) -> None:
        for column, (name, x) in enumerate(zip(model.output_names, results, strict=True)):
            attrs = [("name", "str", name), ("col", "i32", column)]
            self.append("1.fetch", [self.numbers[x]], attrs, [Value(x.type)])
            self.ops[-1]["OA"].insert(0, {"AT": _attribute("bool[]", [True]), "N": "persistable"})


def write_json(model: Model) -> bytes:
    """The program's file for a model that `passes.normalize` has seen."""
    header = {"magic": "pir", "trainable": True, "version": NEWEST_VERSION}
    program = {"regions": [_Writer().region(model.body, model=model)]}
    return json.dumps({"base_code": header, "program": program}, separators=(",", ":")).encode()
