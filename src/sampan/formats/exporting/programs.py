"""Walking a program: its variables, writes, branches and loops, and the extents in its calls."""

from __future__ import annotations

import inspect
import math
import operator as python
from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.recorder import Live
from sampan.engine.eager.tensor import host_array
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import NUMBER_TYPES
from sampan.engine.ir.views import inverse
from sampan.engine.ops.movement import write_back
from sampan.engine.ops.operation import Operation
from sampan.formats import building, passes
from sampan.formats.exporting.writer import CALL_RULES, OPERATION_RULES, Made, Writer
from sampan.formats.model import Body, Model, Op, Value, Weight, with_values
from sampan.jit.extent import Extent
from sampan.static import builder, nests
from sampan.static.calls import Call, filled
from sampan.static.operators import OPTIMIZE, Operator
from sampan.static.program import Block, Program
from sampan.static.scope import global_scope
from sampan.static.variable import Symbol, SymbolicType, plain
from sampan.utils.layers_utils import flatten

_ON_EXTENTS: dict[Any, str] = {
    python.add: "add", python.sub: "subtract", python.mul: "multiply", python.truediv: "divide",
    python.floordiv: "floor_divide", python.mod: "remainder", python.pow: "elementwise_pow",
    python.lt: "less_than", python.le: "less_equal", python.gt: "greater_than",
    python.ge: "greater_equal", python.eq: "equal", python.ne: "not_equal",
}  # fmt: skip
_WITHOUT_EFFECT = ("name", "out", "device", "pin_memory", "requires_grad")  # on what is computed


