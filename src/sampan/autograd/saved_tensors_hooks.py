"""Letting the user decide how the tensors that a backward pass needs are kept."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sampan.autograd._packing import Packed, pack_node
from sampan.engine.eager.inplace import moved
from sampan.engine.eager.tape import GradMode, Saved
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.elementwise import cast
from sampan.framework._observing import observe, observers, stop_observing


class saved_tensors_hooks:
    """A block in which the tape keeps `pack_hook(tensor)` for each tensor that it saves.

    The backward pass gets the tensor from `unpack_hook`. Of nested blocks, the innermost counts.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        observe(self)

    def __exit__(self, *_: object) -> None:
        stop_observing(self)

    def __call__(self, op: Any, operands: Any, attrs: Any, results: tuple[Tensor, ...]) -> None:
        if self is _innermost():
            node = next((x._node for x in results if x._node is not None), None)
            pack_node(node, functools.partial(self._pack, (*operands, *results)))

    def _pack(self, sources: Sequence[Any], saved: Saved) -> Callable[[], Saved]:
        shown = saved.restore("saved_tensors_hooks", None)
        shown.stop_gradient = all(
            x.stop_gradient
            for x in sources
            if isinstance(x, Tensor) and x._storage is saved.storage
        )
        with GradMode(False):
            packed = self.pack_hook(shown)
        type_, device = saved.type, saved.storage.device

        def unpack() -> Saved:
            tensor = self.unpack_hook(packed)
            if not isinstance(tensor, Tensor) or tensor._type.shape != type_.shape:
                found = list(tensor.shape) if isinstance(tensor, Tensor) else type(tensor).__name__
                raise ValueError(
                    "saved_tensors_hooks: unpack_hook must return a tensor of shape "
                    f"{list(type_.shape)}, but returned {found}"
                )
            if tensor.dtype is not type_.dtype:
                tensor = cast(tensor, dtype=type_.dtype)
            return Saved.of(moved(tensor, device))

        return unpack


def _innermost() -> saved_tensors_hooks | None:
    return next((x for x in reversed(observers()) if isinstance(x, saved_tensors_hooks)), None)


def kept_for_backward(tensor: Tensor) -> Saved | Packed:
    """A tensor's present value, through the hooks if there are any."""
    saved, hooks = Saved.of(tensor), _innermost()
    return saved if hooks is None else Packed(hooks._pack([tensor], saved), saved.version)
