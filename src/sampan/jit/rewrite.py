"""A function's `if`, `while`, `for`, `and`, `or` and `not`, turned into calls of `jit.control`.

Bodies become inner functions that share their variables with `nonlocal`, so the new code does what
the old one did whenever a condition is a Python value. A statement that cannot be moved into a
function (it has a `yield`, say) stays as it is, and is refused if its condition is a tensor.
"""

from __future__ import annotations

import ast
import copy
import functools
import itertools
import linecache
from collections.abc import Iterator
from types import CodeType
from typing import Any

from sampan.jit.loop_exits import without_jumps
from sampan.jit.syntax import (
    CONTROL,
    IMMOVABLE,
    SCOPES,
    always_returns,
    assigned_in,
    control_call,
    delayed,
    has,
    jumps,
    may_leave,
    placed,
    read_in,
    walk,
)

_MEASURES = ("float", "int", "len", "max", "min", "sqrt", "math.sqrt")


class _Expressions(ast.NodeTransformer):
    """Rewrites the expressions of one function, and the functions defined in it."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.first = [*function.args.posonlyargs, *function.args.args][:1]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return _Function(node).rewritten()

    def visit_ClassDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_AsyncFunctionDef = visit_ClassDef

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        # A nonlocal name cannot be annotated.
        self.generic_visit(node)
        plain = ast.Pass() if node.value is None else ast.Assign([node.target], node.value)
        return ast.copy_location(plain, node)

    def _insisting(self, node: ast.Assert | ast.If, wanted: bool) -> ast.AST:
        source = ast.unparse(node.test)
        self.generic_visit(node)
        node.test = control_call(
            "insist", node, node.test, ast.Constant(wanted), ast.Constant(source)
        )
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return self._insisting(node, True)

    def visit_If(self, node: ast.If) -> ast.AST:
        """One that raises on one side is an assertion."""
        then, otherwise = (
            any(isinstance(x, ast.Raise) for x in arm) and not may_leave(arm)
            for arm in (node.body, node.orelse)
        )
        return self._insisting(node, otherwise) if then != otherwise else self.generic_visit(node)

    def visit_For(self, node: ast.For) -> Any:
        """A loop over a `range` becomes a `while`, since a tensor may give its bounds."""
        self.generic_visit(node)
        call = node.iter
        if not isinstance(call, ast.Call) or getattr(call.func, "id", "") != "range":
            return node
        count, limits = (f"_sampan_{name}_{node.lineno}" for name in ("count", "limits"))
        start = placed(f"{count}, {limits} = 0", node)
        start.value = control_call("bounds", node, *call.args)
        loop = placed(
            f"while {CONTROL}.within({count}, *{limits}):\n"
            f" _ = {count}\n {count} = {count} + {limits}[1]",
            node,
        )
        loop.body[0].targets = [node.target]
        loop.body, loop.orelse = loop.body + node.body, node.orelse
        return [start, loop]

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.func, "id", "") == "super" and not node.args and self.first:
            node.args = placed(f"__class__, {self.first[0].arg}", node).value.elts
        if ast.unparse(node.func) in _MEASURES and not node.keywords:
            return control_call("measure", node, node.func, *node.args)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return control_call("negate", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        if has([node], ast.NamedExpr, *IMMOVABLE):
            return node
        helper = "both" if isinstance(node.op, ast.And) else "either"
        *firsts, result = node.values
        for value in reversed(firsts):
            result = control_call(helper, node, value, delayed(result))
        return result

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        if has([node], ast.NamedExpr, *IMMOVABLE):
            return node
        return control_call("choose", node, node.test, delayed(node.body), delayed(node.orelse))


class _Function:
    """Rewrites the statements of one function."""

    def __init__(self, node: ast.FunctionDef) -> None:
        self.node = node
        self.numbers = itertools.count()
        own = list(walk(node.body))
        self.globals = {name for n in own if isinstance(n, ast.Global) for name in n.names}
        self.nonlocals = {name for n in own if isinstance(n, ast.Nonlocal) for name in n.names}
        self.escaping = self.nonlocals | read_in(n for n in own if isinstance(n, SCOPES))

    def rewritten(self) -> ast.FunctionDef:
        node = self.node
        if has(node.body, ast.Yield, ast.YieldFrom):
            return node
        body = without_jumps(_Expressions(node).visit(ast.Module(node.body, [])).body)
        local = sorted(assigned_in(body) - self.globals - self.nonlocals)
        node.body = [
            placed(f"import sampan.jit.control as {CONTROL}", node),
            *[placed(f"{name}: object", node) for name in local],
            *self.block(body, self.escaping, is_last=True),
        ]
        return node

    def block(self, block: list[ast.stmt], live: set[str], is_last: bool) -> list[ast.stmt]:
        """`live` names may be read after the block; if it `is_last`, the function ends with it."""
        done: list[ast.stmt] = []
        for position, node in enumerate(block):
            rest = block[position + 1 :]
            after = live | read_in(rest)
            if isinstance(node, ast.If) and is_last and self._ends_early(node, rest):
                return done + self._returning(node, rest)
            if isinstance(node, ast.If) and self._movable(node.body + node.orelse):
                done += self._branch(node, after)
            elif isinstance(node, ast.While) and self._loops_plainly(node):
                done += self._loop(node, after | read_in([node]))
            else:
                ends = is_last and not rest and isinstance(node, ast.With)
                self._inner_blocks(node, after | read_in([node]), ends)
                done.append(node)
        return done

    def _inner_blocks(self, node: ast.stmt, live: set[str], is_last: bool) -> None:
        if not isinstance(node, SCOPES):
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                for field in ("body", "orelse", "finalbody"):
                    if block := getattr(part, field, None):
                        setattr(part, field, self.block(block, live, is_last))

    def _movable(self, block: list[ast.stmt], may_return: bool = False) -> bool:
        kinds = IMMOVABLE if may_return else (*IMMOVABLE, ast.Return)
        raises = any(isinstance(node, ast.Raise) for node in block)
        return not (
            raises or has(block, *kinds) or jumps(block) or assigned_in(block) & self.globals
        )

    def _ends_early(self, node: ast.If, rest: list[ast.stmt]) -> bool:
        whole = [*node.body, *node.orelse, *rest]
        return has([node], ast.Return) and self._movable(whole, may_return=True)

    def _loops_plainly(self, node: ast.While) -> bool:
        return self._movable(node.body) and not has([node.test], ast.NamedExpr, *IMMOVABLE)

    def _inner(self, body: list[ast.stmt], shared: set[str], origin: ast.AST) -> Any:
        function = placed(f"def _sampan_block_{next(self.numbers)}(): pass", origin)
        if shared:
            function.body = [placed(f"nonlocal {', '.join(sorted(shared))}", origin)]
        function.body += body
        return function

    def _with_arms(self, template: str, node: ast.If, arms: list[Any]) -> list[ast.stmt]:
        statement = placed(template.format(*[arm.name for arm in arms]), node)
        statement.value.args.insert(0, node.test)
        return [*arms, statement]

    def _returning(self, node: ast.If, rest: list[ast.stmt]) -> list[ast.stmt]:
        shared = assigned_in([*node.body, *node.orelse, *rest])
        blocks = [
            b if always_returns(b) else b + copy.deepcopy(rest) for b in (node.body, node.orelse)
        ]
        arms = [self._inner(self.block(b, self.escaping, True), shared, node) for b in blocks]
        outer = sorted(shared & self.nonlocals)
        return self._with_arms(f"return {CONTROL}.choose({{}}, {{}}, {outer})", node, arms)

    def _branch(self, node: ast.If, live: set[str]) -> list[ast.stmt]:
        then, otherwise = assigned_in(node.body), assigned_in(node.orelse)
        shared = then | otherwise
        arms = [
            self._inner(self.block(b, live, False), shared, node) for b in (node.body, node.orelse)
        ]
        names = f"{sorted(shared & live)}, {sorted(then & otherwise)}"
        return self._with_arms(f"{CONTROL}.branch({{}}, {{}}, {names})", node, arms)

    def _loop(self, node: ast.While, live: set[str]) -> list[ast.stmt]:
        shared = assigned_in(node.body)
        body = self._inner(self.block(node.body, live, False), shared, node)
        statement = placed(f"{CONTROL}.loop({body.name}, {sorted(shared & live)})", node)
        statement.value.args.insert(0, delayed(node.test))
        return [body, statement, *self.block(node.orelse, live, False)]


def _definition(code: CodeType) -> tuple[ast.FunctionDef, str] | None:
    """The source of a function, and the class whose name its private names carry."""

    def search(node: ast.AST, owner: str) -> Iterator[tuple[ast.FunctionDef, str]]:
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            start = node.decorator_list[0] if node.decorator_list else node
            if start.lineno == code.co_firstlineno:
                yield node, owner
        for child in ast.iter_child_nodes(node):
            yield from search(child, node.name if isinstance(node, ast.ClassDef) else owner)

    try:
        return next(search(ast.parse("".join(linecache.getlines(code.co_filename))), "_"), None)
    except SyntaxError:
        return None


def _only_code(code: CodeType) -> CodeType:
    """The code of the last thing that `code` defines."""
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)][-1]


@functools.lru_cache(maxsize=256)
def rewritten(code: CodeType, filename: str) -> CodeType | None:
    """Code to take the place of a function's own, or None if its source cannot be found."""
    found = _definition(code)
    if found is None:
        return None
    node, owner = found
    # Scopes around it give the same free variables, and mangle private names as before.
    scope = "pass" if owner in code.co_freevars else f"global {owner}"
    outer = placed(f"def _({', '.join(code.co_freevars)}):\n {scope}\n class {owner}: pass", node)
    outer.body[-1].body = [_Function(node).rewritten()]
    try:
        module = compile(ast.fix_missing_locations(ast.Module([outer], [])), filename, "exec")
    except SyntaxError:
        return None
    new = _only_code(_only_code(_only_code(module)))
    return new if new.co_freevars == code.co_freevars else None
