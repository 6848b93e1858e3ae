"""A parameter attribute for weights that are trained as a direction and a length."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, ClassVar

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import Shape
from sampan.engine.ops import rules
from sampan.framework.framework import in_dynamic_mode
from sampan.nn.initializer import Initializer
from sampan.nn.param_attr import ParamAttr
from sampan.nn.utils.reparameterize import _Computed, _norms


class WeightNormParamAttr(ParamAttr):
    """Gives the weight `g * v / norm(v)`, with a length in `g` for each slice along `dim`."""

    params_with_weight_norm: ClassVar[list[Tensor]] = []

    def __init__(
        self,
        dim: int | None = None,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        trainable: bool = True,
        do_model_average: bool = False,
        need_clip: bool = True,
    ) -> None:
        options = learning_rate, regularizer, trainable, do_model_average, need_clip
        super().__init__(name, initializer, *options)
        self.dim = dim

    def _weight(
        self, make: Callable[[Shape, ParamAttr], Tensor], name: str, shape: Shape
    ) -> Tensor:
        if in_dynamic_mode():
            raise RuntimeError("WeightNormParamAttr needs static mode; use nn.utils.weight_norm")
        dim = None if self.dim is None else rules.axis_index(self.dim, len(shape))
        attr = ParamAttr()
        vars(attr).update(vars(self), name=f"{name}_v")
        v, attr = make(shape, attr), copy.copy(attr)
        attr.name, attr.initializer = f"{name}_g", _Computed(lambda: _norms(v, dim))
        g = make(tuple(n if axis == dim else 1 for axis, n in enumerate(shape)), attr)
        weight = v * (g / _norms(v, dim))
        self.params_with_weight_norm.append(weight)
        return weight
