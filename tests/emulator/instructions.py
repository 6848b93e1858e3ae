"""PTX instructions as functions of a frame. Registers hold unsigned bits, or predicates."""

import re

import numpy as np

from emulator import arithmetic
from emulator.arithmetic import TYPES, unsigned
from emulator.machine import Fault

_OPERAND = re.compile(r"\{.*?\}|\[.*?\]|\(.*?\)|[^,\s]+", re.S)
_SPACES = ("param", "shared", "local", "global", "const")
_WARP = 32


def _items(text):
    return text.strip("{}()").replace(",", " ").split()


def _immediate(function, text, dtype):
    if text[:2] in ("0f", "0d", "0x"):
        number = int(text[2:].rstrip("U"), 16)
    else:
        number = function.module.symbols[text] if text in function.module.symbols else int(text)
    if dtype == np.bool_:
        return np.array([bool(number)])
    return np.array([number % (1 << 8 * dtype.itemsize)], unsigned(dtype)).view(dtype)


def _is_register(function, text):
    return text[0] == "%" or text in function.widths


def reader(function, text, dtype):
    """A function from registers to an operand's values. A wider register gives its low bits."""
    if not _is_register(function, text):
        constant = _immediate(function, text, dtype)
        return lambda registers: constant
    width = function.width(text)
    unset = np.zeros(1, bool if width == 1 else f"u{width // 8}")  # LLVM's `undef`
    if width in (1, 8 * dtype.itemsize):
        return lambda registers: registers.get(text, unset).view(dtype)
    return lambda registers: registers.get(text, unset).astype(unsigned(dtype)).view(dtype)


def writer(function, name):
    """A function that gives a register its value, extended to the register's width."""
    if name == "_":
        return lambda frame, value: None
    is_returned = name[0] == "func_retval0"
    width = None if isinstance(name, tuple) else function.width(name)
    stored = np.dtype(bool if width == 1 else f"u{(width or 8) // 8}")
    lasting = is_returned or name in function.lasting or name in function.widths

    def write(frame, value):
        if width is None:
            value = value.view(unsigned(value.dtype))
        elif value.itemsize == stored.itemsize:
            value = value.view(stored)
        else:
            value = (
                value if value.dtype.kind == "i" else value.view(unsigned(value.dtype))
            ).astype(stored)
        if lasting and (is_returned or not frame.alone) and name in frame.registers:
            value = np.where(frame.mask, value, frame.registers[name])
        frame.registers[name] = value

    return write


def _place(text):
    base, _, offset = text.strip("[]").partition("+")
    return base, int(offset or 0)


def _address(function, text):
    base, offset = _place(text)
    read, offset = reader(function, base, TYPES["u64"]), np.uint64(offset % (1 << 64))
    return lambda frame: read(frame.registers) + offset


def _running(frame, values):
    return np.broadcast_to(values, frame.threads.count)[frame.active]


def _spread(frame, values):
    """The running threads' values, at their places among all."""
    if len(values) in (1, frame.threads.count):
        return values
    whole = np.zeros(frame.threads.count, values.dtype)
    whole[frame.active] = values
    return whole


def _elements(frame, space, addresses, dtype, count, access):
    """Memory as an array of a type, and the running threads' positions in it."""
    if len(addresses) > 1 or access == "write":
        addresses = _running(frame, addresses)
    memory, at = frame.threads.locate(
        space, addresses, count * dtype.itemsize, frame.active, access
    )
    whole = len(memory) - len(memory) % dtype.itemsize
    return memory[:whole].view(dtype), (at >> np.uint64(dtype.itemsize.bit_length() - 1)).view(
        np.int64
    )


def _load(function, space, dtype, targets, source):
    writers = [writer(function, name) for name in _items(targets)]
    if space == "param":
        name, offset = _place(source)

        def load_parameter(frame):
            registers = frame.registers
            for i, write in enumerate(writers):
                at = offset + i * dtype.itemsize
                if name in registers:  # a kernel's, as bytes
                    write(frame, registers[name][at : at + dtype.itemsize].view(dtype))
                else:
                    write(frame, registers[name, at].astype(unsigned(dtype)).view(dtype))

        return load_parameter
    address = _address(function, source)

    def load(frame):
        memory, at = _elements(frame, space, address(frame), dtype, len(writers), "read")
        for i, write in enumerate(writers):
            write(frame, _spread(frame, memory[at + i if i else at]))

    return load


