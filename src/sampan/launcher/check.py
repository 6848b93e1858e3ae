"""`sampan check`: the Paddle names that a project uses and Sampan lacks."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from sampan._stand_ins import is_stand_in
from sampan.launcher.usage import Name, Usage, Use

_SUFFIXES = (".py", ".ipynb")
_NOT_THE_PROJECT = {"__pycache__", "node_modules", "site-packages"}
_MAGIC = re.compile(r"^([ \t]*)[%!][%a-zA-Z./].*$", re.MULTILINE)  # a notebook's shell commands
_ABSENT = object()


def _module(public: str) -> Any:
    if "__" in public:  # importing a `__main__` would run it
        return _ABSENT
    try:
        return importlib.import_module("sampan" + public.removeprefix("paddle"))
    except ModuleNotFoundError:
        return _ABSENT


@functools.cache
def lacking(name: Name) -> str | None:
    """As much of a name as it takes to reach something that Sampan lacks, or None."""
    parts = name.module.split(".")
    for length in range(1, len(parts) + 1):
        path = ".".join(parts[:length])
        if (found := _module(path)) is _ABSENT:
            return path
    for attribute in name.attributes:
        # What other objects have may depend on how the program has set them up.
        if not (inspect.ismodule(found) or inspect.isclass(found)):
            return None
        owner, path = found, f"{path}.{attribute}"
        found = getattr(owner, attribute, _ABSENT)
        if found is _ABSENT and inspect.ismodule(owner):
            found = _module(path)
        if found is _ABSENT or is_stand_in(found):
            return path
    return None


def _files(path: str, unreadable: list[str]) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    walk = os.walk(
        path, onerror=lambda error: unreadable.append(f"{error.filename}: {error.strerror}")
    )
    for folder, folders, files in walk:
        folders[:] = [
            x
            for x in sorted(folders)
            if not (x.startswith(".") or x in _NOT_THE_PROJECT)
            and not os.path.exists(os.path.join(folder, x, "pyvenv.cfg"))
        ]
        found = (os.path.join(folder, x) for x in sorted(files) if x.endswith(_SUFFIXES))
        yield from filter(os.path.isfile, found)


def _sources(path: str) -> Iterator[tuple[str, bytes | str]]:
    """A file's code, or that of each cell of a notebook, with the label for its lines."""
    with open(path, "rb") as file:
        data = file.read()
    if not path.lower().endswith(".ipynb"):
        if b"paddle" in data or b"\0" in data:  # parsing is slow; UTF-16 is to be reported
            yield path, data
        return
    try:
        cells = [(x["cell_type"], "".join(x["source"])) for x in json.loads(data)["cells"]]
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError("it is no notebook") from error
    for number, (kind, source) in enumerate(cells, 1):
        if kind == "code" and not source.startswith(("%%bash", "%%sh")):
            yield f"{path}:cell {number}", _MAGIC.sub(r"\1pass", source)


def _uses(path: str, defined: set[str], unreadable: list[str]) -> Iterator[tuple[str, Use]]:
    usage = Usage()
    try:
        for label, source in _sources(path):
            try:
                usage.visit(ast.parse(source))
            except SyntaxError as error:
                unreadable.append(f"{label}:{error.lineno or 1}: {error.msg}")
            yield from ((label, use) for use in sorted(usage.uses, key=lambda use: use.line))
            usage.uses.clear()
    except OSError as error:
        unreadable.append(f"{path}: {error.strerror}")
    except (MemoryError, RecursionError):
        unreadable.append(f"{path}: it is nested too deeply")
    except ValueError as error:
        unreadable.append(f"{path}: {error}")
    defined |= usage.defined


def _say(text: str, file: Any = None) -> None:
    """Print one line, whatever a file's name holds."""
    print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text), file=file)


def check(paths: Sequence[str]) -> int:
    """Print each use of a missing name. The status is 1 if one is unguarded, 2 for unread code."""
    defined: set[str] = set()
    unreadable: list[str] = []
    files = list(dict.fromkeys(file for path in paths for file in _files(path, unreadable)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the project's escape sequences
        uses = [found for file in files for found in _uses(file, defined, unreadable)]
    if not files:
        unreadable.append(f"{' '.join(paths)}: there is no Python file or notebook")
    needed: dict[str, bool] = {}
    imported: set[tuple[str, str]] = set()
    lines: dict[str, None] = {}
    for label, use in uses:
        name = lacking(use.name)
        if name is None or name in defined:
            continue
        # Code that has coped with a failed import will not reach its uses.
        guarded = use.guarded or (label, name) in imported
        if use.guarded and use.imports:
            imported.add((label, name))
        needed[name] = needed.get(name, False) or not guarded
        lines[f"{label}:{use.line}: {name}{' (guarded)' * guarded}"] = None
    for line in lines:
        _say(line)
    for line in unreadable:
        _say(f"sampan: cannot read {line}", sys.stderr)
    count = sum(needed.values())
    print(
        f"Files: {len(files)}. Paddle names used: {len({str(use.name) for _, use in uses})}. "
        f"Missing: {count}, and {len(needed) - count} more where the code has a fallback."
    )
    return 1 if count else 2 if unreadable else 0
