"""The one kernel behind matrix products, convolutions and all their gradients.

A task computes a block of C. It packs a block of B into panels as wide as the tile of accumulators,
and runs the tile down the rows of A, which it reads in place: element (m, k) lies at the sum of a
row's offset and a step's offset, each from a small table. A convolution's window view and a
transposed matrix are merely other tables. Where B serves many products, one launch of the same
kernel packs all of it, and theirs only multiply.
"""

from __future__ import annotations

from sampan.engine.codegen.arithmetic import stored_element
from sampan.engine.codegen.kernels import (
    C_BYTES,
    MAX_BLOCK_K,
    MAX_BLOCK_M,
    MAX_BLOCK_N,
    MULTIPLIES,
    PACKED_BYTES,
    PACKS,
    PACKS_AND_MULTIPLIES,
    PRODUCT_WORDS,
    ProductKernel,
)
from sampan.engine.codegen.packing import STRIP_TILES, Units, copy_rows, pack_columns
from sampan.engine.codegen.writer import Module, Value, Writer, constant, word
from sampan.engine.ir import dtypes

_SLACK = 64  # entries past a table's end, for a last tile or panel that is not full
_SMALL_TILE = 12  # accumulators; with no more, counting the steps is a large part of each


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


class _Product:
    def __init__(self, w: Writer, kernel: ProductKernel) -> None:
        self.w, self.kernel = w, kernel
        wide = dtypes.widened(kernel.dtype)
        self.element, self.size = stored_element(wide), wide.itemsize
        self.lanes = min(w.target.vector_bytes // self.size, kernel.most_lanes)
        self.width = self.lanes * kernel.vectors  # of a panel, in elements
        self.args, self.table, self.task, scratch = w.parameters
        self.word = {name: w.item(self.args, 9 + i) for i, name in enumerate(PRODUCT_WORDS)}
        self.b_block, self.c_block = scratch, w.offset(scratch, PACKED_BYTES + 4096)
        at, self.tables = PACKED_BYTES + 4096 + C_BYTES, {}
        lengths = {"m": MAX_BLOCK_M, "k": 2 * MAX_BLOCK_K, "n": MAX_BLOCK_N}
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
        a, b = self._operand(0, "a_batch", batch), self._operand(3, "b_batch", batch)
        c = w.offset(self._operand(6, "c_batch", batch), part, at["part_bytes"])
        self._fill("a_m", m0, self.rows)
        self._repeat_last("a_m", self.rows, STRIP_TILES * self.kernel.rows)
        self._fill("b_n", n0, self.columns)
        self._repeat_last("b_n", self.columns, self.lanes)
        self._locate_rows(w.offset(c, n0, self.size), m0)

        only_packs = w.compare("eq", at["stage"], PACKS)
        k_begin = w.mul(part, at["part_k"])
        k_end = w.least(w.add(k_begin, at["part_k"]), at["k"])
        with w.loop(k_begin, k_end, at["block_k"]) as k0:
            depth = w.least(at["block_k"], w.sub(k_end, k0))
            self._fill("a_k", k0, depth)
            self.a = Units(w, self.kernel, a, self.tables["a_m"], self.tables["a_k"], depth)
            self.b = Units(w, self.kernel, b, self.tables["b_n"], self.tables["b_k"], depth)
            self._locate_panels(w.select(only_packs, c, b), k0, n0)
            with w.when(w.compare("ne", at["stage"], MULTIPLIES)):
                self._fill("b_k", k0, depth)
                pack_columns(self.b, self.columns, self._packed_at)
            with w.loop(0, w.select(only_packs, 0, self.rows), self.kernel.rows) as m:
                self._row_of_tiles(m, w.compare("ne", k0, k_begin))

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

    def _locate_panels(self, whole: Value, k0: Value, n0: Value) -> None:
        """Find the packed block: in scratch memory, or within the `whole` of a packed B."""
        w, row_bytes, apart = self.w, self.width * self.size, self.word["panel_bytes"]
        own = w.compare("eq", self.word["stage"], PACKS_AND_MULTIPLIES)
        panel = w.offset(whole, w.binary("udiv", n0, self.width), apart)
        within = w.offset(panel, w.binary("udiv", k0, self.b.span), row_bytes)
        self.packed = w.select(own, self.b_block, within)
        # One spare row keeps the panels from falling into the same cache sets.
        self.panel_bytes = w.select(own, w.mul(w.add(self.b.count, 1), row_bytes), apart)

    def _packed_at(self, k: Value, n: Value) -> Value:
        w = self.w
        panel, column = w.divmod(n, self.width)
        start = w.offset(self.packed, panel, self.panel_bytes)
        return w.offset(w.offset(start, k, self.width * self.size), column, self.size)

    # The tile

    def _vector(self, address: Value, number: int) -> Value:
        return self.w.offset(address, number * self.lanes * self.size)

    def _row_of_tiles(self, m: Value, adds: Value) -> None:
        w, height, vectors = self.w, self.kernel.rows, self.kernel.vectors
        if self.kernel.copying:
            rows, stride = copy_rows(self.a, m, self.rows, self.a_copy)
        else:
            rows, stride = [self.a.line(w.add(m, r)) for r in range(height)], 0
        # At the block's edges, a tile that is narrower, or else shorter, does less work in vain.
        needed = w.least(w.binary("and", w.add(w.sub(self.rows, m), 1), -2), height)
        shapes = [(height, v) for v in range(1, vectors + 1)]
        shapes += [(r, vectors) for r in range(2, height, 2) if vectors > 1]
        edge = w.reserve(f"[{height * self.width} x {self.element}]")
        with w.loop(0, self.columns, self.width) as n:
            left = w.least(w.sub(self.columns, n), self.width)
            across = w.blocks(left, self.lanes)
            shortens = w.compare("eq", across, vectors if vectors > 1 else 0)
            down = w.select(shortens, needed, height)
            is_full = w.binary(
                "and", w.compare("eq", left, self.width), w.compare("eq", down, height)
            )
            for r, v in shapes:
                with w.when(w.binary("and", w.compare("eq", down, r), w.compare("eq", across, v))):
                    tile = self._tile(rows[:r], stride, v, n)
                    if (r, v) == (height, vectors):
                        self._store(tile, m, n, adds, is_full)
                    with w.when(w.compare("eq", is_full, False)):
                        for i, j in ((i, j) for i in range(r) for j in range(v)):
                            w.store(tile[i][j], self._vector(edge, i * vectors + j))
            self._store_edge(edge, m, n, w.select(is_full, 0, down), left, adds)

    def _tile(self, rows: list[Value], stride: int, vectors: int, n: Value) -> list[list[Value]]:
        w, zero = self.w, constant(0, self.element, self.lanes)
        sums = [[w.variable(zero) for _ in range(vectors)] for _ in rows]
        panel = self._packed_at(word(0), n)

        def multiply(k: Value) -> None:
            step = w.mul(k, stride) if stride else self.a.step(k)
            line = w.offset(panel, k, self.width * self.size)
            b = [w.load(self._vector(line, v), self.element, self.lanes) for v in range(vectors)]
            for row, row_sums in zip(rows, sums, strict=True):
                a = w.spread(w.load(w.offset(row, step), self.element), self.lanes)
                for vector, total in zip(b, row_sums, strict=True):
                    w.set(total, self._accumulated(a, vector, w.get(total)))

        done, is_main = word(0), (len(rows), vectors) == (self.kernel.rows, self.kernel.vectors)
        if is_main and len(rows) * vectors <= _SMALL_TILE:
            done = w.binary("and", self.a.count, -4)
            with w.loop(0, done, 4) as k:
                for i in range(4):
                    multiply(w.add(k, i))
        with w.loop(done, self.a.count) as k:
            multiply(k)
        return [[w.get(total) for total in row_sums] for row_sums in sums]

    def _accumulated(self, a: Value, b: Value, total: Value) -> Value:
        w = self.w
        if not self.kernel.pairs:
            return w.multiply_add(a, b, total)
        name = f"llvm.x86.avx512bf16.dpbf16ps.{32 * self.lanes}"
        pairs = (w.reinterpret(x, "bfloat") for x in (a, b))
        return w.call(name, total, *pairs, element=self.element, lanes=self.lanes)

    def _row_of_c(self, m: Value, r: Value, n: Value) -> Value:
        return self.w.offset(self.w.item(self.tables["c_m"], self.w.add(m, r), "ptr"), n, self.size)

    def _store(self, tile: list[list[Value]], m: Value, n: Value, adds: Value, full: Value) -> None:
        w = self.w
        for adding in (True, False):
            with w.when(w.binary("and", full, w.compare("eq", adds, adding))):
                for r, vectors in enumerate(tile):
                    row = self._row_of_c(m, word(r), n)
                    for v, x in enumerate(vectors):
                        address = self._vector(row, v)
                        before = w.load(address, self.element, self.lanes) if adding else None
                        w.store(x if before is None else w.add(before, x), address)

    def _store_edge(
        self, edge: Value, m: Value, n: Value, rows: Value, columns: Value, adds: Value
    ) -> None:
        w = self.w
        with w.loop(0, rows) as r, w.loop(0, columns, self.lanes) as column:
            at = w.offset(edge, w.add(w.mul(r, self.width), column), self.size)
            address = self._row_of_c(m, r, w.add(n, column))
            count = w.least(w.sub(columns, column), self.lanes)
            total = w.variable(w.load(at, self.element, self.lanes))
            with w.when(adds):
                before = w.load_lanes(address, self.element, self.lanes, count)
                w.set(total, w.add(before, w.get(total)))
            w.store_lanes(w.get(total), address, count)
