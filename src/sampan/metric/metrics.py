"""Accuracy as a function, and metrics that accumulate over batches."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.inplace import rebind
from sampan.engine.eager.tensor import Tensor, detached, host_array
from sampan.engine.ir import dtypes
from sampan.engine.ops import rules
from sampan.engine.ops.creation import arange, coordinates
from sampan.engine.ops.elementwise import cast, isnan, where
from sampan.engine.ops.movement import unsqueeze
from sampan.engine.ops.reduction import any_, argmax, count, mean, sum_
from sampan.engine.runtime.buffers import Array

_UNRANKED = 1 << 30


def _rank(scores: Tensor, label: Tensor) -> Tensor:
    """The place that each label would have after a stable sort of the last axis, best first."""
    scores = detached(scores)
    if scores.dtype.is_float:
        scores = where(isnan(scores), math.inf, scores)  # a sort puts NaN first
    classes, label = coordinates(scores, axis=-1), cast(label, dtype=dtypes.int64)
    chosen = classes == label
    own = sum_(where(chosen, scores, 0), axes=(-1,), keepdim=True)
    ahead = (scores > own) | ((scores == own) & (classes < label))
    rank = sum_(cast(ahead, dtype=dtypes.int32), axes=(-1,), keepdim=True)
    return where(any_(chosen, axes=(-1,), keepdim=True), rank, _UNRANKED)


def _require_labels(what: str, scores: Tensor, label: Tensor) -> None:
    wanted = (*scores.shape[:-1], 1)
    if label.ndim != scores.ndim or not all(map(rules.agree, label.shape, wanted)):
        raise ValueError(
            f"{what}: labels of shape {list(label.shape)} do not fit scores of shape "
            f"{list(scores.shape)}"
        )


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The share of [N, 1] labels that are among the `k` best of [N, classes] scores."""
    _require_labels("accuracy", input, label)
    if isinstance(k, int) and (k < 1 or 0 <= input.shape[-1] < k):
        raise ValueError(f"accuracy: k = {k} does not fit {input.shape[-1]} classes")
    hits = _rank(input, label) < k
    if correct is not None:
        rebind(correct, sum_(cast(hits, dtype=dtypes.int32), axes=None, keepdim=False))
    if total is not None:
        rebind(total, count(hits, axes=None, dtype=dtypes.int32))
    return mean(cast(hits, dtype=dtypes.float32), axes=None, keepdim=False)


def _on_host(what: str, x: Any) -> Array:
    if isinstance(x, Tensor):
        return host_array(x)
    if not isinstance(x, np.ndarray | np.generic):
        raise ValueError(f"{what} must be a tensor or a NumPy array, not {type(x).__name__}")
    return np.asarray(x)


def _with_labels(preds: Array, labels: Any) -> tuple[Array, Array]:
    labels = _on_host("labels", labels)
    if preds.size != labels.size:
        raise ValueError(f"{preds.size} predictions do not fit {labels.size} labels")
    return preds.ravel(), labels.ravel()


