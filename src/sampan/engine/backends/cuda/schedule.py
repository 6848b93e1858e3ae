"""Fused loops as a launch of a grid: who computes what, and the words that a kernel is given.

A *team* of threads shares the reduced elements of one kept position, or of a few adjacent columns.
All of it follows from shapes alone, so the order of additions does too.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from sampan.engine.codegen.kernels import (
    ADJACENT,
    CULPRIT,
    FAILED,
    FIXED,
    NO_SHIFT,
    STRIDED,
    LoopKernel,
    Operand,
)
from sampan.engine.compiler.blocking import ceil_div
from sampan.engine.compiler.plan import Address, Launch
from sampan.engine.runtime.debug import kernel_name

BLOCK = 256  # threads
WARP = 32
LANES = 4  # elements of a vector access
WIDEST_ACCESS = 16  # bytes

# A kernel's argument is an array of words, each table[slot] + constant + table[shift]. On a GPU a
# run's table stays on the host. It has the address of the status, or 0, and what is added to the
# number of a check; from its end backwards it has, for each scalar, 0 or an address to read it at.
Word = Address
STATUS, FIRST_CHECK = FAILED, CULPRIT

FULL_GRID = 1 << 17  # threads that keep a large GPU busy
VECTOR_ELEMENTS = 1 << 16  # with fewer, more threads are worth more than wider ones
NARROW_INDICES = 1 << 31


class GridKernel(NamedTuple):
    """Loops, and the choices that change their code.

    Its words are the status, the number of teams, log2 of the gap between a team's threads and of
    their number, the reduced positions, and those of a part. Then come an extent, a multiplier and
    a shift for each loop, and the operands as `Operand` describes them, except that an address is
    one word, and a scalar is an address and a value. Positions count vectors.
    """

    loops: LoopKernel
    lanes: int  # along the last loop; 0 for no vectors
    aligned: tuple[bool, ...]  # for each operand, whether a vector of it is one access
    wide: bool  # positions need 64 bits

    @property
    def has_teams(self) -> bool:
        return bool(self.loops.reduced) and not self.loops.window


class KernelStep(NamedTuple):
    """A launch."""

    kernel: GridKernel
    blocks: int
    words: list[Word]
    sizes: tuple[int, ...]

    @property
    def is_check(self) -> bool:
        return self.kernel.loops.body[-1].op == "check"

    def __str__(self) -> str:
        return f"{kernel_name(self.kernel.loops)} [{'x'.join(map(str, self.sizes))}]"


def plain(value: int) -> Word:
    """A word that is the same in every run."""
    return NO_SHIFT, value, NO_SHIFT


def _power_of_two(n: int) -> int:
    """The least that is not below `n`."""
    return 1 << max(n - 1, 0).bit_length()


def _divisor(extent: int) -> tuple[int, int, int]:
    """With the multiplier and the shift that divide any position below 2^31 by it."""
    shift = 31 + (extent - 1).bit_length()
    return extent, (1 << shift) // extent + 1, shift


def _team(teams: int, depth: int, adjacent: bool) -> tuple[int, int]:
    """The gap between a team's threads, and their number. Neighbours read neighbouring memory."""
    if adjacent:
        size = min(_power_of_two(depth), BLOCK)
        while size > WARP and teams * size > FULL_GRID and depth < 8 * size:
            size //= 2
        return 1, size
    gap = min(_power_of_two(teams), WARP if teams >= 64 * WARP else 8)
    return gap, min(_power_of_two(depth // 4), _power_of_two(FULL_GRID // teams), BLOCK // gap)


def _operand_words(operand: Operand, args: Iterator[int], first_scalar: int) -> list[Word]:
    head: list[Word] = []
    if operand.kind in ("memory", "indexed"):
        head = [(next(args), next(args), next(args))]
    elif operand.kind == "scalar":
        slot = next(args)
        head = [(first_scalar - slot - 1, 0, NO_SHIFT), (slot, 0, NO_SHIFT)]
    elif operand.kind == "word":
        head = [plain(next(args))]
    count = operand.moves.count(STRIDED) + 2 * (operand.kind == "indexed")
    return head + [plain(word) for word in itertools.islice(args, count)]


def _is_aligned(operand: Operand, words: Sequence[Word]) -> bool:
    """Whether every vector starts at a multiple of its size, as every buffer does."""
    if operand.kind not in ("memory", "indexed") or operand.moves[-1] != ADJACENT:
        return False
    size = min(LANES * operand.dtype.itemsize, WIDEST_ACCESS)
    distances = words[:-1] if operand.kind == "indexed" else words
    return words[0][2] == NO_SHIFT and not any(distance % size for _, distance, _ in distances)


def scheduled(launch: Launch, first_scalar: int, overwritten: Container[int]) -> KernelStep:
    """Loops for a GPU. The buffers in the slots `overwritten` must survive a failure."""
    loops = launch.kernel
    assert isinstance(loops, LoopKernel)
    extents, args = list(launch.sizes), iter(launch.args[len(launch.sizes) + 2 :])
    part = next(args)
    operands = [_operand_words(operand, args, first_scalar) for operand in loops.operands]
    aligned = [_is_aligned(*pair) for pair in zip(loops.operands, operands, strict=True)]
    ops = {instruction.op for instruction in loops.body}

    lanes = 0
    fits = extents[-1] % LANES == 0 and any(aligned) and ops.isdisjoint(("scatter", "check"))
    if fits and math.prod(extents[loops.in_parts :]) >= VECTOR_ELEMENTS:
        lanes = LANES
        extents[-1] //= LANES
        part //= LANES if loops.lanes_reduced else 1
    depth = math.prod(extents[loops.rows : loops.rows + loops.reduced])
    teams = math.prod(extents) // depth
    kernel = GridKernel(
        loops._replace(narrow=False),
        lanes,
        tuple([bool(lanes) and each for each in aligned]),
        max(teams, depth + part) + BLOCK >= NARROW_INDICES,
    )
    gap = size = 1
    along_rows = loops.lanes_reduced or launch.sizes[-1] == 1
    if kernel.has_teams and (along_rows or "scan" not in ops):
        gap, size = _team(teams, min(depth, part) if loops.in_parts else depth, along_rows)

    if "check" in ops:
        number = operands[loops.body[-1].attr]
        number[0] = (FIRST_CHECK, number[0][1], NO_SHIFT)
    guarded = "check" in ops or any(words and words[0][0] in overwritten for words in operands)
    numbers = [teams, gap.bit_length() - 1, size.bit_length() - 1, depth, part]
    numbers += [word for extent in extents for word in _divisor(extent)]
    words = [(STATUS if guarded else NO_SHIFT, 0, NO_SHIFT), *map(plain, numbers)]
    words += itertools.chain.from_iterable(operands)
    return KernelStep(kernel, ceil_div(teams, BLOCK // size), words, launch.sizes)


def strided_copy(copy: Launch, loops: Sequence[tuple[int, int, int]]) -> Launch:
    """A dense copy, made to walk `loops`: an extent, and the source's and the target's stride."""
    assert isinstance(copy.kernel, LoopKernel)
    merged: list[tuple[int, int, int]] = []
    for extent, source, target in loops:
        if merged and merged[-1][1:] == (extent * source, extent * target):
            merged[-1] = (merged[-1][0] * extent, source, target)
        elif extent > 1:
            merged.append((extent, source, target))
    sizes, *sides = zip(*merged or [(1, 1, 1)], strict=True)
    args, operands = [*sizes, 0, 0, 0], []
    addresses = copy.args[-6:-3], copy.args[-3:]
    for operand, address, strides in zip(copy.kernel.operands, addresses, sides, strict=True):
        moves = [STRIDED if stride else FIXED for stride in strides]
        moves[-1] = ADJACENT if strides[-1] == 1 else moves[-1]
        operands.append(operand._replace(moves="".join(moves)))
        moving = (s for s, move in zip(strides, moves, strict=True) if move == STRIDED)
        args += [*address, *(stride * operand.dtype.itemsize for stride in moving)]
    kernel = copy.kernel._replace(rows=len(sizes) - 1, operands=tuple(operands))
    return Launch(kernel, args, 1, sizes=sizes)
