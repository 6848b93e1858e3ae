"""The `sampan` command."""

from __future__ import annotations

import os
import sys
from importlib import metadata
from typing import NoReturn

USAGE = """\
usage: sampan run SCRIPT | -m MODULE | -c CODE [ARGUMENT ...]
       sampan --version

`sampan run` is `python`, except that `import paddle` gives Sampan, in child processes too.
Python's own options, such as -u, may come before the script."""

_HOOK_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")


def _fail(reason: str) -> NoReturn:
    print(f"sampan: {reason}\n\n{USAGE}", file=sys.stderr)
    sys.exit(2)


def _interpreter_options() -> list[str]:
    """What stood between `python` and `-m sampan`."""
    before = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    return before[:-1] if before[-1:] == ["-m"] else before


def _refuse_isolation(arguments: list[str]) -> None:
    """With -I or -E, Python would ignore PYTHONPATH and import the real Paddle in silence."""
    remaining = iter(arguments)
    for argument in remaining:
        if not argument.startswith("-") or argument in ("-", "--"):
            return
        for position, letter in enumerate("" if argument.startswith("--") else argument[1:], 2):
            if letter in "IE":
                _fail(f"-{letter} cannot be used, since Sampan stands in for Paddle by PYTHONPATH")
            if letter in "cm":
                return
            if letter in "WX":
                if position == len(argument):
                    next(remaining, None)
                break


def run(arguments: list[str]) -> NoReturn:
    """Become a Python whose path starts with the folder that serves `paddle`."""
    arguments = [*_interpreter_options(), *arguments]
    _refuse_isolation(arguments)
    path = [x for x in os.environ.get("PYTHONPATH", "").split(os.pathsep) if x != _HOOK_FOLDER]
    os.environ["PYTHONPATH"] = os.pathsep.join([_HOOK_FOLDER, *(path if any(path) else ())])
    os.execv(sys.executable, [sys.executable, *arguments])


def main() -> None:
    """Read the command line and act on it."""
    command, *arguments = sys.argv[1:] or [""]
    if {command, *(arguments[:1] if command == "run" else ())} & {"-h", "--help"}:
        print(USAGE)
    elif command == "--version":
        print(f"sampan {metadata.version('sampan')}")
    elif command != "run":
        _fail(f"there is no command {command!r}" if command else "name a command")
    elif not arguments:
        _fail("name a script, a module or some code to run")
    else:
        run(arguments)
