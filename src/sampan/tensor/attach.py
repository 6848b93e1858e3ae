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


# As in Paddle, a function is both `x.f` and `paddle.f` unless it is listed here.
_NOT_METHODS = """
    arange array_length array_read array_write as_tensor asarray assign bernoulli binomial
    cartesian_prod cat column_stack complex concatenate create_array crop det dstack eigh einsum
    empty empty_like erf_ expm1_ eye fill_constant from_numpy full full_like ger hstack inv linspace
    log_normal logspace lu_solve matrix_exp matrix_norm matrix_rank meshgrid normal ones ones_like
    pdist poisson positive rand rand_like randint randint_like randn randn_like randperm range
    row_stack searchsorted set_printoptions standard_gamma standard_normal svd svdvals
    tensor_array_to_tensor to_tensor triangular_solve tril_indices triu_indices uniform vecdot
    vector_norm vstack zeros zeros_like
"""
_NOT_TOP_LEVEL = """
    add_ array_length array_read array_write ceil_ cholesky_inverse cholesky_solve clamp_ clip_ cond
    corrcoef cov create_array create_tensor det eig eigh eigvals erfinv_ exp_ exponential_
    fill_constant floor_ householder_product inv lerp_ lstsq lu lu_solve lu_unpack matrix_exp
    matrix_norm matrix_power matrix_rank mul_ multi_dot ormqr pca_lowrank pinv put_along_axis_ qr
    random_ reciprocal_ repeat resize_ round_ rsqrt_ scale_ set_ sigmoid_ slogdet solve
    split_with_sizes sqrt_ svd svd_lowrank svdvals tensor_array_to_tensor top_p_sampling
    triangular_solve uniform_ vector_norm
"""


def publish(package: str) -> list[str]:
    """Attach a package's functions as methods, and return the names that `paddle` exports."""
    module = sys.modules[package]
    module.__class__ = _CallablePackage
    functions = {
        name: value
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value is not publish
    }
    for name in functions.keys() - {*_NOT_METHODS.split(), *vars(Tensor)}:
        setattr(Tensor, name, functions[name])
    return ["Tensor", *sorted(functions.keys() - _NOT_TOP_LEVEL.split())]
