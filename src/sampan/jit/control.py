"""What rewritten code calls: Python's own control flow, or `cond` and `while_loop` for tensors."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any, NoReturn

from sampan.engine.eager.recorder import this_thread, user_line
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops import elementwise
from sampan.framework.framework import dtype_or_default
from sampan.jit.extent import Extent, number_as_tensor
from sampan.jit.surroundings import attributes_of, reachable_from
from sampan.static import nests
from sampan.static.nn import cond, while_loop
from sampan.static.tensor_array import TensorArray
from sampan.tensor.creation import full
from sampan.tensor.postponing import NotYetKnown, tracer

Block = Callable[[], Any]

_UNSET = object()
_MOST_UNROLLED = 1000  # turns of a `for` that a tensor may break off; its items may never end
_DEPTH = 3  # of the containers and attributes in which a branch's side effects are looked for


def _is_traced(value: Any) -> bool:
    return isinstance(value, Tensor) and this_thread.trace.builder is not None


class _Refusal(RuntimeError):
    """Code under a tensor's condition does what no program can."""


def _refusal(line: str, reason: str) -> RuntimeError:
    return _Refusal(
        f"to_static: the condition at {line} is a tensor, and cannot become part of a program "
        f"because {reason}; change that, or use full_graph=False"
    )


