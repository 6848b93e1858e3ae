"""`break` and `continue`, turned into flags that the rest of the loop tests.

A flag is a Python bool until it is set under a tensor's condition. Then it is a tensor too, and
what tests it becomes a branch or a loop of the program.
"""

from __future__ import annotations

import ast
from typing import Any

from sampan.jit.syntax import (
    CONTROL,
    IMMOVABLE,
    SCOPES,
    control_call,
    delayed,
    has,
    jumps,
    placed,
    walk,
)


def without_jumps(block: list[ast.stmt]) -> list[ast.stmt]:
    """The same statements, with flags in each loop where that is simple."""
    result = _Loops().visit(ast.Module(block, []))
    return list(result.body)


def _is_simple(block: list[ast.stmt]) -> bool:
    """Whether only `if` and `with` stand between a loop and its jumps. A `try` would notice."""
    return all(
        _is_simple([*node.body, *getattr(node, "orelse", ())])
        if isinstance(node, ast.If | ast.With)
        else isinstance(node, ast.Break | ast.Continue) or not jumps([node])
        for node in block
    )


def _unless(flag: str, block: list[ast.stmt], origin: ast.AST) -> list[ast.stmt]:
    guard = placed(f"if {CONTROL}.negate({flag}): pass", origin)
    guard.body = block
    return [guard] if block else []


def _flagged(block: list[ast.stmt], stopped: str, skipping: str) -> list[ast.stmt]:
    """A block in which each jump sets its flags, and what follows is skipped."""
    for position, node in enumerate(block):
        if isinstance(node, ast.Break | ast.Continue):
            flags = f"{stopped} = {skipping}" if isinstance(node, ast.Break) else skipping
            return [*block[:position], placed(f"{flags} = True", node)]
        if isinstance(node, ast.If | ast.With) and jumps([node]):
            node.body = _flagged(node.body, stopped, skipping)
            if isinstance(node, ast.If):
                node.orelse = _flagged(node.orelse, stopped, skipping)
            rest = _flagged(block[position + 1 :], stopped, skipping)
            return [*block[: position + 1], *_unless(skipping, rest, node)]
    return block


class _Loops(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, SCOPES):
            return node
        self.generic_visit(node)
        if not isinstance(node, ast.For | ast.While) or not jumps(node.body):
            return node
        is_bound = isinstance(node, ast.While) and has([node.test], ast.NamedExpr, *IMMOVABLE)
        return node if is_bound or not _is_simple(node.body) else _with_flags(node)


def _with_flags(loop: ast.For | ast.While) -> list[ast.stmt]:
    stopped, skipping = (f"_sampan_{name}_{loop.lineno}" for name in ("stopped", "skipping"))
    own = walk(loop.body, (*SCOPES, ast.For, ast.While))
    breaks = any(isinstance(node, ast.Break) for node in own)
    loop.body = [placed(f"{skipping} = False", loop), *_flagged(loop.body, stopped, skipping)]
    if not breaks:
        return [loop]
    after, loop.orelse = _unless(stopped, loop.orelse, loop), []
    if isinstance(loop, ast.While):
        going = placed(f"{CONTROL}.negate({stopped})", loop).value
        loop.test = control_call("both", loop, going, delayed(loop.test))
    else:
        _unroll(loop, stopped)
    return [placed(f"{stopped} = False", loop), loop, *after]


def _unroll(loop: ast.For, stopped: str) -> None:
    """Python takes all the items, and each turn is a branch."""
    turn, item = (f"_sampan_{name}_{loop.lineno}" for name in ("turn", "item"))
    take = placed(f"_ = {item}", loop)
    take.targets = [loop.target]
    loop.target = placed(f"{turn}, {item} = 0", loop).targets[0]
    loop.iter = control_call("turns", loop, loop.iter)
    end = placed(f"if {CONTROL}.has_stopped({stopped}, {turn}): break", loop)
    loop.body = [*_unless(stopped, [take, *loop.body], loop), end]
