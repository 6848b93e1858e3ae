"""Averaging a model's gradients during its backward pass.

The tape hands gradients to leaves only when a pass is over. So for the time of a pass, the edges to
a bucket's parameters lead to a node instead, which runs right after the last of their users and
begins the transfer. Nothing is flushed: the step stays one plan, with the transfers in it.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan.autograd import backward_mode
from sampan.autograd.py_layer import _PyLayerNode
from sampan.distributed import turns
from sampan.distributed.averaging import Averager, gradient_dtype
from sampan.distributed.collective import Channel
from sampan.distributed.communication import steps
from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.backward import accumulate, blank_gradient, set_row_gradient
from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.rows import RowGradient
from sampan.engine.eager.tape import Edge, GradMode, GradNode, edge_of
from sampan.engine.eager.tensor import Tensor, host_array, upload
from sampan.engine.ir import dtypes
from sampan.engine.ops.creation import full

Uses = dict[int, list[tuple[GradNode, int]]]  # for a leaf's id, the edges that lead to it

_reducers: weakref.WeakValueDictionary[int, Reducer] = weakref.WeakValueDictionary()


class Reducer:
    """The parameters of one `DataParallel`. Those in `tables` may have row-sparse gradients."""

    def __init__(self, averager: Averager, params: list[Tensor], tables: list[Tensor]) -> None:
        self.averager, self.params, self.tables = averager, params, tables
        self.shared_rows: dict[int, int] = {}  # by a table's id, how many all ranks have already
        self._wanted: bool | None = None  # by the last forward pass; None once that is done
        self._horizon = -1  # the tape's number after the last forward pass that wanted it
        self.is_averaged = False  # whether the last backward pass was
        self._is_compiled = False  # so its forward passes may go unseen
        _reducers[id(self)] = self
        if _watching not in backward_mode.watchers:
            backward_mode.watchers.append(_watching)

    def note_forward(self, wants_average: bool) -> None:
        """As in Paddle, the wrapper's forward pass decides whether the backward pass averages."""
        trace = this_thread.trace
        if trace.builder is not None:
            self._is_compiled = True
        elif trace.grad_enabled:
            self._wanted = wants_average
            if wants_average:
                self._horizon = GradNode((), ()).sequence

    def is_due(self, oldest: float) -> bool:
        """Whether to average after a pass whose oldest use of a parameter has this number."""
        is_wanted = self._is_compiled if self._wanted is None else self._wanted
        return is_wanted or oldest < self._horizon

    def round(self) -> Round:
        """An averaging of the gradients, which has not begun."""
        return Round(self.averager, self.params, self.tables, self.shared_rows)

    def finish(self, round_: Round) -> None:
        """See a round through. Later passes that go round the wrapper are this rank's own."""
        self._wanted, self.is_averaged = None, True
        round_.finish()

    def note_backward(self) -> None:
        """A pass is about to reach the model. A table that was cleared has no rows to keep."""
        self.is_averaged = False
        for table in self.tables:
            if type(table._grad) is not RowGradient:
                self.shared_rows.pop(id(table), None)

    def __deepcopy__(self, memo: Any) -> Reducer:
        return Reducer(self.averager, *copy.deepcopy((self.params, self.tables), memo))


