"""Tensors that a layer owns and an optimizer updates."""

from __future__ import annotations

import copy
from typing import Any

from sampan.engine.eager.inplace import placed, rebind
from sampan.engine.eager.tensor import Tensor, detached, host_array, upload
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops import creation, elementwise
from sampan.framework.framework import dtype_or_default, in_dynamic_mode
from sampan.framework.lazy_init import initialize_or_defer
from sampan.nn import initializer as initializers
from sampan.nn.param_attr import ParamAttr
from sampan.tensor.arguments import ShapeLike, as_ints
from sampan.utils import unique_name

__all__ = ["Parameter"]


def _static() -> Any:
    from sampan.static import parameters

    return parameters


class Parameter(Tensor):
    """A trainable leaf tensor, made from a tensor's values or from a shape and a dtype."""

    persistable = True
    regularizer: Any = None
    do_model_average: bool | None = None
    need_clip = True
    is_distributed = False
    _init_func: Any = None  # left by a `LazyGuard`

    def __init__(
        self,
        data: Any = None,
        requires_grad: Any = True,
        *,
        name: str | None = None,
        **options: Any,
    ) -> None:
        if isinstance(data, Tensor):
            rebind(self, elementwise.assign(detached(data)))
        else:
            shape = options.pop("shape", [0] if data is None else data)
            dtype = options.pop("dtype", None if requires_grad in (True, False) else requires_grad)
            dtype = dtype_or_default(dtype)
            rebind(self, placed(creation.full(0, shape=as_ints(shape), dtype=dtype)))
        self.name = name or unique_name.generate("_eager_param_base")
        if not in_dynamic_mode():
            _static().make_variable(self, self.name)
        self.stop_gradient = not (requires_grad and options.pop("trainable", True))
        self.optimize_attr = {"learning_rate": 1.0}
        vars(self).update(options)

    @property
    def trainable(self) -> bool:
        """The opposite of `stop_gradient`."""
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        if not isinstance(trainable, bool):
            raise ValueError(f"trainable must be True or False, but got {trainable!r}")
        self.stop_gradient = not trainable

    @classmethod
    def from_tensor(cls, tensor: Tensor, **options: Any) -> Parameter:
        """A parameter with a copy of a tensor's values."""
        return cls(tensor, **options)

    def set_init_func(self, obj: Any) -> None:
        """Choose the initializer that `initialize` calls."""
        self._init_func = obj

    def initialize(self) -> None:
        """Give its first values to a parameter that was made under a `LazyGuard`."""
        if self._init_func is None:
            raise AssertionError(f"initialize: '{self.name}' is not waiting for its first values")
        if not self._is_initialized():
            zeros = creation.full(0, shape=self._type.shape, dtype=self.dtype)
            rebind(self, placed(zeros, self._storage.device))
        self._init_func(self)
        self._init_func = None

    def _options(self) -> dict[str, Any]:
        """All that was set on this parameter, but for the tensor's own workings."""
        return {key: value for key, value in vars(self).items() if key not in _WORKINGS}

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        name = self.name + unique_name.generate("_deepcopy")
        twin = memo[id(self)] = _restored(type(self), self, name)
        vars(twin).update(copy.deepcopy(self._options(), memo))
        return twin

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _unpickled, (type(self), host_array(self).copy(), self.name, self._options())

    def __repr__(self) -> str:
        return f"Parameter containing:\n{Tensor.__repr__(self)}"

    __str__ = __repr__


_WORKINGS = frozenset(name for name in (*vars(Tensor), *Tensor.__annotations__) if name[0] == "_")
EagerParamBase = Parameter


def _restored(kind: type[Parameter], values: Tensor, name: str) -> Parameter:
    parameter = object.__new__(kind)
    Parameter.__init__(parameter, values, name=name)
    return parameter


def _unpickled(kind: type[Parameter], array: Any, name: str, options: dict[str, Any]) -> Parameter:
    parameter = _restored(kind, placed(upload(array)), name)
    vars(parameter).update(options)
    return parameter


def new_parameter(
    owner: str, shape: ShapeLike, dtype: Any, attr: Any, is_bias: bool, default_initializer: Any
) -> Any:
    """An initialised parameter named after `owner`, or None if `attr` is False."""
    attr = ParamAttr._to_attr(attr)
    if attr is False:
        return None
    shape, dtype = as_ints(shape), dtype_or_default(dtype)
    if min(shape, default=0) < 0:
        raise AssertionError(f"create_parameter: the shape {list(shape)} has a negative extent")
    if hasattr(attr, "_weight"):  # one that is computed from parameters
        name = attr.name or unique_name.generate(f"{owner}.{'b' if is_bias else 'w'}")
        options = is_bias, default_initializer
        return attr._weight(
            lambda n, own: new_parameter(owner, n, dtype, own, *options), name, shape
        )
    if attr.name and not in_dynamic_mode():
        shared = _static().existing(attr.name, tensor_type(shape, dtype))
        if shared is not None:
            return shared
    initializer = attr.initializer or initializers._global_initializer(is_bias)
    initializer = initializer or default_initializer
    if initializer is None:
        if not is_bias and not dtype.is_float:
            raise TypeError(f"create_parameter: a {dtype.label} parameter needs an initializer")
        initializer = initializers.Constant() if is_bias else initializers.XavierUniform()
    parameter = Parameter(
        shape=shape,
        dtype=dtype,
        name=attr.name or unique_name.generate(f"{owner}.{'b' if is_bias else 'w'}"),
        trainable=attr.trainable,
        optimize_attr={"learning_rate": attr.learning_rate},
        regularizer=attr.regularizer,
        do_model_average=attr.do_model_average,
        need_clip=attr.need_clip,
    )
    initialize_or_defer(parameter, initializer)
    return parameter


def create_parameter(
    shape: ShapeLike,
    dtype: Any,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Any = None,
) -> Parameter:
    """A parameter that belongs to no layer yet: zeros for a bias, else Xavier-uniform."""
    owner = unique_name.generate("create_parameter")
    attr = ParamAttr(name=name) if attr is None else attr
    return new_parameter(owner, shape, dtype, attr, is_bias, default_initializer)
