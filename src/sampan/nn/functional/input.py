"""From integers to vectors."""

from __future__ import annotations

from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops import creation, elementwise, indexing, movement, reduction
from sampan.tensor import linalg
from sampan.tensor.arguments import IntLike, as_int
from sampan.tensor.manipulation import known_extent
from sampan.tensor.misuse import clarified
from sampan.tensor.variants import aliased

__all__ = ["embedding", "embedding_renorm_", "one_hot"]

_CLASSES = indexing.Bounds("one_hot", ValueError, wraps=False)


@aliased
def one_hot(x: Tensor, num_classes: IntLike = -1, name: str | None = None) -> Tensor:
    """float32 rows with a one where `x` says; with -1 classes, as many as its largest needs."""
    count = as_int(num_classes, "one_hot: num_classes")
    if count == -1:
        count = as_int(reduction.max_(x, axes=None, keepdim=False), "one_hot: a class") + 1
    if count < 1:
        raise ValueError(f"one_hot: num_classes must be positive, but got {count}")
    row = tensor_type((count,), dtypes.float32)
    labels = movement.unsqueeze(indexing.checked_index(x, row, axis=0, bounds=_CLASSES), axes=(-1,))
    return elementwise.cast(labels == creation.coordinates(row, axis=0), dtype=dtypes.float32)


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    """`padding_idx` counted from the front of a table."""
    if padding_idx is None:
        return None
    if not -rows <= padding_idx < rows:
        raise ValueError(f"embedding: padding_idx {padding_idx} is outside [{-rows}, {rows})")
    return int(padding_idx) % rows


@clarified
def embedding_renorm_(x: Tensor, weight: Tensor, max_norm: float, norm_type: float = 2.0) -> Tensor:
    """Shrink, in place, those rows of `weight` that `x` names and whose norm exceeds `max_norm`."""
    table = detached(weight)
    rows = indexing.embedding(x, table, padding=None)
    norms = linalg.vector_norm(rows, norm_type, -1, keepdim=True)
    rows = elementwise.where(norms > max_norm, rows * (max_norm / norms), rows)
    overwrite(weight, indexing.put(table, x, rows, axis=0, combine="set", bounds=indexing.ROWS))
    return weight


@aliased
def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rows of `weight` that `x` names. Row `padding_idx` reads as zeros and is not trained."""
    if max_norm:
        embedding_renorm_(x, weight, max_norm, norm_type)
    padding = None if padding_idx is None else padding_row(padding_idx, known_extent(weight, 0))
    rows = (indexing.sparse_embedding if sparse else indexing.embedding)(x, weight, padding=padding)
    if not scale_grad_by_freq:
        return rows
    zeros = creation.zeros_like(
        tensor_type((known_extent(weight, 0), 1), dtypes.widened(weight.dtype))
    )
    uses = indexing.put(zeros, x, 1, axis=0, combine="add", bounds=indexing.ROWS)
    share = elementwise.cast(1 / indexing.embedding(x, uses, padding=None), dtype=weight.dtype)
    return detached(rows) + (rows - detached(rows)) * share  # the value stays, the slope shrinks
