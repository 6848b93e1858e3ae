"""Paddle's switches between its two kinds of static program. Sampan has one, which is both."""

from __future__ import annotations

import contextlib
from typing import Any

import sampan


class IrGuard(contextlib.AbstractContextManager[None]):
    """A block in static mode."""

    def __enter__(self) -> None:
        self._was_dynamic = sampan.in_dynamic_mode()
        sampan.enable_static()

    def __exit__(self, *_: Any) -> None:
        if self._was_dynamic:
            sampan.disable_static()


class OldIrGuard(IrGuard):
    """A block in static mode. Blocks, named variables and `append_op` work outside it too."""
