"""Tracing again, with the control flow rewritten in the functions that branched on a tensor."""

from __future__ import annotations

import contextlib
import gc
import traceback
from collections.abc import Iterator
from types import CodeType, FunctionType

from sampan.jit.rewrite import rewritten

ignored_modules: set[str] = set()

_ASKING = ("__bool__", "__int__", "__float__", "__index__", "__len__")


def _is_ignored(module: str) -> bool:
    return any(f"{module}.".startswith(f"{name}.") for name in ("sampan", *ignored_modules))


class Conversions:
    """The functions that run as rewritten code during a trace. All others are left as they are."""

    def __init__(self) -> None:
        self.codes: dict[FunctionType, tuple[CodeType, CodeType]] = {}

    def add_callers(self, error: BaseException) -> bool:
        """Convert the functions that led to a branch on a tensor; whether any of them is new."""
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if not any(frame.f_code.co_name in _ASKING for frame in frames):
            return False
        codes = [f.f_code for f in frames if not _is_ignored(f.f_globals.get("__name__", ""))]
        known = {old for old, _ in self.codes.values()}
        found = False
        # A frame knows its code but not its function, which only the collector can name.
        for function in gc.get_referrers(*codes) if codes else ():
            if type(function) is not FunctionType or hasattr(function, "_not_to_static"):
                continue
            code = function.__code__
            wanted = code in codes and code not in known and not _is_rewritten(code)
            if wanted and (new := rewritten(code, code.co_filename)):
                self.codes[function], found = (code, new), True
        return found

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """A block in which the functions have their rewritten code."""
        try:
            for function, (_, new) in self.codes.items():
                function.__code__ = new
            yield
        finally:
            for function, (old, _) in self.codes.items():
                function.__code__ = old


def _is_rewritten(code: CodeType) -> bool:
    return "sampan.jit.control" in code.co_names
