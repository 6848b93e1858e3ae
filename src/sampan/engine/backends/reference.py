"""Every primitive in NumPy: the meaning that generated code must match."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import ELEMENTWISE, Graph, Node, const_value
from sampan.engine.ir.views import View, is_row_major
from sampan.engine.ops.operation import Signature
from sampan.engine.runtime.buffers import Array, strided

Function = Callable[..., Any]
Evaluator = Callable[[Sequence[Any]], list[Array]]

_RENAMED = {
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "rem": "fmod",
    "max": "maximum",
    "min": "minimum",
    "neg": "negative",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "shl": "left_shift",
    "shr": "right_shift",
    "select": "where",
}


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def _integer_power(x: Array, y: Array) -> Array:
    # A negative power is a fraction, which truncates to zero unless the base is 1 or -1.
    return np.where(y < 0, np.where(abs(x) == 1, x ** (y & 1), 0), x ** np.maximum(y, 0))


def _converter(source: DType, target: DType) -> Function:
    if source.is_complex and not target.is_complex and target is not dtypes.bool_:
        return lambda x: np.array(x.real, target.numpy)
    if source.kind == "f" and target.is_integer and target is not dtypes.uint64:
        # C leaves out-of-range conversions open: saturate, and let narrow types wrap as in Paddle.
        wide = np.iinfo("int64" if target.itemsize == 8 or target is dtypes.uint32 else "int32")

        def saturate(x: Array) -> Array:
            x = np.nan_to_num(np.asarray(x, "float64"))
            exact = np.where(x >= wide.max, wide.max, np.maximum(x, wide.min).astype(wide.dtype))
            return exact.astype(target.numpy)

        return saturate
    if target.is_half:
        return lambda x: np.array(x).astype("float32").astype(target.numpy)
    return lambda x: np.array(x).astype(target.numpy)


def _elementwise(node: Node) -> Function:
    op, shape, dtype = node.op, node.shape, node.dtype
    if op == "const":
        value = np.array(const_value(node.attr, dtype)).astype(dtype.numpy)
        constant = np.broadcast_to(value, shape) if shape else value
        return lambda: constant
    if op == "iota":
        grids = functools.partial(np.indices, shape, "int64", sparse=True)
        return lambda: sum(map(np.multiply, grids(), node.attr), np.zeros(shape, "int64"))
    if op == "copy":
        return lambda x: np.array(np.broadcast_to(x, shape))
    if op == "cast":
        if node.inputs[0].op == "scalar" and dtype in (dtypes.float32, dtypes.float64):
            return dtype.numpy.type
        return _converter(node.inputs[0].dtype, dtype)
    if op == "bitcast":
        return lambda x: np.array(x).view(dtype.numpy)
    if op in ("erf", "lgamma"):
        function = np.vectorize(math.erf if op == "erf" else _lgamma, otypes=["float64"])
        return lambda x: function(x).astype(dtype.numpy)
    if dtype.is_integer and op == "div":
        return lambda x, y: np.floor_divide(x - np.fmod(x, y), y)
    if dtype.is_integer and op == "pow":
        return _integer_power
    return getattr(np, _RENAMED.get(op, op))


def _accumulator(node: Node) -> np.dtype[Any]:
    wider = {dtypes.float32: dtypes.float64, dtypes.complex64: dtypes.complex128}
    return (wider.get(node.dtype, node.dtype) if node.attr.kind == "add" else node.dtype).numpy


def _combiner(kind: str) -> np.ufunc:
    return getattr(np, _RENAMED.get(kind, kind))


def _view(node: Node) -> Function:
    view, dtype = node.attr.view, node.dtype.numpy
    if len(node.inputs) > 1:
        return lambda x, start: strided(
            np.asarray(x, order="C"), dtype, view._replace(offset=start)
        )
    if node.size == node.inputs[0].size and is_row_major(view.shape, view.strides):
        shape, asarray = view.shape, np.asarray
        return lambda x: asarray(x).reshape(shape)
    return lambda x: strided(np.asarray(x, order="C"), dtype, view)


def _update(node: Node) -> Function:
    shape, strides, offset = node.attr.view

    def update(base: Array, value: Array, start: int = offset) -> Array:
        result = np.array(base, order="C")
        strided(result, result.dtype, View(shape, strides, start))[...] = value
        return result

    return update


def _positions(shape: Sequence[int], index: Array, axis: int) -> tuple[Array, ...]:
    grids = list(np.indices(shape, sparse=True))
    grids[axis] = index
    return tuple(grids)


def _gather(node: Node) -> Function:
    axis, extent = node.attr, node.inputs[0].shape[node.attr]
    return lambda x, index: x[_positions(x.shape, np.clip(index, 0, extent - 1), axis)]


def _scatter(node: Node) -> Function:
    axis, combine = node.attr

    def scatter(base: Array, index: Array, value: Array) -> Array:
        result = np.array(base)
        positions = _positions(base.shape, np.clip(index, 0, base.shape[axis] - 1), axis)
        positions = tuple(np.broadcast_to(p, value.shape).ravel() for p in positions)
        if combine == "set":
            result[positions] = value.ravel()
        else:
            _combiner(combine).at(result, positions, value.ravel())
        return result

    return scatter


def _reduce(node: Node) -> Function:
    combine, axes, wide = _combiner(node.attr.kind), node.attr.axes, _accumulator(node)
    reduce: Function = combine.reduce
    dtype = node.dtype.numpy
    few = node.size == 1 and node.inputs[0].size <= 32
    if few and node.attr.kind == "add" and node.dtype is dtypes.float32:
        ndim = node.ndim  # Python adds these up, in float64 too, before NumPy has begun
        return lambda x: np.array(sum(x.ravel().tolist()), dtype, ndmin=ndim)
    return lambda x: reduce(x, axes, wide, None, True).astype(dtype)


def _scan(node: Node) -> Function:
    combine, axis, wide = _combiner(node.attr.kind), node.attr.axes[0], _accumulator(node)
    return lambda x: combine.accumulate(x, axis, wide).astype(node.dtype.numpy)


def _contract(node: Node) -> Function:
    roles = node.attr.roles
    batch, rows, columns, summed = ([a for a, r in enumerate(roles) if r == x] for x in "bmnk")
    left, right = (x.shape for x in node.inputs)
    joint = [max(pair) for pair in zip(left, right, strict=True)]
    sizes = [math.prod(joint[a] for a in axes) for axes in (batch, rows, columns, summed)]
    produced = batch + rows + columns

    def matrices(x: Array, absent: list[int], axes: list[int], *shape: int) -> Array:
        x = np.asarray(x, node.dtype.numpy)
        x = np.broadcast_to(x, [1 if a in absent else n for a, n in enumerate(joint)])
        return x.transpose(axes + absent).reshape(sizes[0], *shape)

    def contract(a: Array, b: Array) -> Array:
        a = matrices(a, columns, batch + rows + summed, sizes[1], sizes[3])
        b = matrices(b, rows, batch + summed + columns, sizes[3], sizes[2])
        return (a @ b).reshape([joint[x] for x in produced]).transpose(np.argsort(produced))

    return contract


def _check(node: Node) -> Function:
    def check(value: Array, bad: Array) -> Array:
        if np.count_nonzero(bad):
            value, bad = np.broadcast_arrays(value, bad)
            raise node.attr.error(node.attr.message.format(value[bad][0]))
        return value

    return check


def _host(node: Node) -> Function:
    def call(*inputs: Array) -> list[Array]:
        results = node.attr.function(*map(np.asarray, inputs))
        results = results if isinstance(results, tuple | list) else (results,)
        pairs = zip(results, node.attr.types, strict=True)
        return [np.array(x).astype(t.dtype.numpy).reshape(t.shape) for x, t in pairs]

    return call


_MAKERS: dict[str, Callable[[Node], Function]] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    "extent": lambda node: lambda: np.int64(node.attr),
    "empty": lambda node: lambda: np.zeros(node.shape, node.dtype.numpy),
    "view": _view,
    "update": _update,
    "gather": _gather,
    "scatter": _scatter,
    "reduce": _reduce,
    "scan": _scan,
    "contract": _contract,
    "check": _check,
    "host": _host,
    "result": lambda node: lambda results: results[node.attr],
}


def primitive(node: Node) -> Function:
    """A node as a function of its inputs' values."""
    return _MAKERS[node.op](node)


