"""From readers of samples to the feeds of a program, or to tensors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

import sampan
from sampan import io, static
from sampan.legacy.reader import Reader, batch

__all__ = ["DataFeeder", "DataLoader", "PyReader"]


def _fitted(variable: Any, values: Any) -> np.ndarray:
    """A batch with a variable's dtype and, where that leaves no doubt, its shape."""
    array, shape = np.asarray(values, variable.dtype.numpy), list(variable.shape)
    if shape[:1] == [-1] and array.ndim:
        shape[0] = len(array)
    try:
        return array if shape.count(-1) > 1 else array.reshape(shape)
    except ValueError:
        raise ValueError(
            f"a batch of shape {list(array.shape)} does not fit '{variable.name}', which has the "
            f"shape {list(variable.shape)}"
        ) from None


class DataFeeder:
    """Turns a list of samples, each with one field for each variable, into a feed."""

    def __init__(self, feed_list: Sequence[Any], place: Any, program: Any = None) -> None:
        block = (program or static.default_main_program()).global_block()
        self._variables = [block.var(x) if isinstance(x, str) else x for x in feed_list]
        if not all(isinstance(x, static.Variable) for x in self._variables):
            raise TypeError("DataFeeder: feed_list holds variables or their names")
        self.feed_names, self.place = [x.name for x in self._variables], place

    def feed(self, iterable: Iterable[Sequence[Any]]) -> dict[str, np.ndarray]:
        """The arrays of a batch of samples, by name."""
        return self._named(list(zip(*iterable, strict=True)))

    def _named(self, fields: Sequence[Any]) -> dict[str, np.ndarray]:
        if len(fields) != len(self._variables):
            raise AssertionError(f"the data has {len(fields)} fields, for {self.feed_names}")
        return {x.name: _fitted(x, field) for x, field in zip(self._variables, fields, strict=True)}


class PyReader:
    """Iterates over a reader: feeds if it was made in static mode, else lists of tensors."""

    def __init__(
        self,
        feed_list: Sequence[Any] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
    ) -> None:
        if not iterable:
            raise NotImplementedError(
                "iterable=False is not supported; iterate, and feed each item"
            )
        if not feed_list and not sampan.in_dynamic_mode():
            raise ValueError("a loader of a static program needs a feed_list")
        self._feeder = None if sampan.in_dynamic_mode() else DataFeeder(feed_list or (), None)
        self._return_list, self._place = return_list, None
        self._batches: Reader | None = None

    def set_batch_generator(self, reader: Reader, places: Any = None) -> PyReader:
        """Take a reader of batches, each with one array for each field."""
        places = places if isinstance(places, list | tuple) else [places]
        if len(places) != 1:
            raise NotImplementedError(f"a loader serves one place, not {len(places)} places")
        self._batches, self._place = reader, places[0]
        return self

    def set_sample_list_generator(self, reader: Reader, places: Any = None) -> PyReader:
        """Take a reader of lists of samples."""
        return self.set_batch_generator(
            lambda: (list(zip(*samples, strict=True)) for samples in reader()), places
        )

    def set_sample_generator(
        self, reader: Reader, batch_size: int, drop_last: bool = True, places: Any = None
    ) -> PyReader:
        """Take a reader of single samples."""
        return self.set_sample_list_generator(batch(reader, batch_size, drop_last), places)

    decorate_batch_generator = set_batch_generator
    decorate_sample_list_generator = set_sample_list_generator
    decorate_sample_generator = set_sample_generator

    def __iter__(self) -> Iterator[list[Any]]:
        if self._batches is None:
            raise AssertionError(
                "the loader has no data; call one of its set_..._generator methods"
            )
        for fields in self._batches():
            if self._feeder is None:
                yield [sampan.to_tensor(np.asarray(x), place=self._place) for x in fields]
            else:
                feed = self._feeder._named(fields)
                yield [list(feed.values()) if self._return_list else feed]  # one for each place

    __call__ = __iter__


class DataLoader(io.DataLoader):
    """A loader of a dataset, which can also make loaders of readers."""

    @staticmethod
    def from_generator(
        feed_list: Sequence[Any] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
        use_multiprocess: bool = False,
        drop_last: bool = True,
    ) -> PyReader:
        """A loader to give a reader to, with one of its `set_..._generator` methods."""
        return PyReader(feed_list, capacity, use_double_buffer, iterable, return_list)
