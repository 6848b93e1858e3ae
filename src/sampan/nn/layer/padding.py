"""Borders as layers."""

from __future__ import annotations

from sampan.engine.eager.tensor import Tensor
from sampan.nn.functional.padding import pad
from sampan.nn.layer.configured import Configured
from sampan.tensor.arguments import ShapeLike
from sampan.tensor.variants import aliased

__all__ = [
    "CircularPad1D",
    "CircularPad1d",
    "CircularPad2D",
    "CircularPad2d",
    "CircularPad3D",
    "CircularPad3d",
    "ConstantPad1D",
    "ConstantPad1d",
    "ConstantPad2D",
    "ConstantPad2d",
    "ConstantPad3D",
    "ConstantPad3d",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "ReflectionPad1D",
    "ReflectionPad1d",
    "ReflectionPad2D",
    "ReflectionPad2d",
    "ReflectionPad3D",
    "ReflectionPad3d",
    "ReplicationPad1D",
    "ReplicationPad1d",
    "ReplicationPad2D",
    "ReplicationPad2d",
    "ReplicationPad3D",
    "ReplicationPad3d",
    "ZeroPad1D",
    "ZeroPad1d",
    "ZeroPad2D",
    "ZeroPad2d",
    "ZeroPad3D",
    "ZeroPad3d",
]


class _Pad(Configured):
    _option_prefix = "_"

    def __init__(
        self, padding: ShapeLike, mode: str, value: float, data_format: str, name: str | None
    ) -> None:
        if isinstance(padding, int):
            padding = [padding] * (2 * (len(data_format) - 2))
        super().__init__(
            padding=padding, mode=mode, value=value, data_format=data_format, name=name
        )

    @aliased
    def forward(self, x: Tensor) -> Tensor:
        return pad(x, self._padding, self._mode, self._value, self._data_format)


class Pad1D(_Pad):
    """A border of any mode: [left, right]."""

    def __init__(
        self,
        padding: ShapeLike,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class Pad2D(_Pad):
    """A border of any mode: [left, right, top, bottom]."""

    def __init__(
        self,
        padding: ShapeLike,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class Pad3D(_Pad):
    """A border of any mode: [left, right, top, bottom, front, back]."""

    def __init__(
        self,
        padding: ShapeLike,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class ZeroPad1D(_Pad):
    """A border of zeros: [left, right]."""

    def __init__(
        self, padding: ShapeLike, data_format: str = "NCL", name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


class ZeroPad2D(_Pad):
    """A border of zeros: [left, right, top, bottom]."""

    def __init__(
        self, padding: ShapeLike, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


class ZeroPad3D(_Pad):
    """A border of zeros: [left, right, top, bottom, front, back]."""

    def __init__(
        self, padding: ShapeLike, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


class ConstantPad1D(_Pad):
    """A constant border: [left, right]."""

    def __init__(
        self, padding: ShapeLike, value: float, data_format: str = "NCL", name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class ConstantPad2D(_Pad):
    """A constant border: [left, right, top, bottom]."""

    def __init__(
        self, padding: ShapeLike, value: float, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class ConstantPad3D(_Pad):
    """A constant border: [left, right, top, bottom, front, back]."""

    def __init__(
        self, padding: ShapeLike, value: float, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class ReflectionPad1D(_Pad):
    """A mirrored border: [left, right]."""

    def __init__(
        self, padding: ShapeLike, data_format: str = "NCL", name: str | None = None
    ) -> None:
        super().__init__(padding, "reflect", 0.0, data_format, name)


class ReflectionPad2D(_Pad):
    """A mirrored border: [left, right, top, bottom]."""

    def __init__(
        self, padding: ShapeLike, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "reflect", 0.0, data_format, name)


class ReflectionPad3D(_Pad):
    """A mirrored border: [left, right, top, bottom, front, back]."""

    def __init__(
        self, padding: ShapeLike, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "reflect", 0.0, data_format, name)


class ReplicationPad1D(_Pad):
    """A border that repeats the edge: [left, right]."""

    def __init__(
        self, padding: ShapeLike, data_format: str = "NCL", name: str | None = None
    ) -> None:
        super().__init__(padding, "replicate", 0.0, data_format, name)


class ReplicationPad2D(_Pad):
    """A border that repeats the edge: [left, right, top, bottom]."""

    def __init__(
        self, padding: ShapeLike, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "replicate", 0.0, data_format, name)


class ReplicationPad3D(_Pad):
    """A border that repeats the edge: [left, right, top, bottom, front, back]."""

    def __init__(
        self, padding: ShapeLike, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "replicate", 0.0, data_format, name)


class CircularPad1D(_Pad):
    """A border that wraps round: [left, right]."""

    def __init__(
        self, padding: ShapeLike, data_format: str = "NCL", name: str | None = None
    ) -> None:
        super().__init__(padding, "circular", 0.0, data_format, name)


class CircularPad2D(_Pad):
    """A border that wraps round: [left, right, top, bottom]."""

    def __init__(
        self, padding: ShapeLike, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "circular", 0.0, data_format, name)


class CircularPad3D(_Pad):
    """A border that wraps round: [left, right, top, bottom, front, back]."""

    def __init__(
        self, padding: ShapeLike, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "circular", 0.0, data_format, name)


CircularPad1d, CircularPad2d, CircularPad3d = CircularPad1D, CircularPad2D, CircularPad3D
ConstantPad1d, ConstantPad2d, ConstantPad3d = ConstantPad1D, ConstantPad2D, ConstantPad3D
ZeroPad1d, ZeroPad2d, ZeroPad3d = ZeroPad1D, ZeroPad2D, ZeroPad3D
ReflectionPad1d, ReflectionPad2d = ReflectionPad1D, ReflectionPad2D
ReplicationPad1d, ReplicationPad2d = ReplicationPad1D, ReplicationPad2D
ReflectionPad3d, ReplicationPad3d = ReflectionPad3D, ReplicationPad3D
