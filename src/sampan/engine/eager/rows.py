"""Row-sparse gradients: some rows of a table, and which ones they are.

No shape here depends on the ids' values, so all of it works in programs and under capture.
"""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor, host_array, on_storage
from sampan.engine.ir.types import TensorType
from sampan.engine.ops import indexing
from sampan.engine.ops.creation import zeros_like
from sampan.engine.ops.elementwise import add, divide, multiply, subtract
from sampan.engine.ops.movement import concat, reshape


def _take(x: Tensor, ids: Tensor) -> Tensor:
    return indexing.take(x, ids, axis=0, bounds=indexing.CHECKED_ROWS)


def _put(x: Tensor, ids: Tensor, values: Tensor, combine: str) -> Tensor:
    return indexing.put(x, ids, values, axis=0, combine=combine, bounds=indexing.CHECKED_ROWS)


def _dense(x: Any) -> Any:
    return x.to_dense() if type(x) is RowGradient else x


def _is_number(x: Any) -> bool:
    return x._type.size == 1 and x.ndim < 2 if isinstance(x, Tensor) else isinstance(x, int | float)


class RowGradient(Tensor):
    """The gradient of a table. As a tensor it is, as in Paddle, one row for each of `ids`.

    Rows with the same id add up. After `merged`, the last of them holds their sum, and `winners`
    gives that one's position for each.
    """

    def __init__(
        self,
        values: Tensor,
        ids: Tensor,
        table: TensorType,
        padding: int | None,
        winners: Tensor | None = None,
    ) -> None:
        self._storage, self._type, self._view = values._storage, values._type, values._view
        self._node, self._index = values._node, values._index
        self.stop_gradient = values.stop_gradient
        self.ids, self.table, self.padding, self.winners = ids, table, padding, winners

    def with_values(self, values: Tensor) -> RowGradient:
        """The same rows of the same table, with other values."""
        return RowGradient(values, self.ids, self.table, self.padding, self.winners)

    def merged(self) -> RowGradient:
        """The same gradient, with each id's sum in one of its rows and zeros in the others."""
        if self.winners is not None:
            return self
        winners = indexing.last_position(self.ids, self.table)
        values = _put(zeros_like(self._type), winners, self, "add")
        return RowGradient(values, self.ids, self.table, self.padding, winners)

    def totals(self) -> Tensor:
        """For each of `ids`, the whole gradient of its row."""
        merged = self.merged()
        assert merged.winners is not None
        return _take(merged, merged.winners)

    def rows_of(self, table: Tensor) -> Tensor:
        """The rows that `ids` name, of any tensor of the table's height."""
        return _take(table, self.ids)

    def replaced_in(self, table: Tensor, rows: Tensor) -> Tensor:
        """`table` with new `rows_of` it, which agree where ids do. The padding row stays."""
        if self.padding is None:
            return _put(table, self.ids, rows, "set")
        return indexing.with_rows(table, self.ids, rows, padding=self.padding)

    def to_dense(self) -> Tensor:
        """The gradient in the table's shape."""
        zeros = zeros_like(self.table.with_dtype(self.dtype))
        if self.winners is None:
            return _put(zeros, self.ids, self, "add")
        return self.replaced_in(zeros, self.totals())

    def is_selected_rows(self) -> bool:
        """True."""
        return True

    def is_dense(self) -> bool:
        """False."""
        return False

    def rows(self) -> list[int]:
        """The id of each row, repeats included."""
        return host_array(self.ids).tolist()

    def detach(self) -> RowGradient:
        """The gradient on the same memory, outside the autograd graph."""
        return self.with_values(on_storage(self._storage, self._type, self._view))

    def __add__(self, other: Any) -> Tensor:
        if type(other) is not RowGradient or other.table.shape != self.table.shape:
            return add(self.to_dense(), _dense(other))
        padding = self.padding if self.padding == other.padding else None
        ids = concat(self.ids, other.ids, axis=0)
        return RowGradient(concat(self, other, axis=0), ids, self.table, padding)

    def __mul__(self, other: Any) -> Tensor:
        if _is_number(other):
            return self.with_values(multiply(self, other))
        return multiply(self.to_dense(), _dense(other))

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Tensor:
        if _is_number(other):
            return self.with_values(divide(self, other))
        return divide(self.to_dense(), _dense(other))

    def __sub__(self, other: Any) -> Tensor:
        return subtract(self.to_dense(), _dense(other))

    def __rsub__(self, other: Any) -> Tensor:
        return subtract(other, self.to_dense())


def _row_gradient(g: Tensor, ids: Tensor, table_like: TensorType, padding: int | None) -> Tensor:
    values = reshape(indexing.without_padding(g, ids, padding), shape=(-1, table_like.shape[1]))
    ids = reshape(ids, shape=(-1,))
    ids = indexing.checked_index(ids, table_like, axis=0, bounds=indexing.ROWS)
    return RowGradient(values, ids, table_like, padding)


indexing.sparse_embedding.derive(table=_row_gradient)
