"""Copying a block of a product's operand into the form in which the tile reads it.

The tile takes one *unit* of each operand at a step. That is an element, widened if it has half
precision, or with dot-product instructions two bfloat16 elements that follow each other along k.
An operand's rows (of A) and columns (of B) are both called *lines* here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from sampan.engine.codegen.arithmetic import cast, stored_element
from sampan.engine.codegen.kernels import ProductKernel
from sampan.engine.codegen.writer import Value, Writer, word
from sampan.engine.ir import dtypes

STRIP_TILES = 8  # of A that are copied together, so that most of each cache line is used

_ROWS_AHEAD = 8  # of B; a strip of A is narrower, and so looks twice as far


class Units:
    """Reads one block of an operand. `lines` and `steps` are tables of offsets from `start`."""

    def __init__(
        self,
        w: Writer,
        kernel: ProductKernel,
        start: Value,
        lines: Value,
        steps: Value,
        depth: Value,
    ) -> None:
        self.w, self.kernel, self.start, self.lines, self.steps = w, kernel, start, lines, steps
        self.stored, self.stored_size = stored_element(kernel.dtype), kernel.dtype.itemsize
        self.wide = dtypes.widened(kernel.dtype)
        self.element, self.size = stored_element(self.wide), self.wide.itemsize
        self.lanes = min(w.target.vector_bytes // self.size, kernel.most_lanes)
        self.span = 1 + kernel.pairs  # elements in a unit
        self.depth, self.count = depth, w.blocks(depth, self.span)  # in elements, and in units

    def line(self, number: Value) -> Value:
        """Where a line starts."""
        return self.w.offset(self.start, self.w.item(self.lines, number))

    def step(self, k: Value) -> Value:
        """How far along each line unit `k` lies."""
        return self.w.item(self.steps, self.w.mul(k, self.span))

    def across(self, k: Value, load: Callable[[Value], Value]) -> Value:
        """Unit `k` of several lines, whose elements at one offset `load` gives."""
        w, first = self.w, load(self.step(k))
        if not self.kernel.pairs:
            return cast(w, first, self.kernel.dtype, self.wide)
        following = w.add(w.mul(k, 2), 1)
        second = load(w.item(self.steps, w.least(following, w.sub(self.depth, 1))))
        second = w.select(w.compare("slt", following, self.depth), second, 0)
        picks = [lane + half for lane in range(first.lanes) for half in (0, first.lanes)]
        return w.reinterpret(w.shuffle(first, second, picks), self.element)

    def adjacent(self, k: Value, first: Value, count: int) -> Value:
        """Unit `k` of lines that follow `first` element by element."""
        return self.across(k, lambda at: self.w.load(self.w.offset(first, at), self.stored, count))

    def steps_ahead(self, k: Value, distance: int) -> list[Value]:
        """The offsets of a later unit's elements, too far for the processor to fetch by itself."""
        w = self.w
        later, last = w.add(w.mul(k, self.span), distance), w.sub(self.depth, 1)
        return [w.item(self.steps, w.least(w.add(later, i), last)) for i in range(self.span)]

    def gathered(self, k: Value, lines: Sequence[Value]) -> Value:
        """Unit `k` of lines that may lie anywhere."""
        w = self.w
        return self.across(
            k, lambda at: w.assemble([w.load(w.offset(x, at), self.stored) for x in lines])
        )

    def in_vectors(
        self, whole: Callable[[Value], None] | None, single: Callable[[Value], None]
    ) -> None:
        """Go through the units: a vector of them from `k` on where `along` can read one."""
        w, last = self.w, self.lanes * self.span - 1
        done = w.variable(0)
        with w.forever() as again:
            k = w.get(done)
            w.proceed_if(w.compare("slt", k, self.count), again)
            fits = Value("false", "i1")
            if whole is not None:
                end = w.add(w.mul(k, self.span), last)
                reach = w.sub(w.item(self.steps, end), self.step(k))
                fits = w.compare("eq", reach, last * self.stored_size)
                fits = w.select(w.compare("slt", end, self.depth), fits, False)
                with w.when(fits):
                    whole(k)
            with w.when(w.compare("eq", fits, False)):
                single(k)
            w.set(done, w.add(k, w.select(fits, self.lanes, 1)))

    def along(self, k: Value, line: Value) -> Value:
        """A vector of one line's units from `k` on, whose elements must be adjacent."""
        w, address = self.w, self.w.offset(line, self.step(k))
        if self.kernel.pairs:
            return w.load(address, self.element, self.lanes)
        return cast(w, w.load(address, self.stored, self.lanes), self.kernel.dtype, self.wide)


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


