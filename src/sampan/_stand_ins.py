"""Names that exist only so that an import succeeds.

Published projects import, at the top of a file, things that only their multi-GPU or quantized paths
use. A stand-in can be imported, subclassed and named in `isinstance`. Calling it raises, and
`sampan check` counts it as missing. Give none to a name for which projects have a fallback: the
ImportError is what sends them there.
"""

from __future__ import annotations

from typing import Any, NoReturn


class _StandIn:
    """A plain class, so that it can be one base among others that have a metaclass."""

    _lacking: str

    def __new__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"Sampan has no {cls._lacking}; the name can only be imported")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """How a `PyLayer` is called."""
        return cls()


def stand_in(module: str, name: str) -> Any:
    """What `module`, given as its `__name__`, offers for a function or class that Sampan lacks."""
    public = f"paddle{module.removeprefix('sampan').removeprefix('.legacy')}.{name}"
    return type(name, (_StandIn,), {"__module__": module, "_lacking": public})


def is_stand_in(value: Any) -> bool:
    """Whether `stand_in` made this, or a base class of it."""
    return isinstance(value, type) and issubclass(value, _StandIn)
