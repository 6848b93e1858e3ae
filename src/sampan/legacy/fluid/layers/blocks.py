"""Loops and branches that are written as `with` blocks, and act by writing outer variables."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import sampan
from sampan import Tensor
from sampan.legacy.fluid._mode import require_static
from sampan.static.builder import current_block
from sampan.static.nn.blocks import Blocks
from sampan.static.nn.control_flow import append_choice, append_loop
from sampan.static.variable import symbol_of

__all__ = ["Switch", "While"]


def _condition(what: str, x: Any) -> Tensor:
    require_static(what)
    if symbol_of(x) is None or x.dtype != sampan.bool or not set(x.shape) <= {1, -1}:
        raise TypeError(f"{what}: the condition must be a variable of one bool, but is {x!r}")
    return x


class While:
    """Repeats a block for as long as the variable `cond`, which the block writes, is true."""

    def __init__(self, cond: Tensor, is_test: bool = False, name: str | None = None) -> None:
        self.cond_var = _condition("While", cond)

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """The loop's body."""
        blocks, outer = Blocks(), current_block()
        count = len(outer.program.widened)
        blocks.build(lambda: [self.cond_var.clone()])
        with blocks.building():
            yield
        # Unlike the function of `while_loop`, the body cannot be built again for other shapes.
        if any(outer.find(symbol) is not None for symbol in outer.program.widened[count:]):
            raise NotImplementedError("While: the block changes a variable's shape; use while_loop")
        append_loop(blocks, [], [])


class Switch:
    """Runs the first of its cases whose condition holds, or else the default."""

    def __init__(self, name: str | None = None) -> None:
        require_static("Switch")
        self._open: Tensor = sampan.ones([], "bool")  # no case so far holds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    @contextlib.contextmanager
    def case(self, condition: Tensor) -> Iterator[None]:
        """A block that runs if `condition` holds and no earlier one did."""
        condition = _condition("Switch", condition).reshape([])
        chosen, self._open = self._open & condition, self._open & ~condition
        blocks = Blocks()
        blocks.build(list)
        with blocks.building():
            yield
        append_choice(blocks, "cond", chosen, [False], [])

    def default(self) -> contextlib.AbstractContextManager[None]:
        """A block that runs if no case did."""
        return self.case(self._open)
