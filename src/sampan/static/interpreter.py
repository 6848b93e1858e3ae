"""Running a block: each operator that matters is called in dynamic mode, on real tensors."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sampan.engine.eager import ordering
from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.inplace import arrange_memory, moved, overwrite
from sampan.engine.eager.recorder import Live, this_thread
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ir.types import INT_SCALAR
from sampan.engine.ops.elementwise import assign
from sampan.engine.ops.movement import write_back
from sampan.engine.ops.operation import Operation
from sampan.engine.runtime import devices
from sampan.static import schedule
from sampan.static.builder import dynamic_mode, symbol_in
from sampan.static.operators import Operator
from sampan.static.program import Block
from sampan.static.scope import Scope, global_scope
from sampan.static.variable import Symbol, SymbolicType

_KEY_STEP = 0x9E3779B97F4A7C15  # between the random keys of a loop's rounds


class _Step(NamedTuple):
    operator: Operator
    stream: str | None
    inner: list[Routine]
    stores: list[Symbol]  # whose values leave the run here
    spent: list[Symbol]  # which no later step needs


class Routine:
    """A block as it is now, cut down to what its `results` and its lasting writes need.

    Call it with a tensor for each of `arguments`. With the tape on, gradients flow through it.
    """

    def __init__(
        self, block: Block, arguments: Sequence[Tensor | Symbol], results: Sequence[Tensor | Symbol]
    ) -> None:
        self.arguments = [symbol_in(block, x) if isinstance(x, Tensor) else x for x in arguments]
        self.results = [symbol_in(block, x) if isinstance(x, Tensor) else x for x in results]
        self.written = list(dict.fromkeys(s for x in block.ops for s in x.writes()))
        if block.parent is None:
            self.lasting = [s for s in self.written if s.persistable or s.external is not None]
        else:
            self.lasting = [s for s in self.written if s not in block.variables]
        operators, self.inputs = schedule.needed(block.ops, [*self.results, *self.lasting])
        operators = schedule.ordered(operators)
        self.replayable = all(operator.replayable for operator in operators)
        self.live_numbers = list(dict.fromkeys(n for x in operators for n in x.live_numbers()))
        self.steps = self._steps(block, operators)
        stood_for = {s: s.variable if s.external is None else s.external for s in self.inputs}
        self.weights = [(s, x._storage.wish) for s, x in stood_for.items() if x._storage.wish]

    def arrange_weights(self, scope: Scope) -> None:
        """Give parameters the layouts that their operations asked for while it was built."""
        for symbol, order in self.weights:
            weight = scope.peek(symbol.name) if symbol.external is None else symbol.external
            if weight is not None and weight.ndim == len(order):
                arrange_memory(weight, order)

    def _steps(self, block: Block, operators: list[Operator]) -> list[_Step]:
        last_use = {s: x for x in operators for s in (*x.reads(), *x.writes())}
        last_write = {s: x for x in operators for s in x.writes()}
        spent, results = defaultdict(list), set(self.results)
        for symbol, operator in last_use.items():
            if symbol in block.variables and symbol not in results:
                spent[operator].append(symbol)
        return [
            _Step(
                x,
                schedule.stream_name(x),
                [Routine(inner, inner.arguments, inner.results) for inner in x.blocks],
                [
                    s
                    for s in (x.writes() if block.parent is None else ())
                    if s.external is not None or (s.persistable and last_write[s] is x)
                ],
                spent[x],
            )
            for x in operators
        ]

    def __call__(self, *arguments: Tensor, scope: Scope | None = None) -> list[Tensor]:
        trace = this_thread.trace
        if trace.builder is not None or trace.autocast is not None:  # a program has its own casts
            with dynamic_mode(), Precision():
                return self(*arguments, scope=scope)
        frame = _Frame(dict(zip(self.arguments, arguments, strict=True)), scope or global_scope())
        frame.load(self)
        if trace.capture is None:  # or else each replay does
            self.arrange_weights(frame.scope)
            for number in self.live_numbers:
                number.refresh()
        return frame.run(self)


class Runner:
    """How an operator's function runs one of its blocks."""

    def __init__(self, frame: _Frame, routine: Routine) -> None:
        self._frame, self._routine = frame, routine

    def __call__(self, *arguments: Tensor) -> list[Tensor]:
        frame, routine = self._frame, self._routine
        frame.values.update(zip(routine.arguments, arguments, strict=True))
        return frame.run(routine)

    def using(self, outer: Mapping[Symbol, Tensor]) -> Runner:
        """A runner that sees other values for outer variables, and keeps its writes to itself."""
        frame = copy.copy(self._frame)
        frame.values = {**frame.values, **outer}
        return Runner(frame, self._routine)


