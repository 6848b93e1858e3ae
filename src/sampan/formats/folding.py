"""Doing at load what inference need not repeat.

Operators of constants are computed. Batch norms, biases and scales are all `x * gain + shift`: runs
of them become one, which then moves into the weight of the product before or after it.
"""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import host_array, upload
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import tensor_type
from sampan.engine.runtime.buffers import Array
from sampan.formats import passes
from sampan.formats.building import Applied
from sampan.formats.model import Body, Model, Op, Value, Weight, values_in, with_values
from sampan.formats.operators import MEANINGS
from sampan.formats.operators.networks import (
    CONVOLUTIONS,
    TRANSPOSED_CONVOLUTIONS,
    has_channels_last,
    uses_stored_statistics,
)
from sampan.static.builder import dynamic_mode

_MOST_NEW_ELEMENTS = 1 << 16  # by which a computed constant may exceed what it is made of
_ONE, _ZERO = np.ones(()), np.zeros(())


class _Affine(NamedTuple):
    """`x * gain + shift`. Both are in float64, and vary along one axis at most."""

    x: Value
    gain: Array
    shift: Array


def _along(values: Array, trailing: int) -> Array:
    return values.reshape(-1, *(1,) * trailing)


def _varies_only(values: Array, trailing: int) -> bool:
    """Whether numbers differ at most along the axis that has `trailing` others after it."""
    return values.size == 1 or (
        values.ndim > trailing and values.shape[-1 - trailing] == values.size
    )


