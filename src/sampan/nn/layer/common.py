"""Linear maps, embedding, dropout and reshaping as layers."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ops import movement
from sampan.framework.framework import dtype_or_default, get_default_dtype
from sampan.nn.functional import common
from sampan.nn.functional.input import embedding, padding_row
from sampan.nn.initializer import Initializer
from sampan.nn.layer.configured import Configured, another_name
from sampan.nn.layer.layers import Layer
from sampan.nn.layer.padding import *  # noqa: F403  Paddle keeps these here
from sampan.nn.layer.resize import *  # noqa: F403
from sampan.nn.parameter import Parameter
from sampan.tensor.arguments import ShapeLike
from sampan.tensor.manipulation import flatten, unflatten
from sampan.tensor.variants import aliased

__all__ = [
    "AlphaDropout",
    "Bilinear",
    "CosineSimilarity",
    "Dropout",
    "Dropout2D",
    "Dropout3D",
    "Embedding",
    "FeatureAlphaDropout",
    "Flatten",
    "Identity",
    "Linear",
    "Unflatten",
]


class Identity(Layer):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Layer):
    """x @ weight + bias, for a weight of shape [in_features, out_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=get_default_dtype())
        self._weight_attr, self._bias_attr, self.name = weight_attr, bias_attr, name
        self.weight = self.create_parameter([in_features, out_features], weight_attr, self._dtype)
        self.bias = self.create_parameter([out_features], bias_attr, self._dtype, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return common.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        inputs, outputs = self.weight.shape
        return self._describe(in_features=inputs, out_features=outputs, dtype=self._dtype)


class Bilinear(Layer):
    """For each output i, x1 @ weight[i] @ x2 + bias[i]."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=get_default_dtype())
        self._name = name
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return common.bilinear(x1, x2, self.weight, self.bias)

    def extra_repr(self) -> str:
        outputs, first, second = self.weight.shape
        return self._describe(
            in1_features=first, in2_features=second, out_features=outputs, dtype=self._dtype
        )


class _ZeroRow(Initializer):
    """As an initializer, so that in static mode the startup program does it, and not each run."""

    def __init__(self, row: int) -> None:
        self._row = row

    def forward(self, var: Tensor, block: Any = None) -> None:
        overwrite(var, movement.set_slice(detached(var), 0, index=(self._row,)))


class Embedding(Layer):
    """A table of vectors that integers look up."""

    padding_idx = another_name("_padding_idx")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_or_default(dtype).label)
        self._size = [num_embeddings, embedding_dim]
        if min(self._size) < 1:
            raise ValueError(f"Embedding: the table's extents must be positive, not {self._size}")
        row = padding_row(padding_idx, num_embeddings)
        self._num_embeddings, self._embedding_dim = num_embeddings, embedding_dim
        self._padding_idx, self._max_norm, self._norm_type = padding_idx, max_norm, norm_type
        self._sparse, self._scale_grad_by_freq = sparse, scale_grad_by_freq
        self._weight_attr, self._name = weight_attr, name
        if _weight is None:
            self.weight = self.create_parameter(self._size, weight_attr, dtype, device=device)
            if row is not None:
                _ZeroRow(row)(self.weight)
        elif _weight.shape == self._size:
            self.weight = _weight if isinstance(_weight, Parameter) else Parameter(_weight)
        else:
            raise AssertionError(f"Embedding: _weight is {list(_weight.shape)}, not {self._size}")
        if _freeze:
            self.weight.trainable = False

    @aliased
    def forward(self, x: Tensor) -> Tensor:
        return embedding(
            x,
            self.weight,
            self._padding_idx,
            self._max_norm,
            self._norm_type,
            self._sparse,
            self._scale_grad_by_freq,
        )

    def extra_repr(self) -> str:
        padding = {} if self._padding_idx is None else {"padding_idx": self._padding_idx}
        options = self._describe(
            **padding, sparse=self._sparse, scale_grad_by_freq=self._scale_grad_by_freq
        )
        return f"{self._num_embeddings}, {self._embedding_dim}, {options}"


class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis`."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return flatten(input, self.start_axis, self.stop_axis)


class Unflatten(Configured):
    """Splits one axis into several."""

    def __init__(self, axis: int, shape: ShapeLike, name: str | None = None) -> None:
        super().__init__(axis=axis, shape=shape, name=name)

    def forward(self, input: Tensor) -> Tensor:
        return unflatten(input, self.axis, self.shape)


class CosineSimilarity(Configured):
    """The cosine of the angle between vectors that lie along `axis`."""

    _option_prefix = "_"
    dim = another_name("_axis")

    @aliased
    def __init__(self, axis: int = 1, eps: float = 1e-08) -> None:
        super().__init__(axis=axis, eps=eps)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return common.cosine_similarity(x1, x2, self._axis, self._eps)


class Dropout(Layer):
    """In training, zeroes each element with probability `p`."""

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: Any = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.p, self.inplace, self.axis, self.mode, self.name = p, inplace, axis, mode, name

    def forward(self, input: Tensor) -> Tensor:
        return common.dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)

    def extra_repr(self) -> str:
        return self._describe(p=self.p, axis=self.axis, mode=self.mode, inplace=self.inplace)


class Dropout2D(Configured):
    """In training, zeroes whole channels of images."""

    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(p=p, data_format=data_format, name=name)

    def forward(self, input: Tensor) -> Tensor:
        return common.dropout2d(input, self.p, self.training, self.data_format)


class Dropout3D(Configured):
    """In training, zeroes whole channels of volumes."""

    def __init__(self, p: float = 0.5, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(p=p, data_format=data_format, name=name)

    def forward(self, input: Tensor) -> Tensor:
        return common.dropout3d(input, self.p, self.training, self.data_format)


class AlphaDropout(Configured):
    """Dropout that keeps the mean and the variance of SELU's outputs."""

    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__(p=p, name=name)

    def forward(self, input: Tensor) -> Tensor:
        return common.alpha_dropout(input, self.p, self.training)


class FeatureAlphaDropout(Configured):
    """`AlphaDropout` of whole channels."""

    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__(p=p, name=name)

    def forward(self, input: Tensor) -> Tensor:
        return common.feature_alpha_dropout(input, self.p, self.training)
