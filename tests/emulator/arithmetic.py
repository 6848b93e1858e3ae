"""What PTX's instructions on registers compute. Approximate ones are exact here."""

import operator

import numpy as np

TYPES = {
    f"{x}{8 * n}": np.dtype(f"{'i' if x == 's' else 'u'}{n}") for x in "bus" for n in (1, 2, 4, 8)
}
TYPES |= {f"f{8 * n}": np.dtype(f"f{n}") for n in (2, 4, 8)}
TYPES |= {"pred": np.dtype(bool), "f16x2": np.dtype("u4")}

ATOMIC = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
}

_U32 = TYPES["u32"]
_WINDOWS = {"shared": 1 << 60, "local": 2 << 60}
_ROUNDINGS = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_DIRECTIONS = {"rz": 0, "rm": -np.inf, "rp": np.inf}
_COMPARISONS = {
    **{name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")},
    "lo": operator.lt,
    "ls": operator.le,
    "hi": operator.gt,
    "hs": operator.ge,
    "ne": lambda a, b: (a < b) | (a > b),
    "neu": operator.ne,
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}
_PLAIN = {
    "mov": lambda a: a,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.fmin,
    "max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "rem": np.fmod,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "rcp": np.reciprocal,
    "ex2": np.exp2,
    "lg2": np.log2,
    "copysign": lambda sign, size: np.copysign(size, sign),
}


def unsigned(dtype):
    return np.dtype(f"u{dtype.itemsize}")


def _wider(dtype):
    return np.dtype(np.longdouble if dtype == np.float64 else f"{dtype.kind}{2 * dtype.itemsize}")


def _rounded(exact, dtype, modifiers):
    """A wider value in a narrower type: the nearest, unless the modifiers name a direction."""
    near = exact.astype(dtype)
    for name in _DIRECTIONS.keys() & modifiers:
        beyond = {"rz": abs(near) > abs(exact), "rm": near > exact, "rp": near < exact}[name]
        near = np.where(beyond, np.nextafter(near, dtype.type(_DIRECTIONS[name])), near)
    return np.clip(np.nan_to_num(near), 0, 1) if "sat" in modifiers else near


def _convert(modifiers, target, source):
    whole = next((_ROUNDINGS[name] for name in modifiers if name in _ROUNDINGS), lambda x: x)
    if target.kind == "f":
        return lambda x: _rounded(whole(x), target, modifiers)
    if source.kind != "f":
        return lambda x: x.astype(target)
    limits = np.iinfo(target)

    def saturated(x):
        x = np.nan_to_num(whole(x).astype(np.longdouble))
        return np.clip(x, limits.min, limits.max).astype(target)

    return saturated


def _product(modifiers, dtype):
    if "lo" in modifiers:
        return np.multiply
    bits = 8 * dtype.itemsize
    wide = _wider(dtype) if bits < 64 else object
    if "wide" in modifiers:
        return lambda a, b: a.astype(wide) * b.astype(wide)
    return lambda a, b: (a.astype(wide) * b.astype(wide) >> bits).astype(dtype)


def _shift(name, dtype):
    bits = 8 * dtype.itemsize

    def shift(a, count):
        within = np.minimum(count, bits - 1).astype(dtype)
        moved = a << within if name == "shl" else a >> within
        return moved if name == "shr" and dtype.kind == "i" else moved * (count < bits)

    return shift


def _funnel(modifiers):
    def shift(low, high, count):
        count = (count & 31 if "wrap" in modifiers else np.minimum(count, 32)).astype(np.uint64)
        both = high.astype(np.uint64) << 32 | low
        return (both << count >> 32 if "l" in modifiers else both >> count).astype(_U32)

    return shift


def _field(a, start, length):
    bits = 8 * a.itemsize
    return a << (bits - start - length).astype(a.dtype) >> (bits - length).astype(a.dtype)


def _insert(field, base, start, length):
    mask = ((np.uint64(1) << length.astype(np.uint64)) - 1 << start).astype(base.dtype)
    return base & ~mask | field << start.astype(base.dtype) & mask


def _permute(a, b, selector):
    both, result = b.astype(np.uint64) << 32 | a, 0
    for i in range(4):
        choice = selector >> 4 * i & 15
        byte = (both >> (8 * (choice & 7)) & 255).astype(_U32)
        result = result | np.where(choice & 8, (byte >> 7) * 255, byte) << 8 * i
    return result


def _leading_zeros(a):
    return (8 * a.itemsize - np.frexp(a.astype(np.longdouble))[1]).astype(_U32)


def _in_pairs(compute):
    def paired(*operands):
        result = compute(*(x.view(np.float16).reshape(-1, 2) for x in operands))
        return result if result.dtype == bool else result.reshape(-1).view(_U32)

    return paired


def _on_floats(name, modifiers, dtype):
    exact = (
        (lambda a, b, c: a * b + c)
        if name == "fma"
        else np.divide
        if name == "div"
        else _PLAIN[name]
    )
    if name in ("min", "max") and "NaN" in modifiers:
        return np.minimum if name == "min" else np.maximum
    if name != "fma" and {*_DIRECTIONS, "sat"}.isdisjoint(modifiers):
        return exact
    return lambda *x: _rounded(exact(*(v.astype(_wider(dtype)) for v in x)), dtype, modifiers)


def operation(name, modifiers, types):
    """A function, and the types in which it takes its operands."""
    dtype = types[-1]
    if "f16x2" in modifiers:
        compute, _ = operation(name, [x for x in modifiers if x != "f16x2"], [TYPES["f16"]])
        return _in_pairs(compute), [dtype] * 3
    if name == "cvt":
        return _convert(modifiers, *types), [dtype]
    if name == "cvta":
        start = sum(_WINDOWS.get(x, 0) for x in modifiers) * (-1 if "to" in modifiers else 1)
        return lambda a: a + np.uint64(start % (1 << 64)), [dtype]
    if name == "setp":
        return _COMPARISONS[modifiers[0]], [dtype] * 2
    if name == "selp":
        return lambda a, b, holds: np.where(holds, a, b), [dtype, dtype, TYPES["pred"]]
    if dtype.kind == "f":
        return _on_floats(name, modifiers, dtype), [dtype] * 3
    if name in ("mul", "mad"):
        product, added = _product(modifiers, dtype), _wider(dtype) if "wide" in modifiers else dtype
        return product if name == "mul" else lambda a, b, c: product(a, b) + c, [
            dtype,
            dtype,
            added,
        ]
    if name == "div":
        return lambda a, b: (a - np.fmod(a, b)) // b, [dtype] * 2
    if name in ("shl", "shr"):
        return _shift(name, dtype), [dtype, _U32]
    if name == "shf":
        return _funnel(modifiers), [_U32] * 3
    if name in ("bfe", "bfi"):
        return (
            (_field, [dtype, _U32, _U32])
            if name == "bfe"
            else (_insert, [dtype, dtype, _U32, _U32])
        )
    assert "cc" not in modifiers, "carries are not emulated"
    return {**_PLAIN, "prmt": _permute, "clz": _leading_zeros}[name], [dtype] * 3
