"""Which products find their B packed, rather than packing it block by block in each task.

A matrix that many products of a plan share, as a recurrent layer's steps do, is packed by a step
of its own. A weight that is only being served is packed before the plan, and kept until it changes.
Neither changes a bit of a result.
"""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import dataclass

from sampan.engine.codegen.target import Target
from sampan.engine.compiler.fuse import Group
from sampan.engine.compiler.layout import Access, Layout
from sampan.engine.compiler.memory import Block
from sampan.engine.compiler.product_launch import Packer, packer_of
from sampan.engine.ir import dtypes, views
from sampan.engine.ir.graph import Node

KEPT_BYTES = 128 << 20  # for one plan, so that a large model does not take twice its memory
SHARED_BY = 4  # products, which make a step that only packs worthwhile
SMALLEST = 1 << 12  # elements


@dataclass(eq=False)
class Packing:
    """A packed matrix. If it is kept, its block is among the plan's new buffers."""

    source: Access
    packed: Access
    packer: Packer
    block: Block
    groups: list[Group]  # that read it, in running order


def choose_packings(
    layout: Layout, steps: list[Group], weights: Container[Node], target: Target
) -> list[Packing]:
    """The matrices to pack ahead. `weights` are inputs that later runs should find unchanged."""
    users: dict[Access, list[tuple[int, Node]]] = {}
    for number, group in enumerate(steps):
        if group.anchor is not None and (node := group.anchor.node).op == "contract":
            users.setdefault(layout.access[node.inputs[1]], []).append((number, node))

    packings, room = [], KEPT_BYTES
    for source, products in users.items():
        lasts = source.owner in weights and source.shift is None
        alike: dict[Packer, list[int]] = {}
        for number, node in products if lasts or len(products) >= SHARED_BY else ():
            alike.setdefault(packer_of(layout, node, target), []).append(number)
        for packer, numbers in alike.items():
            # Windows and broadcasts repeat elements, and would grow.
            if not SMALLEST <= math.prod(packer.sizes) <= source.owner.size:
                continue
            kept = lasts and packer.nbytes <= room
            if kept or len(numbers) >= SHARED_BY:
                room -= packer.nbytes * kept
                block = Block(packer.nbytes, numbers[0], numbers[-1], is_result=kept)
                form = Node("empty", (), (packer.nbytes,), dtypes.uint8)
                packed, groups = Access(form, views.whole(form.shape)), [steps[i] for i in numbers]
                packings.append(Packing(source, packed, packer, block, groups))
    return packings
