"""How a layer is told to name, initialise and train one of its parameters."""

from __future__ import annotations

from typing import Any

from sampan.nn.initializer import Initializer

__all__ = ["ParamAttr"]


class ParamAttr:
    """The options of one parameter. Each that is None is left to the layer or the optimizer."""

    def __init__(
        self,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        trainable: bool = True,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        if name == "":
            raise ValueError("ParamAttr: the name cannot be empty")
        self.name = name
        self.initializer = initializer
        self.learning_rate = learning_rate
        self.regularizer = regularizer
        self.trainable = trainable
        self.do_model_average = do_model_average
        self.need_clip = need_clip

    @staticmethod
    def _to_attr(arg: Any) -> Any:
        """A ParamAttr from any of its short forms; False, which means no parameter, stays."""
        if arg is False or isinstance(arg, ParamAttr):
            return arg
        if arg is None or arg is True:
            return ParamAttr()
        if isinstance(arg, list | tuple):
            return [ParamAttr._to_attr(item) for item in arg]
        if isinstance(arg, str):
            return ParamAttr(name=arg)
        if isinstance(arg, Initializer):
            return ParamAttr(initializer=arg)
        from sampan.regularizer import WeightDecayRegularizer

        if isinstance(arg, WeightDecayRegularizer):
            return ParamAttr(regularizer=arg)
        raise TypeError(f"a value of type {type(arg).__name__} cannot stand for a ParamAttr")
