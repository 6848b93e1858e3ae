"""`ParamAttr`, where Paddle's own models import it from."""

from sampan.nn.param_attr import ParamAttr

__all__ = ["ParamAttr"]
