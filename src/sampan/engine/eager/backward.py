"""The backward pass over the tape."""

from __future__ import annotations

import heapq
import weakref
from collections.abc import Iterable, Sequence

from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.inplace import moved, overwrite, placed
from sampan.engine.eager.ordering import uncaptured
from sampan.engine.eager.recorder import Trace, this_thread
from sampan.engine.eager.rows import RowGradient
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tape import Edge, GradMode, GradNode, Hook, edge_of, fitted
from sampan.engine.eager.tensor import Tensor, detached, on_storage
from sampan.engine.ops.creation import full_like, zeros_like
from sampan.engine.ops.elementwise import assign, widen

Key = int | tuple[GradNode, int]  # of an edge; a tensor's `==` is elementwise, so leaves go by id


def _key(edge: Edge) -> Key:
    return edge if isinstance(edge, tuple) else id(edge)


def _hooked(g: Tensor, hooks: dict[int, Hook] | None) -> Tensor:
    if hooks:
        g = assign(g)  # other branches may share this gradient, and a hook may write to it
        for hook in tuple(hooks.values()):
            replacement = hook(g)
            if replacement is not None:
                if replacement._type.shape != g._type.shape:
                    raise ValueError(
                        f"a hook turned a gradient of shape {list(g.shape)} into one of shape "
                        f"{list(replacement.shape)}"
                    )
                g = fitted(replacement, g._type)
    return g


def _leading_to(targets: set[Key], roots: Iterable[Edge]) -> set[GradNode]:
    """The nodes from which some gradient flows into `targets`."""
    nodes = {edge[0] for edge in roots if isinstance(edge, tuple)}
    stack = list(nodes)
    while stack:
        for edge in stack.pop().edges:
            if isinstance(edge, tuple) and edge[0] not in nodes:
                nodes.add(edge[0])
                stack.append(edge[0])
    useful: set[GradNode] = set()
    for node in sorted(nodes, key=lambda node: node.sequence):
        if any(_key(e) in targets or (isinstance(e, tuple) and e[0] in useful) for e in node.edges):
            useful.add(node)
    return useful


class _Pass:
    """Gradients on their way: nodes run from the newest, so each has all of its own by then."""

    def __init__(
        self, targets: set[Key] | None, blocked: set[Key], roots: list[Edge], keeps_rows: bool
    ) -> None:
        self.keeps_rows = keeps_rows  # a leaf may be given a row-sparse gradient
        self.targets = targets  # None: every leaf
        self.blocked = blocked
        self.useful = None if targets is None else _leading_to(targets, roots)
        self.waiting: dict[GradNode, list[Tensor | None]] = {}
        self.queue: list[tuple[int, GradNode]] = []
        self.leaves: dict[int, tuple[Tensor, Tensor]] = {}
        self.found: dict[Key, Tensor] = {}

    def wants(self, edge: Edge) -> bool:
        if self.targets is None or self.useful is None:
            return edge is not None
        if edge is None or _key(edge) in self.blocked:
            return False
        return _key(edge) in self.targets or (isinstance(edge, tuple) and edge[0] in self.useful)

    def deliver(self, edge: Edge, g: Tensor) -> None:
        if type(g) is RowGradient:
            if self.keeps_rows and isinstance(edge, Tensor) and not edge._hooks:
                known = self.leaves.get(id(edge))
                self.leaves[id(edge)] = edge, g if known is None else known[1] + g
                return
            g = g.to_dense()
        if isinstance(edge, tuple):
            node, index = edge
            grads = self.waiting.get(node)
            if grads is None:
                grads = self.waiting[node] = [None] * len(node.results)
                heapq.heappush(self.queue, (-node.sequence, node))
            g, earlier = fitted(g, node.results[index]), grads[index]
            grads[index] = g if earlier is None else earlier + g
        elif edge is not None:
            g, known = fitted(g, edge._type), self.leaves.get(id(edge))
            self.leaves[id(edge)] = edge, g if known is None else known[1] + g

    def run(self, retain_graph: bool) -> None:
        while self.queue:
            node = heapq.heappop(self.queue)[1]
            grads = self.waiting.pop(node)
            if node.hooks or node.retained or self.targets:
                self._observe(node, grads)
            if self.useful is None:
                needed = node.edges
            elif node in self.useful:
                needed = [edge if self.wants(edge) else None for edge in node.edges]
            else:
                continue
            for edge, g in zip(needed, node.backward(grads, needed), strict=True):
                if edge is not None and g is not None:
                    self.deliver(edge, g)
            if not retain_graph:
                node.release()
        for key, (leaf, g) in self.leaves.items():
            g = g if leaf._hooks is None else _hooked(g, leaf._hooks)
            if self.targets is None:
                accumulate(leaf, g)
            else:
                self.found[key] = g

    def _observe(self, node: GradNode, grads: list[Tensor | None]) -> None:
        for index, g in enumerate(grads):
            if g is not None:
                grads[index] = g = _hooked(g, node.hooks.get(index) if node.hooks else None)
                if self.targets is not None:
                    if (node, index) in self.targets:
                        self.found[node, index] = g
                elif node.retained and index in node.retained:
                    node.retained[index](g)


