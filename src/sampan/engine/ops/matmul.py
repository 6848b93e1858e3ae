"""Matrix products."""

from __future__ import annotations

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import Shape, TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.operation import Value, operation


def _matrix(shape: Shape, transposed: bool) -> tuple[int, int]:
    return (shape[-1], shape[-2]) if transposed else (shape[-2], shape[-1])


def _infer_matmul(x: TensorType, y: TensorType, *, tx: bool, ty: bool) -> TensorType:
    (rows, left), (right, columns) = _matrix(x.shape, tx), _matrix(y.shape, ty)
    if not rules.agree(left, right):
        raise ValueError(
            f"shapes {list(x.shape)} and {list(y.shape)} do not fit, since {left} is not {right}"
        )
    dtype = rules.promoted(x, y)
    rules.require_kind(x.with_dtype(dtype), "uifc", "each operand")
    return tensor_type((*rules.broadcast_shape(x.shape[:-2], y.shape[:-2]), rows, columns), dtype)


def _product(x: Node, y: Node, tx: bool, ty: bool, stack: Shape | None = None) -> Node:
    """x @ y, summed over the leading axes along which `stack` has one element."""
    dtype = x.dtype
    if y.dtype is not dtype:
        dtype = dtypes.common_dtype(dtypes.widened(x.dtype), dtypes.widened(y.dtype))
    lead = max(x.ndim, y.ndim) - 2

    def aligned(z: Node, axes: tuple[int, int, int]) -> Node:
        z = build.reshape(z.cast(dtype), (*(1,) * (lead + 2 - z.ndim), *z.shape, 1))
        return build.permute(z, (*range(lead), *(lead + axis for axis in axes)))

    # The joint axes are the stacked ones, then rows, the summed axis and columns.
    a, b = aligned(x, (1, 0, 2) if tx else (0, 1, 2)), aligned(y, (2, 1, 0) if ty else (2, 0, 1))
    kept = (0,) * lead if stack is None else (1,) * (lead - len(stack)) + stack
    shared = all(n == 1 for n in b.shape[:lead])
    roles = "".join("k" if n == 1 else "m" if shared else "b" for n in kept)
    return build.contract(a, b, roles + "mkn")


@operation(_infer_matmul, widens=False)
def matmul(x: Node, y: Node, *, tx: bool, ty: bool) -> Node:
    """The product of stacks of matrices, either of which may be transposed first."""
    return _product(x, y, tx, ty)


@operation(lambda x, y, like, *, tx, ty: rules.same_type(like), widens=False)
def matmul_like(x: Node, y: Node, like: Node, *, tx: bool, ty: bool) -> Node:
    """A matmul that sums its stack to the shape of `like` as it goes: a weight's gradient."""
    return build.reshape(_product(x, y, tx, ty, like.shape[:-2]), like.shape)


def _by_left(g: Value, y: Value, x_like: Value, tx: bool, ty: bool) -> Value:
    if tx:
        return matmul_like(y, g, x_like, tx=ty, ty=True)
    return matmul_like(g, y, x_like, tx=False, ty=not ty)


def _by_right(g: Value, x: Value, y_like: Value, tx: bool, ty: bool) -> Value:
    if ty:
        return matmul_like(g, x, y_like, tx=True, ty=tx)
    return matmul_like(x, g, y_like, tx=not tx, ty=False)


matmul.derive(x=_by_left, y=_by_right)
matmul_like.derive(
    x=lambda g, y, tx, ty: (
        matmul(y, g, tx=ty, ty=True) if tx else matmul(g, y, tx=False, ty=not ty)
    ),
    y=lambda g, x, tx, ty: (
        matmul(g, x, tx=True, ty=tx) if ty else matmul(x, g, tx=not tx, ty=False)
    ),
)


def _infer_linear(x: TensorType, w: TensorType, bias: TensorType) -> TensorType:
    product = _infer_matmul(x, w, tx=False, ty=False)
    rules.require_broadcast(bias.shape, product.shape, "a bias")
    return product.with_dtype(rules.promoted(product, bias))


@operation(_infer_linear, widens=False)
def linear(x: Node, w: Node, bias: Node) -> Node:
    product = _product(x, w, False, False)
    dtype = dtypes.common_dtype(product.dtype, dtypes.widened(bias.dtype))
    return product.cast(dtype) + bias.cast(dtype)


linear.derive(
    x=lambda g, w, x_like: _by_left(g, w, x_like, False, False),
    w=lambda g, x, w_like: _by_right(g, x, w_like, False, False),
    bias=lambda g: g,
)
