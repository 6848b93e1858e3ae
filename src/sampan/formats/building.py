"""From a model to the operators of a `Program`.

Each operator calls its rule in dynamic mode when the program runs. Its results have the types that
the file declares, so nothing is traced at load.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sampan.engine.eager.generator import default_generator, supplied_keys
from sampan.engine.eager.ordering import uncaptured
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor, host_array, upload
from sampan.engine.ir.types import TensorType
from sampan.engine.ops.convolution import weight_order
from sampan.engine.ops.elementwise import assign
from sampan.formats.model import Body, Model, Op, Value, values_in, with_values
from sampan.formats.operators import MEANINGS
from sampan.formats.operators.networks import CONVOLUTIONS, TRANSPOSED_CONVOLUTIONS
from sampan.formats.passes import NUMERIC
from sampan.static import builder, derivatives
from sampan.static.calls import scratch_program
from sampan.static.parameters import ParameterVariable
from sampan.static.program import Block, Program
from sampan.static.variable import Symbol, Variable, plain, symbol_of
from sampan.utils.layers_utils import flatten

_MEASURED_ELEMENTS = 64  # of a result that is worked out on the host, if shapes alone decide it
_FILTERING = frozenset(f"{CONVOLUTIONS} {TRANSPOSED_CONVOLUTIONS}".split())


def _numbers(given: Any) -> list[Any]:
    if isinstance(given, Tensor):
        return host_array(given).ravel().tolist()
    return [n for x in given for n in _numbers(x)] if type(given) is list else [given]


def _as_taken(kind: str, given: Any) -> Any:
    if kind not in NUMERIC or given is None:
        return given
    numbers = _numbers(given)
    if kind == "number" and not numbers:
        raise ValueError("an operator of the model takes a number, but is given an empty tensor")
    return numbers[0] if kind == "number" else numbers


class Applied:
    """An operator of a model, as a function of the tensors for the values that it reads."""

    def __init__(self, op: Op, reads_numbers: bool = True) -> None:
        """Unless it `reads_numbers`, the rule gets tensors even where it takes numbers."""
        self.op, self.is_measured, meaning = op, False, MEANINGS[op.kind]
        self.rule, self.arguments = meaning.rule, []
        self.holes: list[tuple[int, str]] = []
        for position, slot in enumerate(meaning.parameters):
            given = op.args.get(slot.name, slot.default)
            if values_in(given):
                self.holes.append((position, slot.kind if reads_numbers else ""))
            self.arguments.append(given if values_in(given) else _as_taken(slot.kind, given))
        self.reads = values_in([self.arguments[position] for position, _ in self.holes])
        self.writes = values_in(op.outputs[: len(meaning.results)])

    def __call__(self, *operands: Any) -> list[Tensor]:
        if not self.is_measured or this_thread.trace.capture is None:
            return self._results(iter(operands))
        # The same at each replay, and others read it as a shape while they are captured.
        with uncaptured():
            results = self._results(iter(operands))
        for result in results:
            result._storage.is_shape = True
        return results

    def _results(self, operands: Iterator[Any]) -> list[Tensor]:
        arguments = self.arguments.copy()
        for position, kind in self.holes:
            given = with_values(lambda _: next(operands), arguments[position])
            arguments[position] = _as_taken(kind, given)
        outside, supplied_keys.keys = supplied_keys.keys, operands  # the rest are random keys
        try:
            results = self.rule(*arguments)
        finally:
            supplied_keys.keys = outside
        if isinstance(results, Tensor):
            return [results]
        return [] if results is None else flatten(results)


class Evaluated:
    """The operators that one `append_op` stands for, as a function of their inputs."""

    def __init__(self, body: Body) -> None:
        self.body = body

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        values = self._values(tensors)
        return [values[x] for x in self.body.results]

    def types(self, given: Sequence[TensorType]) -> dict[Value, TensorType]:
        """The type of each value, for inputs of some types."""
        with scratch_program() as program:
            block = program.global_block()
            values = self._values([block.new_variable(f"x{i}", t) for i, t in enumerate(given)])
        return {value: plain(x._type) for value, x in values.items()}

    def _values(self, tensors: Sequence[Tensor]) -> dict[Value, Tensor]:
        values = dict(zip(self.body.arguments, tensors, strict=True))
        for op in self.body.ops:
            applied = Applied(op, reads_numbers=False)
            results = applied(*(values[x] for x in applied.reads))
            if len(results) != len(applied.writes):
                raise ValueError(
                    f"append_op: {op.kind} gives {len(results)} results, but has "
                    f"{len(applied.writes)} variables for them"
                )
            values.update(zip(applied.writes, results, strict=True))
        return values


def count_draws(op: Op) -> int:
    """At most how many random keys an operator takes."""
    if op.args.get("is_test") or not MEANINGS[op.kind].is_random:
        return 0
    return min(op.args.get("num_layers", 1), 64)


def choose(then: Any, otherwise: Any, condition: Tensor) -> list[Tensor]:
    """The function of a model's "if"."""
    return then() if host_array(condition).item() else otherwise()


def repeat(body: Any, condition: Tensor, *carried: Any) -> Sequence[Tensor]:
    """The function of a model's "while"."""
    while host_array(condition).item():
        condition, *carried = body(*carried)
    return carried