class _Exporter:
    def __init__(self, feeds: Sequence[Symbol], with_values: bool) -> None:
        self.writer, self.with_values = Writer(), with_values
        self.fed = {symbol for symbol in feeds if not symbol.is_data}
        self.values = {symbol: Value(plain(symbol.type), symbol.name) for symbol in feeds}
        self.writer.body.arguments = list(self.values.values())
        self.open_blocks: list[Block] = []
        self.views: dict[Symbol, Operator] = {}  # in a traced function, writes reach through them

    def value(self, symbol: Symbol) -> Value:
        if symbol not in self.values:
            value = self.values[symbol] = Value(plain(symbol.type), symbol.name)
            if symbol.external is not None or symbol.persistable:
                self.writer.model.weights[value] = self._weight(symbol)
        return self.values[symbol]

    def _weight(self, symbol: Symbol) -> Weight:
        tensor = symbol.variable if symbol.external is None else symbol.external
        held = global_scope().peek(symbol.name) if symbol.external is None else tensor
        array = host_array(held) if self.with_values and held is not None else None
        return Weight(not tensor.stop_gradient, array)

    def _argument(self, x: Any) -> Any:
        if type(x) is Symbol:
            return self.value(x)
        if type(x) is SymbolicType:  # only its shape is read
            return self.writer.tensor(self.value(x.symbol), x.dtype)
        if type(x) is Extent:
            return self._extent(x)
        return None if type(x) is Live else x.item() if isinstance(x, np.generic) else x

    def _extent(self, extent: Extent) -> Value:
        w, function = self.writer, extent.function
        if type(extent.arguments[0]) is Symbol:
            symbol, axis = extent.arguments
            result = w.entry(w.shape_of(self.value(symbol)), axis)
        else:
            given = [self._argument(x) for x in extent.arguments if x is not None]
            floats = function in (python.truediv, math.sqrt)
            floats = floats or any(w.type_of(x).dtype.is_float for x in given)
            given = [w.tensor(x, dtypes.float64 if floats else dtypes.int64) for x in given]
            own = given[0].type.with_dtype(NUMBER_TYPES[extent.__class__].dtype)
            if function in _ON_EXTENTS:
                result = w.typed(_ON_EXTENTS[function], own, *given)
            elif function is python.neg:
                result = w.each("scale", given[0], -1)
            elif len(given) == 1:  # abs, round, floor, ceil, sqrt, int or float
                exact = function in (int, float) or not (floats or function is abs)
                result = given[0] if exact else w.each(function.__name__, given[0])
                result = w.tensor(result, own.dtype)
            else:
                (result,) = w.lacking("round of an extent to some digits", [own])
        w.numbers.add(result)
        return result

    def _assign(self, symbol: Symbol, x: Value) -> None:
        if symbol in self.fed:  # the program is cut here, so what made it is left out
            self.fed.remove(symbol)
        else:
            self.writer.body.ops.append(Op("assign", {"x": x}, [self.value(symbol)]))

    def block(self, block: Block) -> None:
        for original in block.ops:
            inferring = [original] if original.for_test is None else original.for_test
            for operator in inferring if original.role != OPTIMIZE else ():
                self._operator(operator)

    def _operator(self, operator: Operator) -> None:
        w = self.writer
        types = [plain(symbol.type) for symbol in operator.outputs]
        w.types, w.making = types, Made()
        try:
            results = self._results(operator)
        except NotImplementedError as reason:
            label = f"{operator.type}{f' with {reason}' if str(reason) else ''} ({operator.line})"
            results = w.lacking(label, types)
        made = Made() if operator.blocks else w.making
        for position, (symbol, x) in enumerate(zip(operator.outputs, results, strict=True)):
            if symbol in self.values:
                w.made.clear()  # what was made of its old value must not be made anew
            self._assign(symbol, x)
            w.made[self.value(symbol)] = made._replace(position=position)

    def _results(self, operator: Operator) -> list[Value]:
        w, function = self.writer, operator.function
        operands = [self._argument(x) for x in operator.operands]
        for position in operator.detached:
            x = operands[position]
            if x not in w.model.weights and x not in w.model.body.arguments:
                operands[position] = w.each("share_data_", x) if x.type.dtype.is_float else x
        args, kwargs = operands, operator.attrs
        if isinstance(function, Call):
            args, kwargs = nests.mapped(self._argument, filled(function.arguments, operands))
            function = function.function
        if operator.blocks:
            results = self._control(operator, operands)
        elif function is write_back or operator.type in ("detach", "print"):
            results = operands
        elif operator.type == "set_stop_gradient":
            results = []
        elif operator.mutates:
            results = self._write(operator.operands[0], operands[1])
        elif isinstance(function, building.Applied):
            results = self._as_loaded(function, operands)
        elif isinstance(function, building.Evaluated):
            results = self._as_appended(function.body, args)
        elif isinstance(function, Operation):
            kwargs = {**(function.lower.__kwdefaults__ or {}), **kwargs}
            w.making = Made(function.name, args, kwargs, 0, {})
            if function.name not in OPERATION_RULES:
                raise NotImplementedError
            results = OPERATION_RULES[function.name](w, *args, **kwargs)
        else:
            results = self._call(function, args, kwargs)
        if function is python.getitem or getattr(function, "alias", None) is not None:
            self.views[operator.outputs[0]] = operator
        return flatten(results)

    def _call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function is python.getitem:
            return CALL_RULES["getitem"](self.writer, *args)
        ours = getattr(function, "__module__", "").startswith("sampan.")
        rule = CALL_RULES.get(getattr(function, "__name__", "").strip("_")) if ours else None
        if rule is None:
            raise NotImplementedError
        signature, honoured = inspect.signature(function), inspect.signature(rule).parameters
        bound = signature.bind(*args, **kwargs)
        if any(x.kind is x.VAR_KEYWORD for x in honoured.values()):
            honoured = signature.parameters
        for name, given in bound.arguments.items():
            default = signature.parameters[name].default
            if name not in (*honoured, *_WITHOUT_EFFECT) and given not in (default, (), {}):
                raise NotImplementedError(f"the argument {name}")
        bound.apply_defaults()
        return rule(self.writer, **{k: x for k, x in bound.arguments.items() if k in honoured})

    def _as_loaded(self, function: building.Applied, operands: list[Any]) -> list[Value]:
        given, op = dict(zip(function.reads, operands, strict=False)), function.op
        args = {name: with_values(given.__getitem__, x) for name, x in op.args.items()}
        outputs = with_values(lambda x: Value(x.type, "", x.is_array), op.outputs)
        self.writer.body.ops.append(new := Op(op.kind, args, outputs))
        return new.writes()[: len(function.writes)]

    def _as_appended(self, body: Body, operands: Sequence[Value]) -> list[Value]:
        """The operators that one `append_op` stands for, with the types that they really give."""
        values = dict(zip(body.arguments, operands, strict=True))
        types = building.Evaluated(body).types([x.type for x in operands])
        for op in body.ops:
            args = {name: with_values(values.__getitem__, x) for name, x in op.args.items()}
            values |= {x: Value(types.get(x, x.type)) for x in op.writes()}
            self.writer.body.ops.append(
                Op(op.kind, args, with_values(values.__getitem__, op.outputs))
            )
        return [values[x] for x in body.results]

    def _write(self, symbol: Symbol, x: Value) -> list[Value]:
        """An in-place write. It reaches what its target views, and then the other views of that."""
        w = self.writer
        while symbol in self.views:
            view = self.views[symbol]
            symbol, function, attrs = view.operands[0], view.function, view.attrs
            base = self.value(symbol)
            w.types = [base.type]
            if isinstance(function, Call):
                args, attrs = nests.mapped(
                    self._argument, filled(function.arguments, view.operands)
                )
                function = function.function
            kind = getattr(function, "name", "")
            if function is python.getitem:
                x = CALL_RULES["with_items_set"](w, base, args[1], x)
            elif kind == "slice":
                x = OPERATION_RULES["set_value"](w, base, x, **attrs)
            elif kind == "transpose":
                x = w.transposed(x, inverse(tuple(a % x.type.ndim for a in attrs["axes"])))
            elif kind in ("reshape", "flatten", "squeeze", "unsqueeze"):
                x = w.reshaped(x, w.extents(base))
            else:
                raise NotImplementedError(f"a target that {view.type} made")
        w.body.ops.append(Op("assign", {"x": x}, [self.value(symbol)]))
        stale = {symbol}
        for viewed, view in list(self.views.items()):
            if view.operands[0] in stale and view.block in self.open_blocks:
                stale.add(viewed)
                self._operator(view)
        w.made.clear()
        return []

    def _body(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Write a block's operators into the current body."""
        for variable, x in zip(block.arguments, arguments, strict=True):
            symbol = variable._symbol
            self.writer.body.ops.append(Op("assign", {"x": x}, [self.value(symbol)]))
        self.open_blocks.append(block)
        self.block(block)
        self.open_blocks.pop()
        return [self.writer.each("assign", self.value(symbol)) for symbol in block.results]

    def _branches(self, condition: Value, then: Any, otherwise: Any, types: Any) -> list[Value]:
        w, bodies = self.writer, []
        for write in (then, otherwise):
            with w.inside(Body()) as body:
                body.results = write()
            bodies.append(body)
        args = {"condition": w.tensor(condition, dtypes.bool_)}
        w.body.ops.append(op := Op("if", args, [Value(t) for t in types], bodies))
        return op.outputs

    def _control(self, operator: Operator, operands: list[Value]) -> list[Value]:
        w, types, blocks = self.writer, self.writer.types, operator.blocks
        if operator.type == "while":
            return self._loop(operator, operands)
        if operator.type not in ("if", "cond", "switch_case"):
            raise NotImplementedError
        chooser, *carried = operands

        def arm(position: int) -> Any:
            return lambda: self._body(blocks[position], carried)

        def from_key(position: int) -> list[Value]:
            keys = operator.attrs["keys"]
            if position == len(keys):
                return arm(position)()
            key = w.tensor(keys[position], chooser.type.dtype)
            equal = w.typed("equal", chooser.type.with_dtype(dtypes.bool_), chooser, key)
            return self._branches(equal, arm(position), lambda: from_key(position + 1), types)

        if operator.type == "switch_case":
            return from_key(0)
        then = int(operator.type == "cond")  # which has its false arm first
        return self._branches(chooser, arm(then), arm(1 - then), types)

    def _loop(self, operator: Operator, operands: list[Value]) -> list[Value]:
        w, types, blocks = self.writer, self.writer.types, operator.blocks

        def tested(state: list[Value]) -> list[Value]:
            going, *carried = self._body(blocks[0], state)
            return [going, *state[: len(state) - len(carried)], *carried]

        loaded = operator.function is building.repeat  # its one block gives the condition too
        going, *start = operands if loaded else tested(operands)
        with w.inside(
            Body([Value(t, "", x.is_array) for t, x in zip(types, start, strict=True)])
        ) as body:
            state = self._body(blocks[-1], body.arguments)
            body.results = state if loaded else tested(state)
        args = {"condition": going, "carried": start}
        w.body.ops.append(op := Op("while", args, [Value(t) for t in types], [body]))
        return op.outputs


def _name_weights(model: Model) -> None:
    """Drop the weights that nothing reads, and give the others names that differ."""
    uses, taken = model.body.uses(), {x.name for x in model.body.arguments}
    model.weights = {x: weight for x, weight in model.weights.items() if x in uses}
    for value in model.weights:
        while value.name in taken:
            value.name += "_"
        taken.add(value.name)


def export_program(
    program: Program, feeds: Sequence[Any], fetches: Sequence[Any], with_values: bool = True
) -> Model:
    """The part of a program that infers `fetches` from `feeds`, with its present weights."""
    block = program.global_block()
    fed = [builder.symbol_in(block, x) for x in feeds]
    fetched = [x if type(x) is Extent else builder.symbol_in(block, x) for x in fetches]
    exporter = _Exporter(fed, with_values)
    model = exporter.writer.model
    with builder.dynamic_mode():
        exporter.open_blocks.append(block)
        exporter.block(block)
        model.body.results = [exporter._argument(x) for x in fetched]
    model.output_names = [f"fetch_name_{i}" for i in range(len(fetches))]
    try:
        passes.normalize(model)
    except ValueError as error:
        raise ValueError(f"cannot export the program from these inputs: {error}") from None
    if lacking := passes.unsupported(model):
        raise NotImplementedError(
            f"cannot export the program: Paddle's format cannot express {'; '.join(lacking)}"
        )
    passes.drop_idle_state(model)
    # Paddle would do this itself, and lose the name of an output on the way.
    passes.share_repeats(model.body, ChainMap(), {})
    _name_weights(model)
    for value, weight in model.weights.items():
        if with_values and weight.array is None:
            raise RuntimeError(
                f"'{value.name}' has no value to save; run the startup program first"
            )
    return model
