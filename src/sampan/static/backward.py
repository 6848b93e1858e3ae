"""Appending a program's backward pass: the tape's own, with operations going to the builder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sampan.engine.eager import backward
from sampan.engine.eager.rows import RowGradient
from sampan.engine.eager.tensor import Tensor, detached
from sampan.static.builder import appending_to, current_block
from sampan.static.operators import BACKWARD
from sampan.static.program import Block
from sampan.static.variable import Variable, symbol_of

Named = Iterable[Tensor | str] | None


def block_of(caller: str, x: Any) -> Block:
    """Where operators that follow from a variable go: the current block, if that can use it."""
    symbol = symbol_of(x)
    if symbol is None:
        raise TypeError(f"{caller}: expected a static variable, but got {type(x).__name__}")
    current, first = current_block(), symbol.variable.block
    home = x.block if isinstance(x, Variable) else first
    of_a_clone = home is not first and home.program is not current.program
    return home if of_a_clone or current.find(symbol) is None else current


def _own(block: Block, x: Tensor | str) -> Tensor:
    """The tensor that stands for `x` on the tape of this block's program."""
    if isinstance(x, str):
        return block._var_recursive(x)
    if not isinstance(x, Variable) or (x is not x._symbol.variable and x.block is block):
        return x
    found = block.find(x._symbol)
    return x if found is None else found


def _stopped(block: Block) -> Iterable[Tensor]:
    """The variables that were told to stop gradients, perhaps after they had been used."""
    for variable in block.variables.values():
        if variable.stop_gradient and variable._node is not None:
            stand_in = detached(variable)
            variable._node.adopt(stand_in, variable._index)
            yield stand_in


def _listed(x: Any) -> list[Any]:
    return list(x) if isinstance(x, list | tuple | set) else [x]


def gradients(
    targets: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    target_gradients: Tensor | Sequence[Tensor | None] | None = None,
    no_grad_set: Named = None,
) -> list[Tensor | None]:
    """Append the gradients of `targets` for `inputs`; None for one that they do not depend on.

    The results are variables like any other, so they have gradients in their turn.
    """
    found = _gradients(targets, inputs, target_gradients, no_grad_set, keeps_rows=False)
    for gradient in found:
        if gradient is not None:
            gradient.stop_gradient = False  # as in Paddle, even where it is a constant
    return found


def _gradients(
    targets: Any, inputs: Any, target_gradients: Any, no_grad_set: Named, keeps_rows: bool
) -> list[Tensor | None]:
    outputs = _listed(targets)
    seeds = [None] * len(outputs) if target_gradients is None else _listed(target_gradients)
    if not outputs or len(seeds) != len(outputs):
        raise ValueError(f"gradients: {len(outputs)} targets have {len(seeds)} target_gradients")
    block = block_of("gradients", outputs[0])
    outputs, sources = ([_own(block, x) for x in xs] for xs in (outputs, _listed(inputs)))
    blocked = [*_stopped(block), *(_own(block, x) for x in no_grad_set or ())]
    with appending_to(block, BACKWARD):
        found = backward.gradients(outputs, sources, seeds, True, True, blocked, keeps_rows)
    taken = set(block.vars)
    for source, gradient in zip(sources, found, strict=True):
        if gradient is not None:
            name = f"{source.name}@GRAD"
            while name in taken:
                name += "@RENAME"
            taken.add(name)
            gradient.name = name
            if type(gradient) is RowGradient:
                gradient._storage.trace.variable.name = name
    return found


def append_backward(
    loss: Tensor,
    parameter_list: Named = None,
    no_grad_set: Named = None,
    callbacks: Any = None,
    checkpoints: Any = None,
    distop_context: Any = None,
) -> list[tuple[Tensor, Tensor | None]]:
    """Append the backward pass, and pair each trainable parameter with its gradient or None."""
    for name, value in (("callbacks", callbacks), ("checkpoints", checkpoints),
                        ("distop_context", distop_context)):  # fmt: skip
        if value:
            raise NotImplementedError(f"append_backward: {name} is not supported")
    block = block_of("append_backward", loss)
    if parameter_list is None:
        real = [x for s in block.program.externals.values() if (x := s.external) is not None]
        parameter_list = [*block.program.all_parameters(), *(x for x in real if x.persistable)]
    listed = dict.fromkeys(_own(block, x) for x in parameter_list)
    parameters = [x for x in listed if not x.stop_gradient]
    found = _gradients(loss, parameters, None, no_grad_set, keeps_rows=True)
    return list(zip(parameters, found, strict=True))