def _no_gradient(operator: Any, *_: Any) -> Any:
    raise NotImplementedError(f"a static program has no gradient of a model's {operator.type}")


class _Splicer:
    def __init__(self, tensors: dict[Value, Tensor]) -> None:
        self.tensors = tensors
        # The values that follow from the inputs' shapes alone.
        self.measured = {value for value, x in tensors.items() if x._storage.is_shape}

    def body(self, body: Body, arguments: Sequence[Tensor]) -> list[Tensor]:
        self.tensors.update(zip(body.arguments, arguments, strict=True))
        for op in body.ops:
            (self._control if op.bodies else self._plain)(op)
        return [self.tensors[x] for x in body.results]

    def _plain(self, op: Op) -> None:
        meaning = MEANINGS[op.kind]
        applied = Applied(op)
        numeric = values_in([op.args.get(x.name) for x in meaning.inputs if x.kind in NUMERIC])
        read = applied.reads if meaning.reads_values else numeric
        replayable = self.measured.issuperset(read) and not any(x.is_array for x in applied.writes)
        applied.is_measured = (
            replayable
            and not meaning.is_random
            and (meaning.needs_shapes_only or self.measured.issuperset(applied.reads))
            and all(0 <= x.type.size <= _MEASURED_ELEMENTS for x in applied.writes)
        )
        self.measured.update(applied.writes if applied.is_measured else ())
        if op.kind in _FILTERING and (weight := self.tensors[op.args["filter"]]).persistable:
            weight._storage.wish = weight_order(weight.ndim)
        keys = [default_generator.next_key() for _ in range(count_draws(op))]
        results = builder.call(
            op.kind,
            applied,
            [*(self.tensors[x] for x in applied.reads), *keys],
            [x.type for x in applied.writes],
            attrs={name: x for name, x in op.args.items() if x is not None and not values_in(x)},
            replayable=replayable,
            has_effects=meaning.has_effects,
            derivative=_no_gradient if meaning.has_effects else derivatives.recomputed,
        )
        self.tensors.update(zip(applied.writes, results, strict=True))

    def _control(self, op: Op) -> None:
        blocks = []
        for body in op.bodies:
            with builder.sub_block(*(x.type for x in body.arguments)) as block:
                builder.set_results(block, self.body(body, block.arguments))
            blocks.append(block)
        results = builder.call(
            op.kind,
            choose if op.kind == "if" else repeat,
            [self.tensors[x] for x in op.reads()],
            [x.type for x in op.outputs],
            blocks=blocks,
            replayable=op.kind == "if" and op.args["condition"] in self.measured,
        )
        self.tensors.update(zip(op.outputs, results, strict=True))


def splice(
    model: Model, inputs: Sequence[Tensor], weights: Mapping[Value, Tensor]
) -> dict[Value, Tensor]:
    """Append a model's operators to the current block, and return the variable of each value."""
    splicer = _Splicer(dict(weights))
    splicer.body(model.body, inputs)
    return splicer.tensors


def weight_tensors(model: Model) -> dict[Value, Tensor]:
    """A tensor for each weight, which will never change. The model's own arrays are let go."""
    tensors = {}
    for value, weight in model.weights.items():
        assert weight.array is not None
        tensor = tensors[value] = upload(weight.array)
        tensor.persistable, tensor._name, weight.array = True, value.name or None, None
        tensor._storage.is_weight = True
        tensor._storage.is_shape = value.type.size <= _MEASURED_ELEMENTS
    return tensors


def _persistent(block: Block, value: Value, trainable: bool) -> Variable:
    if (found := block.vars.get(value.name)) is not None:
        return found
    variable = object.__new__(ParameterVariable if trainable else Variable)
    Variable.__init__(variable, block, Symbol(value.name, value.type, True), not trainable)
    vars(variable).update({"optimize_attr": {"learning_rate": 1.0}} if trainable else {})
    return block.declare(variable)


def build_program(
    model: Model, weights: Mapping[Value, Tensor] | None = None
) -> tuple[Program, list[Variable], list[Variable]]:
    """A program with its inputs and outputs. Without `weights`, it looks for them in a scope."""
    program = Program()
    block = program.global_block()
    with builder.dynamic_mode(), builder.appending_to(block):
        feeds = [builder.data(x.name, x.type.shape, x.type.dtype) for x in model.body.arguments]
        if weights is None:
            weights = {x: _persistent(block, x, w.trainable) for x, w in model.weights.items()}
        tensors = splice(model, feeds, weights)
        named = functools.partial(
            _named, block, {symbol_of(x) for x in (*feeds, *weights.values())}
        )
        results = [tensors[x] for x in model.body.results]
        fetches = list(map(named, results, model.output_names))
        for value, x in tensors.items():
            if value.name and value.name not in model.output_names and value not in weights:
                named(x, value.name, copies=False)
    Symbol.edits += 1
    return program, feeds, fetches


def _named(block: Block, taken: set[Any], x: Any, name: str, copies: bool = True) -> Variable:
    """`x` under the file's name for it, or a copy if it has another name already."""
    if symbol_of(x) in taken or symbol_of(x) is None:
        if not copies or x.name == name:
            return x
        x = assign(x)
    x._symbol.name = name
    taken.add(x._symbol)
    return x
