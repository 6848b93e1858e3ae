"""An interpreter of PTX. Each register is an array with an element for each of many threads.

Threads that part at a branch go on under masks, and meet again at barriers. It refuses accesses
that are misaligned or outside an allocation, barriers and shuffles that not everyone reaches, and
shared memory that changes hands without a barrier. The blocks of a grid run in several batches,
from the last, so that a kernel cannot count on their order.
"""

import re

import numpy as np

from emulator import instructions
from emulator.machine import Fault

MAX_BATCH = 128  # blocks

# Where the other spaces lie among generic addresses.
WINDOWS = {"shared": 1 << 60, "local": 2 << 60, "module": 3 << 60}

_FUNCTION = re.compile(
    r"\.(?:entry|func)\s+(?:\(([^)]*)\)\s*)?([\w$]+)\s*\(([^)]*)\)([^{;]*)\{(.*?)\n\}", re.S
)
_VARIABLE = re.compile(
    r"\.(shared|local|global|const) \.align \d+ \.b8\s+([\w$]+)\[(\d+)\](?: = \{(.*?)\})?;"
)
_PARAMETER = re.compile(r"\.param (?:\.align \d+ )?\.[a-z](\d+) ([\w$]+)(?:\[(\d+)\])?")
_STATEMENT = re.compile(r"([\w$]+):|(?:@(!?%\w+)\s+)?([a-z.][\w.:]*)([^;]*);")
_MEETINGS = ("bar", "barrier", "shfl")


