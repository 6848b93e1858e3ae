"""Running a program on each batch of a dataset of slots."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan.engine.runtime.buffers import Array

if TYPE_CHECKING:
    from sampan.static.executor import Executor


def _shown(label: str, value: Array) -> str:
    numbers = (f"{x:g}" if isinstance(x, float) else str(x) for x in value.ravel().tolist())
    return f"{label}[{value.size}]:[{' '.join(numbers)}]"


def train_from_dataset(
    self: Executor,
    program: Any = None,
    dataset: Any = None,
    scope: Any = None,
    thread: int = 0,
    debug: bool = False,
    fetch_list: Sequence[Any] | None = None,
    fetch_info: Sequence[str] | None = None,
    print_period: int = 100,
    fetch_handler: Any = None,
) -> None:
    """Run a program on each batch in turn, and print the fetches every `print_period` batches."""
    if not hasattr(dataset, "_feeds"):
        raise RuntimeError(f"expected a QueueDataset or an InMemoryDataset, but got {dataset!r}")
    if fetch_handler is not None:
        raise NotImplementedError("train_from_dataset: fetch_handler is not supported")
    fetches, labels = list(fetch_list or ()), list(fetch_info or ())
    if len(fetches) != len(labels):
        raise AssertionError(f"{len(fetches)} fetches have {len(labels)} labels in fetch_info")
    with contextlib.closing(dataset._feeds()) as feeds:
        for number, feed in enumerate(feeds, 1):
            values = self.run(program, feed, fetches, scope=scope)
            if fetches and number % print_period == 0:
                start = f"time: [{time.strftime('%Y-%m-%d %H:%M:%S')}], batch: [{number}]"
                print(start, *map(_shown, labels, values), sep=", ")
