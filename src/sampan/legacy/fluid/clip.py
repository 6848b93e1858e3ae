"""Gradient clipping."""

from __future__ import annotations

import weakref
from typing import Any

from sampan import static
from sampan.nn.clip import ClipGradBase, ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue

GradientClipByGlobalNorm = ClipGradByGlobalNorm
GradientClipByNorm = ClipGradByNorm
GradientClipByValue = ClipGradByValue

_by_program: weakref.WeakKeyDictionary[static.Program, ClipGradBase] = weakref.WeakKeyDictionary()


def set_gradient_clip(clip: ClipGradBase, param_list: Any = None, program: Any = None) -> None:
    """Choose the clipping of a program's later `minimize`, if its optimizer has none."""
    if not isinstance(clip, ClipGradBase):
        raise TypeError(f"set_gradient_clip: expected a GradientClipBy... object, not {clip!r}")
    if param_list is not None:
        raise NotImplementedError(
            "set_gradient_clip: param_list is not supported; use ParamAttr(need_clip=False)"
        )
    _by_program[program or static.default_main_program()] = clip
