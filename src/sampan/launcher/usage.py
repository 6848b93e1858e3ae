"""Which of Paddle's names a piece of source code uses, found without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

_CAUGHT = {"AttributeError", "BaseException", "Exception", "ImportError", "ModuleNotFoundError"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Name(NamedTuple):
    """A module that is imported, and the attributes that are then taken in turn."""

    module: str
    attributes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join((self.module, *self.attributes))

    def child(self, *attributes: str) -> Name:
        return Name(self.module, self.attributes + attributes)


class Use(NamedTuple):
    """`guarded`: the code is prepared for the name to be absent."""

    name: Name
    line: int
    guarded: bool
    imports: bool


def _is_paddle(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "paddle"


def _falls_back(handler: ast.ExceptHandler) -> bool:
    kinds = (
        [x.id for x in ast.walk(handler.type) if isinstance(x, ast.Name)] if handler.type else []
    )
    catches = handler.type is None or not _CAUGHT.isdisjoint(kinds)
    return catches and not isinstance(handler.body[-1], ast.Raise)


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a scope, without those inside the scopes that it holds."""
    pending = list(ast.iter_child_nodes(scope))[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef)):
            pending += list(ast.iter_child_nodes(node))[::-1]


class Usage(ast.NodeVisitor):
    """Visit a module, or a notebook's cells in order, and read `uses` and `defined`."""

    def __init__(self) -> None:
        self.uses: list[Use] = []
        self.defined: set[str] = set()  # names that the code adds to Paddle itself
        self._aliases: dict[str, Name] = {}
        self._guarded = False
        self._probed: frozenset[str] = frozenset()  # by `hasattr`, in the conditions round here

    def _name_of(self, node: ast.AST) -> Name | None:
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        root = self._aliases.get(node.id) if isinstance(node, ast.Name) else None
        return root and root.child(*attributes)

    def _note(self, name: Name, line: int, imports: bool = False) -> None:
        probed = any(f"{name}.".startswith(f"{prefix}.") for prefix in self._probed)
        self.uses.append(Use(name, line, self._guarded or probed, imports))

    def _bind(self, scope: ast.AST) -> None:
        """Learn what a scope's names stand for. A name for Paddle anywhere in it counts for all."""
        nodes = list(_own_nodes(scope))
        for node in () if isinstance(scope, ast.Module) else nodes:
            if isinstance(node, ast.arg):
                self._aliases.pop(node.arg, None)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._aliases.pop(node.id, None)
        for node in reversed(nodes):  # the first import wins; a later one is its fallback
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._aliases |= {local: name for local, name, _ in self._imported(node)}
        for node in nodes if isinstance(scope, ast.Module) else ():
            if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
                value = self._name_of(node.value)
                if value is not None:
                    self._aliases.setdefault(target.id, value)

    def _imported(self, node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Name, Name]]:
        """For each Paddle import: the local name, what it stands for, and what must exist."""
        for alias in node.names:
            if isinstance(node, ast.Import):
                if _is_paddle(alias.name):
                    module = Name(alias.name)
                    yield (
                        alias.asname or "paddle",
                        module if alias.asname else Name("paddle"),
                        module,
                    )
            elif not node.level and _is_paddle(node.module):
                name = Name(node.module or "", () if alias.name == "*" else (alias.name,))
                yield alias.asname or alias.name, name, name

    def _visit_all(self, nodes: list[ast.stmt], guarded: bool) -> None:
        outside, self._guarded = self._guarded, self._guarded or guarded
        for node in nodes:
            self.visit(node)
        self._guarded = outside

    def visit_Module(self, node: ast.Module) -> None:
        self._bind(node)
        self.generic_visit(node)

    def _visit_scope(self, node: ast.AST) -> None:
        outside, self._aliases = self._aliases, dict(self._aliases)
        self._bind(node)
        self.generic_visit(node)
        self._aliases = outside

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _visit_scope
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_scope

    def _visit_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for _, _, name in self._imported(node):
            self._note(name, node.lineno, imports=True)

    visit_Import = visit_ImportFrom = _visit_import

    def visit_Attribute(self, node: ast.Attribute) -> None:
        name = self._name_of(node)
        if name is None:
            self.generic_visit(node)
        elif isinstance(node.ctx, ast.Store):
            self.defined.add(str(name))
            self.visit(node.value)
        else:
            self._note(name, node.lineno)

    def visit_Try(self, node: ast.Try) -> None:
        self._visit_all(node.body, any(map(_falls_back, node.handlers)))
        self._visit_all([*node.handlers, *node.orelse, *node.finalbody], False)  # type: ignore[list-item]

    def _probes(self, test: ast.AST) -> Iterator[str]:
        for node in ast.walk(test):
            match node:
                case ast.Call(ast.Name("hasattr"), [owner, ast.Constant(str(attribute))]):
                    if name := self._name_of(owner):
                        yield str(name.child(attribute))

    def _visit_branches(self, node: ast.If | ast.IfExp | ast.BoolOp) -> None:
        test = node if isinstance(node, ast.BoolOp) else node.test
        outside, self._probed = self._probed, self._probed | {*self._probes(test)}
        if isinstance(node, ast.If) and "TYPE_CHECKING" in (
            getattr(test, x, "") for x in ("id", "attr")
        ):
            self._visit_all(node.orelse, False)
        else:
            self.generic_visit(node)
        self._probed = outside

    visit_If = visit_IfExp = visit_BoolOp = _visit_branches
