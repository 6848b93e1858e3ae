"""A small writer of LLVM IR text: values, variables, loops and branches."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator
from typing import NamedTuple

from sampan.engine.codegen.target import Target


class Value(NamedTuple):
    """A register or a constant: a vector of `lanes` elements, or a scalar if that is 0."""

    text: str
    element: str
    lanes: int = 0

    @property
    def type(self) -> str:
        return vector_type(self.element, self.lanes)

    @property
    def is_float(self) -> bool:
        return self.element in ("float", "double")

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


Operand = Value | float


class Variable(NamedTuple):
    """A stack slot, which LLVM turns into a register."""

    address: Value
    element: str
    lanes: int


def vector_type(element: str, lanes: int) -> str:
    """The type of `lanes` elements."""
    return f"<{lanes} x {element}>" if lanes else element


def element_bytes(element: str) -> int:
    """The size of an element in memory."""
    return {"float": 4, "double": 8, "ptr": 8, "bfloat": 2}.get(element) or int(element[1:]) // 8


def mangled(element: str, lanes: int) -> str:
    """How an intrinsic's name spells a type."""
    name = {"float": "f32", "double": "f64", "half": "f16"}.get(element, element)
    return f"v{lanes}{name}" if lanes else name


def constant(number: float, element: str, lanes: int = 0) -> Value:
    """A number, in every lane."""
    if element in ("float", "double"):
        if element == "float":
            limit = 3.4028235677973366e38  # from here on a double rounds to float's infinity
            number = number * float("inf") if abs(number) >= limit else number
            (number,) = struct.unpack("f", struct.pack("f", number))
        text = "0x" + struct.pack(">d", number).hex().upper()
    else:
        half = 1 << int(element[1:]) - 1
        text = str((int(number) + half) % (2 * half) - half)
    return Value(f"splat ({element} {text})" if lanes else text, element, lanes)


def word(number: Operand) -> Value:
    """A 64-bit integer."""
    return number if isinstance(number, Value) else constant(number, "i64")


def sequence(numbers: list[int], element: str = "i32") -> Value:
    """A constant vector."""
    return Value(f"<{', '.join(f'{element} {n}' for n in numbers)}>", element, len(numbers))


class Module:
    """Functions and the declarations that they need."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.declarations: dict[str, str] = {}
        self.definitions: list[str] = []

    @contextlib.contextmanager
    def function(
        self, name: str, exported: bool = True, returns: str = "void", **parameters: str
    ) -> Iterator[Writer]:
        """Define a function. A writer's `parameters` are its values, in order."""
        writer = Writer(self, [Value(f"%{p}", type_) for p, type_ in parameters.items()])
        self.declarations[name] = ""
        yield writer
        head = f"{returns} @{name}({', '.join(map(str, writer.parameters))})"
        head = f"{head} #0" if exported else f"internal {head} noinline #0"
        end = "ret void" if returns == "void" else "unreachable"
        self.definitions.append(
            "\n".join([f"define {head} {{", *writer.stack, *writer.lines, end, "}"])
        )

    def __str__(self) -> str:
        bits = 8 * self.target.vector_bytes
        widths = f'"min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
        attributes = f'nounwind "no-builtins" {widths}'
        parts = [f'target triple = "{self.target.triple}"', *self.definitions]
        parts += [*filter(None, self.declarations.values()), f"attributes #0 = {{ {attributes} }}"]
        return "\n".join(parts)


