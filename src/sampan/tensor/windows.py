"""Windows for spectral analysis. A periodic one is the next longer one without its last point."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor
from sampan.tensor.creation import as_tensor
from sampan.tensor.options import new_type


def _window(
    shape: Callable[[int], Any],
    length: int,
    periodic: bool,
    dtype: Any = "float32",
    layout: Any = None,
    **options: Any,
) -> Tensor:
    if layout is not None:
        raise NotImplementedError(f"a window is dense, so it takes no layout, but got {layout!r}")
    like = new_type("window", length, dtype)
    values = shape(like.size + bool(periodic))[: like.size] if like.size > 1 else np.ones(like.size)
    return as_tensor(values, like.dtype, **options)


def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A triangle. Like all windows it takes `dtype`, `device`, `pin_memory` and `requires_grad`."""
    return _window(np.bartlett, window_length, periodic, **options)


def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """Blackman's sum of three cosines."""
    return _window(np.blackman, window_length, periodic, **options)


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A cosine that rises from 0 to 1 and falls again."""
    return _window(np.hanning, window_length, periodic, **options)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Any,
) -> Tensor:
    """One period of alpha - beta * cos."""

    def shape(count: int) -> Any:
        return alpha - beta * np.cos(np.linspace(0, 2 * np.pi, count))

    return _window(shape, window_length, periodic, **options)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any
) -> Tensor:
    """Kaiser's window, which narrows as `beta` grows."""
    return _window(lambda count: np.kaiser(count, beta), window_length, periodic, **options)
