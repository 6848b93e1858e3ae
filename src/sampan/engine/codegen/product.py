"""The one kernel behind matrix products, convolutions and all their gradients.

A task computes a block of C. It packs a block of B into panels as wide as the tile of accumulators,
and runs the tile down the rows of A, which it reads in place: element (m, k) lies at the sum of a
row's offset and a step's offset, each from a small table. A convolution's window view and a
transposed matrix are merely other tables.
"""

from __future__ import annotations

import functools
import itertools

from sampan.engine.codegen.arithmetic import stored_element
from sampan.engine.codegen.kernels import (
    C_BYTES,
    MAX_BLOCK_K,
    MAX_BLOCK_M,
    MAX_BLOCK_N,
    PACKED_BYTES,
    PRODUCT_WORDS,
    ProductKernel,
)
from sampan.engine.codegen.writer import Module, Value, Writer, constant, word

_ROWS_AHEAD = 8
_SLACK = 64  # entries past a table's end, for a last tile or panel that is not full


def write_product(module: Module, kernel: ProductKernel) -> None:
    """Define `kernel`."""
    parameters = {"walk": "ptr", "begin": "i64", "count": "i64", "out": "ptr"}
    with module.function("offsets", False, "void", **parameters) as w:
        _write_offsets(w)
    with module.function("kernel", args="ptr", table="ptr", task="i64", scratch="ptr") as w:
        _Product(w, kernel).write()


def _write_offsets(w: Writer) -> None:
    """out[i] = the byte offset of position begin + i of a walk."""
    walk, begin, count, out = w.parameters
    axes, extent, stride = (w.item(walk, i) for i in range(3))
    done = w.variable(0)
    with w.forever() as again:
        first = w.get(done)
        w.proceed_if(w.compare("slt", first, count), again)
        position, index = w.divmod(w.add(begin, first), extent)
        outer, offset = w.variable(position), w.variable(w.mul(index, stride))
        with w.loop(1, axes) as axis:
            entry = w.offset(walk, axis, 16)
            position, along = w.divmod(w.get(outer), w.item(entry, 1))
            w.set(outer, position)
            w.set(offset, w.add(w.get(offset), w.mul(along, w.item(entry, 2))))
        run, start = w.least(w.sub(count, first), w.sub(extent, index)), w.get(offset)
        with w.loop(0, run) as i:
            w.store(w.add(start, w.mul(i, stride)), w.offset(out, w.add(first, i), 8))
        w.set(done, w.add(first, run))


def _transposed(w: Writer, vectors: list[Value]) -> list[Value]:
    """A square of vectors, mirrored by swapping ever smaller blocks across the diagonal."""
    lanes, vectors = len(vectors), list(vectors)
    block = lanes // 2
    while block:
        low = [lanes + j - block if j & block else j for j in range(lanes)]
        high = [lanes + j if j & block else j + block for j in range(lanes)]
        for i in range(lanes):
            if not i & block:
                a, b = vectors[i], vectors[i + block]
                vectors[i], vectors[i + block] = w.shuffle(a, b, low), w.shuffle(a, b, high)
        block //= 2
    return vectors


