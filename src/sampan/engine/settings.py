"""The environment variables that steer the engine, read once at import."""

import os


def _choice(name: str, *allowed: str) -> str:
    value = os.environ.get(name, "").strip().lower() or allowed[0]
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(allowed)}, but is {value!r}")
    return value


EXEC_MODES = ("auto", "compiled", "reference")

exec_mode = _choice("SAMPAN_EXEC", *EXEC_MODES)
isa = _choice("SAMPAN_ISA", "native", "avx2", "sse")
debug = int(_choice("SAMPAN_DEBUG", "0", "1", "2", "3"))
