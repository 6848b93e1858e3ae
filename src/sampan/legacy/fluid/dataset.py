"""Text files of slots for `Executor.train_from_dataset`, with a method for each setting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan.distributed.fleet import dataset

__all__ = ["DatasetFactory", "InMemoryDataset", "QueueDataset"]


class QueueDataset(dataset.QueueDataset):
    """Samples that are read from their files as they are needed, in order."""

    def set_use_var(self, var_list: Sequence[Any]) -> None:
        """Give a variable for each slot."""
        self.init(use_var=var_list)

    def set_batch_size(self, batch_size: int) -> None:
        """Set the number of samples in a batch."""
        self.init(batch_size=batch_size)

    def set_pipe_command(self, pipe_command: str) -> None:
        """Set the shell command that turns a file into slots."""
        self.init(pipe_command=pipe_command)

    def set_thread(self, thread_num: int) -> None:
        """Nothing: batches run one after another."""


class InMemoryDataset(QueueDataset, dataset.InMemoryDataset):
    """Samples that are read once, and can be shuffled."""


class DatasetFactory:
    """Makes datasets by the name of their class."""

    def create_dataset(self, datafeed_class: str = "QueueDataset") -> QueueDataset:
        """A new "QueueDataset" or "InMemoryDataset"."""
        kinds = {"QueueDataset": QueueDataset, "InMemoryDataset": InMemoryDataset}
        if datafeed_class not in kinds:
            raise ValueError(f"create_dataset: {datafeed_class!r} is not one of {list(kinds)}")
        return kinds[datafeed_class]()
