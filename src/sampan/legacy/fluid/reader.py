"""From readers of samples to the feeds of a program, or to tensors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

import sampan
from sampan import io, static
from sampan.legacy.fluid import input as inputs
from sampan.legacy.fluid._mode import require_static
from sampan.legacy.fluid._names import old_names
from sampan.legacy.fluid.core import EOFException
from sampan.legacy.reader import Reader, batch
from sampan.utils import unique_name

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
    """Iterates over a reader: feeds if it was made in static mode, else lists of tensors.

    With `iterable=False` it feeds `fluid.Executor`'s runs by itself, from `start` to `reset`.
    """

    def __init__(
        self,
        feed_list: Sequence[Any] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
    ) -> None:
        if not iterable:
            require_static("a loader with iterable=False")
        if not feed_list and not sampan.in_dynamic_mode():
            raise ValueError("a loader of a static program needs a feed_list")
        self._feeder = None if sampan.in_dynamic_mode() else DataFeeder(feed_list or (), None)
        self._return_list, self._place = return_list, None
        self._batches: Reader | None = None
        self.iterable = iterable
        self._pass: Iterator[Any] | None = None
        if not iterable:
            static.default_main_program().loaders.append(self)

    @property
    def _variables(self) -> list[Any]:
        return self._feeder._variables if self._feeder else []

    def start(self) -> None:
        """Begin a pass over the data. After its last batch a run raises `core.EOFException`."""
        if self.iterable:
            raise AssertionError("start is for a loader with iterable=False")
        self._pass = self._fields()

    def reset(self) -> None:
        """End the pass."""
        self._pass = None

    def _next_feed(self) -> dict[str, np.ndarray]:
        if self._pass is None or self._feeder is None:
            raise RuntimeError("the program reads from a loader; call its start() before the run")
        fields = next(self._pass, None)
        if fields is None:
            raise EOFException("the loader has no more data; call its reset()")
        return self._feeder._named(fields)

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

    decorate_batch_generator = decorate_tensor_provider = set_batch_generator
    decorate_sample_list_generator = decorate_paddle_reader = set_sample_list_generator
    decorate_sample_generator = set_sample_generator

    def _fields(self) -> Iterator[Any]:
        if self._batches is None:
            raise AssertionError(
                "the loader has no data; call one of its set_..._generator methods"
            )
        return iter(self._batches())

    def __iter__(self) -> Iterator[list[Any]]:
        for fields in self._fields():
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


def create_py_reader_by_data(
    capacity: int, feed_list: Sequence[Any], name: str | None = None, use_double_buffer: bool = True
) -> PyReader:
    """A loader with `iterable=False`."""
    return PyReader(feed_list, iterable=False)


def py_reader(
    capacity: int,
    shapes: Sequence[Sequence[int]],
    dtypes: Sequence[Any],
    lod_levels: Sequence[int] | None = None,
    name: str | None = None,
    use_double_buffer: bool = True,
) -> PyReader:
    """A loader with `iterable=False` and variables of its own, which `read_file` gives."""
    fields = zip(shapes, dtypes, lod_levels or [0] * len(shapes), strict=True)
    variables = [inputs.data(unique_name.generate(name or "py_reader"), *x) for x in fields]
    return PyReader(variables, iterable=False)


def read_file(reader: PyReader) -> Any:
    """The variable that a loader feeds, or a list if there are several."""
    variables = reader._variables
    return variables[0] if len(variables) == 1 else list(variables)


def double_buffer(reader: PyReader, place: Any = None, name: str | None = None) -> PyReader:
    """The loader itself."""
    return reader


__getattr__, __dir__ = old_names(
    __name__,
    {"sampan.base.data_feeder": "check_dtype check_type check_variable_and_dtype convert_dtype"},
)
