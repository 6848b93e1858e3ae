"""The elementwise primitives, on scalars and vectors alike.

In registers a bool is an i1, and a half-precision number is its 16 bits. Types with no arithmetic
here (complex, float8) are integers of their width, so that they can at least be copied.
"""

from __future__ import annotations

import numpy as np

from sampan.engine.codegen.functions import float_function
from sampan.engine.codegen.writer import Value, Writer, constant, mangled
from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import COMPARISONS, FLOAT_FUNCTIONS, ROUNDINGS


def stored_element(dtype: DType) -> str:
    """The LLVM type of an element in memory."""
    return {dtypes.float32: "float", dtypes.float64: "double"}.get(dtype, f"i{8 * dtype.itemsize}")


def from_memory(w: Writer, x: Value, dtype: DType) -> Value:
    """A loaded value as a register holds it."""
    return w.compare("ne", x, 0) if dtype is dtypes.bool_ else x


def to_memory(w: Writer, x: Value) -> Value:
    """A register's value as memory holds it."""
    return w.convert("zext", x, "i8") if x.element == "i1" else x


def literal(number: float, dtype: DType) -> Value:
    """A constant of a dtype."""
    if dtype is dtypes.bool_:
        return Value("true" if number else "false", "i1")
    if dtype.is_half or dtype.is_complex:
        with np.errstate(over="ignore"):
            number = int.from_bytes(np.array(number, dtype.numpy).tobytes(), "little")
    return constant(number, stored_element(dtype))


def _bits(w: Writer, x: Value) -> Value:
    return w.convert("bitcast", x, "i32")


def _float(w: Writer, bits: Value) -> Value:
    return w.convert("bitcast", bits, "float")


def _widen(w: Writer, x: Value, dtype: DType) -> Value:
    bits = w.convert("zext", x, "i32")
    if dtype is dtypes.bfloat16:
        return _float(w, w.binary("shl", bits, 16))
    if w.target.converts_float16:
        return w.convert("fpext", w.convert("bitcast", x, "half"), "float")
    size = w.binary("shl", w.binary("and", bits, 0x7FFF), 13)
    finite = _bits(w, w.mul(_float(w, size), 2.0**112))  # moves the exponent, subnormals included
    size = w.select(w.compare("uge", size, 0x7C00 << 13), w.binary("or", size, 0x7F800000), finite)
    return _float(w, w.binary("or", size, w.binary("shl", w.binary("and", bits, 0x8000), 16)))


def _round_off(w: Writer, bits: Value, dropped: int) -> Value:
    """`bits` without its lowest, rounded to the nearest and on a tie to even."""
    odd = w.binary("and", w.binary("lshr", bits, dropped), 1)
    return w.binary("lshr", w.add(w.add(bits, (1 << dropped - 1) - 1), odd), dropped)


def _narrow(w: Writer, x: Value, dtype: DType) -> Value:
    is_nan = w.compare("uno", x, x)
    if dtype is dtypes.bfloat16:
        return w.convert("trunc", w.select(is_nan, 0x7FC0, _round_off(w, _bits(w, x), 16)), "i16")
    if w.target.converts_float16:
        return w.convert("bitcast", w.convert("fptrunc", x, "half"), "i16")
    size = w.intrinsic("fabs", x)
    normal = w.intrinsic("umin", _round_off(w, w.sub(_bits(w, size), 112 << 23), 13), 0x7C00)
    subnormal = w.sub(_bits(w, w.add(size, 0.5)), 0x3F000000)  # the addition does the rounding
    bits = w.select(is_nan, 0x7E00, w.select(w.compare("olt", size, 2.0**-14), subnormal, normal))
    sign = w.binary("and", w.binary("lshr", _bits(w, x), 16), 0x8000)
    return w.convert("trunc", w.binary("or", bits, sign), "i16")


def _float_to_integer(w: Writer, x: Value, target: DType) -> Value:
    # Saturating at 32 or 64 bits, with NaN as 0; narrower types then wrap, as in the reference.
    wide = "i64" if target.itemsize == 8 or target is dtypes.uint32 else "i32"
    name = "fptoui" if target is dtypes.uint64 else "fptosi"
    name = f"llvm.{name}.sat.{mangled(wide, x.lanes)}.{mangled(x.element, x.lanes)}"
    return w.convert("trunc", w.call(name, x, element=wide, lanes=x.lanes), stored_element(target))


def cast(w: Writer, x: Value, source: DType, target: DType) -> Value:
    """`x` converted from one dtype to another."""
    if source is target:
        return x
    if source.is_half:
        return cast(w, _widen(w, x, source), dtypes.float32, target)
    if target.is_half:
        return _narrow(w, cast(w, x, source, dtypes.float32), target)
    if target is dtypes.bool_:
        return w.compare("une" if source.is_float else "ne", x, 0)
    element, signed, grows = (
        stored_element(target),
        source.kind == "i",
        source.itemsize <= target.itemsize,
    )
    if source.is_float:
        if target.is_float:
            return w.convert("fpext" if grows else "fptrunc", x, element)
        return _float_to_integer(w, x, target)
    if target.is_float:
        return w.convert("sitofp" if signed else "uitofp", x, element)
    return w.convert("trunc" if not grows else "sext" if signed else "zext", x, element)