def _store(function, space, dtype, target, sources):
    readers = [reader(function, text, dtype) for text in _items(sources)]
    if space == "param":
        name, offset = _place(target)
        writers = [
            writer(function, (name, offset + i * dtype.itemsize)) for i in range(len(readers))
        ]
        pairs = list(zip(writers, readers, strict=True))
        return lambda frame: [write(frame, read(frame.registers)) for write, read in pairs]
    address = _address(function, target)

    def store(frame):
        memory, at = _elements(frame, space, address(frame), dtype, len(readers), "write")
        for i, read in enumerate(readers):  # of several threads with one address, the first wins
            memory[at[::-1] + i] = _running(frame, read(frame.registers))[::-1]

    return store


def _atomic(function, space, dtype, modifiers, result, target, *sources):
    (combine,) = (arithmetic.ATOMIC[name] for name in modifiers if name in arithmetic.ATOMIC)
    address, write = _address(function, target), writer(function, result)
    readers = [reader(function, text, dtype) for text in sources]

    def update(frame):
        memory, at = _elements(frame, space, address(frame), dtype, 1, "write")
        operands = [_running(frame, read(frame.registers)) for read in readers]
        before, left = np.empty(len(at), dtype), np.arange(len(at))[::-1]
        while len(left):  # in rounds, each with one thread for each address
            _, first = np.unique(at[left], return_index=True)
            now, left = left[first], np.delete(left, first)
            before[now] = memory[at[now]]
            memory[at[now]] = combine(before[now], *(x[now] for x in operands))
        write(frame, _spread(frame, before))

    return update


def _require_all(frame, size, what):
    groups = frame.mask.reshape(-1, size)
    if (groups.any(1) != groups.all(1)).any():
        raise Fault(f"{what} that only some of {size} threads have reached")


def _barrier(frame):
    _require_all(frame, frame.threads.size, "a barrier")
    frame.threads.touched = {"read": [], "write": []}


def _shuffle(function, modifiers, target, source, distance, clamp, members):
    assert "bfly" in modifiers and (clamp, members) == ("31", "-1"), "not emulated"
    write = writer(function, target)
    read, step = (reader(function, text, TYPES["u32"]) for text in (source, distance))

    def shuffle(frame):
        _require_all(frame, _WARP, "a shuffle")
        others = frame.threads.number ^ (step(frame.registers) % _WARP)
        write(frame, np.broadcast_to(read(frame.registers), frame.threads.count)[others])

    return shuffle


def _call(*operands):
    *result, name, arguments = operands

    def call(frame):
        for offset, value in frame.call(name, _items(arguments)).items():
            frame.registers[_items(result[0])[0], offset] = value

    return call


def _repack(function, dtype, target, source):
    """A move between a register and its parts."""
    parts = _items(target if target[0] == "{" else source)
    part = np.dtype(f"u{dtype.itemsize // len(parts)}")
    shifts = [dtype.type(8 * part.itemsize * i) for i in range(len(parts))]
    if target[0] == "{":
        read, writers = reader(function, source, dtype), [writer(function, x) for x in parts]
        pairs = list(zip(writers, shifts, strict=True))
        return lambda frame: [w(frame, (read(frame.registers) >> n).astype(part)) for w, n in pairs]
    write = writer(function, target)
    pieces = list(zip([reader(function, x, part) for x in parts], shifts, strict=True))
    return lambda frame: write(frame, sum(r(frame.registers).astype(dtype) << n for r, n in pieces))


def _unguarded(function, opcode, rest):
    name, *modifiers = opcode.split(".")
    operands, types = _OPERAND.findall(rest), [TYPES[x] for x in modifiers if x in TYPES]
    space = next((x.partition("::")[0] for x in modifiers if x.startswith(_SPACES)), None)
    if name in ("bar", "barrier"):
        return _barrier
    if name == "call":
        return _call(*operands)
    if name == "shfl":
        return _shuffle(function, modifiers, *operands)
    if name in ("ld", "st"):
        return (_load if name == "ld" else _store)(function, space, types[0], *operands)
    if name == "atom":
        return _atomic(function, space, types[0], modifiers, *operands)
    if name == "mov" and "{" in rest:
        return _repack(function, types[0], *operands)
    compute, taken = arithmetic.operation(name, modifiers, types)
    writers = [writer(function, target) for target in operands[0].split("|")]
    readers = [reader(function, *pair) for pair in zip(operands[1:], taken, strict=False)]
    if len(writers) > 1:
        return lambda frame: [
            write(frame, np.ascontiguousarray(x))
            for write, x in zip(
                writers, compute(*[read(frame.registers) for read in readers]).T, strict=True
            )
        ]
    (write,) = writers
    return lambda frame: write(frame, compute(*[read(frame.registers) for read in readers]))


def translate(function, guard, opcode, rest):
    step = _unguarded(function, opcode, rest)
    if not guard:
        return step

    def guarded(frame):
        outside = frame.mask, frame.alone
        frame.enter(frame.mask & frame.holds(guard), False)
        if frame.mask.any():
            step(frame)
        frame.enter(*outside)

    return guarded
