"""A contraction as a launch of the product kernel."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from sampan.engine.codegen.kernels import (
    ARENA,
    MULTIPLIES,
    NO_SHIFT,
    PACKS,
    PACKS_AND_MULTIPLIES,
    PRODUCT_WORDS,
    ProductKernel,
)
from sampan.engine.codegen.target import Target
from sampan.engine.compiler import blocking
from sampan.engine.compiler.fuse import Group
from sampan.engine.compiler.layout import Layout
from sampan.engine.compiler.loop_launch import Context, loop_launch
from sampan.engine.compiler.plan import Address, Launch
from sampan.engine.ir import dtypes, views
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import Contraction, Node
from sampan.engine.ir.types import Shape
from sampan.engine.ir.views import View

_WALKS = [name for name in PRODUCT_WORDS if name[1:] in ("_batch", "_m", "_n", "_k")]
_FAR_BYTES = 256  # between A's elements along k
_PACKING_BLOCK = 256  # steps and columns of B, for a task that only packs

Walk = list[tuple[int, int]]


def _walk(axes: list[int], extents: Shape, strides: Shape) -> Walk:
    """(extent, stride) for as few axes as will do, innermost first."""
    shape, steps = views.merged(
        tuple([extents[a] for a in axes]), tuple([strides[a] for a in axes])
    )
    return list(zip(shape, steps, strict=True))[::-1] or [(1, 0)]


def _comes_in_runs(walk: Walk, length: int) -> bool:
    """Whether positions are adjacent in runs, of which `length` can leave at most one."""
    run, step = walk[0]
    return step == 1 and (len(walk) == 1 or run >= length)


class _Operands(NamedTuple):
    """A contraction, and how its matrices lie in memory."""

    contraction: Contraction
    dtype: DType
    a: View
    b: View
    c_strides: Shape


def _operands(layout: Layout, node: Node) -> _Operands:
    a, b, c = (layout.access[x] for x in (*node.inputs, node))
    return _Operands(node.attr, a.owner.dtype, View(*a.view[:2]), View(*b.view[:2]), c.view.strides)


def _walks(operands: _Operands) -> tuple[dict[str, Walk], tuple[int, ...]]:
    """Each matrix's walks, in elements, and the sizes (batches, m, n, k)."""
    (roles, order, parts), _, a, b, c_strides = operands
    extents = tuple(map(max, a.shape, b.shape))
    kept = [axis for axis, role in enumerate(roles) if role != "k"]
    result = dict(zip(kept, c_strides[bool(parts) :], strict=True))
    strides = {
        "a": views.broadcast(a, extents).strides,
        "b": views.broadcast(b, extents).strides,
        "c": tuple([result.get(axis, 0) for axis in range(len(roles))]),
    }
    axes = {role: [kept[i] for i in order if roles[kept[i]] == role] for role in "bmn"}
    summed = [axis for axis, role in enumerate(roles) if role == "k"]
    axes["k"] = sorted(summed, key=lambda axis: -abs(strides["a"][axis]))
    sizes = tuple([math.prod([extents[axis] for axis in axes[role]]) for role in "bmnk"])
    assert _walk(axes["n"], extents, strides["c"]) == [(sizes[2], 1)], "columns must be adjacent"
    return {name: _walk(axes[name[2]], extents, strides[name[0]]) for name in _WALKS}, sizes


def _kernel(dtype: DType, walks: dict[str, Walk], n: int, target: Target) -> ProductKernel:
    """The kernel for such a B, which reads A in place."""
    pairs = dtype is dtypes.bfloat16 and target.dots_bfloat16
    lanes = blocking.product_lanes(n, dtypes.widened(dtype).itemsize, target)
    vectors = blocking.product_vectors(n, lanes, target)
    in_squares = _comes_in_runs(walks["b_k"], lanes << pairs)
    packing = "n" if walks["b_n"] == [(n, 1)] else "k" if in_squares else "neither"
    rows = blocking.product_rows(vectors, target)
    return ProductKernel(dtype, rows, vectors, packing, "", pairs, lanes)


def _copying(kernel: ProductKernel, steps: Walk, block_n: int) -> str:
    """How A is to be copied, if at all, given its walk along k."""
    (run, step), panels = steps[0], block_n // (kernel.vectors * kernel.most_lanes)
    if not kernel.dtype.is_half:
        # Far steps miss caches, and a copy serves every panel.
        apart = abs(step) * kernel.dtype.itemsize
        return "m" if apart >= _FAR_BYTES and (panels >= 4 or apart * panels >= 2048) else ""
    if kernel.pairs and step == 1 and run % 2 == 0:
        return ""
    return "k" if _comes_in_runs(steps, kernel.most_lanes << kernel.pairs) else "m"


def _panels(kernel: ProductKernel, n: int, k: int) -> tuple[int, int]:
    """The panels of one packed matrix, and the bytes of each, with its spare row."""
    width, rows = kernel.vectors * kernel.most_lanes, blocking.ceil_div(k, 1 + kernel.pairs) + 1
    return blocking.ceil_div(n, width), rows * width * dtypes.widened(kernel.dtype).itemsize


