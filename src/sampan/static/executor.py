"""The executor. It interprets a program once for each kind of run, and then replays that."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.device.place import device_of, place_of
from sampan.engine import settings
from sampan.engine.eager.capture import Capture, Recording
from sampan.engine.eager.ordering import unchecked
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor, on_storage, upload
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops.rules import agree
from sampan.engine.runtime import devices, tuning_range
from sampan.engine.runtime.buffers import Array
from sampan.engine.runtime.devices import Device
from sampan.static import from_dataset
from sampan.static.builder import default_main_program, dynamic_mode
from sampan.static.compiler import CompiledProgram
from sampan.static.interpreter import Routine
from sampan.static.operators import OPTIMIZE, Operator
from sampan.static.program import Program
from sampan.static.schedule import needed
from sampan.static.scope import Scope, ScopeTensor, global_scope
from sampan.static.variable import Symbol

RUNS_KEPT = 64  # kinds of run, for each executor


def _fed_array(program: Program, name: str, value: Any) -> Array:
    """A feed that is no array. Python's numbers take the variable's dtype."""
    if isinstance(value, Tensor):
        return value.numpy()
    symbol = program.symbol_for(name)
    if symbol is None or not isinstance(value, int | float | list | tuple):
        return np.asarray(value)
    array = np.asarray(value, symbol.type.dtype.numpy)
    return array.reshape(symbol.type.shape) if array.ndim == 0 and symbol.type.size == 1 else array


def _check_feed(symbol: Symbol, array: Array) -> None:
    wanted = symbol.type
    if array.ndim != wanted.ndim or not all(map(agree, array.shape, wanted.shape)):
        raise ValueError(
            f"the feed '{symbol.name}' must have the shape {list(wanted.shape)}, but has "
            f"{list(array.shape)}"
        )
    as_bits = wanted.dtype is dtypes.bfloat16 and array.dtype == np.uint16
    if array.dtype != wanted.dtype.numpy and not as_bits:
        raise ValueError(
            f"the feed '{symbol.name}' must have the dtype {wanted.dtype.label}, but has "
            f"{array.dtype}"
        )


def _is_minimized(pair: tuple[Any, ...]) -> bool:
    """Whether it is what `minimize` returned: the updates, and the gradients."""
    updates = pair[0] if len(pair) == 2 and isinstance(pair[0], list) else ()
    return any(isinstance(x, Operator) for x in updates)


def _flattened(fetches: Any, prunes: bool) -> Iterator[Any]:
    if isinstance(fetches, Tensor | str) or (prunes and isinstance(fetches, Operator)):
        yield fetches
    elif type(fetches) is tuple and _is_minimized(fetches):
        yield from fetches[0] if prunes else ()
    elif isinstance(fetches, list | tuple):
        for x in fetches:
            yield from _flattened(x, prunes)
    else:
        raise TypeError(f"fetch_list holds variables or names, not {type(fetches).__name__}")


def _part(
    program: Program, edits: Any, fed: Sequence[str], wanted: Any, updates: Sequence[Operator]
) -> Program:
    """For `use_prune`. `edits` is for the cache's key alone."""
    twin, given = program.clone(), {program.symbol_for(name) for name in fed}
    pairs = list(zip(program.global_block().ops, twin.global_block().ops, strict=True))
    kept = [new for old, new in pairs if old.role != OPTIMIZE or not updates or old in updates]
    lasting = [s for x in kept if x.role == OPTIMIZE for s in x.writes() if s.persistable]
    kept = [x for x in kept if given.isdisjoint(x.outputs) or x.role == OPTIMIZE]
    twin.global_block().ops, _ = needed(kept, [*wanted, *lasting])
    return twin