class _Folder:
    def __init__(self, model: Model) -> None:
        self.weights, self.uses = model.weights, model.body.uses()
        # For all computed constants together, since a chain of them could double at each link.
        stored = sum(x.array.size for x in self.weights.values() if x.array is not None)
        self.room = 8 * stored + 64 * _MOST_NEW_ELEMENTS

    def _array(self, x: Any) -> Any:
        weight = self.weights.get(x) if type(x) is Value else None
        return None if weight is None else weight.array

    def _constant(self, array: Array, dtype: dtypes.DType) -> Value:
        value = Value(tensor_type(array.shape, dtype))
        self.weights[value] = Weight(False, array.astype(dtype.numpy))
        return value

    def body(self, body: Body) -> None:
        makers: dict[Value, Op] = {}  # of values that are read once, and so may be changed
        kept = []
        for op in body.ops:
            for inner in op.bodies:
                self.body(inner)
            if op.bodies or not self._computed(op):
                kept += (added := self._simplified(op, makers))
                for new in added:
                    makers.update({x: new for x in new.writes() if self.uses.get(x, 1) == 1})
        body.ops = [x for op in kept for x in self._spelled_out(op)]

    def _computed(self, op: Op) -> bool:
        """Make an operator's results weights, if they can be known now."""
        meaning, applied = MEANINGS[op.kind], Applied(op)
        arrays = [self._array(x) for x in applied.reads]
        if meaning.is_random or meaning.has_effects or any(x is None for x in arrays):
            return False
        limit = min(sum(x.size for x in arrays) + _MOST_NEW_ELEMENTS, self.room)
        if not all(0 <= x.type.size <= limit for x in applied.writes):
            return False
        results = applied(*map(upload, arrays))  # recorded only, and the file may have lied
        if any(x._type.size > limit for x in results):
            return False
        for value, result in zip(applied.writes, results, strict=True):
            self.room -= result._type.size
            value.type = result._type
            self.weights[value] = Weight(False, np.array(host_array(result), order="C"))
        return True

    def _simplified(self, op: Op, makers: dict[Value, Op]) -> list[Op]:
        for slot in () if op.bodies else MEANINGS[op.kind].inputs:
            if slot.kind in passes.NUMERIC:
                op.args[slot.name] = with_values(self._as_numbers, op.args[slot.name])
        if op.kind in CONVOLUTIONS.split() or op.kind == "matmul":
            return self._absorbing_input(op, makers)
        affine = self._as_affine(op)
        if affine is None:
            return [op]
        maker = makers.get(affine.x)
        if maker is not None and maker.kind == "affine":
            x, gain, shift = maker.args.values()
            merged = _Affine(x, gain * affine.gain, shift * affine.gain + affine.shift)
            affine = merged if _is_simple(merged) else affine
        if affine.x in makers and self._absorbs_gain(makers[affine.x], affine.gain):
            affine = affine._replace(gain=_ONE)
        return [Op("affine", affine._asdict(), op.outputs[:1])]

    def _as_numbers(self, x: Value) -> Any:
        array = self._array(x)
        return x if array is None else array.ravel().tolist()

    def _as_affine(self, op: Op) -> _Affine | None:
        args, x = op.args, op.args.get("x")
        if type(x) is not Value or x.type.dtype not in (dtypes.float32, dtypes.float64):
            return None
        found = None
        if op.kind in ("add", "subtract", "multiply", "divide"):
            found = self._arithmetic(op.kind, x, args["y"])
        elif op.kind == "scale" and not values_in(args["scale"]):
            gain = np.array(args["scale"], float).reshape(())
            found = _Affine(x, gain, args["bias"] * (_ONE if args["bias_after_scale"] else gain))
        elif op.kind == "dropout" and args["is_test"] and not values_in(args["p"]):
            lost = 0 if args["mode"] == "upscale_in_train" else np.reshape(args["p"], ())
            found = _Affine(x, _ONE - lost, _ZERO)
        elif op.kind.endswith("batch_norm"):
            found = self._batch_norm(x, args)
        return found if found is not None and _is_simple(found) else None

    def _arithmetic(self, kind: str, x: Value, y: Value) -> _Affine | None:
        swapped = self._array(y) is None
        x, other = (y, self._array(x)) if swapped else (x, self._array(y))
        if other is None or other.dtype != x.type.dtype.numpy or other.ndim > x.type.ndim:
            return None
        other = other.astype(float)
        if kind == "subtract":
            return _Affine(x, -_ONE, other) if swapped else _Affine(x, _ONE, -other)
        if kind == "divide":
            return None if swapped else _Affine(x, 1 / other, _ZERO)
        return _Affine(x, _ONE, other) if kind == "add" else _Affine(x, other, _ZERO)

    def _batch_norm(self, x: Value, args: dict[str, Any]) -> _Affine | None:
        phase = args["is_test"], args["use_global_stats"], args["trainable_statistics"]
        absent = {"mean": None, "variance": None, "scale": _ONE, "bias": _ZERO}
        arrays = [other if args[n] is None else self._array(args[n]) for n, other in absent.items()]
        if not uses_stored_statistics(*phase) or any(array is None for array in arrays):
            return None
        mean, variance, scale, bias = (np.asarray(array, float) for array in arrays)
        gain = scale / np.sqrt(variance + args["epsilon"])
        trailing = 0 if has_channels_last(args["data_format"]) else x.type.ndim - 2
        return _Affine(x, _along(gain, trailing), _along(bias - mean * gain, trailing))

    def _weight_of(self, op: Op) -> tuple[str, Any, int]:
        """A product's constant operand by name, its array, and the axes after the channels."""
        if op.kind == "matmul":
            array, plain = self._array(op.args["y"]), not op.args["transpose_x"]
            return "y", array if plain and array is not None and array.ndim == 2 else None, 0
        if op.kind not in f"{CONVOLUTIONS} {TRANSPOSED_CONVOLUTIONS}".split():
            return "", None, 0
        trailing = 0 if has_channels_last(op.args["data_format"]) else len(op.args["strides"])
        return "filter", self._array(op.args["filter"]), trailing

    def _absorbs_gain(self, op: Op, gain: Array) -> bool:
        """Scale a product's weight so that its result is scaled by `gain`, if that can be done."""
        name, weight, trailing = self._weight_of(op)
        if weight is None or not _varies_only(gain, trailing):
            return False
        axis = int(not op.args["transpose_y"] if name == "y" else op.kind.endswith("transpose"))
        grouped = op.kind.endswith("transpose") and op.args["groups"] > 1
        if gain.size > 1 and (grouped or gain.size != weight.shape[axis]):
            return False
        if (gain != 1).any():
            scaled = weight * _along(gain, weight.ndim - 1 - axis)
            op.args[name] = self._constant(scaled, op.args[name].type.dtype)
        return True

    def _absorbing_input(self, op: Op, makers: dict[Value, Op]) -> list[Op]:
        """A product of `x * gain + shift`, as one of `x`. Padding would tell the two apart."""
        maker, (name, weight, trailing) = makers.get(op.args["x"]), self._weight_of(op)
        if maker is None or maker.kind != "affine" or weight is None:
            return [op]
        x, gain, shift = maker.args.values()
        padded = name == "filter" and (
            any(op.args["paddings"]) or op.args["padding_algorithm"] == "SAME"
        )
        # Per channel, these are often means and deviations, which would cancel in the sum.
        if gain.size > 1 or shift.size > 1 or abs(shift) > 8 * abs(gain) or (padded and shift):
            return [op]
        inputs = tuple(range(1, weight.ndim)) if name == "filter" else int(op.args["transpose_y"])
        bias = _along(weight.sum(inputs, dtype=float) * shift.item(), trailing)
        scaled = self._constant(weight * gain.item(), x.type.dtype)
        product = Value(op.outputs[0].type)
        return [
            Op(op.kind, op.args | {"x": x, name: scaled}, [product]),
            Op("affine", _Affine(product, _ONE, bias)._asdict(), op.outputs),
        ]

    def _spelled_out(self, op: Op) -> list[Op]:
        if op.kind != "affine":
            return [op]
        (x, gain, shift), ops = op.args.values(), []
        for kind, values, neutral in (("multiply", gain, 1), ("add", shift, 0)):
            # Even a neutral one counts where it broadcasts `x` to more elements.
            extents = zip(values.shape[::-1], x.type.shape[::-1], strict=False)
            if (values != neutral).any() or any(n not in (1, own) for n, own in extents):
                args = {"x": x, "y": self._constant(values, x.type.dtype)}
                ops.append(Op(kind, args, [x := Value(op.outputs[0].type)]))
        last = ops.pop() if ops else Op("assign", {"x": x}, [])
        return [*ops, dataclasses.replace(last, outputs=op.outputs)]


def _is_simple(affine: _Affine) -> bool:
    shape = np.broadcast_shapes(affine.gain.shape, affine.shift.shape)
    finite = np.isfinite(affine.gain).all() and np.isfinite(affine.shift).all()
    return bool(finite) and sum(n != 1 for n in shape) <= 1


def fold(model: Model) -> None:
    """Rewrite a model whose weights will not change. Its results move by a few roundings."""
    with dynamic_mode(), GradMode(False), np.errstate(all="ignore"):
        _Folder(model).body(model.body)
    passes.prune(model.body)
    passes.assign_once(model)
    uses = model.body.uses()
    model.weights = {x: weight for x, weight in model.weights.items() if x in uses}
