"""A contraction as a launch of the product kernel."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from sampan.engine.codegen.kernels import ARENA, NO_SHIFT, PRODUCT_WORDS, ProductKernel
from sampan.engine.codegen.target import Target
from sampan.engine.compiler import blocking
from sampan.engine.compiler.fuse import Group
from sampan.engine.compiler.loop_launch import Context, loop_launch
from sampan.engine.compiler.plan import Launch
from sampan.engine.ir import dtypes, views
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import Contraction
from sampan.engine.ir.types import Shape
from sampan.engine.ir.views import View

_WALKS = [name for name in PRODUCT_WORDS if name[1:] in ("_batch", "_m", "_n", "_k")]


def _walk(axes: list[int], extents: Shape, strides: Shape) -> list[tuple[int, int]]:
    """(extent, stride) for as few axes as will do, innermost first."""
    shape, steps = views.merged(
        tuple([extents[a] for a in axes]), tuple([strides[a] for a in axes])
    )
    return list(zip(shape, steps, strict=True))[::-1] or [(1, 0)]


def _comes_in_runs(walk: list[tuple[int, int]], length: int) -> bool:
    """Whether positions are adjacent in runs, of which `length` can leave at most one."""
    run, step = walk[0]
    return step == 1 and (len(walk) == 1 or run >= length)


class _Geometry(NamedTuple):
    """All of a launch but its addresses and its epilogue."""

    kernel: ProductKernel
    words: tuple[int, ...]
    tasks: int
    block_n: int
    sizes: tuple[int, ...]


@functools.lru_cache(maxsize=1 << 10)
def _geometry(
    contraction: Contraction,
    dtype: DType,
    a: View,
    b: View,
    c_strides: Shape,
    stored: bool,
    by_parts: bool,
    target: Target,
    threads: int,
    rank: int,
) -> _Geometry:
    (roles, order, parts), itemsize = contraction, dtypes.widened(dtype).itemsize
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
    batches, m, n, k = (math.prod([extents[axis] for axis in axes[role]]) for role in "bmnk")
    walks = {name: _walk(axes[name[2]], extents, strides[name[0]]) for name in _WALKS}
    assert _walk(axes["n"], extents, strides["c"]) == [(n, 1)], "columns must be adjacent"

    pairs = dtype is dtypes.bfloat16 and target.dots_bfloat16
    vector = blocking.product_lanes(n, itemsize, target) << pairs  # the elements that fill one
    in_squares = _comes_in_runs(walks["b_k"], vector)
    packing = "n" if walks["b_n"] == [(n, 1)] else "k" if in_squares else "neither"
    depth, products = blocking.part_depth(k, parts), batches * max(parts, 1)
    sizes = (products, m, n, blocking.ceil_div(min(depth, k), 1 + pairs))
    tiling = blocking.product_tiling(sizes, itemsize, packing, by_parts, target, threads, rank)
    words = {
        "m": m,
        "n": n,
        "k": k,
        "batches": batches,
        "part_k": depth,
        "epilogue": 0,
        "block_m": tiling.block_m,
        "block_n": tiling.block_n,
        "block_k": tiling.block_k << pairs,
        "part_bytes": batches * m * n * itemsize,
        "c_in_scratch": int(not stored),
    }
    head = 9 + len(PRODUCT_WORDS)
    tail: list[int] = []
    for name, walk in walks.items():
        words[name] = head + len(tail)
        size = itemsize if name[0] == "c" else dtype.itemsize
        tail += [len(walk), *[word for extent, s in walk for word in (extent, s * size)]]
    words["epilogue_args"] = head + len(tail)

    panels = tiling.block_n // (tiling.vectors * tiling.lanes)
    run, step = walks["a_k"][0]
    if not dtype.is_half:
        apart = abs(step) * itemsize  # far steps miss caches, and a copy serves every panel
        copying = "m" if apart >= 256 and (panels >= 4 or apart * panels >= 2048) else ""
    elif pairs and step == 1 and run % 2 == 0:
        copying = ""
    else:
        copying = "k" if _comes_in_runs(walks["a_k"], vector) else "m"
    return _Geometry(
        ProductKernel(dtype, tiling.rows, tiling.vectors, packing, copying, pairs, tiling.lanes),
        (*[words[name] for name in PRODUCT_WORDS], *tail),
        products * blocking.ceil_div(m, tiling.block_m) * blocking.ceil_div(n, tiling.block_n),
        tiling.block_n,
        (batches, m, n, k),
    )


def product_launch(
    context: Context, group: Group, target: Target, threads: int, rank: int
) -> Launch:
    """The launch for a group's product, with the group's other members as its epilogue."""
    assert group.anchor is not None
    node, access = group.anchor.node, context.layout.access
    a, b, c = (access[x] for x in (*node.inputs, node))
    stored = node in context.stored
    kernel, words, tasks, block_n, sizes = _geometry(
        *(node.attr, a.owner.dtype, View(*a.view[:2]), View(*b.view[:2]), c.view.strides),
        *(stored, bool(group.reducing), target, threads, rank),
    )
    result = context.address(c) if stored else (ARENA, 0, NO_SHIFT)
    args = [*context.address(a), *context.address(b), *result, *words]
    if not group.members:
        return Launch(kernel, args, tasks, None, sizes)
    epilogue = loop_launch(context, group, block_n)
    return Launch(kernel, args + epilogue.args, tasks, epilogue.kernel, sizes)
