"""The helper with which projects append Paddle's operators by name to a static program."""

from __future__ import annotations

from typing import Any

from sampan import static
from sampan.engine.eager.tensor import Tensor
from sampan.framework.framework import in_dynamic_mode
from sampan.nn.param_attr import ParamAttr
from sampan.nn.parameter import new_parameter
from sampan.utils import unique_name
from sampan.utils.layers_utils import flatten


class LayerHelper:
    """Holds a function's arguments, and makes variables and operators in the current block.

    Projects make one in dynamic mode too, before they branch to `_C_ops`.
    """

    def __init__(self, layer_type: str, **kwargs: Any) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs
        self.name = kwargs.get("name") or unique_name.generate(layer_type)

    @property
    def main_program(self) -> static.Program:
        return static.default_main_program()

    @property
    def startup_program(self) -> static.Program:
        return static.default_startup_program()

    @property
    def param_attr(self) -> Any:
        return ParamAttr._to_attr(self.kwargs.get("param_attr"))

    @property
    def bias_attr(self) -> Any:
        return ParamAttr._to_attr(self.kwargs.get("bias_attr"))

    def multiple_input(self, input_param_name: str = "input") -> list[Tensor]:
        """An argument, as a list."""
        return flatten(self.kwargs.get(input_param_name, []))

    def input_dtype(self, input_param_name: str = "input") -> Any:
        """The dtype that an argument's tensors share."""
        found = {x.dtype for x in self.multiple_input(input_param_name)}
        if len(found) > 1:
            raise ValueError(f"{self.layer_type}: {input_param_name} mixes the dtypes {found}")
        return next(iter(found), None)

    def create_parameter(
        self,
        attr: Any,
        shape: Any,
        dtype: Any = None,
        is_bias: bool = False,
        default_initializer: Any = None,
    ) -> Any:
        """A parameter named after this helper, or None if `attr` is False."""
        return new_parameter(self.name, shape, dtype, attr, is_bias, default_initializer)

    def create_variable(self, *args: Any, **kwargs: Any) -> Any:
        """The current block's `create_var`."""
        return self._block().create_var(*args, **kwargs)

    def create_variable_for_type_inference(
        self, dtype: Any, stop_gradient: bool = False, shape: Any = None
    ) -> Any:
        """A variable for `append_op` to write."""
        name = unique_name.generate(f"{self.name}.tmp")
        return self.create_variable(name, shape, dtype, stop_gradient=stop_gradient)

    def append_op(self, *args: Any, **kwargs: Any) -> Any:
        """The current block's `append_op`."""
        return self._block().append_op(*args, **kwargs)

    def _block(self) -> Any:
        if in_dynamic_mode():
            raise NotImplementedError(
                f"{self.layer_type}: LayerHelper's operators need static mode"
            )
        return self.main_program.current_block()
