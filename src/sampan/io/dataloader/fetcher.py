"""Making batches from a dataset, in the training process or in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sampan.engine.eager.tensor import Tensor, host_array
from sampan.io.dataloader.batch_sampler import batched
from sampan.io.dataloader.collate import default_collate_fn, default_convert_fn
from sampan.io.dataloader.dataset import TensorDataset


class Fetcher(NamedTuple):
    """All that decides what a batch holds, apart from its indices."""

    dataset: Any
    collate_fn: Callable[[Any], Any] | None
    collates: bool  # else each sample is a batch already
    batch_size: int | None  # for an iterable dataset, as is `drop_last`
    drop_last: bool

    def _finished(self, samples: Any) -> Any:
        default = default_collate_fn if self.collates else default_convert_fn
        return (self.collate_fn or default)(samples)

    def fetch(self, indices: Any) -> Any:
        """The batch at some indices, or without batching the sample at one."""
        dataset = self.dataset
        if not self.collates:
            return self._finished(dataset[indices])
        if type(dataset) is TensorDataset and self.collate_fn is None:
            columns = [host_array(x) if isinstance(x, Tensor) else x for x in dataset.tensors]
            if all(isinstance(column, np.ndarray) for column in columns):
                return [column[list(indices)] for column in columns]
        return self._finished([dataset[index] for index in indices])

    def stream(self) -> Iterator[Any]:
        """The batches of one pass over an iterable dataset."""
        samples: Iterable[Any] = self.dataset
        if self.batch_size is not None:
            samples = batched(samples, self.batch_size, self.drop_last)
        for batch in samples:
            yield self._finished(batch)
