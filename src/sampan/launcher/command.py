"""The `sampan` command."""

from __future__ import annotations

import os
import sys
from importlib import metadata
from typing import NoReturn

from sampan.engine import settings

USAGE = """\
usage: sampan run [OPTION ...] SCRIPT | -m MODULE | -c CODE [ARGUMENT ...]
       sampan check PATH ...
       sampan inspect MODEL
       sampan doctor [--virtual KIND:N]
       sampan --version

`sampan run` is `python`, except that `import paddle` gives Sampan, in child processes too.
Python's own options, such as -u, may come before the script, as do these:

  --virtual KIND:N  run on N virtual devices: this processor, under a device's rules.
                    KIND is gpu, rocm, xpu, npu or a custom device's name
  --check-races     stop at the first conflicting accesses of two streams that no wait orders
  --profile FILE    print time by kernel and by line, and write a Chrome/Perfetto trace to FILE

`sampan check` reads Python files, notebooks and folders without running them, and lists the Paddle
names that they use and Sampan lacks. Its status is 1 if one is used with no fallback.

`sampan inspect` lists an exported model's inputs, outputs and operators. MODEL is its prefix, its
folder or its program's file. The status is 1 if Sampan lacks an operator.

`sampan doctor` describes this installation, and trains a small model on each device."""

_HOOK_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")


def _fail(reason: str) -> NoReturn:
    print(f"sampan: {reason}\n\n{USAGE}", file=sys.stderr)
    sys.exit(2)


def _interpreter_options() -> list[str]:
    """What stood between `python` and `-m sampan`."""
    before = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    return before[:-1] if before[-1:] == ["-m"] else before


def _virtual(text: str) -> dict[str, str]:
    try:
        settings.parse_virtual(text)
    except ValueError as error:
        _fail(str(error).replace("SAMPAN_VIRTUAL", "--virtual", 1))
    return {"SAMPAN_VIRTUAL": text}


def _profile(file: str) -> dict[str, str]:
    path = os.path.abspath(file)  # the program may change its directory
    is_new = not os.path.lexists(path)
    try:
        open(path, "a").close()
    except OSError as error:
        _fail(f"--profile cannot write {file!r}: {error.strerror}")
    if is_new:
        os.remove(path)
    # The number survives exec, and tells the launched process from its children.
    return {"SAMPAN_PROFILE": f"{os.getpid()}:{path}"}


def _check_races(value: str) -> dict[str, str]:
    if value not in ("0", "1"):
        _fail(f"--check-races takes no value, or 0 or 1, not {value!r}")
    return {"SAMPAN_CHECK_RACES": value}


_FLAGS = {"--virtual": _virtual, "--profile": _profile, "--check-races": _check_races}


def _split(arguments: list[str]) -> tuple[dict[str, str], list[str], list[str]]:
    """The variables that Sampan's flags stand for, Python's options, and the program."""
    variables: dict[str, str] = {}
    options: list[str] = []
    rest = list(arguments)
    while rest and rest[0].startswith("-") and rest[0] not in ("-", "--"):
        flag, equals, value = rest[0].partition("=")
        if flag in _FLAGS:
            del rest[0]
            if not equals:
                value = "1" if flag == "--check-races" else rest.pop(0) if rest else ""
            if not value or (not equals and value.startswith("-")):
                _fail(f"{flag} needs a value")
            variables |= _FLAGS[flag](value)
            continue
        count = 2 if flag == "--check-hash-based-pycs" else 1
        for position, letter in enumerate("" if flag.startswith("--") else rest[0][1:], 2):
            if letter in "IE":  # Python would ignore PYTHONPATH, and import the real Paddle
                _fail(f"-{letter} cannot be used, since Sampan stands in for Paddle by PYTHONPATH")
            if letter in "cm":
                return variables, options, rest
            if letter in "WX":
                count += position == len(rest[0])
                break
        options += rest[:count]
        del rest[:count]
    return variables, options, rest


def run(arguments: list[str]) -> NoReturn:
    """Become a Python whose path starts with the folder that serves `paddle`."""
    inherited = _interpreter_options()
    variables, options, program = _split([*inherited, *arguments])
    if not program and options == inherited:
        _fail("name a script, a module or some code to run")
    os.environ.update(variables)
    path = [x for x in os.environ.get("PYTHONPATH", "").split(os.pathsep) if x != _HOOK_FOLDER]
    os.environ["PYTHONPATH"] = os.pathsep.join([_HOOK_FOLDER, *(path if any(path) else ())])
    os.execv(sys.executable, [sys.executable, *options, *program])


def doctor(arguments: list[str]) -> NoReturn:
    """Become the examination, in a process that reads the settings afresh."""
    variables, options, program = _split(arguments)
    if options or program or variables.keys() - {"SAMPAN_VIRTUAL"}:
        _fail(f"doctor takes only --virtual, but got {' '.join(arguments)!r}")
    command = [sys.executable, "-P", "-m", "sampan.launcher.doctor"]
    os.execve(sys.executable, command, os.environ | variables)


def main() -> None:
    """Read the command line and act on it."""
    command, *arguments = sys.argv[1:] or [""]
    if {command, *(arguments[:1] if command in ("run", "check", "inspect", "doctor") else ())} & {
        "-h",
        "--help",
    }:
        print(USAGE)
    elif command == "--version":
        print(f"sampan {metadata.version('sampan')}")
    elif command == "check":
        from sampan.launcher.check import check

        sys.exit(check(arguments or _fail("name a file or a folder to check")))
    elif command == "inspect":
        from sampan.launcher.inspection import inspect

        sys.exit(
            inspect(arguments[0] if len(arguments) == 1 else _fail("name one model to inspect"))
        )
    elif command == "doctor":
        doctor(arguments)
    elif command != "run":
        _fail(f"there is no command {command!r}" if command else "name a command")
    else:
        run(arguments)
