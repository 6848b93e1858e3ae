"""Tensors in COO and CSR format, and functions of them."""

from sampan.lazy import lazy_names as _lazy_names
from sampan.sparse.binary import add, divide, mask_as, masked_matmul, matmul, multiply, mv, subtract
from sampan.sparse.creation import sparse_coo_tensor, sparse_csr_tensor
from sampan.sparse.multiary import addmm, pca_lowrank
from sampan.sparse.tensor import coalesce, is_same_shape
from sampan.sparse.unary import (
    abs,
    asin,
    asinh,
    atan,
    atanh,
    cast,
    deg2rad,
    expm1,
    isnan,
    log1p,
    neg,
    pow,
    rad2deg,
    reshape,
    sin,
    sinh,
    slice,
    sqrt,
    square,
    sum,
    tan,
    tanh,
    transpose,
)

__all__ = [
    "abs", "add", "addmm", "asin", "asinh", "atan", "atanh", "cast", "coalesce", "deg2rad",
    "divide", "expm1", "is_same_shape", "isnan", "log1p", "mask_as", "masked_matmul", "matmul",
    "multiply", "mv", "neg", "pca_lowrank", "pow", "rad2deg", "reshape", "sin", "sinh", "slice",
    "sparse_coo_tensor", "sparse_csr_tensor", "sqrt", "square", "subtract", "sum", "tan", "tanh",
    "transpose",
]  # fmt: skip

__getattr__, __dir__ = _lazy_names(__name__, {})
