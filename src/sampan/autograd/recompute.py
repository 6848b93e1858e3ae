"""Trading time for memory: a function's intermediate results are computed again for its gradient.

The function runs once as usual, and its part of the tape then lets go of the tensors that it saved.
The first backward step that misses one runs the function again, and takes them from the new tape.
"""

from __future__ import annotations

import contextlib
import functools
import random
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sampan.autograd._packing import pack_node, saved_values
from sampan.engine.eager import recorder
from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.generator import default_generator, supplied_keys
from sampan.engine.eager.tape import GradMode, GradNode, Saved, edge_of
from sampan.engine.eager.tensor import Tensor, detached

__all__ = ["recompute", "recompute_sequential"]


def _tensors_in(nest: Any) -> Iterator[Tensor]:
    if isinstance(nest, Tensor):
        yield nest
    elif isinstance(nest, list | tuple | dict):
        for item in nest.values() if isinstance(nest, dict) else nest:
            yield from _tensors_in(item)


def _taped(function: Callable[[], Any]) -> tuple[Any, list[GradNode]]:
    """A function's result, and in order the nodes that it made on the way there."""
    start = GradNode((), ()).sequence
    result = function()
    nodes: set[GradNode] = set()
    edges = [edge_of(x) for x in _tensors_in(result)]
    while edges:
        edge = edges.pop()
        if isinstance(edge, tuple) and edge[0].sequence > start and edge[0] not in nodes:
            nodes.add(edge[0])
            edges += edge[0].edges
    return result, sorted(nodes, key=lambda node: node.sequence)


def _random_states() -> tuple[Any, ...]:
    return default_generator.state, np.random.get_state(), random.getstate()


def _set_random_states(states: tuple[Any, ...]) -> None:
    default_generator.state = states[0]
    np.random.set_state(states[1])
    random.setstate(states[2])


@contextlib.contextmanager
def _supplying(keys: Iterator[Any] | None) -> Iterator[None]:
    outside, supplied_keys.keys = supplied_keys.keys, keys
    try:
        yield
    finally:
        supplied_keys.keys = outside


class _Chance:
    """The random numbers of a first run, for later ones.

    Keys are kept besides the generators' states, since a captured step draws them at each replay.
    """

    def __init__(self) -> None:
        self.states = _random_states()
        self.drawn: list[tuple[Any, tuple[int, int]]] = []

    def noting(self) -> contextlib.AbstractContextManager[None]:
        outside = supplied_keys.keys

        def draw() -> Any:
            with _supplying(outside):
                key = default_generator.next_key()
            self.drawn.append((key, default_generator.state))
            return key

        return _supplying(iter(draw, None))

    @contextlib.contextmanager
    def repeating(self) -> Iterator[None]:
        def keys() -> Iterator[Any]:
            for key, state in self.drawn:
                default_generator.state = state
                yield key

        present = _random_states()
        _set_random_states(self.states)
        try:
            with _supplying(keys()):
                yield
        finally:
            _set_random_states(present)


class _Segment:
    """One call, and the saved tensors of its latest repetition that have not been asked for yet."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.policy = recorder.this_thread.trace.autocast
        self.inputs = [(x, Saved.of(x)) for x in _tensors_in((args, kwargs))]
        self.chance: _Chance | None = None
        self.types: list[Any] = []
        self.values: dict[int, Saved] = {}

    def run(self, same_numbers: bool) -> Any:
        for x, _ in self.inputs:
            edge_of(x)  # a view may catch up with its base here, which is no part of the call
        self.chance = _Chance() if same_numbers else None
        with self.chance.noting() if self.chance else contextlib.nullcontext():
            result, nodes = _taped(lambda: self.function(*self.args, **self.kwargs))
        for node in nodes:
            pack_node(node, self._pack)
        return result

    def _pack(self, saved: Saved) -> Callable[[], Saved]:
        self.types.append(saved.type)
        number = len(self.types) - 1
        return functools.partial(self._unpack, number, weakref.ref(saved.storage), *saved[1:])

    def _unpack(self, number: int, held: weakref.ref[Any], *rest: Any) -> Saved:
        # Weights, and whatever else someone holds, are used as they are and checked as usual.
        if (storage := held()) is not None:
            self.values.pop(number, None)
            return Saved(storage, *rest)
        if number not in self.values:
            self._repeat()
        return self.values.pop(number)

    def _repeat(self) -> None:
        # Within one list of work, the compiler would merge the two runs and keep the first.
        recorder.flush()
        copies = {}  # so that a hook which the function puts on an input is not put there twice
        for x, saved in self.inputs:
            saved.restore("recompute", None)
            if x._node is not None:
                copies[id(x)] = copy = detached(x)
                copy.stop_gradient = x.stop_gradient
        args = [copies.get(id(x), x) for x in self.args]
        kwargs = {name: copies.get(id(x), x) for name, x in self.kwargs.items()}
        numbers = self.chance.repeating() if self.chance else contextlib.nullcontext()
        with GradMode(True), Precision(self.policy), numbers:
            _, nodes = _taped(lambda: self.function(*args, **kwargs))
        values = [x for node in nodes for x in saved_values(node)]
        if [x.type for x in values] != self.types:
            raise RuntimeError(
                "recompute: the function did other work the second time; what it depends on must "
                "not change before the backward pass"
            )
        self.values = dict(enumerate(values))


def recompute(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, whose intermediate results are not kept for the backward pass.

    That pass calls it again, under the same autocast and, unless `preserve_rng_state=False`, with
    the same random numbers. A static program is left to the compiler's memory planning.
    """
    same_numbers = kwargs.pop("preserve_rng_state", True)
    for option in ("use_reentrant", "offload_indices"):  # between implementations, and host memory
        kwargs.pop(option, None)
    trace = recorder.this_thread.trace
    if not trace.grad_enabled or trace.builder is not None:
        return function(*args, **kwargs)
    return _Segment(function, args, kwargs).run(same_numbers)


def _chained(functions: Sequence[Callable[..., Any]], *args: Any, **kwargs: Any) -> Any:
    result = functions[0](*args, **kwargs)
    for function in functions[1:]:
        result = function(result)
    return result


def recompute_sequential(ctx: dict[str, Any], functions: Any, *args: Any, **kwargs: Any) -> Any:
    """Apply layers in turn, as `ctx["segments"]` runs of which all but the last are recomputed."""
    layers, segments = list(functions), ctx.get("segments", 1)
    if not 1 <= segments <= len(layers):
        raise ValueError(f"recompute_sequential: {len(layers)} layers make no {segments} segments")
    size, same_numbers = len(layers) // segments, ctx.get("preserve_rng_state", True)
    last = size * (segments - 1)
    for start in range(0, last, size):
        run = functools.partial(_chained, layers[start : start + size])
        args, kwargs = (recompute(run, *args, preserve_rng_state=same_numbers, **kwargs),), {}
    kwargs.pop("use_reentrant", None)
    return _chained(layers[last:], *args, **kwargs)
