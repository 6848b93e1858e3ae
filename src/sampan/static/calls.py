"""A call of a function of dynamic mode, which one operator repeats with the tensors of a run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.generator import default_generator, supplied_keys
from sampan.engine.eager.recorder import Live, this_thread
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import TensorType
from sampan.static import builder, nests
from sampan.static.program import Program
from sampan.static.variable import SymbolicType, Variable, plain
from sampan.utils import layers_utils

_HOLE = object()  # stands where a tensor was


def _mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """`nests.mapped`, but with a dict's values in the order of its sorted keys."""
    return layers_utils.map_structure(lambda leaf: nests.mapped(function, leaf), nest)


def taken_apart(nest: Any, kinds: Any = Tensor) -> tuple[Any, list[Any]]:
    """A nest with holes for its tensors, or its leaves of other `kinds`, and those."""
    taken: list[Any] = []

    def take(leaf: Any) -> Any:
        if isinstance(leaf, kinds):
            taken.append(leaf)
            return _HOLE
        return leaf

    return _mapped(take, nest), taken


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
    """A function and its arguments, of which `operands` are exchanged for others each time."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
        self.function, self.autocast = function, this_thread.trace.autocast
        self.arguments, self.operands = taken_apart((args, kwargs), Tensor | SymbolicType | Live)

    def counted(self, stand_ins: Sequence[Any]) -> tuple[Any, int]:
        """The result on stand-ins, and how many random keys it needs. It uses up none."""
        keys: list[int] = []

        def zeros() -> Iterator[int]:
            while True:
                keys.append(0)
                yield 0

        return self._made(stand_ins, zeros()), len(keys)

    def tried(self, stand_ins: Sequence[Tensor]) -> Outcome:
        """The outcome on stand-ins, in whichever mode is on."""
        with GradMode(False):
            result, draws = self.counted(stand_ins)
        nest, results = taken_apart(result)
        return Outcome(nest, [plain(x._type) for x in results], draws, False)

    def traced(self, types: Sequence[TensorType]) -> Outcome:
        """The outcome on variables of these types, in a program that is thrown away."""
        with scratch_program() as program:
            block = program.global_block()
            outcome = self.tried([block.new_variable(f"x{i}", t) for i, t in enumerate(types)])
        return outcome._replace(replayable=all(operator.replayable for operator in block.ops))

    def append(self, kind: str, outcome: Outcome, **options: Any) -> list[Variable]:
        """Append the operator. Its random keys are operands, so its gradient sees the same."""
        self.kind, self.types = kind, outcome.types
        operands = [*self.operands, *(default_generator.next_key() for _ in range(outcome.draws))]
        return builder.call(
            kind, self, operands, self.types, replayable=outcome.replayable, **options
        )

    def __call__(self, *operands: Any) -> list[Tensor]:
        count = len(self.operands)
        results = taken_apart(self._made(operands[:count], iter(operands[count:])))[1]
        self._check([x._type for x in results])
        return results

    def _check(self, found: list[TensorType]) -> None:
        if len(found) != len(self.types) or not all(map(fits, found, self.types)):
            raise ValueError(
                f"{self.kind}: the program was built for {self.types}, but got {found}"
            )

    def _applied(self, operands: Sequence[Any]) -> Any:
        args, kwargs = filled(self.arguments, operands)
        return self.function(*args, **kwargs)

    def _made(self, operands: Sequence[Any], keys: Iterator[Any]) -> Any:
        outside, supplied_keys.keys = supplied_keys.keys, keys
        try:
            with Precision(self.autocast):
                return self._applied(operands)
        finally:
            supplied_keys.keys = outside


def fits(found: TensorType, declared: TensorType) -> bool:
    """Whether a variable of the declared type can hold a tensor of the type found."""
    pairs = zip(found.shape, declared.shape, strict=False)
    alike = found.dtype is declared.dtype and found.ndim == declared.ndim
    return alike and all(wanted in (extent, -1) for extent, wanted in pairs)


def covering(first: TensorType, second: TensorType) -> TensorType:
    """`first`, with the extents unknown in which `second` differs."""
    other = second.shape if second.ndim == first.ndim else (-1,) * first.ndim
    pairs = zip(first.shape, other, strict=True)
    return first.with_shape(tuple(n if n == m else -1 for n, m in pairs))


@contextlib.contextmanager
def scratch_program() -> Iterator[Program]:
    """A block in static mode whose operators nobody keeps."""
    program = Program()
    with builder.program_guard(program, Program()), builder.static_mode():
        yield program
