"""Output layers for very many classes, which own their weights and compute their loss."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.normalization import log_softmax
from sampan.nn.functional.common import linear
from sampan.nn.functional.many_classes import (
    adaptive_log_softmax_with_loss,
    hsigmoid_loss,
    tail_log_probs,
)
from sampan.nn.layer.layers import Layer
from sampan.tensor.joining import concat

__all__ = ["AdaptiveLogSoftmaxWithLoss", "HSigmoidLoss"]


class HSigmoidLoss(Layer):
    """`hsigmoid_loss` with a weight and a bias for each inner node of the tree."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if num_classes < 2 and not is_custom:
            raise ValueError(f"HSigmoidLoss: needs 2 or more classes, but got {num_classes}")
        self._feature_size, self._num_classes, self._name = feature_size, num_classes, name
        self._is_custom, self._is_sparse = is_custom, is_sparse
        nodes = num_classes if is_custom else num_classes - 1
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self,
        input: Tensor,
        label: Tensor,
        path_table: Tensor | None = None,
        path_code: Tensor | None = None,
    ) -> Tensor:
        tree = self._num_classes, self.weight, self.bias, path_table, path_code
        return hsigmoid_loss(input, label, *tree, self._is_sparse)


class AdaptiveLogSoftmaxWithLoss(Layer):
    """A softmax in two levels, for classes that are numbered from the commonest to the rarest.

    As in Paddle, `tail_weights` is a plain list, which `parameters` and `state_dict` leave out.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: Any = None,
        bias_attr: Any = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        edges = [0, *cutoffs, n_classes]
        if not cutoffs or any(a >= b or a != int(a) for a, b in itertools.pairwise(edges)):
            raise ValueError(
                f"AdaptiveLogSoftmaxWithLoss: the cutoffs {list(cutoffs)} must be rising integers "
                f"between 1 and {n_classes - 1}"
            )
        self.in_features, self.n_classes, self.div_value = in_features, n_classes, div_value
        self.cutoffs, self.is_head_bias = [int(edge) for edge in edges[1:]], head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head_weight = self.create_parameter([in_features, self.head_size], weight_attr)
        self.head_bias = self.create_parameter(
            [self.head_size], bias_attr if head_bias else False, is_bias=True
        )
        self.tail_weights = []
        for depth, (low, high) in enumerate(itertools.pairwise(self.cutoffs), 1):
            width = int(in_features // div_value**depth)
            shapes = [in_features, width], [width, high - low]
            self.tail_weights.append([self.create_parameter(s, weight_attr) for s in shapes])

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        return adaptive_log_softmax_with_loss(
            input, label, self.head_weight, self.tail_weights, self.cutoffs, self.head_bias
        )

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all classes."""
        head = log_softmax(linear(input, self.head_weight, self.head_bias), axis=1)
        tails = [
            head[:, column : column + 1] + tail_log_probs(input, weights)
            for column, weights in enumerate(self.tail_weights, self.shortlist_size)
        ]
        return concat([head[:, : self.shortlist_size], *tails], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each row."""
        return self.log_prob(input).argmax(1)
