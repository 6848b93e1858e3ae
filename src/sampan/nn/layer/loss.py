"""Losses as layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.lazy import lazy_names as _lazy_names
from sampan.nn.functional import loss, margin_loss, regression_loss, sequence_loss
from sampan.nn.layer.configured import Configured
from sampan.tensor.variants import aliased

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CosineEmbeddingLoss",
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "HingeEmbeddingLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "MarginRankingLoss",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PoissonNLLLoss",
    "RNNTLoss",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]

# Paddle keeps these here too.
__getattr__, __dir__ = _lazy_names(
    __name__, dict.fromkeys(["AdaptiveLogSoftmaxWithLoss", "HSigmoidLoss"], "sampan.nn")
)


class _Loss(Configured):
    _other_reductions: tuple[str, ...] = ()

    def __init__(self, **options: Any) -> None:
        if options["reduction"] not in self._other_reductions:
            loss.check_reduction(type(self).__name__, options["reduction"])
        super().__init__(**options)

    def _apply_loss(self, function: Callable[..., Tensor], *inputs: Tensor, **more: Any) -> Tensor:
        return function(*inputs, **{key: getattr(self, key) for key in self._options}, **more)

    def extra_repr(self) -> str:
        return ""


class CrossEntropyLoss(_Loss):
    """`cross_entropy` as a layer."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            soft_label=soft_label,
            axis=axis,
            use_softmax=use_softmax,
            label_smoothing=label_smoothing,
            name=name,
        )

    @aliased
    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(loss.cross_entropy, input, label)


class NLLLoss(_Loss):
    """`nll_loss` as a layer."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(weight=weight, ignore_index=ignore_index, reduction=reduction, name=name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(loss.nll_loss, input, label)


class KLDivLoss(_Loss):
    """`kl_div` as a layer."""

    _other_reductions = ("batchmean",)

    def __init__(self, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction, log_target=log_target)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(loss.kl_div, input, label)


class BCELoss(_Loss):
    """`binary_cross_entropy` as a layer."""

    def __init__(
        self, weight: Tensor | None = None, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(weight=weight, reduction=reduction, name=name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(loss.binary_cross_entropy, input, label)


class BCEWithLogitsLoss(_Loss):
    """`binary_cross_entropy_with_logits` as a layer."""

    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(weight=weight, reduction=reduction, pos_weight=pos_weight, name=name)

    def forward(self, logit: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(loss.binary_cross_entropy_with_logits, logit, label)


class SoftMarginLoss(_Loss):
    """`soft_margin_loss` as a layer."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction=reduction, name=name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(loss.soft_margin_loss, input, label)


class MultiLabelSoftMarginLoss(_Loss):
    """`multi_label_soft_margin_loss` as a layer."""

    def __init__(
        self, weight: Tensor | None = None, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(weight=weight, reduction=reduction, name=name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(loss.multi_label_soft_margin_loss, input, label)


class MSELoss(_Loss):
    """`mse_loss` as a layer."""

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(regression_loss.mse_loss, input, label)


class L1Loss(_Loss):
    """`l1_loss` as a layer."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction=reduction, name=name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(regression_loss.l1_loss, input, label)


class SmoothL1Loss(_Loss):
    """`smooth_l1_loss` as a layer."""

    def __init__(
        self,
        reduction: str = "mean",
        delta: float = 1.0,
        is_huber: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(reduction=reduction, delta=delta, is_huber=is_huber, name=name)

    @aliased
    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(regression_loss.smooth_l1_loss, input, label)


class PoissonNLLLoss(_Loss):
    """`poisson_nll_loss` as a layer."""

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        epsilon: float = 1e-08,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            log_input=log_input, full=full, epsilon=epsilon, reduction=reduction, name=name
        )

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(regression_loss.poisson_nll_loss, input, label)


class GaussianNLLLoss(_Loss):
    """`gaussian_nll_loss` as a layer."""

    def __init__(
        self,
        full: bool = False,
        epsilon: float = 1e-06,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(full=full, epsilon=epsilon, reduction=reduction, name=name)

    def forward(self, input: Tensor, label: Tensor, variance: Tensor) -> Tensor:
        return self._apply_loss(regression_loss.gaussian_nll_loss, input, label, variance)


class MarginRankingLoss(_Loss):
    """`margin_ranking_loss` as a layer."""

    def __init__(
        self, margin: float = 0.0, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(margin=margin, reduction=reduction, name=name)

    def forward(self, input: Tensor, other: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(margin_loss.margin_ranking_loss, input, other, label)


class HingeEmbeddingLoss(_Loss):
    """`hinge_embedding_loss` as a layer."""

    def __init__(
        self, margin: float = 1.0, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(margin=margin, reduction=reduction, name=name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(margin_loss.hinge_embedding_loss, input, label)


class CosineEmbeddingLoss(_Loss):
    """`cosine_embedding_loss` as a layer."""

    def __init__(self, margin: float = 0, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(margin=margin, reduction=reduction, name=name)

    def forward(self, input1: Tensor, input2: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(margin_loss.cosine_embedding_loss, input1, input2, label)


class MultiMarginLoss(_Loss):
    """`multi_margin_loss` as a layer."""

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(p=p, margin=margin, weight=weight, reduction=reduction, name=name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(margin_loss.multi_margin_loss, input, label)


class TripletMarginLoss(_Loss):
    """`triplet_margin_loss` as a layer."""

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        epsilon: float = 1e-06,
        swap: bool = False,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            margin=margin, p=p, epsilon=epsilon, swap=swap, reduction=reduction, name=name
        )

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return self._apply_loss(margin_loss.triplet_margin_loss, input, positive, negative)


class TripletMarginWithDistanceLoss(_Loss):
    """`triplet_margin_with_distance_loss` as a layer."""

    def __init__(
        self,
        distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            distance_function=distance_function,
            margin=margin,
            swap=swap,
            reduction=reduction,
            name=name,
        )

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return self._apply_loss(
            margin_loss.triplet_margin_with_distance_loss, input, positive, negative
        )


HuberLoss = SmoothL1Loss


class MultiLabelMarginLoss(_Loss):
    """`multi_label_margin_loss` as a layer."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction=reduction, name=name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return self._apply_loss(margin_loss.multi_label_margin_loss, input, label)


class CTCLoss(_Loss):
    """`ctc_loss` as a layer."""

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(blank=blank, reduction=reduction, zero_infinity=zero_infinity)

    def forward(
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        inputs = log_probs, labels, input_lengths, label_lengths
        return self._apply_loss(sequence_loss.ctc_loss, *inputs, norm_by_times=norm_by_times)


class RNNTLoss(_Loss):
    """`rnnt_loss` as a layer."""

    def __init__(
        self,
        blank: int = 0,
        fastemit_lambda: float = 0.001,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(
            blank=blank, fastemit_lambda=fastemit_lambda, reduction=reduction, name=name
        )

    def forward(
        self, input: Tensor, label: Tensor, input_lengths: Tensor, label_lengths: Tensor
    ) -> Tensor:
        return self._apply_loss(sequence_loss.rnnt_loss, input, label, input_lengths, label_lengths)
