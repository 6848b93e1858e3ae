"""Text files of slots, which `Executor.train_from_dataset` feeds to a program.

A line is one sample. For each variable in turn it has a count, and then that many numbers.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import subprocess
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.generator import default_generator
from sampan.engine.runtime.buffers import Array

_Sample = tuple[str, bytes]  # its file, and its line

# These tune Paddle's reading threads and its parameter server.
_IDLE = ("thread_num", "queue_num", "input_type", "download_cmd", "fleet_send_batch_size",
         "fleet_send_sleep_seconds", "candidate_size")  # fmt: skip
_REFUSED = ("fs_name", "fs_ugi", "parse_ins_id", "parse_content", "merge_size", "fea_eval",
            "use_ps_gpu")  # fmt: skip


def _lines(path: str, command: str) -> Generator[bytes, None, None]:
    """What a shell command makes of a file, which it gets as its input and never by name."""
    with open(path, "rb") as file:
        if command.strip() == "cat":
            yield from file
            return
        with subprocess.Popen(
            command, shell=True, stdin=file, stdout=subprocess.PIPE, start_new_session=True
        ) as child:
            try:
                yield from child.stdout or ()
            except BaseException:  # nobody reads on
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                raise
    if child.returncode:
        raise RuntimeError(f"pipe_command {command!r} gave status {child.returncode} on '{path}'")


def _columns(samples: Sequence[_Sample], count: int) -> list[list[bytes]]:
    """For each slot, the numbers of all samples."""
    columns: list[list[bytes]] = [[] for _ in range(count)]
    for path, line in samples:
        words, stop = line.split(), 0
        try:
            for column in columns:
                start = stop + 1
                stop = start + int(words[stop])
                if stop <= start:
                    raise ValueError
                column += words[start:stop]
            if stop != len(words):
                raise ValueError
        except (ValueError, IndexError):
            raise ValueError(
                f"a line from '{path}' is not {count} slots, each a count above 0 and that many "
                f"numbers: {line!r:.200}"
            ) from None
    return columns


def _array(variable: Any, words: list[bytes], samples: Sequence[_Sample]) -> Array:
    dtype, rest = variable.dtype.numpy, variable._type.shape[1:]
    try:
        if variable.dtype.is_float:
            values = np.array(list(map(float, words)), dtype)
        else:
            numbers = list(map(int, words))
            unsigned = dtype == np.int64 and max(numbers) >> 63 > 0  # as hashed ids may be
            values = np.array(numbers, np.uint64 if unsigned else dtype).view(dtype)
        return values.reshape(len(samples) if -1 in rest else -1, *rest)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"the slot '{variable.name}' of a batch from '{samples[0][0]}' is no "
            f"{variable._type}: {error}"
        ) from None


class QueueDataset:
    """Samples that are read from their files as they are needed, in order."""

    def __init__(self) -> None:
        self.filelist: list[str] = []
        self._settings: dict[str, Any] = {"batch_size": 1, "use_var": [], "pipe_command": "cat"}

    def init(self, **kwargs: Any) -> None:
        """Set `use_var`, a variable for each slot, `batch_size` and `pipe_command`."""
        for name, value in kwargs.items():
            if name in _REFUSED and value not in (None, False, "", -1):
                raise NotImplementedError(f"{type(self).__name__}: {name} is not supported")
            if name not in (*self._settings, *_IDLE, *_REFUSED):
                raise TypeError(f"{type(self).__name__}: there is no setting {name!r}")
        if kwargs.get("batch_size", 1) < 1:
            raise ValueError(f"batch_size must be at least 1, but is {kwargs['batch_size']}")
        self._settings |= {name: kwargs[name] for name in self._settings.keys() & kwargs}

    def set_filelist(self, filelist: Sequence[str]) -> None:
        """Choose the files."""
        if isinstance(filelist, str):
            raise TypeError(f"set_filelist: expected a list of paths, but got {filelist!r}")
        self.filelist = list(filelist)

    def _samples(self) -> Iterable[_Sample]:
        for path in self.filelist:
            with contextlib.closing(_lines(path, self._settings["pipe_command"])) as lines:
                yield from ((path, line) for line in lines if not line.isspace())

    def _feeds(self) -> Iterator[dict[str, Array]]:
        variables, samples = self._settings["use_var"], (x for x in self._samples())
        if not variables:
            raise ValueError("the dataset has no variables to feed; call init(use_var=...)")
        with contextlib.closing(samples):
            while batch := list(itertools.islice(samples, self._settings["batch_size"])):
                pairs = zip(variables, _columns(batch, len(variables)), strict=True)
                yield {x.name: _array(x, words, batch) for x, words in pairs}


class InMemoryDataset(QueueDataset):
    """Samples that are read once, and can be shuffled."""

    _loaded: list[_Sample] | None = None

    def update_settings(self, **kwargs: Any) -> None:
        """Change some of the settings of `init`."""
        self.init(**kwargs)

    def load_into_memory(self, is_shuffle: bool = False) -> None:
        """Read the files."""
        self._loaded = list(super()._samples())
        if is_shuffle:
            self.local_shuffle()

    def preload_into_memory(self, thread_num: int | None = None) -> None:
        """Read the files, before it returns."""
        self.load_into_memory()

    def wait_preload_done(self) -> None:
        """Check that the files were read."""
        self._samples()

    def _samples(self) -> list[_Sample]:
        if self._loaded is None:
            raise RuntimeError("the dataset is not in memory; call load_into_memory first")
        return self._loaded

    def local_shuffle(self) -> None:
        """Put the samples in a random order, which `paddle.seed` decides."""
        np.random.default_rng(default_generator.draw() % (1 << 64)).shuffle(self._samples())

    def global_shuffle(self, fleet: Any = None, thread_num: int = 12) -> None:
        """`local_shuffle`, where there is one worker."""
        if fleet is not None and fleet.worker_num() > 1:
            raise NotImplementedError("global_shuffle: workers cannot exchange samples")
        self.local_shuffle()

    def release_memory(self) -> None:
        """Forget the samples."""
        self._loaded = None

    def get_memory_data_size(self, fleet: Any = None) -> int:
        """The number of samples in memory; with `fleet`, on all workers."""
        count = len(self._loaded or ())
        return count if fleet is None else int(fleet.util.all_reduce(np.array([count]))[0])

    get_shuffle_data_size = get_memory_data_size