def _truth(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return bool(value)
    return value if value.dtype is dtypes.bool_ else value != 0


def _as_tensor(value: Any) -> Any:
    """A number as a tensor, which a program can choose or change; anything else as it is."""
    return number_as_tensor(value) if isinstance(value, Extent | int | float) else value


class _Locals:
    """The variables that some blocks share with the function around them."""

    def __init__(self, *blocks: Any) -> None:
        self.cells = {
            name: cell
            for block in blocks
            for name, cell in zip(block.__code__.co_freevars, block.__closure__ or (), strict=True)
        }

    def read(self) -> dict[str, Any]:
        values = dict.fromkeys(self.cells, _UNSET)
        for name, cell in self.cells.items():
            with contextlib.suppress(ValueError):
                values[name] = cell.cell_contents
        return values

    def write(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            self.cells[name].cell_contents = value
            if value is _UNSET:
                del self.cells[name].cell_contents


def _contents(objects: Iterable[Any], depth: int = _DEPTH) -> Iterator[Any]:
    for value in objects if depth else ():
        if isinstance(value, list | tuple | set | dict):
            held = list(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, Tensor | Extent | type | ModuleType):
            continue
        else:
            held = list(attributes_of(value).values())
        yield from held
        yield from _contents(held, depth - 1)


def _run_purely(block: Block, line: str) -> Any:
    """Run a block once for all its future runs, which Python objects must not be able to tell."""
    objects = reachable_from(block)
    before = list(_contents(objects))
    result = block()
    after = list(_contents(objects))
    if list(map(id, before)) != list(map(id, after)):
        raise _refusal(line, "the code under it changes a list, a dict or an attribute")
    return result


def _with_arrays(build: Block, *blocks: Block) -> Any:
    """The result of `build`, once the lists of tensors that the blocks change are tensor arrays.

    That takes a list that one local variable alone holds: no other name would see the array.
    """
    variables = _Locals(*blocks)
    lists = {}
    for name, cell in variables.cells.items():
        with contextlib.suppress(ValueError):  # the cell's reference, and the argument's
            if type(cell.cell_contents) is list and sys.getrefcount(cell.cell_contents) == 2:
                lists[name] = list(cell.cell_contents)
    while True:
        before = variables.read()
        try:
            return build()
        except _Refusal:
            changed = [n for n in lists if list(map(id, before[n])) != list(map(id, lists[n]))]
            seen = {name: [*lists[name], *before[name]] for name in changed}
            if not changed or not all(isinstance(x, Tensor) for xs in seen.values() for x in xs):
                raise
            variables.write(before | {n: TensorArray(seen[n][0].dtype, lists.pop(n)) for n in seen})


class _Retyped(Exception):
    """A number has turned out to meet a tensor of another type, so the blocks must be rebuilt."""


class _Crossing:
    """Values that leave a block of the program. All but tensors must be the same every time."""

    def __init__(self, line: str) -> None:
        self.line = line
        self.first: dict[str, Any] | None = None
        self.numbers: dict[tuple[str, int], Any] = {}  # the tensor that each is to resemble

    def settled(self, build: Block) -> Any:
        """The result of `build`, once the numbers that cross have the right types."""
        while True:
            self.first = None
            with contextlib.suppress(_Retyped):
                return build()

    def tensors(self, values: dict[str, Any]) -> list[Tensor]:
        values = {name: self._without_numbers(name, value) for name, value in values.items()}
        self.first = values if self.first is None else self.first
        for name, value in values.items():
            if self._fixed_part(value) != self._fixed_part(self.first[name]):
                raise _refusal(self.line, f"{name} differs between paths in more than its tensors")
            pairs = zip(nests.leaves_of(value), nests.leaves_of(self.first[name]), strict=True)
            for position, (x, y) in enumerate(pairs):
                if isinstance(x, Tensor) and (x.dtype, x.ndim) != (y.dtype, y.ndim):
                    self._retype((name, position), x, y)
        return nests.tensors_of(values)

    def _without_numbers(self, name: str, value: Any) -> Any:
        positions = itertools.count()

        def convert(x: Any) -> Any:
            place = (name, next(positions))
            if not isinstance(x, int | float):
                return x
            like = self.numbers.setdefault(place, None)
            if like is None:
                return number_as_tensor(x)
            return full([1] * like.ndim, x, like.dtype)

        return nests.mapped(convert, value)

    def _retype(self, place: tuple[str, int], *pair: Tensor) -> NoReturn:
        if place not in self.numbers or self.numbers[place] is not None:
            types = " and ".join(repr(x._type) for x in pair)
            raise _refusal(self.line, f"{place[0]} has the types {types} on different paths")
        # A number's own type is the usual one of its kind, which yields to any other of that kind.
        usual = (dtypes.int64, dtype_or_default())
        self.numbers[place] = max(
            pair, key=lambda x: (dtypes.category(x.dtype), x.dtype not in usual, x.ndim)
        )
        raise _Retyped

    def values(self, tensors: Any) -> dict[str, Any]:
        return nests.with_tensors(self.first, nests.tensors_of(tensors))

    @staticmethod
    def _fixed_part(value: Any) -> Any:
        leaves: list[Any] = []
        shape = nests.outline(value, leaves)
        return shape, [
            0 if isinstance(x, Tensor) else x if type(x) is str else id(x) for x in leaves
        ]


def _cond(test: Tensor, blocks: Sequence[Block], names: Sequence[str], returns: bool) -> Any:
    try:
        return _with_arrays(functools.partial(_traced_cond, test, blocks, names, returns), *blocks)
    except Exception as error:
        vars(error).setdefault("condition_line", user_line())  # which an export may then assume
        raise


def _traced_cond(test: Tensor, blocks: Sequence[Block], names: Sequence[str], returns: bool) -> Any:
    line, variables = user_line(), _Locals(*blocks)
    before, crossing = variables.read(), _Crossing(line)

    def run(block: Block) -> list[Tensor] | None:
        variables.write(before)
        result, values = _run_purely(block, line), variables.read()
        leaving = {name: values[name] for name in names}
        return crossing.tensors(leaving | {"the result": result} if returns else leaving) or None

    then, otherwise = blocks
    chosen = crossing.settled(lambda: cond(_truth(test), lambda: run(then), lambda: run(otherwise)))
    merged = crossing.values(chosen)
    result = merged.pop("the result", None)
    variables.write(before | merged)
    return result


def _decided(test: Any) -> Any:
    """A condition, or its answer if the trace may assume one."""
    if not isinstance(test, Tensor) or not (traced := tracer()):
        return test
    answer = traced.shapes.decide(flag := _truth(test), user_line())
    return flag if answer is None else answer


def choose(test: Any, then: Block, otherwise: Block, names: Sequence[str] = ()) -> Any:
    """`then() if test else otherwise()`, which may also assign the variables in `names`."""
    if _is_traced(test := _decided(test)):
        return _cond(test, (then, otherwise), names, returns=True)
    return then() if test else otherwise()


def branch(
    test: Any, then: Block, otherwise: Block, live: Sequence[str], always: Sequence[str]
) -> None:
    """An `if` that assigns the `live` variables, and on both paths those in `always`."""
    if not _is_traced(test := _decided(test)):
        return then() if test else otherwise()
    unset = [name for name, x in _Locals(then, otherwise).read().items() if x is _UNSET]
    names = [name for name in live if name in always or name not in unset]
    return _cond(test, (then, otherwise), names, returns=False)


def loop(test: Block, body: Block, live: Sequence[str]) -> None:
    """A `while` that assigns the `live` variables. It is Python's until its test is a tensor."""
    while not _is_traced(going := test()):
        if not going:
            return
        body()
    _with_arrays(functools.partial(_traced_loop, going, test, body, live), body)


def _traced_loop(going: Tensor, test: Block, body: Block, live: Sequence[str]) -> None:
    line, variables = user_line(), _Locals(body)
    before, crossing = variables.read(), _Crossing(line)
    names = [name for name in live if before[name] is not _UNSET]

    def step(_: Tensor, *tensors: Tensor) -> list[Tensor]:
        variables.write(before | crossing.values(tensors))
        _run_purely(body, line)
        values = variables.read()
        carried = crossing.tensors({name: values[name] for name in names})
        return [_as_tensor(_truth(_run_purely(test, line))), *carried]

    def build() -> Any:
        # The test's result is carried along, so that it is evaluated as often as in Python.
        start = crossing.tensors({name: before[name] for name in names})
        return while_loop(lambda going, *_: going, step, [_truth(going), *start])

    _, *tensors = crossing.settled(build)
    variables.write(before | crossing.values(tensors))


turns = enumerate


def has_stopped(stopped: Any, turn: int) -> bool:
    """Whether a `for` has surely met its `break`."""
    if _is_traced(stopped) and turn >= _MOST_UNROLLED:
        raise _refusal(user_line(), f"it may break off a `for` of over {_MOST_UNROLLED} items")
    return stopped is True


def bounds(*arguments: Any) -> tuple[Any, tuple[Any, Any]]:
    """The start of `range(*arguments)`, and its stop and step."""
    if not any(map(_is_traced, arguments)):
        with contextlib.suppress(NotYetKnown):
            numbers = range(*arguments)
            return numbers.start, (numbers.stop, numbers.step)
    given = [number_as_tensor(x) if type(x) is Extent else x for x in arguments]
    given = [x.reshape([]) if isinstance(x, Tensor) else x for x in given]
    start, stop, step, *_ = (0, *given, 1) if len(given) == 1 else (*given, 1)
    return start, (stop, step)


def measure(function: Any, *arguments: Any) -> Any:
    """A function of numbers, whose result stays symbolic if no one number can stand for it."""
    try:
        return function(*arguments)
    except NotYetKnown:
        x = arguments[0]
        if function is len and isinstance(x, Tensor):
            return x.shape[0]
        if function is len and type(x) is TensorArray:
            return x.length().reshape([])
        if function in (int, float, math.sqrt) and type(x) is Extent:
            return Extent(x.shapes, function, x)
        numbers = x if len(arguments) == 1 and isinstance(x, list | tuple) else arguments
        if function in (min, max) and all(isinstance(n, Tensor | int | float) for n in numbers):
            # A tensor, since all sample sizes might reach the bound and make it look fixed.
            extreme = elementwise.minimum if function is min else elementwise.maximum
            return functools.reduce(extreme, map(_as_tensor, numbers))
        raise


def insist(test: Any, wanted: bool, source: str) -> Any:
    """The test of an `assert`, or of an `if` that raises unless it is as `wanted`.

    A tensor is taken to be so, and each run checks that.
    """
    if not isinstance(test, Tensor) or not (traced := tracer()):
        return test
    holds = _truth(test) if wanted else negate(test)
    traced.shapes.assume(holds, source if wanted else f"not ({source})")
    return wanted


def within(count: Any, stop: Any, step: Any) -> Any:
    """Whether a `range` goes on."""
    return (stop - count) * step > 0


def both(first: Any, second: Block) -> Any:
    """`first and second()`."""
    if _is_traced(first) and first.dtype is dtypes.bool_:
        return choose(first, lambda: _like(first, second()), lambda: first)
    return choose(first, second, lambda: first)


def either(first: Any, second: Block) -> Any:
    """`first or second()`."""
    if _is_traced(first) and first.dtype is dtypes.bool_:
        return choose(first, lambda: first, lambda: _like(first, second()))
    return choose(first, lambda: first, second)


def _like(flag: Tensor, value: Any) -> Tensor:
    return _as_tensor(_truth(value)).reshape([1] * flag.ndim)


def negate(value: Any) -> Any:
    """`not value`."""
    return elementwise.bitwise_not(_truth(value)) if _is_traced(value) else not value
