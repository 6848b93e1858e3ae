"""The environment variables that steer the engine, read once at import, and its switches."""

import os
import re


def _choice(name: str, *allowed: str) -> str:
    value = os.environ.get(name, "").strip().lower() or allowed[0]
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(allowed)}, but is {value!r}")
    return value


EXEC_MODES = ("auto", "compiled", "reference")

exec_mode = _choice("SAMPAN_EXEC", *EXEC_MODES)
isa = _choice("SAMPAN_ISA", "native", "avx2", "sse")
debug = int(_choice("SAMPAN_DEBUG", "0", "1", "2", "3"))
check_races = _choice("SAMPAN_CHECK_RACES", "0", "1") == "1"

# `incubate.autotune` sets these two.
tunes_layout = True  # whether results may lie in another order than the declared one
ESTIMATED, KEPT, TIMED = range(3)  # a product's blocks: by a model, by earlier timings, by new ones
tiles = ESTIMATED


def parse_virtual(text: str) -> tuple[str, int]:
    """The kind and the number of virtual devices that "xpu" or "gpu:2" asks for."""
    kind, colon, count = text.strip().lower().partition(":")
    is_kind = re.fullmatch(r"[a-z][a-z0-9_]*", kind) and kind not in ("cpu", "gpu_pinned")
    if not is_kind or (colon and not (count.isdecimal() and 0 < int(count) <= 64)):
        raise ValueError(
            "SAMPAN_VIRTUAL must be KIND or KIND:N, with a kind of gpu, rocm, xpu, npu or a custom "
            f"device's name, and N from 1 to 64, not {text!r}"
        )
    return {"cuda": "gpu", "dcu": "rocm"}.get(kind, kind), int(count or 1)


_virtual = os.environ.get("SAMPAN_VIRTUAL", "").strip()
virtual = parse_virtual(_virtual) if _virtual else None

_profiled, _, _trace_file = os.environ.get("SAMPAN_PROFILE", "").partition(":")  # by the launcher
profile = _trace_file if _profiled == str(os.getpid()) else ""
