"""The nested blocks of one control-flow operator.

An outer variable that a block writes becomes an argument and a result of all the operator's
blocks, and is written after it. So the operator changes nothing itself, and its gradient can run it
again from the same values.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import TensorType
from sampan.engine.ops.elementwise import assign
from sampan.engine.ops.movement import write_back
from sampan.engine.ops.rules import agree
from sampan.static import builder
from sampan.static.calls import covering
from sampan.static.program import Block
from sampan.static.variable import Symbol, Variable, plain, symbol_of


def _tensor_of(symbol: Symbol) -> Tensor:
    return symbol.variable if symbol.external is None else symbol.external


def replace(target: Tensor, value: Tensor) -> None:
    """Append a write that gives a variable a value of any shape, and that value's history."""
    builder.build(write_back, (target, value), {})
    if not target.persistable and symbol_of(target) is not None:
        target._node, target._index = value._node, value._index
        target.stop_gradient = value.stop_gradient


def outlives_block(x: Tensor) -> bool:
    """Whether a write to `x` must reach the scope, a real tensor or a block further out."""
    symbol = symbol_of(x)
    if symbol is None:
        return x._is_initialized()
    return x.persistable or symbol not in builder.current_block().variables


def write_reshaped(target: Tensor, value: Tensor) -> Tensor:
    """Write a value whose type is not known to be that of such a `target`."""
    old, new, block = plain(target._type), plain(value._type), builder.current_block()
    symbol = symbol_of(target)
    if symbol is not None and block.parent is None:
        replace(target, value)
    elif old.dtype is not new.dtype or old.ndim != new.ndim:
        raise ValueError(f"'{target.name}' is {old}, and here it cannot become {new}")
    elif symbol is None:  # a real tensor, whose shape stays
        if not all(map(agree, old.shape, new.shape)):
            raise ValueError(f"'{target.name}' is {old}, and a program cannot make it {new}")
        replace(target, value.reshape(old.shape))
    else:  # the block may not run, or run again
        replace(target, value)
        builder.note_write(block, target, wider := covering(old, new))
        if wider is not old:
            block.program.widened.append(symbol)
    return target


class Blocks:
    """Builds blocks, and then the operator that owns them."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._outer = builder.current_block()
        self._count = self._outer.program.num_blocks
        self._histories = [
            (x, x._node, x._index, x.stop_gradient)
            for block in self._outer.outwards()
            for x in block.variables.values()
        ]

    def build(
        self, body: Callable[..., Sequence[Tensor]], types: Sequence[TensorType] = ()
    ) -> list[TensorType]:
        """Add the block that `body` makes of arguments of these types; gives its results' types."""
        with self.building(types) as block:
            # Copies, which unlike leaves may be changed in place.
            results = body(*map(assign, block.arguments))
            builder.set_results(block, results)
        return [plain(x._type) for x in results]

    @contextlib.contextmanager
    def building(self, types: Sequence[TensorType] = ()) -> Iterator[Block]:
        """Add a block, which gets the operators of the `with` statement's body."""
        with builder.sub_block(*types) as block:
            yield block
        self.blocks.append(block)
        for x, node, index, stop_gradient in self._histories:
            x._node, x._index, x.stop_gradient = node, index, stop_gradient

    def discard(self) -> None:
        """Forget the blocks."""
        del self._outer.program.blocks[self._count :]
        self.blocks = []

    def append(
        self,
        kind: str,
        function: Callable[..., Any],
        operands: Sequence[Any],
        types: Sequence[TensorType],
        attrs: dict[str, Any] | None = None,
    ) -> list[Variable]:
        """Append the operator. Its operands and results, like its blocks', end with the carried."""
        written = (
            symbol
            for block in self.blocks
            for operator in block.ops
            for symbol in operator.writes()
            if symbol not in block.variables
        )
        carried = list(dict.fromkeys(written))
        for block in self.blocks:
            block.arguments = [*block.arguments, *(block.declare(s.variable) for s in carried)]
            block.results = [*block.results, *carried]
        before = [assign(_tensor_of(symbol)) for symbol in carried]
        every = [*types, *(plain(x._type) for x in before)]
        given = [*operands, *before]
        results = builder.call(
            kind, function, given, every, attrs=attrs, blocks=self.blocks, replayable=False
        )
        for symbol, result in zip(carried, results[len(types) :], strict=True):
            replace(_tensor_of(symbol), result)
        return results[: len(types)]