def pack_columns(b: Units, columns: Value, place: Callable[[Value, Value], Value]) -> None:
    """Store B's units where `place(k, n)` says, with the last vector filled up."""
    w = b.w
    if b.kernel.packing == "n":
        _pack_adjacent(b, columns, place)
        return
    with w.loop(0, columns, b.lanes) as n:
        lines = [b.line(w.add(n, j)) for j in range(b.lanes)]

        def square(k: Value) -> None:
            for j, vector in enumerate(_transposed(w, [b.along(k, x) for x in lines])):
                w.store(vector, place(w.add(k, j), n))

        b.in_vectors(
            square if b.kernel.packing == "k" else None,
            lambda k: w.store(b.gathered(k, lines), place(k, n)),
        )


def _pack_adjacent(b: Units, columns: Value, place: Callable[[Value, Value], Value]) -> None:
    w, width, first = b.w, b.lanes * b.kernel.vectors, b.line(word(0))
    whole = w.sub(columns, w.binary("urem", columns, width))
    with w.loop(0, b.count) as k:
        ahead = b.steps_ahead(k, _ROWS_AHEAD)
        with w.loop(0, whole, width) as n:
            start = w.offset(first, n, b.stored_size)
            for step in ahead:
                for byte in range(0, width * b.stored_size, 64):
                    w.prefetch(w.offset(w.offset(start, step), byte))
            w.store(b.adjacent(k, start, width), place(k, n))
        with w.loop(whole, columns, b.lanes) as n:
            start, count = w.offset(first, n, b.stored_size), w.least(w.sub(columns, n), b.lanes)
            vector = b.across(
                k, lambda at: w.load_lanes(w.offset(start, at), b.stored, b.lanes, count)
            )
            w.store(vector, place(k, n))


def copy_rows(a: Units, m: Value, rows: Value, copy: Value) -> tuple[list[Value], int]:
    """Where the rows of the tile at `m` start in `copy`, and the bytes from a unit to the next."""
    w, height = a.w, a.kernel.rows
    if a.kernel.copying == "k":
        return _copy_along(a, m, copy), a.size
    tile_bytes = w.mul(a.count, height * a.size)
    tile = w.binary("urem", w.binary("udiv", m, height), STRIP_TILES)
    with w.when(w.compare("eq", tile, 0)):
        _copy_strip(a, m, rows, copy, tile_bytes)
    start = w.offset(copy, tile, tile_bytes)
    return [w.offset(start, r * a.size) for r in range(height)], height * a.size


def _copy_along(a: Units, m: Value, copy: Value) -> list[Value]:
    w = a.w
    lines = [a.line(w.add(m, r)) for r in range(a.kernel.rows)]
    row_bytes = w.mul(w.blocks(a.count, a.lanes), a.lanes * a.size)
    copies = [w.offset(copy, r, row_bytes) for r in range(a.kernel.rows)]

    def vectors(k: Value) -> None:
        for line, row in zip(lines, copies, strict=True):
            w.store(a.along(k, line), w.offset(row, k, a.size))

    def single(k: Value) -> None:
        units = a.gathered(k, lines)
        for r, row in enumerate(copies):
            w.store(w.extract(units, r), w.offset(row, k, a.size))

    a.in_vectors(vectors, single)
    return copies


def _are_adjacent(a: Units, m: Value, count: int) -> Value:
    w, first = a.w, a.w.item(a.lines, m)
    gaps = (w.sub(w.item(a.lines, w.add(m, r)), first) for r in range(1, count))
    fits = (w.compare("eq", gap, r * a.stored_size) for r, gap in enumerate(gaps, 1))
    return functools.reduce(functools.partial(w.binary, "and"), fits)


def _copy_strip(a: Units, m: Value, rows: Value, copy: Value, tile_bytes: Value) -> None:
    w, height = a.w, a.kernel.rows

    def copy_adjacent(first_row: Value, tiles: int, target: Value) -> None:
        first, nbytes = a.line(first_row), tiles * height * a.stored_size
        with w.loop(0, a.count) as k:
            for step in a.steps_ahead(k, 2 * _ROWS_AHEAD):
                for byte in (*range(0, nbytes, 64), nbytes - 1):
                    w.prefetch(w.offset(w.offset(first, step), byte))
            units, at = a.adjacent(k, first, tiles * height), w.offset(target, k, height * a.size)
            for tile in range(tiles):
                own = w.shuffle(units, units, list(range(tile * height, (tile + 1) * height)))
                w.store(own, w.offset(at, tile, tile_bytes))

    together = _are_adjacent(a, m, STRIP_TILES * height)
    with w.when(together):
        copy_adjacent(m, STRIP_TILES, copy)
    left = w.least(w.blocks(w.sub(rows, m), height), STRIP_TILES)
    with w.loop(0, w.select(together, 0, left)) as tile:
        row, target = w.add(m, w.mul(tile, height)), w.offset(copy, tile, tile_bytes)
        adjacent = _are_adjacent(a, row, height)
        with w.when(adjacent):
            copy_adjacent(row, 1, target)
        lines = [a.line(w.add(row, r)) for r in range(height)]
        with w.loop(0, w.select(adjacent, 0, a.count)) as k:
            w.store(a.gathered(k, lines), w.offset(target, k, height * a.size))
