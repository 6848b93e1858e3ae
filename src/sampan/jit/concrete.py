"""One trace of a function: its program, and how a call is made with it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor, detached, read_guards
from sampan.engine.ir.types import Shape, TensorType
from sampan.jit.extent import Extent
from sampan.jit.shapes import Shapes
from sampan.jit.surroundings import Surroundings, reachable_from
from sampan.jit.tracer import Tracer, is_stopped
from sampan.nn.layer.layers import observing_calls
from sampan.nn.parameter import Parameter
from sampan.static import builder, nests
from sampan.static.interpreter import Routine
from sampan.static.program import Program
from sampan.static.tensor_array import TensorArray
from sampan.static.variable import Symbol, Variable
from sampan.tensor.postponing import NotYetKnown


class Feed(NamedTuple):
    """A tensor argument: its type in the program, and its shape in the traced call."""

    name: str
    type: TensorType
    stop_gradient: bool
    shape: Shape


def _refuse_reads(tensor: Tensor) -> None:
    if isinstance(this_thread.trace.builder, Tracer):
        raise NotYetKnown(f"the tensor '{tensor.name}' may have other values when the program runs")


@contextlib.contextmanager
def _guarding_reads() -> Iterator[None]:
    read_guards.append(_refuse_reads)
    try:
        yield
    finally:
        read_guards.remove(_refuse_reads)


def _unsupported(what: str) -> NotImplementedError:
    return NotImplementedError(
        f"to_static: with full_graph=True a function cannot {what}; do that outside it, or use "
        "full_graph=False"
    )


def _identities(nest: Any) -> Any:
    leaves: list[Any] = []
    return nests.outline(nest, leaves), [id(getattr(x, "_storage", x)) for x in leaves]


class ConcreteProgram:
    """The program that a function gives for one kind of arguments."""

    def __init__(self, function: Callable[..., Any], arguments: Any, feeds: Sequence[Feed]) -> None:
        """`arguments` are the positional and keyword ones, with a tensor for each of `feeds`."""
        self.function = function
        self.main_program, self.startup_program = Program(), Program()
        self.feeds = [self._declare(feed) for feed in feeds]
        symbols = [x._symbol for x in self.feeds]
        self.shapes = self._make_shapes(symbols, feeds)
        self.surroundings = Surroundings()
        args, kwargs = nests.with_tensors(arguments, self.feeds)
        self.inputs = [*args, *kwargs.values()]
        returned = self._trace(args, kwargs)
        self.outputs = nests.tensors_of(returned)
        self._results = nests.mapped(
            lambda x: x, (returned, [a.new for a in self.surroundings.assignments])
        )
        self._prepare()

    def _make_shapes(self, symbols: Sequence[Symbol], feeds: Sequence[Feed]) -> Shapes:
        return Shapes(self.main_program, symbols, [feed.shape for feed in feeds])

    def _declare(self, feed: Feed) -> Variable:
        variable = self.main_program.global_block().new_variable(feed.name, feed.type)
        variable._symbol.is_data, variable.stop_gradient = True, feed.stop_gradient
        return variable

    def _trace(self, args: Any, kwargs: dict[str, Any]) -> Any:
        surroundings, before = self.surroundings, _identities((args, kwargs))
        for value in [*reachable_from(self.function), *nests.leaves_of((args, kwargs))]:
            surroundings.notice(value)
        try:
            with (
                builder.program_guard(self.main_program, self.startup_program),
                builder._building_with(tracer := Tracer(self.shapes)),
                observing_calls(surroundings.notice),
                _guarding_reads(),
            ):
                returned = self.function(*args, **kwargs)
                tracer.keep_leaves(returned)
        finally:
            surroundings.take_back()
        if self.startup_program.num_ops():
            raise _unsupported("create parameters")
        if _identities((args, kwargs)) != before:
            raise _unsupported("change an argument's list or dict, or its shape or dtype in place")
        if leaks := surroundings.leaks():
            raise _unsupported(f"add tensors to the container in the attribute '{leaks[0]}'")
        if any(x._hooks or (x._node and x._node.hooks) for x in self.main_program.list_vars()):
            raise _unsupported("call register_hook")
        return returned

    def _prepare(self) -> None:
        block, leaves = self.main_program.global_block(), nests.leaves_of(self._results)
        self._tensors = nests.tensors_of(
            [(x.elements, x.shapes) if type(x) is TensorArray else x for x in leaves]
        )
        self._measured = list({s: None for x in leaves if type(x) is Extent for s in x.symbols})
        results = [*(builder.symbol_in(block, x) for x in self._tensors), *self._measured]
        externals = [s.external for s in self.main_program.externals.values()]
        captured = [x for x in externals if x is not None]
        self.parameters = [x for x in captured if isinstance(x, Parameter)]
        # An assigned attribute's old value, and whatever was detached from it, is an input.
        olds = nests.tensors_of([a.old for a in self.surroundings.assignments])
        positions = {x._storage: position for position, x in enumerate(olds)}
        state = [x for x in captured if x._storage in positions]
        self._state = [(positions[x._storage], x.stop_gradient) for x in state]
        self._routine = Routine(block, [*self.feeds, *state], results)
        self.surroundings.watch([x for x in captured if x._storage not in positions])

    def run(self, tensors: list[Tensor]) -> Any:
        """What the function would return for these tensor arguments."""
        if self._state:
            held = nests.tensors_of(self.surroundings.assigned_values())
            tensors = tensors + [_stopped(held[i], stop) for i, stop in self._state]
        values = self._routine(*tensors)
        measured = values[len(self._tensors) :]
        types = {symbol: x._type for symbol, x in zip(self._measured, measured, strict=True)}
        found = iter(values)

        def fill(x: Any) -> Any:
            if isinstance(x, Tensor):
                return _stopped(next(found), is_stopped(x))
            if type(x) is TensorArray:
                return x.unpacked(next(found), next(found))
            return x.value(types) if type(x) is Extent else x

        returned, assigned = nests.mapped(fill, self._results)
        for assignment, value in zip(self.surroundings.assignments, assigned, strict=True):
            setattr(assignment.layer, assignment.name, value)
        return returned


def _stopped(x: Tensor, stop_gradient: bool) -> Tensor:
    return detached(x) if stop_gradient and not x.stop_gradient else x