def _extreme(w: Writer, op: str, a: Value, b: Value) -> Value:
    """max or min, which is NaN if either operand is."""
    beats = "ogt" if op == "max" else "olt"
    if b.text[0] != "%":  # a constant: the comparison alone lets the other's NaN through
        a, b = b, a
    result = w.select(w.compare(beats, a, b), a, b)
    return w.select(w.compare("uno", a, a), a, result)


def _on_floats(w: Writer, op: str, x: list[Value]) -> Value:
    if op in FLOAT_FUNCTIONS:
        return float_function(w, op, x[0])
    if op in COMPARISONS:
        return w.compare("une" if op == "ne" else "o" + op, *x)
    if op in ROUNDINGS or op in ("abs", "copysign"):
        return w.intrinsic("fabs" if op == "abs" else op, *x)
    if op in ("max", "min"):
        return _extreme(w, op, *x)
    if op in ("pow", "atan2", "rem"):
        return float_function(w, "fmod" if op == "rem" else op, *x)
    if op == "neg":
        return w.emit(f"fneg {x[0]}", x[0].element, x[0].lanes)
    return w.binary(op, *x)


def _divide(w: Writer, op: str, a: Value, b: Value, signed: bool) -> Value:
    # The processor traps on a zero divisor, and on the lowest value over -1.
    traps = w.compare("eq", b, 0)
    if not signed:
        return w.binary("u" + op, a, w.select(traps, 1, b))
    negates = w.compare("eq", b, -1)
    result = w.binary("s" + op, a, w.select(w.binary("or", traps, negates), 1, b))
    return w.select(negates, w.sub(0, a), result) if op == "div" else result


def _integer_power(w: Writer, base: Value, exponent: Value, signed: bool) -> Value:
    base, exponent = w.alike(base, exponent)
    result, factor = w.variable(constant(1, base.element, base.lanes)), w.variable(base)
    rest = w.variable(exponent)
    with w.loop(0, int(base.element[1:])):
        odd = w.convert("trunc", w.get(rest), "i1")
        w.set(result, w.select(odd, w.mul(w.get(result), w.get(factor)), w.get(result)))
        w.set(factor, w.mul(w.get(factor), w.get(factor)))
        w.set(rest, w.binary("lshr", w.get(rest), 1))
    if not signed:
        return w.get(result)
    whole = w.binary("or", w.compare("eq", base, 1), w.compare("eq", base, -1))
    return w.select(w.binary("or", whole, w.compare("sge", exponent, 0)), w.get(result), 0)


def _shift(w: Writer, op: str, a: Value, b: Value, signed: bool) -> Value:
    top = int(a.element[1:]) - 1
    if op == "shr" and signed:
        return w.binary("ashr", a, w.intrinsic("umin", b, top))
    return w.select(w.compare("ugt", b, top), 0, w.binary("lshr" if op == "shr" else op, a, b))


def _on_integers(w: Writer, op: str, x: list[Value], dtype: DType) -> Value:
    signed = dtype.kind == "i"
    prefix = "s" if signed else "u"
    if op in COMPARISONS:
        return w.compare(op if op in ("eq", "ne") else prefix + op, *x)
    if op in ("max", "min"):
        return w.intrinsic(prefix + op, *x)
    if op in ("div", "rem"):
        return _divide(w, op, x[0], x[1], signed)
    if op == "pow":
        return _integer_power(w, x[0], x[1], signed)
    if op in ("shl", "shr"):
        return _shift(w, op, x[0], x[1], signed)
    if op == "neg":
        return w.sub(0, x[0])
    if op == "abs":
        return w.intrinsic("smax", x[0], w.sub(0, x[0])) if signed else x[0]
    return w.binary("or" if op == "add" and dtype is dtypes.bool_ else op, *x)


def apply(w: Writer, op: str, operands: list[Value], source: DType, result: DType) -> Value:
    """An elementwise primitive on values of dtype `source`."""
    if op == "copy":
        return operands[0]
    if op == "select":
        return w.select(*operands)
    if op == "cast":
        return cast(w, operands[0], source, result)
    if op == "bitcast":
        return w.convert("bitcast", operands[0], stored_element(result))
    if source.is_half:
        x = _on_floats(w, op, [_widen(w, x, source) for x in operands])
        return _narrow(w, x, result) if result.is_half else x
    return _on_floats(w, op, operands) if source.is_float else _on_integers(w, op, operands, source)