def evaluator(graph: Graph) -> Evaluator:
    """A function from the arrays and numbers that a graph reads to fresh, row-major results.

    It is straight-line Python, since tiny operations spend their time on calls. Its text holds
    nothing but numbered names.
    """
    names = {x: f"operands[{x.attr:d}]" for x in graph.nodes if x.op in ("input", "scalar")}
    scope: dict[str, Any] = {"array": np.array, "asarray": np.asarray}
    lines = ["def evaluate(operands):"]
    for number, node in enumerate(graph.nodes):
        if node not in names:
            names[node], scope[f"f{number}"] = f"v{number}", primitive(node)
            lines.append(f"v{number} = f{number}({', '.join(names[x] for x in node.inputs)})")
    results = []
    for number, node in enumerate(graph.outputs):
        shared = node.op in ("input", "scalar", "view", "const") or node in graph.outputs[:number]
        if node.op == "view" and node.inputs[0].op == "reduce" and len(graph.outputs) == 1:
            shared = node.size != node.inputs[0].size or not is_row_major(*node.attr.view[:2])
        scope[f"t{number}"] = node.dtype.numpy
        order = "order='C'" if shared else "'C'"  # a keyword costs as much as a small operation
        results.append(f"{'array' if shared else 'asarray'}({names[node]}, t{number}, {order})")
    exec("\n    ".join([*lines, f"return [{', '.join(results)}]"]), scope)
    return scope.pop("evaluate")


def operation_evaluator(signature: Signature) -> Evaluator:
    """An operation as a function of its operands."""
    found = signature.memo.get("evaluate")
    if found is None:
        found = signature.memo["evaluate"] = evaluator(signature.graph)
    return found


def check_evaluator(signature: Signature) -> Evaluator:
    """A function of an operation's operands that only raises if they hold bad values."""
    found = signature.memo.get("check")
    if found is None:
        assert signature.checks is not None
        found = signature.memo["check"] = _quickly(signature.checks, evaluator(signature.checks))
    return found


def _quickly(checks: Graph, evaluate: Evaluator) -> Evaluator:
    """Nearly always, the least and the greatest index are enough to tell."""
    check, *others = (node for node in checks.nodes if node.op == "check")
    value, safe = check.inputs[0], check.attr.safe
    index = value.inputs[0] if value.op == "cast" else value
    if others or safe is None or index.op != "input" or not index.size:
        return evaluate

    def extremes_first(operands: Sequence[Any]) -> list[Array]:
        array = operands[index.attr]
        extremes = array.ravel().tolist() if array.size <= 256 else (array.min(), array.max())
        in_range = min(extremes) >= safe.start and max(extremes) < safe.stop
        return [] if in_range else evaluate(operands)

    return extremes_first
