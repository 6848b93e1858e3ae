"""Descriptions of kernels. They hold structure only: extents and strides arrive at run time.

Every kernel is `void kernel(i64* args, i64* table, i64 task, i8* scratch)`. The `args` belong to
a plan's step and never change. The `table` belongs to one run and holds addresses and scalars. An
address in `args` is three words: table[slot] + offset + table[shift].
"""

from __future__ import annotations

from typing import Any, NamedTuple

from sampan.engine.ir.dtypes import DType

# The first words of a table. NO_SHIFT is zero. A check that fails leaves its number in FAILED and
# the bad value in CULPRIT. CLOCK is 0, or where to note when each step from FIRST_STEP on ran.
NO_SHIFT, FAILED, CULPRIT, CLOCK, FIRST_STEP, ARENA, FIRST_BUFFER = range(7)
SCRATCH_BYTES = 768 << 10  # private to each thread; the arena starts with that of the plan's own
INTERLEAVED_LANES = 32

# How an operand moves along one loop.
FIXED, ADJACENT, STRIDED = "0", "1", "s"


class Operand(NamedTuple):
    """Something that a loop kernel reads or writes, and its words in `args`.

    memory   an address, then a byte stride for each STRIDED loop
    indexed  the same, then the byte stride and the extent of the axis that an index chooses along
    tile     only the strides: the matrix product that calls the kernel passes the address
    iota     only the strides, whose sum over the loops is the value
    scalar   a slot of the table, which holds the value
    word     the value
    """

    kind: str
    dtype: DType
    moves: str  # one of FIXED, ADJACENT and STRIDED for each loop


class Instruction(NamedTuple):
    """An elementwise primitive, or one of these, whose `attr` numbers an operand:

    load, store(value), gather(index), scatter(index, value) and check(value, condition); or
    reduce(value) or scan(value), whose `attr` is the kind. For scatter, it is (operand, kind).
    """

    op: str
    dtype: DType
    inputs: tuple[int, ...] = ()
    attr: Any = None


class LoopKernel(NamedTuple):
    """Fused elementwise work and reductions.

    The loops are `rows`, then `reduced`, then a loop over columns unless `lanes_reduced`. Vectors
    run along the last of them. `args` starts with their extents, the rows and the columns of a
    task, and the reduced elements of a part; the operands follow.
    """

    rows: int
    reduced: int
    lanes_reduced: bool
    window: tuple[int, ...]  # the extents of the reduced loops, if they are to be unrolled
    in_parts: bool  # the first row loop picks which part of the reduced elements is combined
    narrow: bool  # one lane
    epilogue: bool  # called by a product, for a block of its result, and not as a step
    operands: tuple[Operand, ...]
    body: tuple[Instruction, ...]
    most_lanes: int = 64  # fewer than a register has, for rows that would not fill one
    by_rows: bool = False  # a part's rows are read one by one, and combined in the result's memory
    interleaved: bool = False  # takes several vectors at a time, since each waits on its own chain


def dependences(kernel: LoopKernel) -> list[frozenset[int]]:
    """For each instruction, the loops along which its value changes."""
    found: list[frozenset[int]] = []
    reduced = frozenset(range(kernel.rows, kernel.rows + kernel.reduced))
    every = frozenset(range(kernel.rows + kernel.reduced + (not kernel.lanes_reduced)))
    for op, _, inputs, attr in kernel.body:
        loops = frozenset().union(*(found[i] for i in inputs))
        if op in ("load", "store", "gather"):
            loops |= {d for d, move in enumerate(kernel.operands[attr].moves) if move != FIXED}
        elif op == "reduce":
            loops = every - reduced
        elif op in ("scan", "scatter", "check"):
            loops = every
        found.append(loops)
    return found


class ProductKernel(NamedTuple):
    """C[m, n] = sum(A[m, k] * B[k, n]), where each of m, n and k may stand for several axes."""

    dtype: DType  # of A and B; half precision is summed in float32, which C then is
    rows: int  # of the tile of accumulators
    vectors: int  # across it
    packing: str  # B is adjacent along "n", along "k", or along "neither"
    copying: str = ""  # A is read in place, or copied by vectors along "k", or if it can be "m"
    pairs: bool = False  # an instruction multiplies two bfloat16 pairs, and adds both products
    most_lanes: int = 64  # as in a LoopKernel


# A product's args: three addresses, these words, and then the walks that they point to. A walk is
# a count of axes and an (extent, byte stride) for each, innermost first.
PRODUCT_WORDS = (
    *("m", "n", "k", "batches", "block_m", "block_n", "block_k", "part_k", "part_bytes"),
    *("c_in_scratch", "epilogue", "epilogue_args", "stage", "panel_bytes"),
    *("a_batch", "a_m", "a_k", "b_batch", "b_k", "b_n", "c_batch", "c_m"),
)
# The stage: a task packs its block of B and multiplies; or only packs, into C; or B is packed.
# In the last two, a panel of `panel_bytes` has all of k.
PACKS_AND_MULTIPLIES, PACKS, MULTIPLIES = range(3)
MAX_BLOCK_M, MAX_BLOCK_N, MAX_BLOCK_K = 768, 1024, 384  # with `pairs`, k counts those
PACKED_BYTES = C_BYTES = 256 << 10  # a block of B, and one of C, in the scratch memory

Kernel = LoopKernel | ProductKernel