class _Product:
    def __init__(self, w: Writer, kernel: ProductKernel) -> None:
        self.w, self.kernel = w, kernel
        self.element, self.size = stored_element(kernel.dtype), kernel.dtype.itemsize
        self.lanes = w.target.vector_bytes // self.size
        self.width = self.lanes * kernel.vectors  # of a panel, in elements
        self.args, self.table, self.task, scratch = w.parameters
        self.word = {name: w.item(self.args, 9 + i) for i, name in enumerate(PRODUCT_WORDS)}
        self.packed, self.c_block = scratch, w.offset(scratch, PACKED_BYTES + 4096)
        at, self.tables = PACKED_BYTES + 4096 + C_BYTES, {}
        lengths = {"m": MAX_BLOCK_M, "k": MAX_BLOCK_K, "n": MAX_BLOCK_N}
        for name in ("a_m", "c_m", "a_k", "b_k", "b_n"):
            self.tables[name] = w.offset(scratch, at)
            at += 8 * (lengths[name[-1]] + _SLACK)
        self.spare_row = w.offset(scratch, at)  # takes the results of rows past the end
        self.a_copy = w.offset(scratch, at + 8 * (MAX_BLOCK_N + _SLACK))

    def _fill(self, name: str, begin: Value, count: Value, out: Value | None = None) -> None:
        walk = self.w.offset(self.args, self.word[name], 8)
        self.w.call("offsets", walk, begin, count, out or self.tables[name])

    def _operand(self, at: int, batch_walk: str, batch: Value) -> Value:
        w, offset = self.w, self.w.reserve("i64")
        self._fill(batch_walk, batch, word(1), offset)
        return w.offset(w.address_in(self.args, self.table, at), w.load(offset, "i64"))

    def _repeat_last(self, name: str, count: Value, extra: int) -> None:
        w, table = self.w, self.tables[name]
        last = w.item(table, w.sub(count, 1))
        with w.loop(count, w.add(count, extra)) as i:
            w.store(last, w.offset(table, i, 8))

    def write(self) -> None:
        w, at = self.w, self.word
        rest, n_block = w.divmod(self.task, w.blocks(at["n"], at["block_n"]))
        rest, m_block = w.divmod(rest, w.blocks(at["m"], at["block_m"]))
        part, batch = w.divmod(rest, at["batches"])
        m0, n0 = w.mul(m_block, at["block_m"]), w.mul(n_block, at["block_n"])
        self.rows = w.least(at["block_m"], w.sub(at["m"], m0))
        self.columns = w.least(at["block_n"], w.sub(at["n"], n0))
        self.a, self.b = self._operand(0, "a_batch", batch), self._operand(3, "b_batch", batch)
        c = w.offset(self._operand(6, "c_batch", batch), part, at["part_bytes"])
        self._fill("a_m", m0, self.rows)
        self._repeat_last("a_m", self.rows, self.kernel.rows)
        self._fill("b_n", n0, self.columns)
        self._repeat_last("b_n", self.columns, self.width)
        self._locate_rows(w.offset(c, n0, self.size), m0)

        k_begin = w.mul(part, at["part_k"])
        k_end = w.least(w.add(k_begin, at["part_k"]), at["k"])
        with w.loop(k_begin, k_end, at["block_k"]) as k0:
            self.depth = w.least(at["block_k"], w.sub(k_end, k0))
            # One spare row keeps the panels from falling into the same cache sets.
            self.panel_bytes = w.mul(w.add(self.depth, 1), self.width * self.size)
            self._fill("a_k", k0, self.depth)
            self._fill("b_k", k0, self.depth)
            self._pack()
            adds = w.compare("ne", k0, k_begin)
            with w.loop(0, self.rows, self.kernel.rows) as m:
                rows = self._rows_of_a(m)
                with w.loop(0, self.columns, self.width) as n:
                    self._store(self._tile(rows, n), m, n, adds)

        with w.when(w.compare("ne", at["epilogue"], 0)):
            row = w.add(w.mul(batch, at["m"]), m0)
            origin = w.mul(w.add(w.mul(row, at["block_n"]), n0), -self.size)
            w.call(
                w.convert("inttoptr", at["epilogue"], "ptr"),
                *(w.offset(self.args, at["epilogue_args"], 8), self.table),
                *(row, w.add(row, self.rows), n0, w.add(n0, self.columns)),
                w.offset(self.c_block, origin),
            )

    def _locate_rows(self, c: Value, m0: Value) -> None:
        """Fill the table of where each row of the block goes: into C, or into scratch memory."""
        w, table = self.w, self.tables["c_m"]
        self._fill("c_m", m0, self.rows)
        in_scratch = w.compare("ne", self.word["c_in_scratch"], 0)
        row_bytes = w.mul(self.word["block_n"], self.size)
        with w.loop(0, self.rows) as i:
            row = w.select(
                in_scratch, w.offset(self.c_block, i, row_bytes), w.offset(c, w.item(table, i))
            )
            w.store(row, w.offset(table, i, 8))
        with w.loop(self.rows, w.add(self.rows, self.kernel.rows)) as i:
            w.store(self.spare_row, w.offset(table, i, 8))

    # Packing

    def _packed_at(self, k: Value, n: Value) -> Value:
        w = self.w
        panel, column = w.divmod(n, self.width)
        start = w.offset(self.packed, panel, self.panel_bytes)
        return w.offset(w.offset(start, k, self.width * self.size), column, self.size)

    def _pack(self) -> None:
        w = self.w
        padded = w.mul(w.blocks(self.columns, self.width), self.width)
        if self.kernel.packing == "n":
            self._pack_rows(padded)
            return
        squares = self.kernel.packing == "k"
        whole = w.binary("and", self.depth, -self.lanes) if squares else word(0)
        with w.loop(0, padded, self.lanes) as n:
            table = w.offset(self.tables["b_n"], n, 8)
            columns = [w.offset(self.b, w.item(table, j)) for j in range(self.lanes)]
            if squares:
                with w.loop(0, whole, self.lanes) as k:
                    step = w.item(self.tables["b_k"], k)
                    square = [w.load(w.offset(x, step), self.element, self.lanes) for x in columns]
                    for j, vector in enumerate(_transposed(w, square)):
                        w.store(vector, self._packed_at(w.add(k, j), n))
            with w.loop(whole, self.depth) as k:
                step = w.item(self.tables["b_k"], k)
                vector = w.assemble([w.load(w.offset(x, step), self.element) for x in columns])
                w.store(vector, self._packed_at(k, n))

    def _pack_rows(self, padded: Value) -> None:
        w = self.w
        first = w.offset(self.b, w.item(self.tables["b_n"], 0))
        whole = w.sub(self.columns, w.binary("urem", self.columns, self.width))
        with w.loop(0, self.depth) as k:
            row = w.offset(first, w.item(self.tables["b_k"], k))
            # Rows lie too far apart for the processor to fetch the next ones by itself.
            later = w.least(w.add(k, _ROWS_AHEAD), w.sub(self.depth, 1))
            ahead = w.offset(first, w.item(self.tables["b_k"], later))
            with w.loop(0, whole, self.width) as n:
                for byte in range(0, self.width * self.size, 64):
                    w.prefetch(w.offset(w.offset(ahead, n, self.size), byte))
                w.store(
                    w.load(w.offset(row, n, self.size), self.element, self.width),
                    self._packed_at(k, n),
                )
            with w.loop(whole, padded, self.lanes) as n:
                # A vector wholly past the end repeats the last column, and is never stored to C.
                start = w.least(n, w.sub(self.columns, 1))
                count = w.least(w.sub(self.columns, start), self.lanes)
                vector = w.load_lanes(
                    w.offset(row, start, self.size), self.element, self.lanes, count
                )
                w.store(vector, self._packed_at(k, n))

    # The tile

    def _vector(self, address: Value, number: int) -> Value:
        return self.w.offset(address, number * self.lanes * self.size)

    def _rows_of_a(self, m: Value) -> list[Value]:
        """Where a tile's rows start, in A or in a copy of them that is made here."""
        w, count = self.w, self.kernel.rows
        table = w.offset(self.tables["a_m"], m, 8)
        offsets = [w.item(table, r) for r in range(count)]
        rows = [w.offset(self.a, offset) for offset in offsets]
        if not self.kernel.copies_a:
            return rows
        adjacent = functools.reduce(
            functools.partial(w.binary, "and"),
            (w.compare("eq", w.sub(b, a), self.size) for a, b in itertools.pairwise(offsets)),
        )
        for is_adjacent in (True, False):
            with w.when(w.compare("eq", adjacent, is_adjacent)), w.loop(0, self.depth) as k:
                step = w.item(self.tables["a_k"], k)
                if is_adjacent:
                    column = w.load(w.offset(rows[0], step), self.element, count)
                    w.prefetch(w.offset(w.offset(rows[0], step), 64))
                else:
                    column = w.assemble([w.load(w.offset(x, step), self.element) for x in rows])
                w.store(column, w.offset(self.a_copy, k, count * self.size))
        return [w.offset(self.a_copy, r * self.size) for r in range(count)]

    def _tile(self, rows: list[Value], n: Value) -> list[list[Value]]:
        w, vectors = self.w, range(self.kernel.vectors)
        zero = constant(0, self.element, self.lanes)
        sums = [[w.variable(zero) for _ in vectors] for _ in rows]
        panel = self._packed_at(word(0), n)
        with w.loop(0, self.depth) as k:
            copied = self.kernel.copies_a
            step = w.mul(k, len(rows) * self.size) if copied else w.item(self.tables["a_k"], k)
            line = w.offset(panel, k, self.width * self.size)
            b = [w.load(self._vector(line, v), self.element, self.lanes) for v in vectors]
            for row, row_sums in zip(rows, sums, strict=True):
                a = w.spread(w.load(w.offset(row, step), self.element), self.lanes)
                for vector, total in zip(b, row_sums, strict=True):
                    w.set(total, w.multiply_add(a, vector, w.get(total)))
        return [[w.get(total) for total in row_sums] for row_sums in sums]

    def _store(self, tile: list[list[Value]], m: Value, n: Value, adds: Value) -> None:
        w, table = self.w, self.w.offset(self.tables["c_m"], m, 8)
        left = w.sub(self.columns, n)
        is_full = w.compare("sge", left, self.width)
        for adding in (True, False):
            with w.when(w.binary("and", is_full, w.compare("eq", adds, adding))):
                for r, vectors in enumerate(tile):
                    row = w.offset(w.item(table, r, "ptr"), n, self.size)
                    for v, x in enumerate(vectors):
                        address = self._vector(row, v)
                        before = w.load(address, self.element, self.lanes) if adding else None
                        w.store(x if before is None else w.add(before, x), address)
        with w.when(w.compare("slt", left, self.width)):
            spilled = w.reserve(f"[{self.kernel.rows * self.width} x {self.element}]")
            for number, x in enumerate(x for vectors in tile for x in vectors):
                w.store(x, self._vector(spilled, number))
            with w.loop(0, self.kernel.rows) as i, w.loop(0, left, self.lanes) as column:
                at = w.offset(spilled, w.add(w.mul(i, self.width), column), self.size)
                address = w.offset(w.item(table, i, "ptr"), w.add(n, column), self.size)
                count = w.least(w.sub(left, column), self.lanes)
                before = w.load_lanes(address, self.element, self.lanes, count)
                x = w.load(at, self.element, self.lanes)
                w.store_lanes(w.select(adds, w.add(before, x), x), address, count)
