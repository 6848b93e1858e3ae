"""A tensor's gradient and hooks, and its methods that start or leave a backward pass."""

from __future__ import annotations

import itertools
import weakref
from typing import Any

from sampan.autograd import backward
from sampan.engine.eager.backward import (
    accumulate,
    blank_gradient,
    clear_in_capture,
    set_row_gradient,
)
from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.recorder import captures, this_thread
from sampan.engine.eager.rows import RowGradient
from sampan.engine.eager.tape import Hook, edge_of
from sampan.engine.eager.tensor import Tensor, detached, on_storage
from sampan.engine.ir.dtypes import widened
from sampan.engine.ops.creation import zeros_like
from sampan.tensor.attach import extends_tensor

_hook_numbers = itertools.count()


class TensorHookRemoveHelper:
    """The handle of a gradient hook."""

    def __init__(self, hooks: dict[int, Hook], hook: Hook) -> None:
        self._hooks = hooks
        self._number = next(_hook_numbers)
        hooks[self._number] = _as_in_paddle(hook)

    def remove(self) -> bool:
        """Take the hook away, and say whether it was still there."""
        return self._hooks.pop(self._number, None) is not None


def _as_in_paddle(hook: Hook) -> Hook:
    """A hook that is shown gradients whose `stop_gradient` is false, as `grad` shows them."""

    def call(g: Tensor) -> Tensor | None:
        if this_thread.trace.grad_enabled:
            return hook(g)
        shown = g.detach()
        shown.stop_gradient = False
        result = hook(shown)
        return g if result is shown else result

    return call


@extends_tensor
class _Gradients(Tensor):
    def backward(
        self,
        grad_tensor: Tensor | None = None,
        retain_graph: bool = False,
        *,
        dump_backward_graph_path: str | None = None,
    ) -> None:
        """Add this tensor's gradients, weighted by `grad_tensor`, to each leaf's `grad`."""
        backward(self, grad_tensor, retain_graph, dump_backward_graph_path=dump_backward_graph_path)

    @property
    def grad(self) -> Tensor | None:
        """The gradient gathered so far, which later passes and clearing change in place."""
        if self._grad is None:
            if not self._grad_cleared:
                return None
            self._grad, self._grad_cleared = blank_gradient(self), False
        self._grad_lent = True
        grad = self._grad.detach()
        grad.stop_gradient = False  # as in Paddle
        return grad

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None:
            if not isinstance(value, Tensor):
                raise TypeError(f"grad must be a tensor or None, but got {type(value).__name__}")
            if type(value) is RowGradient and value.table.shape == self._type.shape:
                set_row_gradient(self, value.with_values(detached(value).astype(self.dtype)))
                return
            if value._type.shape != self._type.shape:
                raise ValueError(
                    f"a gradient of shape {list(value.shape)} does not fit a tensor of shape "
                    f"{list(self.shape)}"
                )
            value = detached(value).astype(widened(self.dtype) if self._wide_grad else self.dtype)
        self._grad, self._grad_cleared, self._grad_lent = value, False, value is not None

    def _grad_ivar(self) -> Tensor | None:
        return self.grad

    def _set_grad_ivar(self, value: Tensor | None) -> None:
        self.grad = value

    grad_ = property(_grad_ivar, _set_grad_ivar)

    def _zero_grads(self) -> None:
        self.clear_gradient()

    def gradient(self) -> Any:
        """The gradient as an array, or None. A row-sparse one is its rows and their ids."""
        grad = self.grad
        if type(grad) is RowGradient:
            return grad.numpy(), grad.ids.numpy()
        return None if grad is None else grad.numpy()

    def clear_gradient(self, set_to_zero: bool = True) -> None:
        """Make the gradient zero, or None. A row-sparse one always becomes None."""
        if type(self._grad) is RowGradient:
            set_row_gradient(self, None)
            return
        if captures and this_thread.trace.capture is not None:
            clear_in_capture(self, set_to_zero)
            return
        grad, self._grad = self._grad, None
        self._grad_cleared = bool(set_to_zero) and (grad is not None or self._grad_cleared)
        if not self._grad_lent:
            return
        self._grad_lent = False
        if grad is not None and set_to_zero:
            # Memory is filled only if it outlives our own hold on it.
            held, type_, view = weakref.ref(grad._storage), grad._type, grad._view
            del grad
            storage = held()
            if storage is not None and (view is None or storage.error is None):
                self.grad = lent = on_storage(storage, type_, view)
                overwrite(lent, zeros_like(type_))

    clear_grad = clear_gradient

    def register_hook(self, hook: Hook) -> TensorHookRemoveHelper:
        """Call `hook` with this tensor's gradient; a tensor that it returns replaces that."""
        edge = edge_of(self)
        if edge is None:
            raise RuntimeError(f"register_hook: the tensor '{self.name}' stops gradients")
        if isinstance(edge, tuple):
            node, index = edge
            node.hooks = node.hooks or {}
            return TensorHookRemoveHelper(node.hooks.setdefault(index, {}), hook)
        if self._hooks is None:
            self._hooks = {}
        return TensorHookRemoveHelper(self._hooks, hook)

    def retain_grads(self) -> None:
        """Keep the gradient in `grad`, though this is no leaf."""
        edge, held = edge_of(self), weakref.ref(self)

        def keep(g: Tensor) -> None:
            if (tensor := held()) is not None:
                accumulate(tensor, g)

        if isinstance(edge, tuple):
            node, index = edge
            node.retained = {**(node.retained or {}), index: keep}

    def detach(self) -> Tensor:
        """A tensor on the same memory, outside the autograd graph."""
        return detached(self)

    def detach_(self) -> Tensor:
        """Take this tensor out of the autograd graph."""
        self._node = self._base = None
        self.stop_gradient = True
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether no tracked operation made this tensor."""
        return self._node is None

    @property
    def grad_fn(self) -> Any:
        """The step of the backward pass that this tensor's gradient enters, or None."""
        return self._node

    @property
    def requires_grad(self) -> bool:
        """The opposite of `stop_gradient`."""
        return not self.stop_gradient

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.stop_gradient = not value

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        """Set `requires_grad`."""
        self.stop_gradient = not requires_grad
        return self
