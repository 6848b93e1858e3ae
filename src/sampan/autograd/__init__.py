"""Automatic differentiation."""

from sampan.autograd.backward_mode import backward, grad
from sampan.autograd.grad_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from sampan.autograd.py_layer import PyLayer, PyLayerContext
from sampan.autograd.recompute import recompute, recompute_sequential
from sampan.autograd.saved_tensors_hooks import saved_tensors_hooks
from sampan.lazy import lazy_names as _lazy_names

Function = PyLayer

__getattr__, __dir__ = _lazy_names(
    __name__, dict.fromkeys(("hessian", "jacobian"), "sampan.autograd.autograd")
)
