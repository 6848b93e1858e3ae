"""The sparse tensor, and the methods by which any tensor converts to or tells of the formats.

Both formats keep a dense tensor of values and the coordinates of each; a CSR tensor's are in the
order of its rows, and its `crows` follow from them. Every function is a composition of dense ones
on those two, so gradients, devices and static programs need nothing of their own.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any, NoReturn

from sampan import tensor as T
from sampan.engine.eager.tensor import Size, Tensor
from sampan.engine.ops import movement
from sampan.geometric.math import reduce_rows, rows_at
from sampan.sparse._positions import coordinates_of, counting, keys_of, merged
from sampan.tensor.postponing import known


def _of_values(name: str) -> Any:
    """An attribute that a sparse tensor shares with its values."""
    return property(
        lambda self: getattr(self._values, name), lambda self, x: setattr(self._values, name, x)
    )


def _on_values(name: str) -> Any:
    """A method that keeps the coordinates, and gives the values that the dense one gives."""
    return lambda self, *args, **kwargs: self._with(getattr(self._values, name)(*args, **kwargs))


def _operator(name: str) -> Any:
    def method(self: SparseTensor, other: Any) -> Tensor:
        from sampan.sparse import binary

        return getattr(binary, name)(self, other)

    return method


class SparseTensor(Tensor):
    """A tensor in COO or CSR format. Values that share their coordinates add up."""

    def __init__(
        self,
        indices: Tensor,
        values: Tensor,
        shape: Sequence[int],
        is_csr: bool = False,
        coalesced: bool = False,
    ) -> None:
        self._indices, self._values, self._shape = indices, values, tuple(shape)
        self._is_csr, self._coalesced = is_csr, coalesced

    @property
    def _type(self) -> NoReturn:  # type: ignore[override]
        # Every dense function starts here, so none can take the values for the whole.
        raise NotImplementedError(
            "this function does not take a sparse tensor; use paddle.sparse, or to_dense() first"
        )

    _storage = _type

    @property
    def shape(self) -> Size:
        return Size(self._shape)

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    def dim(self) -> int:
        return len(self._shape)

    def __len__(self) -> int:
        return self._shape[0]

    def is_sparse(self) -> bool:
        return True

    def is_dense(self) -> bool:
        return False

    def is_sparse_coo(self) -> bool:
        return not self._is_csr

    def is_sparse_csr(self) -> bool:
        return self._is_csr

    dtype, place, stop_gradient = map(_of_values, ("dtype", "place", "stop_gradient"))
    is_leaf, grad_fn, retain_grads = map(_of_values, ("is_leaf", "grad_fn", "retain_grads"))
    clear_gradient = clear_grad = _of_values("clear_gradient")
    detach, clone, astype, __neg__ = map(_on_values, ("detach", "clone", "astype", "__neg__"))
    __add__, __sub__, __matmul__ = map(_operator, ("add", "subtract", "matmul"))
    __mul__, __truediv__ = map(_operator, ("multiply", "divide"))
    __rmul__ = __mul__

    def to(self, *args: Any, **kwargs: Any) -> Tensor:
        values = self._values.to(*args, **kwargs)
        return self._with(values, self._indices.to(device=values.place))

    @property
    def grad(self) -> Tensor | None:
        """The gradient of the stored values, as a sparse tensor."""
        grad = self._values.grad
        return None if grad is None else self._with(grad)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._indices, self._values, self._shape, self._is_csr, self._coalesced)

    def __copy__(self) -> Tensor:
        return self._with(copy.copy(self._values))

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self._with(copy.deepcopy(self._values, memo))

    def __format__(self, format_spec: str) -> str:
        return object.__format__(self, format_spec)

    def __repr__(self) -> str:
        names = ("crows", "cols", "values") if self._is_csr else ("indices", "values")
        lines = [
            f"Tensor(shape={list(self._shape)}, dtype={self.dtype}, place={self.place}, "
            f"stop_gradient={self.stop_gradient}"
        ]
        for name in names:
            numbers = repr(getattr(self, name)()).partition("\n")[2].strip().removesuffix(")")
            lines.append(f"{name}=" + numbers.replace("\n ", "\n " + " " * len(f"{name}=")))
        return ", \n       ".join(lines) + ")"

    # For the functions of this package

    @property
    def _extents(self) -> tuple[int, ...]:
        """Those of the sparse axes, which come first."""
        return self._shape[: self._indices.shape[0]]

    def _keys(self, axes: Sequence[int] | None = None) -> Tensor:
        """Each value's row-major position among all of the sparse axes, or some."""
        if axes is None:
            return keys_of(self._indices, self._extents)
        if not axes:
            return T.zeros_like(self._indices[0], "int64")
        return keys_of(self._indices[list(axes)], [self._shape[axis] for axis in axes])

    def _with(self, values: Tensor, indices: Tensor | None = None) -> SparseTensor:
        """The same places, with other values."""
        indices = self._indices if indices is None else indices
        shape = (*self._extents, *values.shape[1:])
        return SparseTensor(indices, values, shape, self._is_csr, self._coalesced)

    def _sampled(self, x: Tensor) -> Tensor:
        """What a tensor of the same shape has at the places of these values."""
        if x.shape != self.shape:
            raise ValueError(f"the shapes {list(x.shape)} and {list(self.shape)} must be equal")
        if isinstance(x, SparseTensor) and x._indices is self._indices:
            return x._values
        return rows_at("mask_as", to_dense(x).flatten(0, len(self._extents) - 1), self._keys())