def _laid_out(words: dict[str, int], walks: dict[str, Walk], dtype: DType) -> tuple[int, ...]:
    """The args after the addresses. Words that are not given are 0."""
    head, itemsize = 9 + len(PRODUCT_WORDS), dtypes.widened(dtype).itemsize
    tail: list[int] = []
    for name in _WALKS:
        walk, size = walks.get(name, [(1, 0)]), itemsize if name[0] == "c" else dtype.itemsize
        words[name] = head + len(tail)
        tail += [len(walk), *[word for extent, s in walk for word in (extent, s * size)]]
    words["epilogue_args"] = head + len(tail)
    return (*[words.get(name, 0) for name in PRODUCT_WORDS], *tail)


class _Geometry(NamedTuple):
    """All of a launch but its addresses and its epilogue."""

    kernel: ProductKernel
    words: tuple[int, ...]
    tasks: int
    block_n: int
    sizes: tuple[int, ...]


@functools.lru_cache(maxsize=1 << 10)
def _geometry(
    operands: _Operands,
    stored: bool,
    by_parts: bool,
    is_packed: bool,
    target: Target,
    threads: int,
    rank: int,
) -> _Geometry:
    dtype, parts = operands.dtype, operands.contraction.parts
    walks, (batches, m, n, k) = _walks(operands)
    kernel, itemsize = _kernel(dtype, walks, n, target), dtypes.widened(dtype).itemsize
    depth, products = blocking.part_depth(k, parts), batches * max(parts, 1)
    sizes = (products, m, n, blocking.ceil_div(min(depth, k), 1 + kernel.pairs))
    packing = "done" if is_packed else kernel.packing
    far = abs(walks["a_k"][0][1]) * itemsize >= _FAR_BYTES
    tiling = blocking.product_tiling(sizes, itemsize, packing, far, by_parts, target, threads, rank)
    words = {
        "m": m,
        "n": n,
        "k": k,
        "batches": batches,
        "part_k": depth,
        "block_m": tiling.block_m,
        "block_n": tiling.block_n,
        "block_k": tiling.block_k << kernel.pairs,
        "part_bytes": batches * m * n * itemsize,
        "c_in_scratch": int(not stored),
        "stage": MULTIPLIES if is_packed else PACKS_AND_MULTIPLIES,
    }
    if is_packed:
        panels, words["panel_bytes"] = _panels(kernel, n, k)
        elements = panels * words["panel_bytes"] // dtype.itemsize
        walks |= {"b_batch": [(batches, elements)], "b_k": [(1, 0)], "b_n": [(elements, 1)]}
    return _Geometry(
        kernel._replace(copying=_copying(kernel, walks["a_k"], tiling.block_n)),
        _laid_out(words, walks, dtype),
        products * blocking.ceil_div(m, tiling.block_m) * blocking.ceil_div(n, tiling.block_n),
        tiling.block_n,
        (batches, m, n, k),
    )


def product_launch(
    context: Context, group: Group, packed: Address | None, target: Target, threads: int, rank: int
) -> Launch:
    """The launch for a group's product, with the group's other members as its epilogue.

    Its B is read from `packed`, if that is where a `Packer` has put it.
    """
    assert group.anchor is not None
    node, layout = group.anchor.node, context.layout
    a, b, c = (layout.access[x] for x in (*node.inputs, node))
    stored = node in context.stored
    kernel, words, tasks, block_n, sizes = _geometry(
        _operands(layout, node), stored, bool(group.reducing), bool(packed), target, threads, rank
    )
    result = context.address(c) if stored else (ARENA, 0, NO_SHIFT)
    args = [*context.address(a), *(packed or context.address(b)), *result, *words]
    if not group.members:
        return Launch(kernel, args, tasks, None, sizes)
    epilogue = loop_launch(context, group, block_n)
    return Launch(kernel, args + epilogue.args, tasks, epilogue.kernel, sizes)


class Packer(NamedTuple):
    """What packs the whole of a product's B. It is the same whatever the rows of A."""

    kernel: ProductKernel
    words: tuple[int, ...]
    tasks: int
    sizes: tuple[int, ...]  # (batches, n, k)
    nbytes: int

    def launch(self, source: Address, packed: Address) -> Launch:
        """The step that does so."""
        args = [*source, *source, *packed, *self.words]
        return Launch(self.kernel, args, self.tasks, None, self.sizes)


def packer_of(layout: Layout, node: Node, target: Target) -> Packer:
    """The packer for a contraction."""
    return _packer(_operands(layout, node), target)


@functools.lru_cache(maxsize=1 << 10)
def _packer(operands: _Operands, target: Target) -> Packer:
    walks, (batches, _, n, k) = _walks(operands)
    kernel = _kernel(operands.dtype, walks, n, target)
    panels, panel_bytes = _panels(kernel, n, k)
    block_n = blocking.round_up(_PACKING_BLOCK, kernel.vectors * kernel.most_lanes)
    words = {"m": 1, "n": n, "k": k, "batches": batches, "stage": PACKS, "panel_bytes": panel_bytes}
    words |= {"block_m": 1, "block_n": block_n, "block_k": _PACKING_BLOCK, "part_k": _PACKING_BLOCK}
    walks = {name: walk for name, walk in walks.items() if name[0] == "b"}
    walks["c_batch"] = [(batches, panels * panel_bytes // dtypes.widened(kernel.dtype).itemsize)]
    return Packer(
        kernel,
        _laid_out(words, walks, kernel.dtype),
        batches * blocking.ceil_div(k, _PACKING_BLOCK) * blocking.ceil_div(n, block_n),
        (batches, n, k),
        batches * panels * panel_bytes,
    )
