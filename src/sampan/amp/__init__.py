"""Mixed precision. So far only the cases in which it changes nothing."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterable, Iterator

__all__ = ["auto_cast"]


@contextlib.contextmanager
def auto_cast(
    enable: bool = True,
    custom_white_list: Iterable[str] | None = None,
    custom_black_list: Iterable[str] | None = None,
    level: str = "O1",
    dtype: str = "float16",
    use_promote: bool = True,
) -> Iterator[None]:
    """A block in mixed precision. As in Paddle, a CPU warns and leaves float16 off."""
    if level.upper() not in ("O0", "OD", "O1", "O2"):
        raise ValueError(f"auto_cast: level must be O0, OD, O1 or O2, but is {level!r}")
    if enable and level.upper() != "O0":
        if dtype.lower() == "bfloat16":
            raise NotImplementedError("auto_cast: dtype='bfloat16' is not supported yet")
        if dtype.lower() != "float16":
            raise ValueError(f"auto_cast: dtype must be float16 or bfloat16, but is {dtype!r}")
        warnings.warn("auto_cast: float16 needs a GPU, so this block runs in float32", stacklevel=3)
    yield