def _share(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else 0.0


class Metric(abc.ABC):
    """A metric: `compute` works on tensors, `update` adds its result to the running state."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forget all batches."""

    @abc.abstractmethod
    def update(self, *args: Any) -> Any:
        """Take in one batch."""

    @abc.abstractmethod
    def accumulate(self) -> Any:
        """The value over all batches so far."""

    @abc.abstractmethod
    def name(self) -> Any:
        """What the value, or each of them, is called."""

    def compute(self, *args: Any) -> Any:
        """The arguments for `update`, from predictions and labels; by default those themselves."""
        return args


class Accuracy(Metric):
    """The share of labels among the best k scores, for each k of `topk`."""

    def __init__(
        self, topk: Sequence[int] = (1,), name: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.topk = topk
        self.maxk = max(topk)
        name = name or "acc"
        self._name = [name] if self.maxk == 1 else [f"{name}_top{k}" for k in topk]
        self.reset()

    def reset(self) -> None:
        self.total = [0.0] * len(self.topk)
        self.count = [0] * len(self.topk)

    def compute(self, pred: Tensor, label: Tensor, *args: Any) -> Tensor:
        """For each sample and each of the best places, 1 if the label has it.

        Labels are class numbers or one-hot.
        """
        if label.ndim == pred.ndim - 1:
            label = unsqueeze(label, axes=(-1,))
        elif label.ndim and label.shape[-1] != 1:
            label = argmax(label, axis=-1, keepdim=True, dtype=dtypes.int64)
        _require_labels("Accuracy", pred, label)
        places = arange(0, 1, count=min(self.maxk, pred.shape[-1]), dtype=dtypes.int32)
        return cast(_rank(pred, label) == places, dtype=dtypes.float32)

    def update(self, correct: Any, *args: Any) -> Any:
        """Take in a result of `compute`, and return the accuracy of that batch alone."""
        correct = _on_host("correct", correct)
        samples, shares = math.prod(correct.shape[:-1]), []
        for i, k in enumerate(self.topk):
            hits = float(correct[..., :k].sum(dtype="float64"))
            self.total[i] += hits
            self.count[i] += samples
            shares.append(np.float64(_share(hits, samples)))
        return shares[0] if len(shares) == 1 else shares

    def accumulate(self) -> Any:
        shares = [np.float64(_share(*pair)) for pair in zip(self.total, self.count, strict=True)]
        return shares[0] if len(shares) == 1 else shares

    def name(self) -> list[str]:
        return self._name


class _Named(Metric):
    def __init__(self, name: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._name = name
        self.reset()

    def name(self) -> str:
        return self._name


class Precision(_Named):
    """Of the samples whose probability is at least 0.5, the share whose label is 1."""

    def __init__(self, name: str = "precision", *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)

    def reset(self) -> None:
        self.tp = self.fp = 0

    def update(self, preds: Any, labels: Any) -> None:
        preds, labels = _with_labels(_on_host("preds", preds), labels)
        right = labels[preds >= 0.5] == 1
        self.tp += int(right.sum())
        self.fp += int((~right).sum())

    def accumulate(self) -> float:
        return _share(self.tp, self.tp + self.fp)


class Recall(_Named):
    """Of the samples whose label is 1, the share whose probability is above 0.5."""

    def __init__(self, name: str = "recall", *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)

    def reset(self) -> None:
        self.tp = self.fn = 0

    def update(self, preds: Any, labels: Any) -> None:
        preds, labels = _with_labels(_on_host("preds", preds), labels)
        found = preds[labels == 1] > 0.5
        self.tp += int(found.sum())
        self.fn += int((~found).sum())

    def accumulate(self) -> float:
        return _share(self.tp, self.tp + self.fn)


class Auc(_Named):
    """The area under the ROC curve, from [N, 2] probabilities counted into bins."""

    def __init__(
        self,
        curve: str = "ROC",
        num_thresholds: int = 4095,
        name: str = "auc",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if curve != "ROC":
            raise NotImplementedError(f"Auc: only the curve 'ROC' is implemented, not {curve!r}")
        self._num_thresholds = num_thresholds
        super().__init__(name, *args, **kwargs)

    def reset(self) -> None:
        self._stat_pos = np.zeros(self._num_thresholds + 1)
        self._stat_neg = np.zeros(self._num_thresholds + 1)

    def update(self, preds: Any, labels: Any) -> None:
        chances, labels = _with_labels(_on_host("preds", preds)[:, 1], labels)
        valid = (chances >= 0) & (chances <= 1)
        if not valid.all():
            raise AssertionError(f"Auc: the probability {chances[~valid][0]} is outside [0, 1]")
        if chances.itemsize < 4:  # half precision cannot hold the bins' numbers
            chances = chances.astype("float32")
        bins = (chances * self._num_thresholds).astype("int64")
        np.add.at(self._stat_pos, bins[labels != 0], 1)
        np.add.at(self._stat_neg, bins[labels == 0], 1)

    @staticmethod
    def trapezoid_area(x1: float, x2: float, y1: float, y2: float) -> float:
        """The area under the line between two points."""
        return abs(x2 - x1) * (y1 + y2) / 2

    def accumulate(self) -> float:
        # The chance that a positive outranks a negative, where a shared bin counts half.
        beaten = np.cumsum(self._stat_neg) - self._stat_neg / 2
        return _share(self._stat_pos @ beaten, self._stat_pos.sum() * self._stat_neg.sum())