def from_keys(keys: Tensor, values: Tensor, extents: Sequence[int], dtype: Any) -> SparseTensor:
    """A COO tensor from distinct keys in order, with indices of `dtype`."""
    indices = coordinates_of(keys, extents).astype(dtype)
    return SparseTensor(indices, values, (*extents, *values.shape[1:]), coalesced=True)


def sparse_only(caller: str, x: Tensor, is_csr: bool | None = None) -> SparseTensor:
    """`x`, which must be sparse, and in one format if `is_csr` says which."""
    if not isinstance(x, SparseTensor) or is_csr not in (None, x._is_csr):
        wanted = {None: "sparse", True: "sparse CSR", False: "sparse COO"}[is_csr]
        raise NotImplementedError(f"{caller} takes only a {wanted} tensor")
    return x


def as_coo(x: SparseTensor) -> SparseTensor:
    """The same values and coordinates, in COO format."""
    return SparseTensor(x._indices, x._values, x._shape, False, x._coalesced)


def in_format_of(model: SparseTensor, x: SparseTensor) -> SparseTensor:
    """A COO result, converted if the tensor that it came from is in CSR format."""
    return to_sparse_csr(x) if model._is_csr else x


def without_dense_axes(x: SparseTensor) -> SparseTensor:
    """The same tensor, with coordinates for each number."""
    width = math.prod(x._values.shape[1:])
    if x._values.ndim == 1:
        return x
    keys = (x._keys().unsqueeze(1) * width + counting(width)).flatten()
    indices = coordinates_of(keys, x._shape).astype(x._indices.dtype)
    return SparseTensor(indices, x._values.flatten(), x._shape, False, x._coalesced)


def coalesced(x: SparseTensor) -> SparseTensor:
    """The same tensor in the same format, with one value for each place, in row-major order."""
    if x._coalesced:
        return x
    result = from_keys(*merged(x._keys(), x._values), x._extents, x._indices.dtype)
    result._is_csr = x._is_csr
    return result


# Methods of every tensor


def to_dense(x: Tensor) -> Tensor:
    """The tensor with all of its elements."""
    if not isinstance(x, SparseTensor):
        return x
    rows = reduce_rows("to_dense", x._values, x._keys(), math.prod(x._extents))
    return movement.reshape(rows, shape=x._shape)


def to_sparse_coo(x: Tensor, sparse_dim: int) -> SparseTensor:
    """The slices along the first `sparse_dim` axes that are not all zeros, or are stored."""
    if isinstance(x, SparseTensor):
        return as_coo(x) if x._is_csr else x
    if not 0 < sparse_dim <= x.ndim:
        raise ValueError(f"to_sparse_coo: sparse_dim must be in [1, {x.ndim}], not {sparse_dim}")
    rows = x.flatten(0, sparse_dim - 1)
    stored = rows != 0 if rows.ndim == 1 else (rows != 0).any(list(range(1, rows.ndim)))
    keys = stored.nonzero().flatten()
    return from_keys(
        keys, rows_at("to_sparse_coo", rows, keys), known(x.shape)[:sparse_dim], "int64"
    )


def to_sparse_csr(x: Tensor) -> SparseTensor:
    """A matrix, or a batch of them, with its rows compressed."""
    if x.ndim not in (2, 3):
        raise ValueError(f"the CSR format holds 2 or 3 dimensions, not the shape {list(x.shape)}")
    if isinstance(x, SparseTensor) and x._is_csr:
        return x
    coo = coalesced(without_dense_axes(to_sparse_coo(x, x.ndim)))
    return SparseTensor(coo._indices, coo._values, coo._shape, True, True)


def coalesce(x: Tensor, name: str | None = None) -> Tensor:
    """A COO tensor with one value for each place, in row-major order."""
    result = coalesced(sparse_only("coalesce", x, False))
    return result.clone() if result is x else result


def is_coalesced(x: Tensor) -> bool:
    """Whether a COO tensor is known to be as `coalesce` leaves it."""
    return sparse_only("is_coalesced", x, False)._coalesced


def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors of any formats have one shape."""
    return x.shape == y.shape


def values(x: Tensor) -> Tensor:
    """The stored values, on the same memory."""
    return sparse_only("values", x)._values[...]


def indices(x: Tensor) -> Tensor:
    """A COO tensor's coordinates: a row for each sparse axis, and a column for each value."""
    return sparse_only("indices", x, False)._indices.clone()


def crows(x: Tensor) -> Tensor:
    """For each matrix of a CSR tensor, where each row's values start, and where the last end."""
    x = sparse_only("crows", x, True)
    matrices, height = math.prod(x._shape[:-2]), x._shape[-2]
    rows = counting(matrices).unsqueeze(1) * height + counting(height + 1)
    starts = T.searchsorted(x._keys(range(x.ndim - 1)), rows)
    return (starts - starts[:, :1]).flatten().astype(x._indices.dtype)


def cols(x: Tensor) -> Tensor:
    """The column of each of a CSR tensor's values."""
    return sparse_only("cols", x, True)._indices[-1].clone()


def nnz(x: Tensor) -> int:
    """How many values are stored."""
    return known(sparse_only("nnz", x)._values.shape[:1])[0]


def sparse_dim(x: Tensor) -> int:
    """How many axes have coordinates, apart from a CSR tensor's batch."""
    if not isinstance(x, SparseTensor):
        return 0
    return 2 if x._is_csr else len(x._extents)


def dense_dim(x: Tensor) -> int:
    """How many axes each stored value has."""
    return x._values.ndim - 1 if isinstance(x, SparseTensor) else x.ndim
