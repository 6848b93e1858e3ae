"""Printing tensors in Paddle's layout."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.runtime.buffers import Array
from sampan.tensor.attach import extends_tensor

__all__ = ["set_printoptions"]

_MARGIN = len("Tensor(")
_NEGATIVE = ("-", "(-")


@dataclasses.dataclass
class _Options:
    precision: int = 8
    threshold: int = 1000
    edgeitems: int = 3
    sci_mode: bool = False
    linewidth: int = 80


_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Choose how tensors print: one of more than `threshold` elements shows only its edges."""
    given = {name: value for name, value in locals().items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, int) or value < 0:
            raise TypeError(f"set_printoptions: {name} cannot be {value!r}")
    vars(_options).update(given)


def _number(value: Any) -> str:
    style = f".{_options.precision}{'e' if _options.sci_mode else 'f'}"
    if isinstance(value, complex):
        return f"({value.real:{style}}{value.imag:+{style}}j)"
    if not isinstance(value, float):
        return str(value)
    whole = math.isinf(value) or value.is_integer()
    return f"{value:.0f}." if whole and not _options.sci_mode else format(value, style)


def _texts(array: Array, summarise: bool) -> Any:
    """Nested lists of the numbers to show, with None for those left out."""
    if array.ndim == 0:
        return _number(array.item())
    count, edge = len(array), _options.edgeitems
    shown: Any = range(count)
    if summarise and count > 2 * edge:
        shown = [*range(edge), None, *range(count - edge, count)]
    return [None if i is None else _texts(array[i, ...], summarise) for i in shown]


def _leaves(texts: Any) -> Iterator[str]:
    if isinstance(texts, str):
        yield texts
    else:
        for part in texts or ():
            yield from _leaves(part)


def _laid_out(texts: Any, ndim: int, indent: int, width: int, signed: bool) -> str:
    if texts is None:
        return "..."
    if ndim == 0:
        room_for_sign = signed and len(texts) < width and not texts.startswith(_NEGATIVE)
        return (" " * room_for_sign + texts).ljust(width)
    parts = [_laid_out(part, ndim - 1, indent + 1, width, signed) for part in texts]
    if ndim == 1:
        fit = max((_options.linewidth - indent) // (width + 2), 1)
        parts = [", ".join(parts[i : i + fit]) for i in range(0, len(parts), fit)]
    separator = "," + "\n" * max(ndim - 1, 1) + " " * (indent + 1)
    return f"[{separator.join(parts)}]"


@extends_tensor
class _Printing(Tensor):
    def __repr__(self) -> str:
        if not self._is_initialized():
            return "Tensor(Not initialized)"
        array = host_array(self)
        texts = _texts(array, array.size > _options.threshold)
        numbers = list(_leaves(texts))
        width, signed = (
            max(map(len, numbers), default=0),
            any(n.startswith(_NEGATIVE) for n in numbers),
        )
        return (
            f"Tensor(shape={list(self.shape)}, dtype={self.dtype.label}, place={self.place}, "
            f"stop_gradient={self.stop_gradient},\n"
            f"{' ' * _MARGIN}{_laid_out(texts, array.ndim, _MARGIN, width, signed)})"
        )
