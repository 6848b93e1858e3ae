"""Loop kernels: elementwise work and reductions, vectorised along their innermost loop."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

from sampan.engine.codegen import arithmetic
from sampan.engine.codegen.arithmetic import from_memory, literal, stored_element, to_memory
from sampan.engine.codegen.functions import any_lane
from sampan.engine.codegen.kernels import (
    ADJACENT,
    CULPRIT,
    FAILED,
    FIXED,
    INTERLEAVED_LANES,
    STRIDED,
    LoopKernel,
    dependences,
)
from sampan.engine.codegen.writer import Module, Value, Variable, Writer, sequence, word
from sampan.engine.ir import dtypes
from sampan.engine.ir.build import identity
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import const_value

_ROWS_AHEAD = 4
_LOOKUPS_AHEAD = 24
_SLIDE = 64  # windows for each load of the weights
_EFFECTS = ("store", "scatter", "check")
_COMBINING = ("reduce", "scan")


def write_loops(module: Module, kernel: LoopKernel) -> None:
    """Define `kernel`: a step's function, or for an epilogue one that takes a block."""
    block = dict.fromkeys(("row_begin", "row_end", "column_begin", "column_end"), "i64")
    if kernel.epilogue:
        parameters = {"args": "ptr", "table": "ptr", **block, "tile": "ptr"}
    else:
        parameters = {"args": "ptr", "table": "ptr", "task": "i64", "scratch": "ptr"}
    with module.function("kernel", True, "void", **parameters) as w:
        _Loops(w, kernel).write()


class _Scope:
    """What is known inside some loops: their counters, and the values computed so far."""

    def __init__(self, outer: _Scope | None = None) -> None:
        self.counters: dict[int, Value] = dict(outer.counters) if outer else {}
        self.values: dict[int, Value] = dict(outer.values) if outer else {}
        self.count: Value | None = outer.count if outer else None  # of valid lanes, in a tail

    def inside(self, counters: Iterable[tuple[int, Value]]) -> _Scope:
        scope = _Scope(self)
        scope.counters.update(counters)
        return scope