class Round:
    """One averaging of all the gradients. Its buckets begin in the same order on every rank."""

    def __init__(
        self,
        averager: Averager,
        params: list[Tensor],
        tables: list[Tensor],
        shared_rows: dict[int, int],
    ) -> None:
        self.averager, self.tables = averager, [x for x in tables if not x.stop_gradient]
        self._shared_rows = shared_rows
        sparse = set(map(id, tables))
        dense = [p for p in params if not p.stop_gradient and id(p) not in sparse]
        kinds = [(gradient_dtype(p), p._storage.device) for p in dense]
        self.buckets = [[dense[i] for i in run] for run in averager.buckets(dense, kinds)]
        self._begun: list[tuple[steps.Types, Tensor]] = []

    def begin(self, count: int) -> None:
        """Begin those of the first buckets that have not begun."""
        for bucket in self.buckets[len(self._begun) : count]:
            grads = [_dense_gradient(p) for p in bucket]
            # Averaged with the rest, these tell which parameters any rank has used.
            grads.append(upload(np.array([p._grad is not None for p in bucket]), grads[0].dtype))
            ticket = self.averager.begin(len(self._begun), *grads)
            self._begun.append((turns.types_of(grads), ticket))

    def finish(self) -> None:
        """Give each parameter the average, unless no rank has a gradient for it."""
        with GradMode(False), Precision():
            self.begin(len(self.buckets))
            if self.tables:
                self._average_tables()
                self.begin(len(self.buckets))
            for number, bucket in enumerate(self.buckets):
                *means, used = self.averager.end(number, *self._begun[number])
                for position, (param, mean) in enumerate(zip(bucket, means, strict=True)):
                    if param._grad is not None and type(param._grad) is not RowGradient:
                        overwrite(param._grad, mean)
                    elif param._grad is not None or _is_used(param, used, position):
                        param._grad = None
                        accumulate(param, mean)

    def _average_tables(self) -> None:
        if (capture := this_thread.trace.capture) is not None:
            capture.refuse("averaging a row-sparse gradient over the ranks")
        own = [_rows_held(x._grad, self._shared_rows.get(id(x), 0)) for x in self.tables]
        every = self.averager.group.gather_objects("all_gather of rows", own)
        for table, held in zip(self.tables, zip(*every, strict=True), strict=True):
            if "dense" in held:
                self.buckets.append([table])
            elif any(held):
                self._join_rows(table, held)

    def _join_rows(self, table: Tensor, held: Sequence[_Rows | None]) -> None:
        """Rows from an earlier round stay, or each round would multiply them by the ranks."""
        grad: Any = table._grad
        if grad is None:
            values = full(0, shape=(0, table._type.shape[1]), dtype=gradient_dtype(table))
            ids = full(0, shape=(0,), dtype=dtypes.int64)
        else:
            values, ids = grad, grad.ids
        paddings = {rows.padding for rows in held if rows}
        padding = paddings.pop() if len(paddings) == 1 else None
        shared = min(rows.shared if rows else 0 for rows in held)
        counts = [rows.total - shared if rows else 0 for rows in held]
        fresh = (values[shared:], ids[shared:]) if shared else (values, ids)
        every_value, every_id = self.averager.rows(*fresh, counts)
        joined: Tensor = RowGradient(every_value, every_id, table._type, padding)
        if shared:
            weight = 1 if self.averager.options.averages else len(held)
            kept = RowGradient(values[:shared] * weight, ids[:shared], table._type, padding)
            joined = kept + joined
        set_row_gradient(table, joined)
        self._shared_rows[id(table)] = joined._type.shape[0]


class _Rows(NamedTuple):
    """What a rank says of its row-sparse gradient."""

    total: int
    shared: int
    padding: int | None


def _rows_held(grad: Tensor | None, shared: int) -> _Rows | str | None:
    if type(grad) is RowGradient:
        total = grad._type.shape[0]
        return _Rows(total, shared if shared <= total else 0, grad.padding)
    return None if grad is None else "dense"


def _dense_gradient(param: Tensor) -> Tensor:
    if param._grad is None:
        return blank_gradient(param)
    return param._grad.to_dense() if type(param._grad) is RowGradient else param._grad


def _is_used(param: Tensor, used: Tensor, position: int) -> bool:
    """Only a rank that lacks a gradient has to ask, so only that one cuts its step in two."""
    if (capture := this_thread.trace.capture) is not None:
        capture.refuse(f"leaving '{param.name}' of a DataParallel model without a gradient")
    return bool(host_array(used)[position])


class _BucketNode(GradNode):
    name = "all_reduce"

    def __init__(self, round_: Round, number: int, sequence: float) -> None:
        self.round, self.number = round_, number
        super().__init__((), [param._type for param in round_.buckets[number]])
        self.sequence = sequence  # type: ignore[assignment]

    def backward(self, grads: list[Tensor | None], needed: Sequence[Edge]) -> Sequence[Any]:
        for param, g in zip(self.round.buckets[self.number], grads, strict=True):
            if g is not None:
                accumulate(param, g)
        self.round.begin(self.number + 1)
        return ()