class _Run:
    """A program with one set of feed types and fetches, in one scope."""

    def __init__(
        self,
        program: Program,
        feeds: Mapping[str, Array],
        fetches: Sequence[Any],
        scope: Scope,
        device: Device,
    ) -> None:
        self.scope, self.device = scope, device
        self.edits = (program.edits, Symbol.edits)
        self.fed: dict[str, Symbol] = {}
        for name, array in feeds.items():
            symbol = program.symbol_for(name) if isinstance(name, str) else None
            if symbol is None:
                warnings.warn(f"the program has no variable {name!r} to feed", stacklevel=3)
            else:
                _check_feed(symbol, array)
                self.fed[name] = symbol
        self.kept = [name for name, symbol in self.fed.items() if symbol.persistable]
        self.passed = [name for name in self.fed if name not in self.kept]
        arguments = [self.fed[name] for name in self.passed]
        results = [program.require(x) for x in fetches]
        self.routine = Routine(program.global_block(), arguments, results)
        self.viewed = [name for name, s in self.fed.items() if s.type.dtype is dtypes.bfloat16]
        self.externals = [s.external for s in self.routine.inputs if s.external is not None]
        self.recording: Recording | None = None
        self.startup = program if self.routine.lasting and not self.routine.inputs else None

    def __call__(self, feeds: dict[str, Array], capturing: bool) -> list[Tensor]:
        if self.startup is not None:  # with a seed of its own, it gives the same values each time
            self.startup.global_seed(self.startup.random_seed)
        for name in self.viewed:
            feeds[name] = feeds[name].view(dtypes.bfloat16.numpy)
        for name in self.kept:
            self.scope.handle(name).set(feeds[name], self.device)
        if capturing or not self.routine.replayable or settings.exec_mode == "reference":
            with self._interpreting():
                arguments = [upload(feeds[name], device=self.device) for name in self.passed]
                results = self.routine(*arguments, scope=self.scope)
                this_thread.trace.flush()
                return results
        recording = self.recording if self.recording and self._is_current() else self._record(feeds)
        for name, storage in self.inlets:
            storage.fill(feeds[name])
        recording.replay(joined=False)
        return self.results

    @contextlib.contextmanager
    def _interpreting(self) -> Iterator[None]:
        outside, devices.current = devices.current, self.device
        try:
            with dynamic_mode(), GradMode(False), unchecked():
                yield
        finally:
            devices.current = outside

    def _held(self, symbols: Sequence[Symbol]) -> dict[str, Tensor | None]:
        return {s.name: self.scope.peek(s.name) for s in symbols if s.persistable}

    def _record(self, feeds: Mapping[str, Array]) -> Recording:
        self.recording, self.inlets = None, []
        for name in self.passed:
            storage = Storage(tensor_type(feeds[name].shape, self.fed[name].type.dtype))
            storage.place(self.device)
            self.inlets.append((name, storage))
        read, overwritten = self._held(self.routine.inputs), self._held(self.routine.lasting)
        with self._interpreting():
            self.routine.arrange_weights(self.scope)
            for weight in read.values():
                if weight is not None:
                    weight._storage.is_weight = True
            capture = Capture(self.device, serves=not overwritten)
            try:
                arguments = [on_storage(storage, storage.type) for _, storage in self.inlets]
                self.results = self.routine(*arguments, scope=self.scope)
                self.recording = capture.end()
            except BaseException:
                capture.cancel()
                for name, value in overwritten.items():
                    if self.scope.peek(name) is not value:
                        self.scope.handle(name).hold(value)
                raise
        self.bound = self._held(self.routine.lasting) | read
        self.external_storages = [x._storage for x in self.externals]
        self.scope_changes = -1
        return self.recording

    def _is_current(self) -> bool:
        """Whether names still mean the tensors that the recording is tied to."""
        if self.scope_changes != ScopeTensor.changes:
            if any(self.scope.peek(name) is not value for name, value in self.bound.items()):
                return False
            self.scope_changes = ScopeTensor.changes
        return not self.externals or self.external_storages == [x._storage for x in self.externals]


