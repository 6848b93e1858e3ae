"""A function that replays a graph for its forward pass and another for its backward pass."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.autograd.py_layer import PyLayer
from sampan.engine.eager.backward import gradients
from sampan.engine.eager.capture import Capture, Recording
from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tape import GradNode, edge_of
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ops.elementwise import assign
from sampan.engine.runtime.devices import Device
from sampan.engine.runtime.lru import Cache
from sampan.utils.layers_utils import flatten, map_structure, pack_sequence_as

_MAX_SIGNATURES = 32


def _tensors(nest: Any) -> list[Tensor]:
    return [x for x in flatten(nest) if isinstance(x, Tensor)]


def _copy(x: Tensor) -> Tensor:
    return assign(detached(x))


def _leaves(outputs: Sequence[Tensor]) -> list[Tensor]:
    """The leaves that these tensors' gradients reach."""
    leaves: dict[int, Tensor] = {}
    seen: set[GradNode] = set()
    edges = [edge_of(y) for y in outputs]
    while edges:
        edge = edges.pop()
        if isinstance(edge, Tensor):
            leaves[id(edge)] = edge
        elif edge is not None and edge[0] not in seen:
            seen.add(edge[0])
            edges += edge[0].edges
    return list(leaves.values())


@contextlib.contextmanager
def _without_hooks(leaves: Sequence[Tensor]) -> Iterator[None]:
    """The caller's own backward pass calls them, with the whole gradient."""
    hooks = [leaf._hooks for leaf in leaves]
    for leaf in leaves:
        leaf._hooks = None
    try:
        yield
    finally:
        for leaf, own in zip(leaves, hooks, strict=True):
            leaf._hooks = own


class _Graphs:
    """The recordings for one signature, and the tensors that they read and write."""

    def __init__(self, function: Callable[..., Any], arguments: Any, all_threads: bool) -> None:
        def stand_in(x: Any) -> Any:
            if not isinstance(x, Tensor):
                return x
            copy = _copy(x)
            copy.stop_gradient = x.stop_gradient
            return copy

        args, kwargs = stand_ins = map_structure(stand_in, arguments)
        self.inputs, self.all_threads = _tensors(stand_ins), all_threads
        self.device: Device | None = self.inputs[0]._storage.device if self.inputs else None
        versions = [x._storage.version for x in self.inputs]
        self.returned, self.forward = self._capture(lambda: function(*args, **kwargs))
        self.changed = [i for i, x in enumerate(self.inputs) if x._storage.version != versions[i]]
        self.outputs = _tensors(self.returned)
        self.tracked = [i for i, y in enumerate(self.outputs) if not y.stop_gradient]
        if not this_thread.trace.grad_enabled:
            self.tracked = []
        roots = [self.outputs[i] for i in self.tracked]
        leaves, own = _leaves(roots), set(map(id, self.inputs))
        self.weights = [leaf for leaf in leaves if id(leaf) not in own]
        self.seeds = [y.new_zeros(y.shape) for y in roots]
        with _without_hooks(leaves):
            self.grads, self.backward = self._capture(
                lambda: gradients(roots, self.inputs + self.weights, self.seeds, retain_graph=True)
            )
        for y in roots:
            y._node = None  # the recordings hold all that the tape saved
        self.borrower: Callable[[], Any] = lambda: None  # the call whose saved values these are

    def _capture(self, work: Callable[[], Any]) -> tuple[Any, Recording]:
        capture = Capture(self.device, self.all_threads)
        try:
            return work(), capture.end()
        finally:
            capture.cancel()

    def writes_shared(self, given: Sequence[Tensor]) -> bool:
        """Whether it changes an argument that shares memory with another, as their copies don't."""
        written = [given[position]._storage for position in self.changed]
        return any(sum(x._storage is storage for x in given) > 1 for storage in written)

    def is_busy(self) -> bool:
        """Whether an earlier call's backward pass is still to come."""
        context = self.borrower()
        return context is not None and context._saved is not None


class _Replay(PyLayer):
    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        graphs, *given = args
        for own, x in zip(graphs.inputs, given, strict=False):
            overwrite(own, _copy(x))
        graphs.forward.replay()
        for position in graphs.changed:
            overwrite(given[position], _copy(graphs.inputs[position]))
        results = [_copy(y) for y in graphs.outputs]
        ctx.mark_non_differentiable(*(y for i, y in enumerate(results) if i not in graphs.tracked))
        if graphs.tracked:
            ctx.graphs, graphs.borrower = graphs, weakref.ref(ctx)
            ctx.save_for_backward(*graphs.weights)
        return results

    @staticmethod
    def backward(ctx: Any, *args: Any) -> Any:
        if this_thread.trace.grad_enabled:
            raise NotImplementedError("wrap_cuda_graph: create_graph is not supported")
        graphs = ctx.graphs
        ctx.saved_tensor()  # raises if a weight has changed, or this pass was made already
        for seed, position in zip(graphs.seeds, graphs.tracked, strict=True):
            overwrite(seed, _copy(args[position]))
        graphs.backward.replay()
        return [None if g is None else _copy(g) for g in graphs.grads]


def _described(x: Any) -> Any:
    if isinstance(x, Tensor):
        return x._type, x._storage.device, x.stop_gradient
    try:
        return type(x), x, hash(x)
    except TypeError:
        raise TypeError(
            f"wrap_cuda_graph: an argument must be a tensor or hashable, not {type(x).__name__}"
        ) from None


def graphed(
    function: Callable[..., Any], all_threads: bool, state: Callable[[], Any] = tuple
) -> Callable[..., Any]:
    """`function`, captured once for each signature and for each value of `state`."""
    known: Cache[_Graphs] = Cache(_MAX_SIGNATURES)

    def call(*args: Any, **kwargs: Any) -> Any:
        trace, arguments = this_thread.trace, (args, kwargs)
        if trace.replayed:
            return function(*args, **kwargs)
        nesting = repr(map_structure(lambda _: None, arguments))
        key = (trace.grad_enabled, state(), nesting, *map(_described, flatten(arguments)))
        graphs = known.get(key)
        if graphs is None:
            known.put(key, graphs := _Graphs(function, arguments, all_threads), 1)
        given = _tensors(arguments)
        if graphs.is_busy() or graphs.writes_shared(given):
            return function(*args, **kwargs)
        results = iter(_Replay.apply(graphs, *given, *graphs.weights))
        leaves = [next(results) if isinstance(y, Tensor) else y for y in flatten(graphs.returned)]
        return pack_sequence_as(graphs.returned, leaves)

    return call


class GraphedForward:
    """A layer's `forward`. A copy of the layer gets graphs of its own."""

    def __init__(self, layer: Any, forward: Callable[..., Any], all_threads: bool) -> None:
        self._layer, self._settings = layer, (forward, all_threads)
        self._call = graphed(forward, all_threads, self._state)

    def _state(self) -> tuple[Any, ...]:
        modes = [layer.training for layer in self._layer.sublayers(include_self=True)]
        tensors = (*self._layer.parameters(), *self._layer.buffers())
        return (*modes, *[(x._storage, x.stop_gradient) for x in tensors])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return GraphedForward, (self._layer, *self._settings)
