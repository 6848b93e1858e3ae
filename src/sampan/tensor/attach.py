"""How the public layer gives the engine's `Tensor` its methods."""

from __future__ import annotations

import inspect
import sys
from types import ModuleType
from typing import Any

from sampan.engine.eager.tensor import Tensor


def extends_tensor(cls: type[Tensor]) -> None:
    """Move the methods and properties of the decorated class to `Tensor` itself."""
    for name, member in vars(cls).items():
        if name not in ("__module__", "__doc__", "__annotations__"):
            if callable(member):
                member.__qualname__ = f"Tensor.{name}"
            setattr(Tensor, name, member)


class _CallablePackage(ModuleType):
    """`paddle.tensor` is both a package and a function that makes a tensor."""

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.as_tensor(*args, **kwargs)


_NOT_METHODS = frozenset(
    [
        "arange",
        "as_tensor",
        "asarray",
        "assign",
        "bernoulli",
        "binomial",
        "complex",
        "empty",
        "empty_like",
        "eye",
        "fill_constant",
        "from_numpy",
        "full",
        "full_like",
        "linspace",
        "log_normal",
        "logspace",
        "meshgrid",
        "normal",
        "ones",
        "ones_like",
        "poisson",
        "rand",
        "rand_like",
        "randint",
        "randint_like",
        "randn",
        "randn_like",
        "randperm",
        "range",
        "set_printoptions",
        "standard_gamma",
        "standard_normal",
        "to_tensor",
        "tril_indices",
        "triu_indices",
        "uniform",
        "zeros",
        "zeros_like",
    ]
)


def publish(package: str) -> list[str]:
    """Attach a package's functions as methods, where Paddle does, and return all their names."""
    module = sys.modules[package]
    module.__class__ = _CallablePackage
    functions = {
        name: value
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value is not publish
    }
    for name, function in functions.items():
        if name not in _NOT_METHODS and not hasattr(Tensor, name):
            setattr(Tensor, name, function)
    return ["Tensor", *functions]
