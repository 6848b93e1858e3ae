"""Export rules for the losses that are operations of their own."""

from __future__ import annotations

from sampan.engine.ir import dtypes
from sampan.formats.exporting.writer import INDEX, Writer, for_operation
from sampan.formats.model import Value


@for_operation("cross_entropy")
def _cross_entropy(w: Writer, x: Value, label: Value, *, axis: int, ignore_index: int) -> Value:
    given = x, w.tensor(label, dtypes.int64), False, True, ignore_index, axis
    return w.several("cross_entropy_with_softmax", [x.type, w.result], *given)[1]


@for_operation("label_mean")
def _label_mean(w: Writer, loss: Value, label: Value, *, ignore_index: int) -> Value:
    pair = w.tensor(label, dtypes.int64), w.tensor(ignore_index, dtypes.int64)
    kept = w.tensor(w.typed("not_equal", label.type.with_dtype(dtypes.bool_), *pair), INDEX.dtype)
    count = w.integer("maximum", w.typed("sum", INDEX, kept, []), 1)
    return w.last("divide", w.last("sum", loss, []), w.tensor(count, w.result.dtype))


@for_operation("binary_cross_entropy")
def _binary_cross_entropy(w: Writer, x: Value, label: Value) -> Value:
    return w.last("bce_loss", x, w.tensor(label, x.type.dtype))


@for_operation("binary_cross_entropy_with_logits")
def _sigmoid_cross_entropy(w: Writer, x: Value, label: Value, gain: Value | None) -> Value:
    label = w.tensor(label, x.type.dtype)
    if gain is not None:
        extra = w.each("scale", w.tensor(gain, x.type.dtype), 1.0, -1.0)
        gain = w.each("scale", w.each("multiply", extra, label), 1.0, 1.0)
    return w.last("sigmoid_cross_entropy_with_logits", x, label, gain, False, -100)
