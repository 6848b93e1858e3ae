"""Questions about a function's syntax tree, and the pieces from which it is rewritten."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

CONTROL = "_sampan_control_"
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)
IMMOVABLE = (ast.Yield, ast.YieldFrom, ast.Await, ast.Global, ast.Nonlocal)


def walk(nodes: Iterable[ast.AST], closed: tuple[type, ...] = SCOPES) -> Iterator[Any]:
    """Nodes and their descendants, but not the insides of the `closed` kinds."""
    for node in nodes:
        yield node
        if not isinstance(node, closed):
            yield from walk(ast.iter_child_nodes(node), closed)


def has(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    """Whether there is a node of these kinds, in this scope."""
    return any(isinstance(node, kinds) for node in walk(nodes))


def jumps(block: list[ast.stmt]) -> bool:
    """Whether a block has a `break` or `continue` of a loop around it."""
    for node in walk(block, (*SCOPES, ast.For, ast.While)):
        if isinstance(node, ast.Break | ast.Continue):
            return True
        if isinstance(node, ast.For | ast.While) and jumps(node.orelse):
            return True
    return False


def may_leave(block: list[ast.stmt]) -> bool:
    """Whether a block has a `return`, or jumps."""
    return has(block, ast.Return) or jumps(block)


def assigned_in(block: Iterable[ast.AST]) -> set[str]:
    """The names that a block binds or deletes."""
    names = set()
    for node in walk(block):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):
            names.add(name)
    return names


def read_in(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that are read, in inner scopes too."""
    names = set()
    for node in walk(nodes, ()):
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            names.add(node.id)
    return names


def always_returns(block: list[ast.stmt]) -> bool:
    """Whether every path through a block leaves the function."""
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return always_returns(last.body) and always_returns(last.orelse)
    return isinstance(last, ast.Return | ast.Raise)


def placed(code: str, origin: ast.AST) -> Any:
    """A statement, as if it were written at the start of `origin`."""
    statement = ast.parse(code).body[0]
    for node in walk([statement], ()):
        node.lineno = node.end_lineno = origin.lineno  # type: ignore[attr-defined]
        node.col_offset = node.end_col_offset = 0
    return statement


def control_call(helper: str, origin: ast.AST, *arguments: ast.expr) -> ast.Call:
    """A call of a function of `jit.control`."""
    call: ast.Call = placed(f"{CONTROL}.{helper}()", origin).value
    call.args = list(arguments)
    return call


def delayed(expression: ast.expr) -> ast.Lambda:
    """A lambda that evaluates an expression."""
    function: ast.Lambda = placed("lambda: 0", expression).value
    function.body = expression
    return function
