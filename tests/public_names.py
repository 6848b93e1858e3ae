"""The promise that public names and signatures keep working. `make names` rewrites its list.

In the list, a line in brackets is a module or a class, and the lines below it are its names. A
function that is known under several names has its signature at the first of them.
"""

import enum
import functools
import importlib
import inspect
import pkgutil
import re
import sys
from pathlib import Path

import sampan

LIST = Path(__file__).with_suffix(".txt")

_PRIVATE = re.compile(r"sampan\.(engine|formats|launcher|lazy|legacy)\b|.*\._(?!\w*C_ops$)")
# Below the top level only packages are public, and these. Other files may be split or renamed.
_FILES = """amp.debugging device.cuda.graphs incubate.autotune optimizer.lr utils.dlpack
    utils.download utils.unique_name vision.transforms.functional"""
_MARKS = {inspect.Parameter.VAR_POSITIONAL: "*args", inspect.Parameter.VAR_KEYWORD: "**"}


def parameters(x):
    """As in a definition, with `?` for a default that is no simple literal. None if unknown."""
    if isinstance(x, enum.EnumType):  # its signature is Python's, and differs between versions
        return None
    try:
        found = inspect.signature(x).parameters.values()
    except (TypeError, ValueError):
        return None
    words = []
    for p in found:
        if p.kind is p.KEYWORD_ONLY and not any(word[0] == "*" for word in words):
            words.append("*")
        simple = isinstance(p.default, int | float | str | None) and "," not in repr(p.default)
        default = "" if p.default is p.empty else f"={p.default!r}" if simple else "=?"
        name = "_" if p.kind is p.POSITIONAL_ONLY else p.name
        words.append(_MARKS.get(p.kind) or name + default)
    return words


def accepts(new, old):
    """Whether every call that fitted the old parameters still fits, with the same meaning."""

    def by_position(words):
        return words[: next((i for i, word in enumerate(words) if word[0] == "*"), len(words))]

    def keeps(now, then):
        return now == then or ("=" not in then and now.startswith(f"{then}="))

    first, then_first = by_position(new), by_position(old)
    added = first[len(then_first) :] + [word for word in new[len(first) :] if word[0] != "*"]
    return (
        len(first) >= len(then_first)
        and all(map(keeps, first, then_first))
        and all(
            any(keeps(now, then) for now in new) for then in old[len(then_first) :] if then != "*"
        )
        and all("=" in word or word in old for word in added)
    )


def _modules(name="sampan"):
    """Each public module, and the name under which programs import it."""
    module = importlib.import_module(name)
    yield module, name
    for _, inner, is_package in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}."):
        public = is_package or module is sampan or inner.removeprefix("sampan.") in _FILES.split()
        if public and not _PRIVATE.match(inner):
            yield from _modules(inner)


def _members(owner, listed):
    """A module's names, or those of a class that it does not owe to a listed one."""
    if inspect.isclass(owner):
        bases = [base for base in owner.__mro__[1:] if base in listed or not _is_ours(base)]
        return [name for name in dir(owner) if not any(hasattr(base, name) for base in bases)]
    if hasattr(owner, "__path__") or "__getattr__" not in vars(owner):
        return dir(owner)
    own = [n for n, x in vars(owner).items() if getattr(x, "__module__", "") == owner.__name__]
    return sorted(vars(owner).get("__all__", own))


def _is_ours(x):
    return (getattr(x, "__module__", None) or "sampan").startswith("sampan")


def listing():
    """The text of the list, for the code as it is."""
    owners, lines, seen = dict(_modules()), [], {}
    for owner in (queue := sorted(owners, key=lambda module: owners[module].count("."))):
        names = []
        for name in _members(owner, owners):
            x = getattr(owner, name, None) if name[0] != "_" else sampan
            if inspect.ismodule(x) or not _is_ours(x):
                continue
            words = parameters(x) if callable(x) and id(x) not in seen else None
            seen[id(x)] = x
            names.append(name if words is None else f"{name}({','.join(words)})")
            if inspect.isclass(x) and x not in owners:
                owners[x] = f"{owners[owner]}:{name}"
                queue.append(x)
        lines += [f"[{owners[owner]}]", *names] if names else []
    return "\n".join(lines) + "\n"


def broken(text):
    """The entries of a list that the code no longer honours."""
    for line in text.splitlines():
        if line[0] == "[":
            module, *classes = line[1:-1].split(":")
            continue
        name, called, old = line.removesuffix(")").partition("(")
        path = ".".join([module, *classes, name])
        try:
            x = functools.reduce(getattr, [*classes, name], importlib.import_module(module))
        except (ImportError, AttributeError):
            yield f"{path} is gone"
            continue
        if called and not accepts(new := parameters(x) or [], old.split(",") if old else []):
            yield f"{path}({old}) has become ({','.join(new)})"


if __name__ == "__main__":
    if sys.argv[1:] == ["--write"]:
        LIST.write_text(listing())
    sys.exit("\n".join(broken(LIST.read_text())) or 0)