def accumulate(tensor: Tensor, g: Tensor) -> None:
    """Add `g` to a tensor's gradient, which shares its memory with nothing else."""
    trace = this_thread.trace
    replaces = False
    if tensor._wide_grad:
        g = g.with_values(widen(g)) if type(g) is RowGradient else widen(g)
    if type(g) is RowGradient or type(tensor._grad) is RowGradient:
        if tensor._grad is None or type(tensor._grad) is RowGradient:
            _accumulate_rows(trace, tensor, g)
            return
        g = g.to_dense()
    if trace.capture is not None:
        replaces = tensor._grad is None and not (tensor._grad_cleared or trace.grad_enabled)
        tensor._grad_cleared |= replaces  # so that an abandoned capture leaves a usable gradient
        _keep_for_replays(tensor)
    if trace.intercept is not None:
        g = moved(g, tensor._storage.device)
    if tensor._grad is None:
        tensor._grad = _own_copy(trace, g)
        tensor._grad_cleared = False
    elif trace.grad_enabled:
        tensor._grad = tensor._grad + g
    else:
        overwrite(tensor._grad, assign(g) if replaces else tensor._grad + g)


def _accumulate_rows(trace: Trace, table: Tensor, g: Tensor) -> None:
    """The sum has a shape of its own, so it is a new tensor."""
    capture, earlier = trace.capture, table._grad
    if earlier is not None:
        if capture is not None and id(table) not in capture.gradients:
            capture.refuse("adding to a row-sparse gradient from before the capture")
        g = earlier + g
    else:
        assert type(g) is RowGradient
        g = g.with_values(_own_copy(trace, moved(g, table._storage.device)))
    set_row_gradient(table, g)


def set_row_gradient(table: Tensor, g: Tensor | None) -> None:
    """Give a table a gradient or none: now, and after each replay of an open capture."""
    table._grad, table._grad_cleared, table._grad_lent = g, False, False
    if (capture := this_thread.trace.capture) is not None:
        capture.gradients[id(table)] = table, g


def _own_copy(trace: Trace, g: Tensor) -> Tensor:
    source = g._storage
    if trace.intercept is None and not trace.grad_enabled and g._view is None:
        with trace.lock:
            if source.trace is trace:  # a second storage for one pending value needs no operation
                storage = Storage(source.type, trace, source.ref)
                trace.pending.append(weakref.ref(storage))
                return on_storage(storage, source.type)
    copy = assign(g)
    copy._storage.roams = False
    return copy


def blank_gradient(tensor: Tensor) -> Tensor:
    """Zeros, in the dtype that a tensor's gradient is kept in."""
    zeros = zeros_like(detached(tensor))
    return widen(zeros) if tensor._wide_grad else zeros


def _keep_for_replays(tensor: Tensor) -> None:
    """Replays write to one gradient, so clearing must fill that one rather than drop it."""
    tensor._grad_lent = True
    if tensor._grad is None and tensor._grad_cleared:
        with uncaptured():
            tensor._grad, tensor._grad_cleared = blank_gradient(tensor), False


def clear_in_capture(tensor: Tensor, keep: bool) -> None:
    """Clear a gradient at each replay. One that outlives a replay is filled, even if dropped."""
    _keep_for_replays(tensor)
    grad, capture = tensor._grad, this_thread.trace.capture
    if grad is not None and capture is not None and (keep or capture.reads(grad._storage)):
        overwrite(grad, zeros_like(detached(grad)))
    if not keep:
        tensor._grad, tensor._grad_lent = None, False
        if capture is not None and id(tensor) in capture.gradients:
            set_row_gradient(tensor, None)


def _propagate(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    targets: set[Key] | None,
    blocked: set[Key],
    retain_graph: bool,
    create_graph: bool,
    keeps_rows: bool,
) -> dict[Key, Tensor]:
    roots = [edge_of(output) for output in outputs]
    state = _Pass(targets, blocked, roots, keeps_rows)
    with GradMode(create_graph), Precision():
        for output, root, seed in zip(outputs, roots, seeds, strict=True):
            if seed is not None and seed._type.shape != output._type.shape:
                raise ValueError(
                    f"backward: a gradient of shape {list(seed.shape)} does not fit a tensor of "
                    f"shape {list(output.shape)}"
                )
            if state.wants(root):
                if seed is None:
                    seed = full_like(output._type, 1, dtype=output.dtype)
                state.deliver(root, seed)
        state.run(retain_graph)
    return state.found


def backward(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    retain_graph: bool = False,
    create_graph: bool = False,
) -> None:
    """Add the gradients of `outputs` to those of the leaves. A seed of None stands for ones."""
    _propagate(outputs, seeds, None, set(), retain_graph, create_graph, not create_graph)


def _copy_for(x: Tensor, g: Tensor) -> Tensor:
    copy = placed(assign(g), x._storage.device)
    return g.with_values(copy) if type(g) is RowGradient else copy


def gradients(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    retain_graph: bool = False,
    create_graph: bool = False,
    blocked: Sequence[Tensor] = (),
    keeps_rows: bool = False,
) -> list[Tensor | None]:
    """The gradients of `outputs` for `inputs`, with none flowing through `blocked`."""
    keys = [_key(edge_of(x)) for x in inputs]
    targets, stops = set(keys) - {_key(None)}, {_key(edge_of(x)) for x in blocked}
    found = _propagate(outputs, seeds, targets, stops, retain_graph, create_graph, keeps_rows)
    with GradMode(create_graph):
        return [
            _copy_for(x, found[key]) if key in found else None
            for key, x in zip(keys, inputs, strict=True)
        ]