class Executor:
    """Runs programs on a place, by default the current one."""

    def __init__(self, place: Any = None) -> None:
        self._device = device_of(place)
        self.place = place_of(self._device)
        self._runs: dict[tuple[Any, ...], _Run] = {}  # the most recent last
        self._parts = functools.lru_cache(RUNS_KEPT)(_part)

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """Run a program on arrays given by name, and return copies of the fetched variables."""
        if type(program) is not Program:
            program = self._unwrapped(program)
        scope = scope or global_scope()
        feeds = {} if feed is None else dict(feed if type(feed) is dict else self._one_feed(feed))
        fetches = () if fetch_list is None else tuple(_flattened(fetch_list, use_prune))
        if use_prune:
            program, fetches = self._pruned(program, tuple(feeds), fetches)
        parts: list[Any] = [program, scope]
        for name, array in feeds.items():
            if type(array) is not np.ndarray:
                array = feeds[name] = _fed_array(program, name, array)
            parts += name, array.shape, array.dtype
        key = (*parts, *[x if isinstance(x, str) else x._storage for x in fetches])
        capture = this_thread.trace.capture
        if capture is not None:
            self._check_capture(capture, bool(feeds or fetches))

        run = self._runs.pop(key, None)  # so that no other thread uses its tensors meanwhile
        if run is None or run.edits != (program.edits, Symbol.edits):
            run = _Run(program, feeds, fetches, scope, self._device)
        try:
            with unchecked() if settings.check_races else _AS_IT_IS:
                for rate in program.rates.values():
                    rate.update(scope, self._device, capture is not None)
                results = run(feeds, capture is not None)
                if settings.tiles:
                    tuning_range.count_step()
                if return_numpy:
                    return [x.numpy() for x in results]
                return [ScopeTensor(x)._copy() for x in results]
        finally:
            self._runs[key] = run
            if len(self._runs) > RUNS_KEPT:
                self._runs.pop(next(iter(self._runs)), None)

    # Inference differs from training only in what a parameter server is sent.
    train_from_dataset = infer_from_dataset = from_dataset.train_from_dataset

    def _pruned(
        self, program: Program, fed: tuple[str, ...], fetches: tuple[Any, ...]
    ) -> tuple[Program, tuple[Any, ...]]:
        """The part of a program that the fetches need, with the updates among them, or else all."""
        updates = tuple(x for x in fetches if isinstance(x, Operator))
        fetches = tuple(x for x in fetches if not isinstance(x, Operator))
        wanted = tuple(map(program.require, fetches))
        return self._parts(program, (program.edits, Symbol.edits), fed, wanted, updates), fetches

    @staticmethod
    def _unwrapped(program: Any) -> Program:
        if isinstance(program, CompiledProgram):
            return program._to_run
        if not isinstance(program, Program | None):
            raise TypeError(f"run: expected a Program, but got {type(program).__name__}")
        return program or default_main_program()

    @staticmethod
    def _one_feed(feed: Any) -> Mapping[str, Any]:
        if isinstance(feed, list | tuple) and all(isinstance(x, Mapping) for x in feed):
            if len(feed) != 1:
                raise AssertionError(
                    f"run: a list as feed has a dict for each place, and an executor has one "
                    f"place, but the list has {len(feed)}"
                )
            feed = feed[0]
        if not isinstance(feed, Mapping):
            raise TypeError(f"run: feed must be a dict by name, but got {type(feed).__name__}")
        return feed

    def _check_capture(self, capture: Capture, moves_data: bool) -> None:
        if moves_data:
            raise ValueError(
                "run: feed and fetch_list are not allowed during a graph capture; make the "
                "variables persistable, and use their tensors in the scope"
            )
        if capture.device is not self._device:
            raise ValueError(
                f"run: the capture is on Place({capture.device}), and the executor on {self.place}"
            )

    def close(self) -> None:
        """Forget what was prepared for earlier runs."""
        self._runs.clear()
        self._parts.cache_clear()

    def flush(self) -> None:
        """Launch whatever work is still deferred; a run leaves none."""
        this_thread.trace.flush()


_AS_IT_IS = contextlib.nullcontext()
