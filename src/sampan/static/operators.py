"""One step of a static program, and where and when it is to run."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sampan.engine.eager.recorder import Live
from sampan.engine.ir.dtypes import DType
from sampan.engine.ops.operation import Operation
from sampan.static.variable import Symbol, SymbolicType

if TYPE_CHECKING:
    from sampan.static.program import Block

FORWARD, BACKWARD, OPTIMIZE = range(3)  # an operator's role, numbered as Paddle's `op_role`

# Where Paddle's name for an operator is not the operation's.
PADDLE_NAMES = {
    "add": "elementwise_add", "subtract": "elementwise_sub", "multiply": "elementwise_mul",
    "divide": "elementwise_div", "floor_divide": "elementwise_floordiv",
    "remainder": "elementwise_mod", "pow": "elementwise_pow", "maximum": "elementwise_max",
    "minimum": "elementwise_min", "sum": "reduce_sum", "mean": "reduce_mean",
    "prod": "reduce_prod", "max": "reduce_max", "min": "reduce_min", "any": "reduce_any",
    "all": "reduce_all", "argmax": "arg_max", "argmin": "arg_min", "full": "fill_constant",
    "full_like": "fill_any_like", "zeros_like": "fill_zeros_like", "arange": "range",
    "uniform": "uniform_random", "gaussian": "gaussian_random", "reshape": "reshape2",
    "flatten": "flatten_contiguous_range", "squeeze": "squeeze2", "unsqueeze": "unsqueeze2",
    "transpose": "transpose2", "expand": "expand_v2", "expand_as": "expand_as_v2",
    "matmul": "matmul_v2", "embedding": "lookup_table_v2", "topk": "top_k_v2",
    "cross_entropy": "softmax_with_cross_entropy", "hardsigmoid": "hard_sigmoid",
    "hardswish": "hard_swish", "isnan": "isnan_v2", "isinf": "isinf_v2",
    "isfinite": "isfinite_v2", "write_back": "assign", "sparse_embedding": "lookup_table_v2",
}  # fmt: skip


def _shown(x: Any) -> str:
    if type(x) is Live:
        return "<new each run>"
    if type(x) is SymbolicType:
        return f"like {x.symbol}"
    return x.label if isinstance(x, DType) else repr(x)


@dataclasses.dataclass(slots=True)
class DistAttr:
    """An operator's stream, its urgency, and the events that it records and waits for."""

    execution_stream: str = "auto"
    stream_priority: int = 0  # lower is more urgent; read when the stream is first made
    scheduling_priority: int = 0  # among operators that are ready, the lowest goes first
    force_record_event: bool = False
    event_to_record: str = "default"
    events_to_wait: Sequence[str] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "events_to_wait":
            if isinstance(value, str):
                raise TypeError(f"events_to_wait must be a list of names, but got {value!r}")
            value = tuple(value)  # so that it cannot change unnoticed
        if getattr(self, name, value) != value:
            Symbol.edits += 1
        object.__setattr__(self, name, value)


class Operator:
    """A call of an operation, or of a Python function on tensors, with symbols as its tensors.

    A function first gets a runner for each of `blocks`, and then the operands.
    """

    role = FORWARD
    tracked = True  # gradients may flow through it
    detached: tuple[int, ...] = ()  # but for the operands at these positions
    replayable = True  # it reads no values in Python
    guarded = False  # made under `fp16_guard`
    has_effects = False  # it runs even if nobody needs its results
    blocks: Sequence[Block] = ()
    outer_reads: Sequence[Symbol] = ()  # by those blocks
    outer_writes: Sequence[Symbol] = ()
    mutates: Sequence[Symbol] = ()  # whose real tensors it changes, in a traced function
    for_test: Sequence[Operator] | None = None  # what takes its place in inference
    derivative: Callable[..., Any] | None = None  # of a function; an operation has its own rules
    line = ""

    def __init__(
        self,
        block: Block,
        type: str,
        function: Operation | Callable[..., Any],
        operands: Sequence[Any],
        outputs: Sequence[Symbol],
        attrs: dict[str, Any],
    ) -> None:
        self.block, self.type, self.function = block, type, function
        self.operands, self.outputs, self.attrs = tuple(operands), tuple(outputs), attrs
        self.dist_attr = DistAttr()

    def reads(self) -> list[Symbol]:
        """The symbols whose values or shapes it needs. A block may leave what it writes alone."""
        own = [x.symbol if type(x) is SymbolicType else x for x in self.operands]
        return [*(x for x in own if type(x) is Symbol), *self.outer_reads, *self.outer_writes]

    def writes(self) -> list[Symbol]:
        """The symbols that it may give new values."""
        return [*self.outputs, *self.outer_writes]

    def live_numbers(self) -> Iterator[Live]:
        """The operands, also of its blocks, that are drawn anew for each run."""
        yield from (x for x in self.operands if type(x) is Live)
        for block in self.blocks:
            for operator in block.ops:
                yield from operator.live_numbers()

    def copy_for(self, block: Block) -> Operator:
        """The same operator, in another block."""
        twin = copy.copy(self)
        twin.block, twin.dist_attr = block, dataclasses.replace(self.dist_attr)
        return twin

    @property
    def idx(self) -> int:
        """Its position in its block."""
        return self.block.ops.index(self)

    @property
    def input_arg_names(self) -> list[str]:
        """The names of the variables that it reads."""
        return [symbol.name for symbol in dict.fromkeys(self.reads())]

    @property
    def output_arg_names(self) -> list[str]:
        """The names of the variables that it writes."""
        return [symbol.name for symbol in self.writes()]

    def all_attrs(self) -> dict[str, Any]:
        """Its attributes by name."""
        return {**self.attrs, "op_role": self.role}

    @property
    def attr_names(self) -> list[str]:
        """The names of its attributes."""
        return list(self.all_attrs())

    def has_attr(self, name: str) -> bool:
        """Whether it has an attribute."""
        return name in self.all_attrs()

    def attr(self, name: str) -> Any:
        """One of its attributes."""
        if not self.has_attr(name):
            raise ValueError(f"the operator {self.type} has no attribute '{name}'")
        return self.all_attrs()[name]

    def name(self) -> str:
        """Its name in the style of Paddle 3, such as "pd_op.add"."""
        known = isinstance(self.function, Operation) and self.type != "assign"
        return f"pd_op.{self.function if known else self.type}"

    def __repr__(self) -> str:
        parts = [_shown(x) for x in self.operands]
        parts += [f"{name}={_shown(value)}" for name, value in self.attrs.items()]
        parts += [f"block {block.idx}" for block in self.blocks]
        results = ", ".join(f"{symbol}: {symbol.type}" for symbol in self.outputs)
        stream = self.dist_attr.execution_stream
        where = "" if stream == "auto" else f" on {stream!r}"
        return f"{results}{' = ' if results else ''}{self.type}({', '.join(parts)}){where}"