class Writer:
    """Appends instructions to one function. Scalars and numbers spread to the vectors they meet."""

    def __init__(self, module: Module, parameters: list[Value]) -> None:
        self.module = module
        self.target = module.target
        self.parameters = parameters
        self.stack: list[str] = []
        self.lines: list[str] = []
        self._names = 0

    def _name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def emit(self, text: str, element: str, lanes: int = 0) -> Value:
        """Append an instruction that has a result."""
        name = self._name("%v")
        self.lines.append(f"{name} = {text}")
        return Value(name, element, lanes)

    # Arithmetic

    def spread(self, x: Value, lanes: int) -> Value:
        """A scalar in every lane; a vector as it is."""
        if x.lanes or not lanes:
            return x
        if x.text[0] != "%":
            return Value(f"splat ({x})", x.element, lanes)
        first = self.insert(Value("poison", x.element, lanes), x, 0)
        return self.shuffle(first, first, [0] * lanes)

    def alike(self, *operands: Operand, lanes: int = 0) -> list[Value]:
        """The operands, all with one type."""
        values = [x for x in operands if isinstance(x, Value)]
        element = values[0].element if values else "i64"
        lanes = max([lanes, *(x.lanes for x in values)])
        return [
            self.spread(x, lanes) if isinstance(x, Value) else constant(x, element, lanes)
            for x in operands
        ]

    def binary(self, op: str, a: Operand, b: Operand) -> Value:
        """An instruction whose result has its operands' type."""
        x, y = self.alike(a, b)
        op = "f" + op if x.is_float else op
        return self.emit(f"{op} {x}, {y.text}", x.element, x.lanes)

    def add(self, a: Operand, b: Operand) -> Value:
        return self.binary("add", a, b)

    def sub(self, a: Operand, b: Operand) -> Value:
        return self.binary("sub", a, b)

    def mul(self, a: Operand, b: Operand) -> Value:
        return self.binary("mul", a, b)

    def multiply_add(self, a: Operand, b: Operand, c: Operand) -> Value:
        """a * b + c, in one instruction where the processor has one."""
        return self.intrinsic("fmuladd", a, b, c)

    def least(self, a: Operand, b: Operand) -> Value:
        """The smaller of two signed integers."""
        return self.intrinsic("smin", a, b)

    def divmod(self, a: Operand, b: Operand) -> tuple[Value, Value]:
        """Quotient and remainder of non-negative integers."""
        return self.binary("udiv", a, b), self.binary("urem", a, b)

    def blocks(self, count: Operand, size: Operand) -> Value:
        """How many blocks of `size` it takes to cover `count`."""
        return self.binary("udiv", self.sub(self.add(count, size), 1), size)

    def compare(self, predicate: str, a: Operand, b: Operand) -> Value:
        x, y = self.alike(a, b)
        op = "fcmp" if x.is_float else "icmp"
        return self.emit(f"{op} {predicate} {x}, {y.text}", "i1", x.lanes)

    def select(self, condition: Value, a: Operand, b: Operand) -> Value:
        x, y = self.alike(a, b, lanes=condition.lanes)
        return self.emit(f"select {condition}, {x}, {y}", x.element, x.lanes)

    def convert(self, op: str, x: Value, element: str) -> Value:
        """A cast instruction, lane by lane."""
        if x.element == element:
            return x
        return self.emit(f"{op} {x} to {vector_type(element, x.lanes)}", element, x.lanes)

    def reinterpret(self, x: Value, element: str) -> Value:
        """A vector's bits as one of elements of another width."""
        lanes = x.lanes * element_bytes(x.element) // element_bytes(element)
        return self.emit(f"bitcast {x} to {vector_type(element, lanes)}", element, lanes)

    def call(self, function: str | Value, *args: Value, element: str = "", lanes: int = 0) -> Value:
        """Call a function by name, or through a pointer. Without `element`, it returns nothing."""
        returns = vector_type(element, lanes) if element else "void"
        if isinstance(function, str):
            declaration = f"declare {returns} @{function}({', '.join(x.type for x in args)})"
            self.module.declarations.setdefault(function, declaration)
        callee = f"@{function}" if isinstance(function, str) else function.text
        text = f"call {returns} {callee}({', '.join(map(str, args))})"
        if element:
            return self.emit(text, element, lanes)
        self.lines.append(text)
        return Value("poison", "void")

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        """An LLVM intrinsic whose operands and result share one type."""
        args = self.alike(*operands)
        _, element, lanes = args[0]
        return self.call(
            f"llvm.{name}.{mangled(element, lanes)}", *args, element=element, lanes=lanes
        )

    # Lanes

    def extract(self, vector: Value, lane: int) -> Value:
        if not vector.lanes:
            return vector
        return self.emit(f"extractelement {vector}, i32 {lane}", vector.element)

    def insert(self, vector: Value, x: Value, lane: int) -> Value:
        return self.emit(f"insertelement {vector}, {x}, i32 {lane}", vector.element, vector.lanes)

    def assemble(self, scalars: list[Value]) -> Value:
        """A vector of scalars."""
        vector = Value("poison", scalars[0].element, len(scalars))
        for lane, x in enumerate(scalars):
            vector = self.insert(vector, x, lane)
        return vector

    def shuffle(self, a: Value, b: Value, picks: list[int]) -> Value:
        return self.emit(f"shufflevector {a}, {b}, {sequence(picks)}", a.element, len(picks))

    def lanes_below(self, count: Value, lanes: int) -> Value:
        """The mask of the first `count` lanes."""
        limit = self.convert("trunc", count, "i32")
        return self.compare("slt", sequence(list(range(lanes))), limit)

    # Memory

    def offset(self, address: Value, index: Operand, stride: Operand = 1) -> Value:
        """`address` moved by `index * stride` bytes."""
        distance = word(index) if stride == 1 else self.mul(index, stride)
        return self.emit(f"getelementptr i8, {address}, {distance}", "ptr")

    def load(self, address: Value, element: str, lanes: int = 0) -> Value:
        return self.emit(f"load {vector_type(element, lanes)}, {address}, align 1", element, lanes)

    def store(self, x: Value, address: Value) -> None:
        self.lines.append(f"store {x}, {address}, align 1")

    def prefetch(self, address: Value) -> None:
        """Ask for a cache line; any address will do."""
        self.call("llvm.prefetch.p0", address, *(constant(n, "i32") for n in (0, 3, 1)))

    def item(self, array: Value, index: Operand, element: str = "i64") -> Value:
        """An element of an array of 8-byte words."""
        return self.load(self.offset(array, index, 8), element)

    def lane_addresses(
        self, address: Value, stride: Operand, lanes: int, count: Value | None
    ) -> list[Value]:
        """Lanes from `count` on repeat the last valid one, so no access needs a branch."""
        if count is None:
            return [self.offset(address, lane, stride) for lane in range(lanes)]
        last = self.sub(count, 1)
        return [self.offset(address, self.least(last, lane), stride) for lane in range(lanes)]

    def _is_masked(self, element: str) -> bool:
        return 0 < self.target.masked_bytes <= element_bytes(element) <= 8

    def load_lanes(
        self,
        address: Value,
        element: str,
        lanes: int,
        count: Value | None,
        stride: Value | None = None,
    ) -> Value:
        """A vector whose elements are adjacent, or `stride` bytes apart; only `count` are read."""
        if stride is None and count is None:
            return self.load(address, element, lanes)
        if stride is None and count is not None and self._is_masked(element):
            name, zeros = (
                f"llvm.masked.load.{mangled(element, lanes)}.p0",
                constant(0, element, lanes),
            )
            args = (address, constant(1, "i32"), self.lanes_below(count, lanes), zeros)
            return self.call(name, *args, element=element, lanes=lanes)
        addresses = self.lane_addresses(address, stride or element_bytes(element), lanes, count)
        return self.assemble([self.load(a, element) for a in addresses])

    def store_lanes(
        self, x: Value, address: Value, count: Value | None, stride: Value | None = None
    ) -> None:
        """The counterpart of `load_lanes`."""
        if stride is None and count is None:
            self.store(x, address)
        elif stride is None and count is not None and self._is_masked(x.element):
            name = f"llvm.masked.store.{mangled(x.element, x.lanes)}.p0"
            self.call(name, x, address, constant(1, "i32"), self.lanes_below(count, x.lanes))
        else:
            step = stride or element_bytes(x.element)
            addresses = self.lane_addresses(address, step, x.lanes, count)
            for lane in reversed(range(x.lanes)):  # so that the valid lane is the last to write
                self.store(self.extract(x, lane), addresses[lane])

    def address_in(self, args: Value, table: Value, at: int) -> Value:
        """The address that three words of `args` describe."""
        base = self.item(table, self.item(args, at), "ptr")
        shift = self.item(table, self.item(args, at + 2))
        return self.offset(base, self.add(self.item(args, at + 1), shift))

    def reserve(self, type_: str) -> Value:
        """Room on the stack."""
        name = self._name("%s")
        self.stack.append(f"{name} = alloca {type_}")
        return Value(name, "ptr")

    def variable(self, initial: Operand) -> Variable:
        x = word(initial)
        variable = Variable(self.reserve(x.type), x.element, x.lanes)
        self.store(x, variable.address)
        return variable

    def get(self, variable: Variable) -> Value:
        return self.load(*variable)

    def set(self, variable: Variable, x: Value) -> None:
        self.store(x, variable.address)

    # Control flow

    def _branch(self, condition: Value, otherwise: str) -> None:
        then = self._name("then")
        self.lines += [f"br {condition}, label %{then}, label %{otherwise}", f"{then}:"]

    @contextlib.contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """A block that runs only if the condition holds."""
        end = self._name("end")
        self._branch(condition, end)
        yield
        self.lines += [f"br label %{end}", f"{end}:"]

    @contextlib.contextmanager
    def forever(self) -> Iterator[str]:
        """A block that repeats until `proceed_if` leaves it; yields the label for that."""
        head, end = self._name("loop"), self._name("end")
        self.lines += [f"br label %{head}", f"{head}:"]
        yield end
        self.lines += [f"br label %{head}", f"{end}:"]

    def proceed_if(self, condition: Value, loop: str) -> None:
        """Leave the loop unless the condition holds."""
        self._branch(condition, loop)

    @contextlib.contextmanager
    def loop(self, begin: Operand, end: Operand, step: Operand = 1) -> Iterator[Value]:
        """for i in range(begin, end, step)."""
        counter = self.variable(begin)
        with self.forever() as loop:
            i = self.get(counter)
            self.proceed_if(self.compare("slt", i, end), loop)
            yield i
            self.set(counter, self.binary("add nsw", i, step))

    def finish(self, result: Value) -> None:
        """Return a value."""
        self.lines += [f"ret {result}", f"{self._name('after')}:"]
