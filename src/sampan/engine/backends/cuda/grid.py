"""Loop kernels for a GPU: each thread takes one kept position, or its share of a team's."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from sampan.engine.backends.cuda.schedule import BLOCK, WARP, GridKernel
from sampan.engine.backends.cuda.threads import ThreadWriter
from sampan.engine.codegen import arithmetic
from sampan.engine.codegen.arithmetic import from_memory, literal, stored_element, to_memory
from sampan.engine.codegen.kernels import FIXED, STRIDED, dependences
from sampan.engine.codegen.target import Target
from sampan.engine.codegen.writer import Module, Value, Variable, constant, sequence, word
from sampan.engine.ir import dtypes
from sampan.engine.ir.build import identity
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import const_value

# Every GPU from Volta on runs this, and PTX 8.1 allows up to 32 KB of arguments.
TARGET = Target("nvptx64-nvidia-cuda", "sm_70", "+ptx81", 16, 255, 0, True)

_EFFECTS = ("store", "scatter", "check")
_COMBINING = ("reduce", "scan")

Values = dict[int, Value]  # by the number of an instruction, or of a loop


def source(kernel: GridKernel) -> str:
    """The IR of a kernel, whose one argument is its words."""
    module = Module(TARGET)
    w = ThreadWriter(module, [])
    grid = _Grid(w, kernel)
    grid.write()
    array = f"[{grid.words} x i64] %args"
    words = [f"%word{number} = extractvalue {array}, {number}" for number in range(grid.words)]
    lines = [f'target triple = "{TARGET.triple}"', f"define ptx_kernel void @kernel({array}) #0 {{"]
    lines += [*w.stack, *words, *w.lines, "ret void", "}"]
    attributes = f'attributes #0 = {{ convergent nounwind "nvvm.maxntid"="{BLOCK}" }}'
    return "\n".join([*lines, *module.declarations.values(), attributes])


class _Grid:
    def __init__(self, w: ThreadWriter, kernel: GridKernel) -> None:
        self.w, self.kernel, self.loops, self.body = w, kernel, kernel.loops, kernel.loops.body
        loops, self.lanes = kernel.loops, kernel.lanes
        self.last = loops.rows + loops.reduced - loops.lanes_reduced
        self.reduced = list(range(loops.rows, loops.rows + loops.reduced))
        self.kept = [loop for loop in range(self.last + 1) if loop not in self.reduced]
        self.index = "i64" if kernel.wide else "i32"
        self.depends = dependences(loops)
        self.words = 0
        self.status = self._word()
        self.teams = self._word(self.index)
        self.gap_bits, self.team_bits = self._word("i32"), self._word("i32")
        self.depth, self.part = self._word(self.index), self._word(self.index)
        self.divisors = [[self._word(self.index) for _ in "ems"] for _ in range(self.last + 1)]
        self.origins: list[Value] = []
        self.strides: list[Values] = []
        self.indexed: dict[int, tuple[Value, Value]] = {}
        for number in range(len(loops.operands)):
            self._read_operand(number)

    def _word(self, element: str = "i64") -> Value:
        self.words += 1
        x = Value(f"%word{self.words - 1}", "i64")
        return self.w.convert("bitcast" if element == "double" else "trunc", x, element)

    def _read_operand(self, number: int) -> None:
        w, (kind, dtype, moves) = self.w, self.loops.operands[number]
        origin = word(0) if kind == "iota" else self._word()
        if kind == "scalar":  # in a graph, one that changes between replays is in memory
            value = w.variable(self._word(stored_element(dtype)))
            with w.when(w.compare("ne", origin, 0)):
                w.set(value, w.load(w.pointer(origin), value.element))
            origin = w.get(value)
        self.origins.append(w.pointer(origin) if kind in ("memory", "indexed") else origin)
        unit = word(1 if kind == "iota" else dtype.itemsize)
        moving = [(loop, move) for loop, move in enumerate(moves) if move != FIXED]
        self.strides.append({d: self._word() if move == STRIDED else unit for d, move in moving})
        if kind == "indexed":
            self.indexed[number] = self._word(), self._word()

    # Threads

    def write(self) -> None:
        w = self.w
        with w.when(w.compare("ne", self.status, 0)):
            failed = w.load(w.pointer(self.status), "i64")
            own = self.origins[self.body[-1].attr] if self.body[-1].op == "check" else 0
            w.leave_if(w.binary("and", w.compare("ne", failed, 0), w.compare("ne", failed, own)))
        self._take_place()
        counters, values = self._counters(self.kept, self.position), Values()
        passes, after = self._stages()
        for sinks in passes:
            self._hoist(counters, values)
            self._pass(counters, values, sinks)
        if after and self.kernel.has_teams:
            w.barrier()  # a result may take the place of what the rest of the team is reading
            w.leave_if(w.binary("or", self.idle, w.compare("ne", self.member, 0)))
        self._perform(counters, values, after)

    def _take_place(self) -> None:
        """Which kept position this thread works on, and as which member of its team."""
        w = self.w
        self.thread = slot = w.register("tid")
        slots = constant(BLOCK, "i32")
        if self.kernel.has_teams:
            self.gap, self.size = (w.binary("shl", 1, x) for x in (self.gap_bits, self.team_bits))
            self.span = w.binary("shl", self.gap, self.team_bits)
            row = w.binary("lshr", self.thread, self.gap_bits)
            self.member = w.binary("and", row, w.sub(self.size, 1))
            first = w.binary("shl", w.binary("lshr", row, self.team_bits), self.gap_bits)
            slot = w.add(first, w.binary("and", self.thread, w.sub(self.gap, 1)))
            slots = w.binary("lshr", slots, self.team_bits)
        block, slots, slot = map(self._as_index, (w.register("ctaid"), slots, slot))
        self.position = w.add(w.mul(block, slots), slot)
        self.idle = w.compare("uge", self.position, self.teams)
        if self.kernel.has_teams:  # an idle thread stays for the barriers
            self.position = w.select(self.idle, 0, self.position)
        else:
            w.leave_if(self.idle)

    def _as_index(self, x: Value) -> Value:
        return self.w.convert("zext", x, self.index)

    def _counters(self, loops: Sequence[int], position: Value) -> Values:
        """Where a position is in some loops that are counted as one."""
        w, counters = self.w, Values()
        for loop in reversed(loops[1:]):
            extent, multiplier, shift = self.divisors[loop]
            if self.kernel.wide:
                quotient = w.binary("udiv", position, extent)
            else:
                a, b, shift = (w.convert("zext", x, "i64") for x in (position, multiplier, shift))
                quotient = w.convert("trunc", w.binary("lshr", w.mul(a, b), shift), "i32")
            counters[loop], position = w.sub(position, w.mul(quotient, extent)), quotient
        if loops:
            counters[loops[0]] = position
        return counters

    # Passes

    def _stages(self) -> tuple[list[list[int]], list[int]]:
        """The ends of each pass over the reduced loops, and the effects that follow them all."""
        stage: list[int] = []
        passes: dict[int, list[int]] = {}
        after = []
        for i, (op, _, inputs, _) in enumerate(self.body):
            before = max((stage[x] for x in inputs), default=0)
            stage.append(before + (op == "reduce"))
            if op == "reduce" or (op in _EFFECTS and not self.depends[i].isdisjoint(self.reduced)):
                passes.setdefault(before, []).append(i)
            elif op in _EFFECTS:
                after.append(i)
        return [sinks for _, sinks in sorted(passes.items())], after

    def _pass(self, counters: Values, values: Values, sinks: list[int]) -> None:
        w = self.w
        combining = [i for i in self._needed(values, sinks) if self.body[i].op in _COMBINING]
        self.totals = {i: w.variable(w.spread(self._identity(i), self.lanes)) for i in combining}
        if self.loops.window:
            for taps in itertools.product(*map(range, self.loops.window)):
                inner = dict(zip(self.reduced, map(word, taps), strict=True))
                self._perform(counters | inner, dict(values), sinks)
        elif any(self.body[i].op == "scan" for i in combining):
            self._scan(counters, values, sinks, combining[0])
        else:
            begin, end = constant(0, self.index), self.depth
            if self.loops.in_parts:
                begin = w.mul(counters[0], self.part)
                end = w.least(w.add(begin, self.part), end)
            begin, end = w.add(begin, self._as_index(self.member)), w.select(self.idle, 0, end)
            with w.loop(begin, end, self._as_index(self.size)) as position:
                inner = self._counters(self.reduced, position)
                self._perform(counters | inner, dict(values), sinks)
        values.update({i: self._total(i) for i in combining if self.body[i].op == "reduce"})

    def _accumulated_in(self, i: int) -> DType:
        dtype = dtypes.widened(self.body[self.body[i].inputs[0]].dtype)
        is_long_sum = self.body[i].attr == "add" and self.kernel.has_teams
        return dtypes.float64 if is_long_sum and dtype is dtypes.float32 else dtype

    def _identity(self, i: int) -> Value:
        dtype = self._accumulated_in(i)
        return literal(identity(self.body[i].attr, dtype), dtype)

    def _term(self, values: Values, i: int) -> Value:
        (source,) = self.body[i].inputs
        x = arithmetic.cast(
            self.w, values[source], self.body[source].dtype, self._accumulated_in(i)
        )
        return self.w.spread(x, self.lanes)

    def _combined(self, i: int, a: Value, b: Value) -> Value:
        dtype = self._accumulated_in(i)
        return arithmetic.apply(self.w, self.body[i].attr, [a, b], dtype, dtype)

    def _include(self, i: int, total: Variable, x: Value) -> None:
        self.w.set(total, self._combined(i, x, self.w.get(total)))

    def _total(self, i: int) -> Value:
        """A reduction's result, which each member of the team ends up with."""
        w, x = self.w, self.w.get(self.totals[i])
        if self.loops.lanes_reduced and x.lanes:
            a, b, c, d = (w.extract(x, lane) for lane in range(x.lanes))
            x = self._combined(i, self._combined(i, a, b), self._combined(i, c, d))
        if self.kernel.has_teams:
            total = w.variable(x)

            def within_warp(distance: Value) -> None:
                self._include(i, total, w.swap_in_warp(w.get(total), distance))

            def across_warps(distance: Value) -> None:
                thread = w.convert("zext", self.thread, "i64")
                other = w.binary("xor", thread, w.convert("zext", distance, "i64"))
                self._include(i, total, w.share(w.get(total), thread, other))

            w.doubling(self.gap, w.least(self.span, WARP), within_warp)
            w.doubling(constant(WARP, "i32"), self.span, across_warps)
            x = w.get(total)
        return arithmetic.cast(w, x, self._accumulated_in(i), self.body[i].dtype)

    def _scan(self, counters: Values, values: Values, sinks: list[int], i: int) -> None:
        """The team takes a stretch at a time, and carries its total into the next."""
        w, carry = self.w, self.totals[i]
        thread, member = (w.convert("zext", x, "i64") for x in (self.thread, self.member))
        with w.loop(constant(0, self.index), self.depth, self._as_index(self.size)) as first:
            position = w.add(first, self._as_index(self.member))
            inside = w.compare("ult", position, self.depth)
            counters = counters | self._counters(self.reduced, w.select(inside, position, first))
            values = dict(values)
            self._perform(counters, values, self.body[i].inputs)
            total = w.variable(w.select(inside, self._term(values, i), self._identity(i)))

            def add_earlier(distance: Value) -> None:
                back = w.convert("zext", distance, "i64")
                exists = w.compare("uge", member, back)
                x = w.share(w.get(total), thread, w.select(exists, w.sub(thread, back), thread))
                self._include(i, total, w.select(exists, x, self._identity(i)))

            w.doubling(constant(1, "i32"), self.size, add_earlier)
            self._include(i, total, w.get(carry))
            w.set(carry, w.get(total))
            with w.when(w.compare("ne", self.size, 1)):
                last = w.binary("or", thread, w.convert("zext", w.sub(self.size, 1), "i64"))
                w.set(carry, w.share(w.get(total), thread, last))
            values[i] = arithmetic.cast(
                w, w.get(total), self._accumulated_in(i), self.body[i].dtype
            )
            with w.when(w.select(self.idle, literal(0, dtypes.bool_), inside)):
                self._perform(counters, values, sinks)

    # Values

    def _needed(self, values: Values, sinks: Iterable[int]) -> list[int]:
        needed, waiting = set(), list(sinks)
        while waiting:
            i = waiting.pop()
            if i not in needed and i not in values:
                needed.add(i)
                waiting += self.body[i].inputs
        return sorted(needed)

    def _hoist(self, counters: Values, values: Values) -> None:
        """Compute whatever does not change along the reduced loops."""
        for i, (op, _, inputs, _) in enumerate(self.body):
            is_ready = self.depends[i] <= counters.keys() and all(x in values for x in inputs)
            if is_ready and i not in values and op not in (*_EFFECTS, *_COMBINING):
                values[i] = self._compute(counters, values, i)

    def _perform(self, counters: Values, values: Values, sinks: Iterable[int]) -> None:
        # All loads come before any store, so a result may take the place of an operand.
        for i in sorted(self._needed(values, sinks), key=lambda i: self.body[i].op in _EFFECTS):
            op, _, inputs, attr = self.body[i]
            if op == "reduce":
                self._include(i, self.totals[i], self._term(values, i))
            elif op == "store":
                self._write(attr, self._place(counters, attr), values[inputs[0]])
            elif op == "scatter":
                self._scatter(counters, attr[0], attr[1], values[inputs[0]], values[inputs[1]])
            elif op == "check":
                self._check(self.origins[attr], values[inputs[0]], values[inputs[1]])
            else:
                values[i] = self._compute(counters, values, i)

    def _compute(self, counters: Values, values: Values, i: int) -> Value:
        w, (op, dtype, inputs, attr) = self.w, self.body[i]
        operands = [values[x] for x in inputs]
        if op == "const":
            return literal(const_value(attr, dtype), dtype)
        if op not in ("load", "gather"):
            return arithmetic.apply(w, op, operands, self.body[inputs[-1]].dtype, dtype)
        place, step = self._place(counters, attr), self._lane_step(attr)
        if place.element != "ptr":
            lanes = sequence(list(range(self.lanes)), "i64")
            return place if step is None else w.add(place, w.mul(lanes, step))
        if op == "gather" and operands[0].lanes:
            starts = w.lane_addresses(place, step or 0, self.lanes, None)
            picks = [self._chosen(attr, w.extract(operands[0], n), x) for n, x in enumerate(starts)]
            x = w.assemble([w.load(address, stored_element(dtype)) for address in picks])
        else:
            x = self._read(attr, self._chosen(attr, operands[0], place) if operands else place)
        return from_memory(w, x, dtype)

    # Memory

    def _place(self, counters: Values, operand: int) -> Value:
        """The address of an operand's first lane; for an iota, its value."""
        w, place = self.w, self.origins[operand]
        for loop, stride in self.strides[operand].items():
            distance = w.mul(w.convert("zext", counters[loop], "i64"), stride)
            if loop == self.last and self.lanes:
                distance = w.mul(distance, self.lanes)
            place = w.offset(place, distance) if place.element == "ptr" else w.add(place, distance)
        return place

    def _lane_step(self, operand: int) -> Value | None:
        return self.strides[operand].get(self.last) if self.lanes else None

    def _read(self, operand: int, address: Value) -> Value:
        element, step = stored_element(self.loops.operands[operand].dtype), self._lane_step(operand)
        if step is None:
            return self.w.load(address, element)
        step = None if self.kernel.aligned[operand] else step
        return self.w.load_lanes(address, element, self.lanes, None, step)

    def _write(self, operand: int, address: Value, x: Value) -> None:
        w, x, step = self.w, to_memory(self.w, x), self._lane_step(operand)
        if step is None:
            w.store(w.extract(x, 0), address)
        else:
            step = None if self.kernel.aligned[operand] else step
            w.store_lanes(w.spread(x, self.lanes), address, None, step)

    def _chosen(self, operand: int, index: Value, address: Value) -> Value:
        """Where an index points. A bad one, which a check reports, must still stay in bounds."""
        w, (stride, extent) = self.w, self.indexed[operand]
        return w.offset(address, w.intrinsic("umin", index, w.sub(extent, 1)), stride)

    def _scatter(self, counters: Values, operand: int, kind: str, index: Value, x: Value) -> None:
        """Threads meet in any order. Of those that set one element, all but one have index -1."""
        w, dtype = self.w, self.loops.operands[operand].dtype
        address = self._chosen(operand, index, self._place(counters, operand))

        def combine(before: Value) -> Value:
            operands = [from_memory(w, before, dtype), x]
            return to_memory(w, arithmetic.apply(w, kind, operands, dtype, dtype))

        if kind == "set":
            with w.when(w.compare("sge", index, 0)):
                self._write(operand, address, x)
        elif kind == "add" and dtype.itemsize >= 4:
            w.atomically("fadd" if dtype.is_float else "add", address, x)
        elif kind in ("max", "min") and dtype.kind == "i":
            w.atomically(kind, address, x)
        else:
            w.update(address, stored_element(dtype), combine)

    def _check(self, number: Value, value: Value, bad: Value) -> None:
        """Leave the check's number in the status, and then each half of the first bad value.

        Above each half is a rank that falls with the position, so that the greatest word wins.
        """
        w = self.w
        with w.when(bad):
            status, bits = w.pointer(self.status), w.convert("bitcast", value, "i64")
            position = w.intrinsic("umin", w.convert("zext", self.position, "i64"), 0xFFFFFFFF)
            rank = w.binary("shl", w.sub(0xFFFFFFFF, position), 32)
            halves = w.binary("and", bits, 0xFFFFFFFF), w.binary("lshr", bits, 32)
            for at, x in enumerate([number, *(w.binary("or", rank, half) for half in halves)]):
                w.atomically("umax", w.offset(status, 8 * at), x)