def _survey(outputs: Sequence[Tensor]) -> tuple[Uses, float]:
    """The uses of leaves, and the last node to run that may start a backward pass of its own."""
    roots = [edge_of(output) for output in outputs]
    uses: Uses = {id(edge): [] for edge in roots if isinstance(edge, Tensor)}
    seen = {edge[0] for edge in roots if isinstance(edge, tuple)}
    stack, nesting = list(seen), -math.inf if uses else math.inf
    while stack:
        node = stack.pop()
        if isinstance(node, _PyLayerNode):
            nesting = min(nesting, node.sequence)
        for position, edge in enumerate(node.edges):
            if isinstance(edge, tuple):
                if edge[0] not in seen:
                    seen.add(edge[0])
                    stack.append(edge[0])
            elif edge is not None:
                uses.setdefault(id(edge), []).append((node, position))
    return uses, nesting


def _oldest_use(params: Sequence[Tensor], uses: Uses) -> float:
    return min((node.sequence for p in params for node, _ in uses.get(id(p), ())), default=math.inf)


def _rewire(
    round_: Round, uses: Uses, last: float, tiebreaks: Iterator[int], undo: contextlib.ExitStack
) -> None:
    for number, bucket in enumerate(round_.buckets):
        edges = [(index, use) for index, p in enumerate(bucket) for use in uses.get(id(p), ())]
        last = min([last, *(node.sequence for _, (node, _) in edges)])
        if last == -math.inf or any(p._hooks for p in bucket):  # hooks run when the pass is over
            return
        # Nodes run from the highest number down, and no two may have the same.
        target = _BucketNode(round_, number, last - 1 + 1 / next(tiebreaks))
        for index, (node, position) in edges:
            undo.callback(setattr, node, "edges", node.edges)
            node.edges = [*node.edges[:position], (target, index), *node.edges[position + 1 :]]


class _Nesting(threading.local):
    reached: dict[Reducer, None] | None = None  # by the outermost pass, while it runs


_nesting = _Nesting()


@contextlib.contextmanager
def _watching(outputs: Sequence[Tensor]) -> Iterator[None]:
    """A backward pass, after which each model that it reached has averages, if they are due."""
    reducers = list(_reducers.values())
    if not reducers or this_thread.trace.builder is not None:
        yield
        return
    uses, nesting = _survey(outputs)
    reached = {x: None for x in reducers if any(id(p) in uses for p in x.params)}
    for reducer in reached:
        reducer.note_backward()
    if _nesting.reached is not None:
        _nesting.reached |= reached
        yield
        return
    rounds = {x: x.round() for x in reached if x.is_due(_oldest_use(x.params, uses))}
    params = [id(p) for reducer in rounds for p in reducer.params]
    with contextlib.ExitStack() as undo:
        undo.callback(setattr, _nesting, "reached", None)
        _nesting.reached = reached
        tiebreaks = itertools.count(2)
        # A check blocks, and ranks that use different parameters would meet them in other orders.
        overlaps = len(set(params)) == len(params) and not any(
            x.averager.group.checks for x in rounds
        )
        for round_ in rounds.values() if overlaps else ():
            _rewire(round_, uses, nesting, tiebreaks, undo)
        yield
    for x in reducers:
        if x in rounds:
            x.finish(rounds[x])
        elif x in reached and x.is_due(abs(nesting)):  # by way of a pass within this one
            x.finish(x.round())


def groups_that_train(params: Sequence[Tensor]) -> list[Channel]:
    """The groups of the `DataParallel` models that have just averaged any of these gradients."""
    ids = set(map(id, params))
    averaged = [x for x in _reducers.values() if x.is_averaged]
    owners = [x for x in averaged if not ids.isdisjoint(map(id, x.params))]
    return list(dict.fromkeys(x.averager.group for x in owners))


def on_any_rank(flag: Tensor, groups: Sequence[Channel]) -> Tensor:
    """Whether a bool tensor holds on any rank."""
    for group in groups:
        transfer = turns.Transfer("all_reduce of a flag", group, steps.all_reduce, ("max",), 1)
        (flag,) = turns.results_of(transfer, [flag], turns.types_of([flag]))
    return flag
