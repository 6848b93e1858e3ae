"""A call of a function of dynamic mode, which one operator repeats with the tensors of a run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sampan.engine.eager.generator import default_generator, supplied_keys
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import TensorType
from sampan.static import builder
from sampan.static.program import Program
from sampan.static.variable import Variable, plain
from sampan.utils import layers_utils

_HOLE = object()  # stands where a tensor was


def _mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    def visit(leaf: Any) -> Any:
        if type(leaf) is slice:
            return slice(*map(function, (leaf.start, leaf.stop, leaf.step)))
        return function(leaf)

    return layers_utils.map_structure(visit, nest)


def taken_apart(nest: Any) -> tuple[Any, list[Tensor]]:
    """A nest with holes for its tensors, and those."""
    tensors: list[Tensor] = []

    def take(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            tensors.append(leaf)
            return _HOLE
        return leaf

    return _mapped(take, nest), tensors


def filled(nest: Any, tensors: Sequence[Tensor]) -> Any:
    """A nest with tensors in its holes."""
    given = iter(tensors)
    return _mapped(lambda leaf: next(given) if leaf is _HOLE else leaf, nest)


class Outcome(NamedTuple):
    """What a call is seen to give and to need, when it is tried out."""

    nest: Any  # with holes
    types: list[TensorType]
    draws: int  # of random keys
    replayable: bool


class Call:
    """A function and its arguments, of which `tensors` are exchanged for others each time."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
        self.function = function
        self.arguments, self.tensors = taken_apart((args, kwargs))

    def tried(self, stand_ins: Sequence[Tensor]) -> Outcome:
        """The outcome on stand-ins, in whichever mode is on. It uses up no random numbers."""
        keys: list[int] = []

        def counted() -> Iterator[int]:
            while True:
                keys.append(0)
                yield 0

        with GradMode(False):
            nest, results = taken_apart(self._made(stand_ins, counted()))
        return Outcome(nest, [plain(x._type) for x in results], len(keys), False)

    def traced(self, types: Sequence[TensorType]) -> Outcome:
        """The outcome on variables of these types, in a program that is thrown away."""
        with scratch_program() as program:
            block = program.global_block()
            outcome = self.tried([block.new_variable(f"x{i}", t) for i, t in enumerate(types)])
        return outcome._replace(replayable=all(operator.replayable for operator in block.ops))

    def append(self, kind: str, outcome: Outcome, **options: Any) -> list[Variable]:
        """Append the operator. Its random keys are operands, so its gradient sees the same."""
        count, types = len(self.tensors), outcome.types

        def run(*operands: Any) -> list[Tensor]:
            results = taken_apart(self._made(operands[:count], iter(operands[count:])))[1]
            found = [x._type for x in results]
            if len(found) != len(types) or not all(map(fits, found, types)):
                raise ValueError(f"{kind}: the program was built for {types}, but got {found}")
            return results

        keys = [default_generator.next_key() for _ in range(outcome.draws)]
        operands = [*self.tensors, *keys]
        return builder.call(kind, run, operands, types, replayable=outcome.replayable, **options)

    def _made(self, tensors: Sequence[Tensor], keys: Iterator[Any]) -> Any:
        args, kwargs = filled(self.arguments, tensors)
        outside, supplied_keys.keys = supplied_keys.keys, keys
        try:
            return self.function(*args, **kwargs)
        finally:
            supplied_keys.keys = outside


def fits(found: TensorType, declared: TensorType) -> bool:
    """Whether a variable of the declared type can hold a tensor of the type found."""
    pairs = zip(found.shape, declared.shape, strict=False)
    alike = found.dtype is declared.dtype and found.ndim == declared.ndim
    return alike and all(wanted in (extent, -1) for extent, wanted in pairs)


def covering(first: TensorType, second: TensorType) -> TensorType:
    """The type for tensors of either of two types, which differ in their extents at most."""
    pairs = zip(first.shape, second.shape, strict=True)
    return first.with_shape(tuple(n if n == m else -1 for n, m in pairs))


@contextlib.contextmanager
def scratch_program() -> Iterator[Program]:
    """A block in static mode whose operators nobody keeps."""
    program = Program()
    with builder.program_guard(program, Program()), builder.static_mode():
        yield program