class Module:
    def __init__(self, text):
        text = re.sub(r"//.*", "", text)
        self.target = int(re.search(r"\.target sm_(\d+)", text)[1])
        self.symbols, self.sizes, data = {}, dict.fromkeys(WINDOWS, 0), bytearray()
        for space, name, size, values in _VARIABLE.findall(text):
            space = space if space in WINDOWS else "module"
            self.symbols[name] = WINDOWS[space] * (space == "module") + self.sizes[space]
            self.sizes[space] += -(-int(size) // 16) * 16
            if space == "module":
                data += bytes(map(int, values.split(",")))
                data = data.ljust(self.sizes[space], b"\0")
        self.data = np.frombuffer(data, np.uint8)
        self.functions = {parts[1]: Function(self, *parts) for parts in _FUNCTION.findall(text)}


class Function:
    """Basic blocks, each of which is translated when it is first reached."""

    def __init__(self, module, result, name, parameters, directives, body):
        self.module = module
        self.parameter_sizes = {
            name: int(bits) // 8 * int(count or 1)
            for bits, name, count in _PARAMETER.findall(parameters)
        }
        limit = re.search(r"\.maxntid (\d+)", directives)
        self.max_threads = int(limit[1]) if limit else 1024
        self.widths, self.labels, self.blocks = {}, {}, [[]]
        for label, guard, opcode, rest in _STATEMENT.findall(body):
            head = opcode.partition(".")[0]
            if (label or head in _MEETINGS) and self.blocks[-1]:
                self.blocks.append([])
            if label:
                self.labels[label] = len(self.blocks) - 1
            elif opcode == ".reg":
                kind, *names = rest.replace(",", " ").split()
                bits = 1 if kind == ".pred" else int(kind[2:])
                self.widths.update({name.partition("<")[0]: bits for name in names})
            elif head:
                self.blocks[-1].append((guard, opcode, rest.strip()))
                if head in ("bra", "ret"):
                    self.blocks.append([])
        self.meetings = {
            i for i, x in enumerate(self.blocks) if x and x[0][1].partition(".")[0] in _MEETINGS
        }
        self.lasting = self._lasting()
        self._translated = {}

    def _lasting(self):
        """The registers that carry a value into a block. Only they need writing under a mask."""
        found = set()
        for block in self.blocks:
            seen = set()
            for guard, opcode, rest in block:
                names = re.findall(r"%\w+", rest)
                written = re.findall(r"%\w+", re.match(r"\{.*?\}|[^,]*", rest)[0])
                count = 0 if guard or opcode.startswith(("st.", "red.")) else len(written)
                found.update({*names[count:], guard.lstrip("!")} - seen)
                seen.update(names[:count])
        return found

    def width(self, register):
        return self.widths.get(register) or self.widths.get(register.rstrip("0123456789"), 32)

    def translated(self, number):
        """A block's steps; and where it goes if its guard holds, with None for out."""
        if number not in self._translated:
            block, guard, target = self.blocks[number], "", number + 1
            if block and block[-1][1].startswith(("bra", "ret")):
                *block, (guard, _, label) = block
                target = self.labels[label] if label else None
            steps = [instructions.translate(self, *statement) for statement in block]
            self._translated[number] = steps, guard, target
        return self._translated[number]


class Threads:
    """Some blocks of a grid."""

    def __init__(self, module, blocks, size, gpu):
        self.size, self.count, self.gpu, self.module = size, len(blocks) * size, gpu, module
        self.number = np.arange(self.count, dtype=np.uint64)
        self.special = {
            "%tid.x": (self.number % size).astype(np.uint32),
            "%ctaid.x": np.repeat(np.array(blocks, np.uint32), size),
        }
        self.owners = {"shared": self.number // size, "local": self.number}
        self.spaces = {}
        self.touched = {"read": [], "write": []}  # in shared memory, since the last barrier

    def locate(self, space, addresses, nbytes, active, access):
        """The bytes that some threads' addresses point into, and where."""
        low, high = int(addresses.min()), int(addresses.max()) + nbytes
        if (addresses & np.uint64(nbytes - 1)).any():
            raise Fault(f"a misaligned access of {nbytes} bytes")
        if space not in WINDOWS and low >= WINDOWS["shared"]:
            space = next(name for name, start in WINDOWS.items() if start >> 60 == low >> 60)
            addresses, high = addresses - np.uint64(WINDOWS[space]), high - WINDOWS[space]
        if space not in WINDOWS:
            each = () if self.gpu.memory.find(low, high) else np.unique(addresses).tolist()
            for address in each:  # LLVM may choose between two arrays by choosing an address
                if not self.gpu.memory.find(address, address + nbytes):
                    raise Fault(f"an access outside any allocation, at {address:#x}")
            return self.gpu.heap, addresses - np.uint64(self.gpu.first_address)
        size = self.module.sizes[space]
        if high > size:
            raise Fault(f"an access beyond the {size} bytes of {space} memory")
        if space == "module":
            return self.module.data, addresses
        if space not in self.spaces:
            self.spaces[space] = np.full(size * (int(self.owners[space][-1]) + 1), 0xFF, np.uint8)
        addresses = addresses + self.owners[space][active] * np.uint64(size)
        if space == "shared":
            self._note(access, addresses, self.number[active])
        return self.spaces[space], addresses

    def _note(self, access, addresses, threads):
        for earlier, theirs in self.touched["read" if access == "write" else "write"]:
            _, own, other = np.intersect1d(addresses, earlier, return_indices=True)
            if (threads[own] != theirs[other]).any():
                raise Fault("two threads use shared memory with no barrier between")
        self.touched[access].append((addresses, threads))


class Frame:
    """One call of a function, by the threads in a mask."""

    def __init__(self, function, threads, parameters):
        self.function, self.threads = function, threads
        self.registers = {**threads.special, **parameters}
        self.mask = None  # who is running
        self.active = slice(None)  # the same, as an index
        self.alone = True  # nobody else is left, so registers need no mask

    def enter(self, mask, alone):
        if mask is not self.mask:
            self.active = slice(None) if mask.all() else np.flatnonzero(mask)
        self.mask, self.alone = mask, alone

    def holds(self, guard):
        value = self.registers[guard.lstrip("!")]
        return ~value if guard[0] == "!" else value

    def run(self, mask):
        function, waiting = self.function, {0: mask}
        while waiting:
            number = min(waiting, key=lambda x: (x in function.meetings, x))
            mask = waiting.pop(number)
            self.enter(mask, not waiting)
            steps, guard, target = function.translated(number)
            for step in steps:
                step(self)
            ways = [(target, mask)]
            if guard:
                taken = self.holds(guard)
                if len(taken) > 1:
                    ways = [
                        (to, x)
                        for to, x in ((target, mask & taken), (number + 1, mask & ~taken))
                        if x.any()
                    ]
                    ways = ways if len(ways) > 1 else [(ways[0][0], mask)]
                elif not taken[0]:
                    ways = [(number + 1, mask)]
            for to, who in ways:
                if to is not None:
                    waiting[to] = waiting[to] | who if to in waiting else who

    def call(self, name, arguments):
        """The result of another function."""
        function = self.function.module.functions[name]
        frame = Frame(function, self.threads, {})
        for own, given in zip(function.parameter_sizes, arguments, strict=True):
            frame.registers |= {
                (own, key[1]): x for key, x in self.registers.items() if key[0] == given
            }
        frame.run(self.mask)
        return {key[1]: x for key, x in frame.registers.items() if key[0] == "func_retval0"}


def launch(function, blocks, size, parameters, gpu):
    batch = min(-(-blocks // 2), MAX_BATCH)
    with np.errstate(all="ignore"):
        for start in reversed(range(0, blocks, batch)):
            threads = Threads(function.module, range(start, min(start + batch, blocks)), size, gpu)
            Frame(function, threads, parameters).run(np.ones(threads.count, bool))