class _Loops:
    def __init__(self, w: Writer, kernel: LoopKernel) -> None:
        self.w, self.kernel, self.body = w, kernel, kernel.body
        self.rows = list(range(kernel.rows))
        self.reduced = list(range(kernel.rows, kernel.rows + kernel.reduced))
        self.lane_loop = kernel.rows + kernel.reduced - kernel.lanes_reduced
        self.lanes = 0 if kernel.narrow else min(w.target.lanes, kernel.most_lanes)
        if kernel.interleaved:
            self.lanes = min(4 * self.lanes, INTERLEAVED_LANES)
        self.depends = dependences(kernel)
        self.stage: list[int] = []  # how many rounds of reduction come before each value
        for op, _, inputs, _ in kernel.body:
            self.stage.append(max((self.stage[i] for i in inputs), default=0) + (op == "reduce"))
        self.accumulators: dict[int, Variable] = {}
        self.per_tap: dict[tuple[int, ...], dict[int, Value]] = {}  # what all windows share
        self._read_arguments()

    def _read_arguments(self) -> None:
        w, (args, table) = self.w, self.w.parameters[:2]
        at = itertools.count()
        self.extents = [w.item(args, next(at)) for _ in range(self.lane_loop + 1)]
        self.task_rows, self.task_columns, self.part = (w.item(args, next(at)) for _ in range(3))
        self.origins: list[Value] = []
        self.strides: list[dict[int, Value]] = []
        self.indexed: dict[int, tuple[Value, Value]] = {}
        for number, (kind, dtype, moves) in enumerate(self.kernel.operands):
            if kind in ("memory", "indexed"):
                origin = w.address_in(args, table, min(itertools.islice(at, 3)))
            elif kind == "scalar":
                origin = w.item(table, w.item(args, next(at)), stored_element(dtype))
            elif kind == "word":
                origin = w.item(args, next(at))
            else:
                origin = w.parameters[-1] if kind == "tile" else word(0)
            unit = word(1 if kind == "iota" else dtype.itemsize)
            self.origins.append(origin)
            self.strides.append(
                {
                    loop: w.item(args, next(at)) if move == STRIDED else unit
                    for loop, move in enumerate(moves)
                    if move != FIXED
                }
            )
            if kind == "indexed":
                self.indexed[number] = w.item(args, next(at)), w.item(args, next(at))

    # Loops

    def write(self) -> None:
        row_begin, row_end, self.column_begin, self.column_end = self._block()
        scope = _Scope()
        self._hoist(scope, range(len(self.body)))
        if self.kernel.window and self.rows:
            self._runs(scope, self.rows, row_begin, row_end, self._slide)
        else:
            self._walk(scope, self.rows, row_begin, row_end, self._row)

    def _product(self, loops: Sequence[int]) -> Value:
        return functools.reduce(self.w.mul, (self.extents[d] for d in loops), word(1))

    def _block(self) -> Sequence[Value]:
        """The rows and the columns that this call covers."""
        w, rows = self.w, self._product(self.rows)
        if self.kernel.epilogue:
            begin, end, *columns = w.parameters[2:6]
            if self.kernel.in_parts:  # the product's rows are the reduced elements
                is_last = w.compare("eq", end, self._product(self.reduced))
                begin = w.binary("udiv", begin, self.part)
                end = w.select(is_last, rows, w.binary("udiv", end, self.part))
            return begin, end, *columns
        columns_total = word(1) if self.kernel.lanes_reduced else self.extents[-1]
        row, column = w.divmod(w.parameters[2], w.blocks(columns_total, self.task_columns))
        row, column = w.mul(row, self.task_rows), w.mul(column, self.task_columns)
        row_end = w.least(w.add(row, self.task_rows), rows)
        return row, row_end, column, w.least(w.add(column, self.task_columns), columns_total)

    def _walk(
        self,
        scope: _Scope,
        loops: list[int],
        begin: Value,
        end: Value,
        body: Callable[[_Scope], None],
    ) -> None:
        """Run `body` for a range of positions, counted through `loops` as if they were one."""
        if loops:
            self._runs(scope, loops, begin, end, functools.partial(self._run, body=body))
        else:
            body(scope)

    def _runs(
        self,
        scope: _Scope,
        loops: list[int],
        begin: Value,
        end: Value,
        run_through: Callable[[_Scope, int, Value, Value], None],
    ) -> None:
        """Cut a range of positions into stretches of the innermost of `loops`."""
        w = self.w
        if len(loops) == 1:
            run_through(scope, loops[0], begin, end)
            return
        position, counters = begin, {}
        for loop in reversed(loops[1:]):
            position, counter = w.divmod(position, self.extents[loop])
            counters[loop] = w.variable(counter)
        counters[loops[0]] = w.variable(position)
        left, innermost = w.variable(w.sub(end, begin)), loops[-1]
        with w.forever() as again:
            w.proceed_if(w.compare("sgt", w.get(left), 0), again)
            first = w.get(counters[innermost])
            run = w.least(w.get(left), w.sub(self.extents[innermost], first))
            outer = {loop: w.get(counters[loop]) for loop in loops[:-1]}
            run_through(scope.inside(outer.items()), innermost, first, w.add(first, run))
            w.set(left, w.sub(w.get(left), run))
            w.set(counters[innermost], word(0))
            carry = word(1)
            for loop in reversed(loops[:-1]):
                counter = w.add(outer[loop], carry)
                wraps = w.compare("eq", counter, self.extents[loop])
                w.set(counters[loop], w.select(wraps, 0, counter))
                carry = w.convert("zext", wraps, "i64")

    def _run(
        self, scope: _Scope, loop: int, begin: Value, end: Value, body: Callable[[_Scope], None]
    ) -> None:
        """One loop; the innermost takes whole vectors and then a tail."""
        w = self.w
        if loop != self.lane_loop or not self.lanes:
            with w.loop(begin, end) as counter:
                body(scope.inside([(loop, counter)]))
            return
        rest = w.binary("and", w.sub(end, begin), self.lanes - 1)
        whole = w.sub(end, rest)
        with w.loop(begin, whole, self.lanes) as counter:
            body(scope.inside([(loop, counter)]))
        with w.when(w.compare("ne", rest, 0)):
            tail = scope.inside([(loop, whole)])
            tail.count = rest
            body(tail)

    def _row(self, scope: _Scope) -> None:
        if self.kernel.lanes_reduced:
            self._stages(scope)
        elif self.kernel.by_rows:
            self._part_by_rows(scope)
        else:
            self._columns(scope, self._stages)

    def _columns(self, scope: _Scope, body: Callable[[_Scope], None]) -> None:
        self._hoist(scope, range(len(self.body)))
        self._run(scope, self.lane_loop, self.column_begin, self.column_end, body)

    def _slide(self, scope: _Scope, loop: int, begin: Value, end: Value) -> None:
        """Windows, a vector of columns at a time, so that a filter's weights stay in registers."""
        w, everything = self.w, range(len(self.body))

        def one_vector(columns: _Scope) -> None:
            self._hoist(columns, everything)
            for taps in itertools.product(*map(range, self.kernel.window)):
                tap = columns.inside(zip(self.reduced, map(word, taps), strict=True))
                self._hoist(tap, everything)
                self.per_tap[taps] = tap.values
            self._run(columns, loop, first, w.least(w.add(first, _SLIDE), end), self._stages)

        with w.loop(begin, end, _SLIDE) as first:
            self._columns(scope, one_vector)

    def _part_by_rows(self, scope: _Scope) -> None:
        """One part of a sum down wide columns, in the order in which memory is quickest."""
        w, body = self.w, self.body
        stores = [(i, x.inputs[0], x.attr) for i, x in enumerate(body) if x.op == "store"]
        totals = [(value, operand) for _, value, operand in stores if body[value].op == "reduce"]
        sinks = [value if body[value].op == "reduce" else i for i, value, _ in stores]

        def start(inner: _Scope) -> None:
            for i, operand in totals:
                self._write(inner, operand, self._position(inner, operand), self._identity(i))

        def combine(inner: _Scope) -> None:
            places = [(i, operand, self._position(inner, operand)) for i, operand in totals]
            for i, operand, place in places:
                before = from_memory(w, self._read(inner, operand, place), body[i].dtype)
                self.accumulators[i] = w.variable(before)
            self._perform(inner, sinks)
            for i, operand, place in places:
                self._write(inner, operand, place, w.get(self.accumulators[i]))

        self._columns(scope, start)
        self._walk(scope, self.reduced, *self._part(scope), lambda x: self._columns(x, combine))

    def _part(self, scope: _Scope) -> tuple[Value, Value]:
        """The range of reduced positions to combine."""
        w, end = self.w, self._product(self.reduced)
        if not self.kernel.in_parts:
            return word(0), end
        begin = w.mul(scope.counters[0], self.part)
        return begin, w.least(w.add(begin, self.part), end)

    def _identity(self, i: int) -> Value:
        dtype = self._accumulated_in(i)
        return self.w.spread(literal(identity(self.body[i].attr, dtype), dtype), self.lanes)

    def _stages(self, scope: _Scope) -> None:
        """Everything for one kept position: a pass over the reduced loops for each stage."""
        passes: dict[int, list[int]] = {}
        after: list[int] = []
        for i, instruction in enumerate(self.body):
            if instruction.op == "reduce":
                passes.setdefault(self.stage[i] - 1, []).append(i)
            elif instruction.op in _EFFECTS:
                inner = not self.depends[i].isdisjoint(self.reduced)
                (passes.setdefault(self.stage[i], []) if inner else after).append(i)
        for _, sinks in sorted(passes.items()):
            self._pass(scope, sinks)
        self._perform(scope, after)

    def _pass(self, scope: _Scope, sinks: list[int]) -> None:
        w, needed = self.w, self._needed(scope, sinks)
        self._hoist(scope, needed)
        combining = [i for i in needed if self.body[i].op in _COMBINING]
        for i in combining:
            self.accumulators[i] = w.variable(self._identity(i))
        if self.kernel.window:
            for taps in itertools.product(*map(range, self.kernel.window)):
                tap = scope.inside(zip(self.reduced, map(word, taps), strict=True))
                tap.values.update(self.per_tap.get(taps, ()))
                self._perform(tap, sinks)
        else:
            self._walk(scope, self.reduced, *self._part(scope), lambda x: self._perform(x, sinks))
        for i in combining:
            if self.body[i].op == "reduce":
                scope.values[i] = self._total(i)

    # Values

    def _needed(self, scope: _Scope, sinks: Sequence[int]) -> list[int]:
        needed = set(sinks)
        for i in reversed(range(len(self.body))):
            if i in needed:
                needed.update(x for x in self.body[i].inputs if x not in scope.values)
        return sorted(needed)

    def _hoist(self, scope: _Scope, candidates: Iterable[int]) -> None:
        """Compute here whatever does not change in the loops further in."""
        for i in candidates:
            op, _, inputs, _ = self.body[i]
            if i in scope.values or op in _EFFECTS or op in _COMBINING:
                continue
            if self.depends[i] <= scope.counters.keys() and all(x in scope.values for x in inputs):
                scope.values[i] = self._compute(scope, i)

    def _perform(self, scope: _Scope, sinks: Sequence[int]) -> None:
        # All loads come before any store, so a result may take the place of an operand.
        needed = self._needed(scope, sinks)
        for i in needed:
            if self.body[i].op in _COMBINING:
                self._accumulate(scope, i)
            elif self.body[i].op not in _EFFECTS:
                scope.values[i] = self._compute(scope, i)
        for i in needed:
            if self.body[i].op in _EFFECTS:
                self._effect(scope, i)

    def _compute(self, scope: _Scope, i: int) -> Value:
        op, dtype, inputs, attr = self.body[i]
        operands = [scope.values[x] for x in inputs]
        if op == "const":
            return literal(const_value(attr, dtype), dtype)
        if op == "load":
            return self._load(scope, attr)
        if op == "gather":
            self._fetch_row_ahead(scope, attr, inputs[0])
            return from_memory(self.w, self._gather(scope, attr, operands[0]), dtype)
        return arithmetic.apply(self.w, op, operands, self.body[inputs[-1]].dtype, dtype)

    def _accumulated_in(self, i: int) -> DType:
        dtype = dtypes.widened(self.body[self.body[i].inputs[0]].dtype)
        long_sum = self.body[i].attr == "add" and not self.kernel.window
        if self.kernel.in_parts:  # the compiler has chosen
            return dtypes.widened(self.body[i].dtype)
        return dtypes.float64 if long_sum and dtype is dtypes.float32 else dtype

    def _accumulate(self, scope: _Scope, i: int) -> None:
        w, (op, result, (source,), kind) = self.w, self.body[i]
        dtype, term, before = (
            self._accumulated_in(i),
            self.body[source],
            w.get(self.accumulators[i]),
        )
        if kind == "add" and term.op == "mul" and term.dtype is dtype and dtype.is_float:
            a, b = (scope.values[x] for x in term.inputs)
            total = w.multiply_add(a, b, before)
        else:
            x = arithmetic.cast(w, scope.values[source], term.dtype, dtype)
            total = arithmetic.apply(w, kind, [x, before], dtype, dtype)
        if self.kernel.lanes_reduced and scope.count is not None:
            total = w.select(w.lanes_below(scope.count, self.lanes), total, before)
        w.set(self.accumulators[i], total)
        if op == "scan":
            scope.values[i] = arithmetic.cast(w, total, dtype, result)

    def _total(self, i: int) -> Value:
        w, dtype = self.w, self._accumulated_in(i)
        x = w.get(self.accumulators[i])
        if self.kernel.lanes_reduced:
            while x.lanes > 1:
                half = x.lanes // 2
                halves = [w.shuffle(x, x, list(range(start, start + half))) for start in (0, half)]
                x = arithmetic.apply(w, self.body[i].attr, halves, dtype, dtype)
            x = w.extract(x, 0)
        return arithmetic.cast(w, x, dtype, self.body[i].dtype)

    # Memory

    def _position(self, scope: _Scope, operand: int) -> Value:
        """The address of an operand's first lane; for an iota, its value."""
        w, position = self.w, self.origins[operand]
        for loop, stride in self.strides[operand].items():
            if position.element == "ptr":
                position = w.offset(position, scope.counters[loop], stride)
            else:
                position = w.add(position, w.mul(scope.counters[loop], stride))
        return position

    def _lane_move(self, operand: int) -> str:
        return self.kernel.operands[operand].moves[-1] if self.lanes else FIXED

    def _lane_stride(self, operand: int) -> Value | None:
        return (
            None if self._lane_move(operand) == ADJACENT else self.strides[operand][self.lane_loop]
        )

    def _read(self, scope: _Scope, operand: int, address: Value) -> Value:
        element = stored_element(self.kernel.operands[operand].dtype)
        if self._lane_move(operand) == FIXED:
            return self.w.load(address, element)
        return self.w.load_lanes(
            address, element, self.lanes, scope.count, self._lane_stride(operand)
        )

    def _write(self, scope: _Scope, operand: int, address: Value, x: Value) -> None:
        w, x = self.w, to_memory(self.w, x)
        if self._lane_move(operand) == FIXED:
            w.store(w.extract(x, 0), address)
        else:
            w.store_lanes(w.spread(x, self.lanes), address, scope.count, self._lane_stride(operand))

    def _load(self, scope: _Scope, operand: int) -> Value:
        w, position = self.w, self._position(scope, operand)
        kind, dtype, _ = self.kernel.operands[operand]
        if position.element == "ptr":
            self._fetch_ahead(operand, position)
            return from_memory(w, self._read(scope, operand, position), dtype)
        if kind == "iota" and self._lane_move(operand) != FIXED:
            steps = sequence(list(range(self.lanes)), "i64")
            return w.add(position, w.mul(steps, self.strides[operand][self.lane_loop]))
        return position

    def _fetch_ahead(self, operand: int, address: Value) -> None:
        """A block's rows are short and far apart, which the processor does not foresee."""
        kind, _, moves = self.kernel.operands[operand]
        if self.kernel.epilogue and kind == "memory" and moves[-2:] == STRIDED + ADJACENT:
            self.w.prefetch(
                self.w.offset(address, _ROWS_AHEAD, self.strides[operand][len(moves) - 2])
            )

    def _fetch_row_ahead(self, scope: _Scope, operand: int, index: int) -> None:
        """A large table's rows are seldom in cache, but later indices tell which are wanted."""
        w, (op, _, _, source), loops = self.w, self.body[index], self.depends[index]
        is_listed = op == "load" and self.kernel.operands[source].kind == "memory"
        if not (is_listed and loops) or scope.values[index].lanes:
            return
        loop, distance = min(loops), _LOOKUPS_AHEAD if len(loops) == 1 else 1
        counter = w.least(w.add(scope.counters[loop], distance), w.sub(self.extents[loop], 1))
        later = scope.inside([(loop, counter)])
        row = self._chosen(operand, self._load(later, source), self._position(later, operand))
        w.prefetch(row)
        if scope.count is not None:
            size = self.kernel.operands[operand].dtype.itemsize
            w.prefetch(w.offset(row, w.sub(scope.count, 1), size))

    def _chosen(self, operand: int, index: Value, address: Value) -> Value:
        """Where an index points. A bad one, which a check reports, must still stay in bounds."""
        stride, extent = self.indexed[operand]
        return self.w.offset(
            address, self.w.intrinsic("umin", index, self.w.sub(extent, 1)), stride
        )

    def _gather(self, scope: _Scope, operand: int, index: Value) -> Value:
        w, start = self.w, self._position(scope, operand)
        if not index.lanes:
            return self._read(scope, operand, self._chosen(operand, index, start))
        stride = self.strides[operand].get(self.lane_loop, word(0))
        element = stored_element(self.kernel.operands[operand].dtype)
        addresses = w.lane_addresses(start, stride, self.lanes, scope.count)
        return w.assemble(
            [
                w.load(self._chosen(operand, w.extract(index, lane), address), element)
                for lane, address in enumerate(addresses)
            ]
        )

    def _effect(self, scope: _Scope, i: int) -> None:
        w, (op, dtype, inputs, attr) = self.w, self.body[i]
        x = scope.values[inputs[-1]]
        if op == "store":
            position = self._position(scope, attr)
            self._fetch_ahead(attr, position)
            self._write(scope, attr, position, x)
        elif op == "scatter":
            operand, kind = attr
            self._fetch_row_ahead(scope, operand, inputs[0])
            address = self._chosen(operand, scope.values[inputs[0]], self._position(scope, operand))
            if kind != "set":
                before = from_memory(w, self._read(scope, operand, address), dtype)
                x = arithmetic.apply(w, kind, [before, x], dtype, dtype)
            self._write(scope, operand, address, x)
        else:
            self._check(scope, attr, scope.values[inputs[0]], x)

    def _check(self, scope: _Scope, operand: int, value: Value, bad: Value) -> None:
        """Leave the check's number and the first bad value in the table."""
        w, table = self.w, self.w.parameters[1]
        if bad.lanes and scope.count is not None:
            bad = w.binary("and", bad, w.lanes_below(scope.count, self.lanes))
        with w.when(any_lane(w, bad)), w.when(w.compare("eq", w.item(table, FAILED), 0)):
            culprit = w.extract(value, 0)
            for lane in reversed(range(bad.lanes)):
                culprit = w.select(w.extract(bad, lane), w.extract(value, lane), culprit)
            w.store(culprit, w.offset(table, CULPRIT, 8))
            w.store(self.origins[operand], w.offset(table, FAILED, 8))
