"""Pooling as layers."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.nn.functional import adaptive_pooling, pooling
from sampan.nn.layer.configured import another_name
from sampan.nn.layer.layers import Layer
from sampan.tensor.variants import aliased

__all__ = [
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3D",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3D",
    "AdaptiveMaxPool3d",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "LPPool1D",
    "LPPool1d",
    "LPPool2D",
    "LPPool2d",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxUnPool1D",
    "MaxUnPool2D",
    "MaxUnPool3D",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class _Pool(Layer):
    kernel_size = another_name("ksize")

    def __init__(
        self,
        rank: int,
        kernel_size: Any,
        stride: Any,
        padding: Any,
        ceil_mode: bool,
        data_format: str,
        name: str | None,
    ) -> None:
        super().__init__()
        self._rank, self.ksize, self.stride, self.padding = rank, kernel_size, stride, padding
        self.ceil_mode, self.data_format, self.name = ceil_mode, data_format, name

    def extra_repr(self) -> str:
        return f"kernel_size={self.ksize}, stride={self.stride}, padding={self.padding}"


class _MaxPool(_Pool):
    return_mask: bool

    @aliased
    def forward(self, x: Tensor) -> Any:
        window = self.ksize, self.stride, self.padding
        return pooling.pool_maxima(
            self._rank, x, *window, self.return_mask, self.ceil_mode, self.data_format
        )


class _AvgPool(_Pool):
    exclusive: bool
    divisor: float | None

    @aliased
    def forward(self, x: Tensor) -> Tensor:
        window = self.ksize, self.stride, self.padding, self.ceil_mode
        return pooling.pool_averages(
            self._rank, x, *window, self.exclusive, self.divisor, self.data_format
        )


class _LPPool(_Pool):
    norm_type: float

    @aliased
    def forward(self, x: Tensor) -> Tensor:
        window = self.ksize, self.stride, self.padding, self.ceil_mode
        return pooling.pool_norms(self._rank, x, self.norm_type, *window, self.data_format)

    def extra_repr(self) -> str:
        return f"norm_type={self.norm_type}, {super().extra_repr()}"


class _MaxUnPool(_Pool):
    output_size: Any

    @aliased
    def forward(self, x: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        window = self.ksize, self.stride, self.padding
        size = self.output_size if output_size is None else output_size
        return pooling.unpool_maxima(self._rank, x, indices, *window, self.data_format, size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class _AdaptivePool(Layer):
    output_size = another_name("_output_size")

    def __init__(self, rank: int, output_size: Any, name: str | None) -> None:
        super().__init__()
        self._rank, self._output_size, self._name = rank, output_size, name

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}"


class _AdaptiveAvgPool(_AdaptivePool):
    _data_format: str

    @aliased
    def forward(self, x: Tensor) -> Tensor:
        return adaptive_pooling.bin_averages(self._rank, x, self._output_size, self._data_format)


class _AdaptiveMaxPool(_AdaptivePool):
    _return_mask: bool
    return_mask = return_indices = another_name("_return_mask")

    @aliased
    def forward(self, x: Tensor) -> Any:
        return adaptive_pooling.bin_maxima(self._rank, x, self._output_size, self._return_mask)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, return_mask={self._return_mask}"


class MaxPool1D(_MaxPool):
    """Max pooling of sequences."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(1, kernel_size, stride, padding, ceil_mode, "NCL", name)
        self.return_mask = return_mask

    def forward(self, input: Tensor) -> Any:
        return super().forward(input)


class AvgPool1D(_AvgPool):
    """Average pooling of sequences."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(1, kernel_size, stride, padding, ceil_mode, "NCL", name)
        self.exclusive, self.divisor = exclusive, None


class LPPool1D(_LPPool):
    """Power-sum pooling of sequences."""

    def __init__(
        self,
        norm_type: float,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(1, kernel_size, stride, padding, ceil_mode, data_format, name)
        self.norm_type = norm_type


class MaxUnPool1D(_MaxUnPool):
    """Puts the maxima of sequences back where they were found."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        data_format: str = "NCL",
        output_size: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(1, kernel_size, stride, padding, False, data_format, name)
        self.output_size = output_size


