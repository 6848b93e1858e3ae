"""Paddle 2's operators, as those of Paddle 3. `old_names` lists those that need no code."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType, tensor_type
from sampan.formats import wire
from sampan.formats.model import Body, Op, Value
from sampan.formats.old_names import BOUNDS, ELEMENTWISE, PLACE, RENAMED, SHAPE, VALUES
from sampan.formats.operators import MEANINGS, Slot
from sampan.formats.operators.networks import RESIZINGS

# The names that a first result has.
_RESULTS = (
    "Out",
    "out",
    "Output",
    "Y",
    "Result",
    "Boxes",
    "OutputBox",
    "KeepBoxesIdxs",
    "ParamOut",
    "Softmax",
    "RpnRois",
    "Scores",
)
# Attributes that Paddle 3 has dropped, with the one value that each may have.
_FIXED: dict[str, dict[str, Any]] = {
    "hard_swish": {"threshold": 6, "scale": 6, "offset": 3},
    "relu6": {"threshold": 6},
    "swish": {"beta": 1},
    "conv2d": {"fuse_activation": "", "fuse_relu": False},
}
# Before Paddle 2.5 these gave one element where they now give a 0-d tensor.
_ONCE_ONE_ELEMENT = frozenset(
    """all amax amin any argmax argmin dot logsumexp max mean mean_all min numel p_norm prod slice
    squeeze sum""".split()  # noqa: SIM905
)


def _dtype(given: Any) -> Any:
    """A file has a number, and `append_op` may be given a dtype."""
    if type(given) is not int:
        return dtypes.as_dtype(given)
    return wire.DTYPES.get(given) or (None if given < 0 else dtypes.as_dtype(given))


class OldOp:
    """An operator of Paddle 2, and the operators of Paddle 3 that it has become so far."""

    def __init__(
        self,
        kind: str,
        inputs: dict[str, list[Value]],
        attrs: dict[str, Any],
        outputs: dict[str, list[Value]],
    ) -> None:
        self.kind, self.inputs, self.attrs, self.outputs = kind, inputs, attrs, outputs
        self.ops: list[Op] = []
        self.unread = set(inputs)

    def take(self, name: str) -> Value:
        """The value of an input."""
        if name not in self.inputs:
            raise ValueError(f"its operator {self.kind} needs the input {name!r}")
        self.unread.discard(name)
        return self.inputs[name][0]

    @property
    def results(self) -> list[Value]:
        """The values of its first result."""
        for name in _RESULTS:
            if name in self.outputs:
                return self.outputs[name]
        raise NotImplementedError(f"the outputs {list(self.outputs)}")

    def step(self, kind: str, type_: TensorType, **args: Any) -> Value:
        """The result of an operator on the way."""
        self.ops.append(Op(kind, args, [value := Value(type_)]))
        return value

    def reshaped(self, kind: str, x: Value, shape: Shape, /, **args: Any) -> Value:
        """`step`, for an operator that gives `x` another shape."""
        return self.step(kind, x.type.with_shape(shape), x=x, **args)

    def finish(self, entry: str, **given: Any) -> None:
        """Add the operator of an entry like those of `RENAMED`, with some arguments given."""
        kind, *renames = entry.split()
        meaning, sources = MEANINGS[kind], dict(rename.split("=") for rename in renames)
        args: dict[str, Any] = {}
        for slot in meaning.parameters + meaning.ignored:
            camel = slot.name.title().replace("_", "")
            if slot.name not in given:
                args |= self._argument(slot, sources.get(slot.name, f"{camel}|{slot.name}"))
        outputs: list[Any] = [self.results if meaning.results[0].kind else self.results[0]]
        for slot in meaning.results[1:]:
            name = "OutIndex" if slot.name == "extents" else slot.name.title().replace("_", "")
            found = self.outputs.get(name, self.outputs.get(slot.name)) or [
                Value(tensor_type((UNKNOWN,), dtypes.int64))
            ]
            outputs.append(found if slot.kind else found[0])
        if kind in _ONCE_ONE_ELEMENT and outputs[0].type.shape == (1,):
            single = self.step(kind, outputs[0].type.with_shape(()), **args | given)
            self.ops.append(Op("reshape", {"x": single, "shape": [1]}, outputs))
        else:
            self.ops.append(Op(kind, args | given, outputs))

    def _argument(self, slot: Slot, sources: str) -> dict[str, Any]:
        names = sources.split("|")
        if held := [name for name in names if name in self.inputs]:
            self.unread.difference_update(held)
            values = self.inputs[held[0]]
            several = slot.kind in ("list", "scalars") or len(values) > 1
            return {slot.name: values if several else values[0]}
        found = [self.attrs[name] for name in names if name in self.attrs]
        if not found and not names[-1].isidentifier():
            found = [json.loads(names[-1])]
        if not found:
            return {}
        value = next((x for x in found if x != []), found[0])
        if slot.kind == "dtype":
            value = _dtype(value)
        elif slot.kind.endswith("[]") and type(value) is int:
            value = [value]
        return {slot.name: value}


_SPECIAL: dict[str, Callable[[OldOp], None]] = {}


def _for(*kinds: str) -> Callable[[Any], Any]:
    def register(function: Callable[[OldOp], None]) -> Any:
        _SPECIAL.update(dict.fromkeys(kinds, function))
        return function

    return register


@_for(*(f"elementwise_{name}" for name in ELEMENTWISE))
def _elementwise(old: OldOp) -> None:
    """The operand with fewer axes lines up with the other from `axis` on."""
    x, y, axis = old.take("X"), old.take("Y"), old.attrs.get("axis", -1)
    ndim = max(x.type.ndim, y.type.ndim)

    def lined_up(z: Value) -> Value:
        extra = ndim - axis - z.type.ndim if axis >= 0 else 0
        if extra <= 0:
            return z
        return old.reshaped("unsqueeze", z, z.type.shape + (1,) * extra, axis=[-1] * extra)

    old.finish(RENAMED[old.kind], x=lined_up(x), y=lined_up(y))


@_for("repeat_interleave")
def _repeat(old: OldOp) -> None:
    by_tensor = "repeat_interleave_with_tensor_index repeats=RepeatsTensor axis=dim"
    old.finish(by_tensor if "RepeatsTensor" in old.inputs else RENAMED[old.kind])


@_for("distribute_fpn_proposals")
def _distribute(old: OldOp) -> None:
    boxes = old.outputs["Out"] = old.outputs.get("MultiFpnRois", [])
    unused = [Value(tensor_type((UNKNOWN,), dtypes.int32)) for _ in boxes]
    old.outputs["MultiLevelRoisNum"] = old.outputs.get("MultiLevelRoIsNum") or unused
    old.finish(old.kind)


@_for(*(kind for kind in RENAMED if kind.startswith("reduce_")))
def _reduce(old: OldOp) -> None:
    old.finish(RENAMED[old.kind], **{"axis": []} if old.attrs.get("reduce_all") else {})


@_for(*(f"{mode}_interp" for mode in RESIZINGS))
def _first_resizing(old: OldOp) -> None:
    scale = old.attrs.get("scale", 0.0)
    if scale > 0 and scale % 1:  # it would place its samples otherwise than its successor
        raise NotImplementedError(f"the scale {scale}")
    old.finish(RENAMED[old.kind], scale=[scale] * 2)


@_for("matmul")
def _matmul(old: OldOp) -> None:
    entry, alpha = (
        "matmul transpose_x=transpose_X transpose_y=transpose_Y",
        old.attrs.get("alpha", 1),
    )
    x = old.take("X")
    old.finish(entry, x=x if alpha == 1 else old.step("scale", x.type, x=x, scale=alpha))


def _flattened(old: OldOp, x: Value, first: int, last: int) -> Value:
    shape = (*x.type.shape[:first], UNKNOWN, *x.type.shape[last + 1 :])
    if first == last:
        return x
    return old.reshaped("flatten", x, shape, start_axis=first, stop_axis=last)


def _as_matrix(old: OldOp, x: Value, rows: int) -> Value:
    return _flattened(old, _flattened(old, x, rows, x.type.ndim - 1), 0, rows - 1)


@_for("mul")
def _mul(old: OldOp) -> None:
    x = old.take("X")
    rows = _flattened(old, x, old.attrs.get("x_num_col_dims", 1), x.type.ndim - 1)
    old.finish(
        "matmul", x=rows, y=_as_matrix(old, old.take("Y"), old.attrs.get("y_num_col_dims", 1))
    )


@_for("flatten2")
def _flatten(old: OldOp) -> None:
    x, axis = old.take("X"), old.attrs.get("axis", 1)
    if axis:
        old.finish("assign", x=_as_matrix(old, x, axis))
    else:
        old.finish("reshape", x=x, shape=[1, -1])


@_for("lookup_table")
def _lookup(old: OldOp) -> None:
    ids = old.take("Ids")
    old.finish("embedding weight=W", x=old.reshaped("squeeze", ids, ids.type.shape[:-1], axis=[-1]))


@_for("fill_constant")
def _fill(old: OldOp) -> None:
    text, dtype = old.attrs.get("str_value"), _dtype(old.attrs.get("dtype", 5))
    value = old.attrs.get("value", 0.0)
    if text and not old.inputs.get("ValueTensor"):  # more exact than the float32 beside it
        value = int(text) if text.lstrip("-").isdecimal() else float(text)
    if not old.inputs:
        old.finish("full", value=value, dtype=dtype)
        return
    if "ValueTensor" in old.inputs:
        value = old.take("ValueTensor")
    else:
        value = old.step("full", tensor_type((), dtype), shape=[], value=value, dtype=dtype)
    old.finish(f"full_with_tensor {SHAPE}", value=value, dtype=dtype)


@_for("fill_zeros_like")
def _zeros(old: OldOp) -> None:
    old.finish("full_like", value=0)


@_for("range")
def _range(old: OldOp) -> None:
    old.finish("arange", dtype=old.inputs["Start"][0].type.dtype)


@_for("split")
def _split(old: OldOp) -> None:
    kind = "split_with_num" if old.attrs.get("num") else "split"
    old.finish(f"{kind} axis=AxisTensor|axis|0 sections=SectionsTensorList|sections")


def _ending_backwards(old: OldOp, steps: str) -> None:
    """With a negative step, an end of -1 means "through the first element"."""
    pairs = zip(old.attrs.get("ends", ()), old.attrs.get(steps, ()), strict=False)
    if ends := [-(1 << 31) if end == -1 and step < 0 else end for end, step in pairs]:
        old.attrs["ends"] = ends


@_for("strided_slice")
def _strided_slice(old: OldOp) -> None:
    _ending_backwards(old, "strides")
    old.finish(f"strided_slice {BOUNDS} strides=StridesTensor|StridesTensorList|strides")
    if dropped := old.attrs.get("decrease_axis"):
        whole = Value(old.results[0].type.with_shape((UNKNOWN,) * old.take("Input").type.ndim))
        old.ops[-1].outputs = [whole]
        old.finish("squeeze", x=whole, axis=dropped)


@_for("set_value")
def _set_value(old: OldOp) -> None:
    _ending_backwards(old, "steps")
    if "ValueTensor" in old.inputs:
        old.finish(f"set_value_with_tensor {PLACE} values=ValueTensor")
    else:
        old.finish(f"set_value {PLACE} {VALUES}")


@_for("tril_triu")
def _triangle(old: OldOp) -> None:
    old.finish("tril" if old.attrs["lower"] else "triu")


@_for("pad2d")
def _pad2d(old: OldOp) -> None:
    x, last = old.take("X"), old.attrs.get("data_format") == "NHWC"
    top, bottom, left, right = old.attrs["paddings"]
    mode, axis, unknown = old.attrs.get("mode", "constant"), [1 if last else 2], (UNKNOWN,) * 5
    padded = old.reshaped(
        "pad3d",
        old.reshaped("unsqueeze", x, unknown, axis=axis),
        unknown,
        paddings=[left, right, top, bottom, 0, 0],
        mode="replicate" if mode == "edge" else mode,
        pad_value=old.attrs.get("pad_value", 0.0),
        data_format="NDHWC" if last else "NCDHW",
    )
    old.finish("squeeze", x=padded, axis=axis)


@_for("assert")
def _assert(old: OldOp) -> None:
    old.unread.clear()
    args = {"condition": old.take("Cond"), "data": old.inputs.get("Data", [])}
    old.ops.append(Op("assert", args, []))


@_for("sgd")
def _sgd(old: OldOp) -> None:
    gradient, rate = old.take("Grad"), old.take("LearningRate")
    step = old.step(
        "scale", gradient.type, x=gradient, scale=old.reshaped("reshape", rate, (), shape=[])
    )
    old.finish("subtract", x=old.take("Param"), y=step)


@_for("assign")
def _assign(old: OldOp) -> None:
    old.finish("assign_array array=X" if old.results[0].is_array else "assign")


@_for("write_to_array")
def _write_to_array(old: OldOp) -> None:
    old.finish("array_write_", array=old.results[0])


@_for("select_input")
def _select_input(old: OldOp) -> None:
    mask = old.take("Mask")
    if len(old.inputs["X"]) != 2:
        raise NotImplementedError("more than two choices")
    old.unread.clear()
    chosen = old.step("cast", mask.type.with_dtype(dtypes.bool_), x=mask, dtype=dtypes.bool_)
    bodies = [Body(results=[x]) for x in reversed(old.inputs["X"])]
    old.ops.append(Op("if", {"condition": chosen}, old.results, bodies))


def _translated(old: OldOp) -> list[Op]:
    for name, wanted in _FIXED.get(old.kind, {}).items():
        if old.attrs.get(name, wanted) != wanted:
            raise NotImplementedError(f"{name}={old.attrs[name]!r}")
    if old.kind in _SPECIAL:
        _SPECIAL[old.kind](old)
    else:
        old.finish(RENAMED.get(old.kind, old.kind))
    if old.unread:
        raise NotImplementedError(f"the input {min(old.unread)}")
    return old.ops


def translate(old: OldOp) -> list[Op]:
    """The operators that do the same. What Sampan lacks stays one, under a name that it lacks."""
    label = old.kind
    if old.kind in _SPECIAL or old.kind in RENAMED or old.kind in MEANINGS:
        try:
            return _translated(old)
        except NotImplementedError as reason:
            label = f"{old.kind} with {reason}"
    return [Op(label, {"inputs": list(old.inputs.values())}, list(old.outputs.values()))]