class _Frame:
    """The values of one run."""

    def __init__(self, values: dict[Symbol, Tensor], scope: Scope) -> None:
        self.values, self.scope = values, scope
        self.mutable: set[Storage] = set()  # that the run will write over
        self.rounds: Counter[Routine] = Counter()  # how often each inner block has run

    def load(self, routine: Routine) -> None:
        """Find what the run starts from."""
        for symbol in routine.inputs:
            if symbol not in self.values:
                self.values[symbol] = self._initial(symbol)
        self.mutable = {self.values[s]._storage for s in routine.lasting if s in self.values}

    def _initial(self, symbol: Symbol) -> Tensor:
        if symbol.external is not None:
            return symbol.external
        value = self.scope.peek(symbol.name) if symbol.persistable else None
        if value is not None:
            return moved(value, devices.current)
        if symbol.is_data:
            raise KeyError(f"the feed '{symbol.name}' is missing; it must be a {symbol.type}")
        if symbol.persistable:
            raise RuntimeError(
                f"'{symbol.name}' has no value in this scope; run the startup program first"
            )
        raise RuntimeError(f"the variable '{symbol.name}' is read before any operator writes it")

    def run(self, routine: Routine) -> list[Tensor]:
        """Carry out a routine's steps, and take its results."""
        trace = this_thread.trace
        line, taping, round_ = trace.line, trace.grad_enabled, self.rounds[routine]
        outermost = not self.rounds
        self.rounds[routine] += 1
        home = stream = ordering.current_stream()
        events: dict[str, ordering.Event] = defaultdict(ordering.Event)
        try:
            for step in routine.steps:
                operator, attr = step.operator, step.operator.dist_attr
                trace.line, trace.grad_enabled = operator.line, taping and operator.tracked
                wanted = home
                if step.stream is not None:
                    wanted = schedule.named_stream(step.stream, home.device, attr.stream_priority)
                if wanted is not stream:
                    ordering.set_stream(stream := wanted)
                for name in attr.events_to_wait:
                    ordering.wait_event(stream, events[name])
                if outermost and step.inner:
                    # A block that is run again for its gradient must draw the same numbers.
                    self.rounds = Counter([routine])
                self._carry_out(step, round_)
                if attr.force_record_event:
                    events[attr.event_to_record].record(stream)
        except Exception as error:
            error.add_note(f"in the operator {operator.type}, made at {operator.line}")
            raise
        finally:
            trace.line, trace.grad_enabled = line, taping
            if stream is not home:
                ordering.set_stream(home)
        return [self.values[symbol] for symbol in routine.results]

    def _operand(self, x: Any, round_: int) -> Any:
        if type(x) is SymbolicType:
            return self.values[x.symbol]._type.with_dtype(x.dtype)
        if round_ and type(x) is Live and x.type is INT_SCALAR:
            return (int(x.value) + round_ * _KEY_STEP) % (1 << 64) - (1 << 63)
        return x

    def _carry_out(self, step: _Step, round_: int) -> None:
        operator, values = step.operator, self.values
        function = operator.function
        operands = [
            values[x] if type(x) is Symbol else self._operand(x, round_) for x in operator.operands
        ]
        for position in operator.detached:
            operands[position] = detached(operands[position])
        if function is write_back:
            outcome = operands
        elif isinstance(function, Operation):
            outcome = function(*operands, **operator.attrs)
        else:
            outcome = function(*[Runner(self, inner) for inner in step.inner], *operands)
        results = [outcome] if isinstance(outcome, Tensor) else outcome or ()
        for symbol, result in zip(operator.outputs, results, strict=True):
            # A program's views are values: a later write to what they view leaves them alone.
            values[symbol] = assign(result) if result._storage in self.mutable else result
        for symbol in step.stores:
            self._store(symbol)
        for symbol in step.spent:
            values.pop(symbol, None)

    def _store(self, symbol: Symbol) -> None:
        value, kept = self.values[symbol], symbol.external
        with GradMode(False):
            if kept is None:
                kept = self.scope.handle(symbol.name).write(assign(value))
            else:
                overwrite(kept, assign(value))
                self.mutable.add(kept._storage)
        if value.stop_gradient:
            self.values[symbol] = kept
