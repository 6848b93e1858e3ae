"""PyTorch's forms of the functions whose names mean something else in Paddle."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan import tensor as native
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.complex import real
from sampan.framework.random import Generator
from sampan.lazy import lazy_names as _lazy_names
from sampan.tensor.arguments import as_int
from sampan.tensor.manipulation import known_extent
from sampan.tensor.postponing import postponable
from sampan.tensor.search import ValuesAndIndices, chosen
from sampan.tensor.variants import deliver

__all__ = [
    "equal", "max", "median", "min", "nanmedian", "seed", "slogdet", "sort", "split", "unique",
]  # fmt: skip
__getattr__, __dir__ = _lazy_names(
    __name__,
    dict.fromkeys(
        (
            "disable_torch_proxy",
            "enable_torch_proxy",
            "extend_torch_proxy_blocked_modules",
            "use_torch_proxy_guard",
        ),
        "sampan.compat.proxy",
    ),
)


def _pair(values: Sequence[Tensor], out: Any) -> ValuesAndIndices:
    return ValuesAndIndices(*deliver(tuple(values), out))


def _extreme(label: str) -> Callable[..., Any]:
    overall, pairwise, position = (
        getattr(native, name) for name in (label, f"{label}imum", f"arg{label}")
    )

    def function(
        input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None, out: Any = None
    ) -> Any:
        if isinstance(dim, Tensor) or other is not None:
            return pairwise(input, dim if other is None else other, out=out)
        if dim is None:
            return deliver(overall(input), out)
        axis = as_int(dim, f"{label}: dim")
        return _pair(chosen(input, position(input, axis, keepdim=True), axis, keepdim), out)

    function.__name__ = function.__qualname__ = label
    function.__doc__ = (
        f"The {label}imum: of all, along `dim` with its positions, or of two tensors."
    )
    return function


max, min = _extreme("max"), _extreme("min")


def _lower(middle: Callable[..., Any]) -> Callable[..., Any]:
    def function(
        input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None
    ) -> Any:
        """The lower of the middle values; along `dim`, with its positions."""
        result = middle(input, dim, keepdim, "min")
        return deliver(result, out) if dim is None else _pair(result, out)

    function.__name__ = function.__qualname__ = middle.__name__
    return function


median, nanmedian = _lower(native.median), _lower(native.nanmedian)


def sort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False, out: Any = None
) -> ValuesAndIndices:
    """The elements in order along an axis, and where they stood."""
    return _pair(chosen(input, native.argsort(input, dim, descending), dim), out)


@postponable
def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Pieces of given sizes, or of one size with a smaller last."""
    if isinstance(split_size_or_sections, list | tuple):
        return tuple(native.split_with_sizes(tensor, split_size_or_sections, dim))
    size = as_int(split_size_or_sections, "split: the size")
    if size < 1:
        raise ValueError(f"split: the size must be positive, but is {size}")
    count, rest = divmod(known_extent(tensor, dim), size)
    return tuple(native.split(tensor, [size] * count + [rest] * bool(rest or not count), dim))


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements or slices, in order; on request also labels and counts."""
    return native.unique(input, False, return_inverse, return_counts, dim)


class SlogdetResult(NamedTuple):
    """A determinant, as sign * exp(logabsdet)."""

    sign: Tensor
    logabsdet: Tensor


def slogdet(x: Tensor, out: Any = None) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its magnitude."""
    sign, logarithm = native.slogdet(x)
    return SlogdetResult(*deliver((sign, real(logarithm)), out))


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and elements."""
    return bool(native.equal_all(input, other))


def seed() -> int:
    """Restart the random numbers from a seed that the system chooses, and return that."""
    return Generator().seed()