class AdaptiveAvgPool1D(_AdaptiveAvgPool):
    """Average pooling of sequences to a given size."""

    def __init__(self, output_size: Any, name: str | None = None) -> None:
        super().__init__(1, output_size, name)
        self._data_format = "NCL"

    def forward(self, input: Tensor) -> Any:
        return super().forward(input)


class AdaptiveMaxPool1D(_AdaptiveMaxPool):
    """Max pooling of sequences to a given size."""

    @aliased
    def __init__(
        self, output_size: Any, return_mask: bool = False, name: str | None = None
    ) -> None:
        super().__init__(1, output_size, name)
        self._return_mask = return_mask

    def forward(self, input: Tensor) -> Any:
        return super().forward(input)


class MaxPool2D(_MaxPool):
    """Max pooling of images."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(2, kernel_size, stride, padding, ceil_mode, data_format, name)
        self.return_mask = return_mask


class AvgPool2D(_AvgPool):
    """Average pooling of images."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(2, kernel_size, stride, padding, ceil_mode, data_format, name)
        self.exclusive, self.divisor = exclusive, divisor_override


class LPPool2D(_LPPool):
    """Power-sum pooling of images."""

    def __init__(
        self,
        norm_type: float,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(2, kernel_size, stride, padding, ceil_mode, data_format, name)
        self.norm_type = norm_type


class MaxUnPool2D(_MaxUnPool):
    """Puts the maxima of images back where they were found."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        data_format: str = "NCHW",
        output_size: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(2, kernel_size, stride, padding, False, data_format, name)
        self.output_size = output_size


class AdaptiveAvgPool2D(_AdaptiveAvgPool):
    """Average pooling of images to a given size."""

    def __init__(
        self, output_size: Any, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(2, output_size, name)
        self._data_format = data_format


class AdaptiveMaxPool2D(_AdaptiveMaxPool):
    """Max pooling of images to a given size."""

    @aliased
    def __init__(
        self, output_size: Any, return_mask: bool = False, name: str | None = None
    ) -> None:
        super().__init__(2, output_size, name)
        self._return_mask = return_mask


class MaxPool3D(_MaxPool):
    """Max pooling of volumes."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(3, kernel_size, stride, padding, ceil_mode, data_format, name)
        self.return_mask = return_mask


class AvgPool3D(_AvgPool):
    """Average pooling of volumes."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(3, kernel_size, stride, padding, ceil_mode, data_format, name)
        self.exclusive, self.divisor = exclusive, divisor_override


class MaxUnPool3D(_MaxUnPool):
    """Puts the maxima of volumes back where they were found."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        data_format: str = "NCDHW",
        output_size: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(3, kernel_size, stride, padding, False, data_format, name)
        self.output_size = output_size


class AdaptiveAvgPool3D(_AdaptiveAvgPool):
    """Average pooling of volumes to a given size."""

    def __init__(
        self, output_size: Any, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(3, output_size, name)
        self._data_format = data_format


class AdaptiveMaxPool3D(_AdaptiveMaxPool):
    """Max pooling of volumes to a given size."""

    @aliased
    def __init__(
        self, output_size: Any, return_mask: bool = False, name: str | None = None
    ) -> None:
        super().__init__(3, output_size, name)
        self._return_mask = return_mask


AdaptiveAvgPool1d = AdaptiveAvgPool1D
AdaptiveAvgPool2d = AdaptiveAvgPool2D
AdaptiveAvgPool3d = AdaptiveAvgPool3D
AdaptiveMaxPool1d = AdaptiveMaxPool1D
AdaptiveMaxPool2d = AdaptiveMaxPool2D
AdaptiveMaxPool3d = AdaptiveMaxPool3D
LPPool1d = LPPool1D
LPPool2d = LPPool2D
MaxUnpool1d = MaxUnPool1D
MaxUnpool2d = MaxUnPool2D
MaxUnpool3d = MaxUnPool3D
