"""The base of all distributions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan.autograd import no_grad
from sampan.distribution._common import SampleShape, broadcast, like
from sampan.engine.eager.tensor import Tensor
from sampan.nn import functional as F


class Distribution:
    """A batch of probability distributions, each over events of one shape."""

    def __init__(self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = ()) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)

    def _lacks(self, what: str) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no {what}")

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape of the batch."""
        return self._batch_shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one draw from one distribution."""
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return self._lacks("variance")

    def sample(self, shape: SampleShape = []) -> Tensor:
        """Draws of shape `shape + batch_shape + event_shape`."""
        with no_grad():
            draws = self.rsample(shape)
        draws.stop_gradient = True
        return draws

    def rsample(self, shape: SampleShape = []) -> Tensor:
        """Draws that are a differentiable function of the parameters."""
        return self._lacks("rsample")

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        return self._lacks("entropy")

    def kl_divergence(self, other: Distribution) -> Tensor:
        """KL(self || other), by the rule that is registered for the two."""
        from sampan.distribution.kl import kl_divergence

        return kl_divergence(self, other)

    def prob(self, value: Tensor) -> Tensor:
        """The density or mass at `value`."""
        return self.log_prob(value).exp()

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of `prob`."""
        return self._lacks("log_prob")

    def _prob(self, value: Tensor) -> Tensor:
        """The older name of `prob`."""
        return self.prob(value)

    probs: Any = _prob  # some distributions keep a parameter under this name

    # Subclasses that were written for Paddle use these.

    def _extend_shape(self, sample_shape: SampleShape) -> tuple[int, ...]:
        return (*sample_shape, *self._batch_shape, *self._event_shape)

    def _validate_args(self, *args: Any) -> bool:
        kinds = {isinstance(x, Tensor) for x in args}
        if len(kinds) > 1:
            raise ValueError("either all of the parameters or none must be tensors")
        return True in kinds

    def _to_tensor(self, *args: Any) -> tuple[Tensor, ...]:
        return tuple(broadcast(*args))

    _broadcast_all = _to_tensor

    def _check_values_dtype_in_probs(self, param: Tensor, value: Tensor) -> Tensor:
        return like(param, value)

    def _probs_to_logits(self, probs: Tensor, is_binary: bool = False) -> Tensor:
        return probs.log() - (-probs).log1p() if is_binary else probs.log()

    def _logits_to_probs(self, logits: Tensor, is_binary: bool = False) -> Tensor:
        return logits.sigmoid() if is_binary else F.softmax(logits)
