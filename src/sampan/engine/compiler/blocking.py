"""How work is cut into parts, blocks and tasks.

Parts, and the blocks of a summed axis, set the order of additions, so they follow from shapes and
layouts alone. The rest only decides who computes what, and may look at the number of threads.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from sampan.engine.codegen.kernels import (
    C_BYTES,
    MAX_BLOCK_K,
    MAX_BLOCK_M,
    MAX_BLOCK_N,
    PACKED_BYTES,
)
from sampan.engine.codegen.target import Target

PART_ROWS = 96  # of a sum down columns; a multiple of every tile's rows, so it can be an epilogue
PART_ELEMENTS = 1 << 14  # of a sum along rows
WIDE_ROW = 64  # from so many columns on, a sum down them is better made row by row
LONG_ROW = 256  # columns, of which a tail of several vectors is a small part
MAX_WINDOW = 49  # taps that are unrolled

_TASK_WORK = 1 << 15  # elements times instructions that make handing out a task worthwhile
_MAX_TASKS = 512


def ceil_div(a: int, b: int) -> int:
    """a / b, rounded up."""
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    """The first multiple that is not below `a`."""
    return ceil_div(a, multiple) * multiple


def reduction_parts(extents: list[int], reduced: list[bool]) -> int:
    """Into how many parts a reduction with these loops is split, or 0 if it runs whole."""
    total = kept = 1
    for extent, is_reduced in zip(extents, reduced, strict=True):
        total, kept = (total * extent, kept) if is_reduced else (total, kept * extent)
    if reduced[-1]:
        split = total > PART_ELEMENTS and (kept < 32 or reduced[0])
    else:
        split = total > 256 or (reduced[0] and (kept < PART_ELEMENTS or total > PART_ROWS))
    # At least two, so that a small batch needs no kernels of its own.
    return max(ceil_div(total, PART_ELEMENTS if reduced[-1] else PART_ROWS), 2) if split else 0


def product_parts(results: int, k: int) -> int:
    """Into how many parts a long sum with few results is split, so that threads can share it."""
    if k < 2048 or results > 1 << 17:
        return 0
    return ceil_div(k, part_depth(k, min(k // 1024, (1 << 20) // results, 64)))


def part_depth(k: int, parts: int) -> int:
    """The summed elements in each part of a product."""
    return round_up(ceil_div(k, max(parts, 1)), 32)


def most_lanes(columns: int) -> int:
    """The vector for rows of this length: one that they fill, if there is any."""
    return 8 if columns in (8, 24, 40) else 4 if columns == 4 else 64


def is_ragged(columns: int) -> bool:
    """Whether masked stores of such rows would, in place, stall the load of each next row."""
    return columns < 32 and columns % 8 != 0 and columns != 4


def loop_task(rows: int, columns: int, work: int, by_rows: bool = False) -> tuple[int, int]:
    """The rows and columns of one task, given the work for each element."""
    elements = max(_TASK_WORK // work, rows * columns // _MAX_TASKS, 1)
    # Row by row, long stretches read fastest, as long as that leaves some tasks.
    narrowest = max(min(rows * columns // 24, 512), 64) if by_rows else 64
    if columns < 2 * max(elements, narrowest):
        return max(elements // columns, 1), columns
    return 1, round_up(ceil_div(columns, columns // max(elements, narrowest)), 64)


def product_lanes(n: int, itemsize: int, target: Target) -> int:
    """The accumulators in one vector of a product with `n` columns."""
    return min(target.vector_bytes // itemsize, 8 if n <= 8 else 64)


def product_vectors(n: int, lanes: int, target: Target) -> int:
    """The vectors across a product's tile."""
    return min(target.registers // 8, ceil_div(n, lanes))


def product_rows(vectors: int, target: Target) -> int:
    """The rows of a product's tile."""
    return 6 if 8 * vectors + vectors + 1 > target.registers else 8


class Tiling(NamedTuple):
    """The block that one task computes."""

    block_m: int
    block_n: int
    block_k: int


@functools.lru_cache(maxsize=1024)
def product_tiling(
    sizes: tuple[int, int, int, int],
    itemsize: int,
    packing: str,
    far_steps: bool,
    by_parts: bool,
    target: Target,
    threads: int,
    rank: int = 0,
) -> Tiling:
    """The tiling with the least estimated time for (independent products, m, n, k).

    With `far_steps`, A's elements along k lie in different cache lines, as in a weight's gradient.
    Each further `rank` is the best whose block is unlike the earlier ones', while there is any.
    """
    products, m, n, k = sizes
    lanes = product_lanes(n, itemsize, target)
    vectors = product_vectors(n, lanes, target)
    rows = product_rows(vectors, target)
    width = vectors * lanes
    # Such an A is dear to read, so its blocks are wide, and shallow enough for the first cache.
    deepest, reading_cost = (128, 64) if far_steps else (MAX_BLOCK_K - 64, 6)  # the cost in columns
    block_k = round_up(ceil_div(k, ceil_div(k, deepest)), 16)
    # Processors with AVX-512 have twice the second-level cache for the block of B to stay in.
    room = PACKED_BYTES if target.vector_bytes > 32 else PACKED_BYTES * 5 // 8
    widest = min(room // ((block_k + 1) * itemsize), MAX_BLOCK_N) // width * width
    packing_cost = {"done": 2, "n": 4, "k": 10}.get(packing, 24)  # in rows of multiply-adds

    times: dict[tuple[int, int], float] = {}
    heights = _cuts(m, PART_ROWS if by_parts else rows, MAX_BLOCK_M)
    for block_n, across in _cuts(n, width, widest):
        highest = C_BYTES // (block_n * itemsize)
        for block_m, down in heights if heights[-1][0] <= highest else ():
            if block_m > highest:
                continue
            tasks = products * down * across
            total: float = products * (m + packing_cost * down) * (n + reading_cost * across)
            total = total * (k + 16) + 20_000 * tasks
            if threads > 1 and tasks > 1:
                one = (min(block_m, m) + packing_cost) * (min(block_n, n) + reading_cost)
                one = one * (k + 16) + 20_000
                rounds = min(-(-tasks // threads), total / one / threads + 0.5)
                total = (max(rounds, 1) + 0.3) * one + 40_000  # threads never finish together
            times[block_m, block_n] = total
    best = min(times, key=times.__getitem__)
    for _ in range(rank):
        times = {block: time for block, time in times.items() if _unlike(block, best)}
        best = min(times, key=times.__getitem__, default=best)
    return Tiling(*best, block_k)


@functools.lru_cache(maxsize=1024)
def _cuts(extent: int, unit: int, most: int) -> list[tuple[int, int]]:
    """Ways to cut an extent evenly, as (block, count), from the largest block."""
    fewest = ceil_div(extent, max(most // unit, 1) * unit)
    counts = [*range(fewest, fewest + 8), *(fewest << shift for shift in range(1, 7))]
    blocks = sorted({round_up(ceil_div(extent, count), unit) for count in counts}, reverse=True)
    return [(block, ceil_div(extent, block)) for block in blocks]


def _unlike(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return any(2 * max(pair) >= 3 * min(pair) for pair in zip(one, other, strict=True))
