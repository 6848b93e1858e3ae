"""Rewriting a float32 program so that some of its operators compute in half precision.

Each such operator gets casts before and after it. Variables so keep their names and dtypes, and
parameters are their own master weights. A cast back to half precision loses nothing.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from sampan.amp.auto_cast import checked_level, half_dtype
from sampan.engine.eager.autocast import name_of
from sampan.engine.ir.dtypes import DType, float32
from sampan.engine.ops.elementwise import cast
from sampan.engine.ops.normalization import normalize
from sampan.engine.ops.operation import Operation
from sampan.static import derivatives
from sampan.static.amp.fp16_lists import AutoMixedPrecisionLists
from sampan.static.builder import current_block
from sampan.static.operators import FORWARD, Operator
from sampan.static.program import Block, Program
from sampan.static.variable import Symbol, plain, temporary_name


def _guard(operators: list[Operator]) -> None:
    for operator in operators:
        operator.guarded = True
        for block in operator.blocks:
            _guard(block.ops)


@contextlib.contextmanager
def fp16_guard() -> Iterator[None]:
    """A block whose operators are the only ones that O2 casts, if it is told to use the guard."""
    block = current_block()
    earlier = set(block.ops)
    yield
    _guard([x for x in block.ops if x not in earlier])


def _cast(beside: Operator, source: Symbol, target: Symbol) -> Operator:
    attrs = {"dtype": target.type.dtype}
    made = Operator(beside.block, "cast", cast, [source], [target], attrs)
    made.tracked, made.line, made.dist_attr = beside.tracked, beside.line, beside.dist_attr
    made.for_test = None if beside.for_test is None else ()
    return made.copy_for(beside.block)


def _twin(block: Block, symbol: Symbol, dtype: DType) -> Symbol:
    type_ = plain(symbol.type).with_dtype(dtype)
    return block.new_variable(temporary_name(f"{symbol.name}.cast"), type_)._symbol


class _Rewriter:
    def __init__(
        self, lists: AutoMixedPrecisionLists, dtype: DType, level: str, guard: bool, promotes: bool
    ) -> None:
        self.policy, self.level = lists._policy(dtype, level), level
        self.guard, self.promotes = guard and level == "O2", promotes
        self.black_names = lists.black_varnames or set()
        self.rounded: set[Symbol] = set()  # float32 variables that hold half-precision values

    def rewrite(self, block: Block) -> None:
        operators, block.ops = block.ops, []
        for operator in operators:
            for inner in operator.blocks:
                self.rewrite(inner)
            positions = self._narrowed(operator)
            viewed = isinstance(operator.function, Operation) and operator.function.alias
            carried = viewed and operator.operands[0] in self.rounded
            self.rounded.difference_update(operator.writes())
            if positions or carried:
                self.rounded.update(operator.outputs)
            for made in self._surrounded(operator, positions) if positions else [operator]:
                block.append(made)

    def _is_half(self, x: Symbol) -> bool:
        given = self.level == "O2" and (x.is_data or x.persistable)
        return given or x in self.rounded or x.type.dtype is self.policy.dtype

    def _narrowed(self, operator: Operator) -> list[int]:
        """The positions of the operands that are to be cast to half precision."""
        op, operands = operator.function, operator.operands
        if not isinstance(op, Operation) or operator.role != FORWARD:
            return []
        names = (*operator.input_arg_names, *operator.output_arg_names)
        if (self.guard and not operator.guarded) or not self.black_names.isdisjoint(names):
            return []
        name = "batch_norm" if op is normalize else name_of(op, _typed(operands), operator.attrs)
        if name is None or name == "embedding" or name in self.policy.black:
            return []
        read = [0] if op is normalize else op.read_operands(len(operands))
        floats = [i for i in read if type(operands[i]) is Symbol and _is_float(operands[i])]
        halves = [self._is_half(operands[i]) for i in floats]
        follows = self.level != "OD" and (all(halves) if self.promotes else any(halves))
        wide = [i for i in floats if operands[i].type.dtype is float32]
        return wide if follows or name in self.policy.white else []

    def _surrounded(self, operator: Operator, positions: list[int]) -> list[Operator]:
        block, operands, outputs = operator.block, list(operator.operands), list(operator.outputs)
        before, after = [], []
        for i in positions:
            source, operands[i] = operands[i], _twin(block, operands[i], self.policy.dtype)
            before.append(_cast(operator, source, operands[i]))
        assert isinstance(operator.function, Operation)
        signature = derivatives.signature_for(operator.function, _typed(operands), operator.attrs)
        for i, result in enumerate(signature.results):
            if result.dtype is not outputs[i].type.dtype:
                target, outputs[i] = outputs[i], _twin(block, outputs[i], result.dtype)
                after.append(_cast(operator, outputs[i], target))
        operator.operands, operator.outputs = tuple(operands), tuple(outputs)
        return [*before, operator, *after]


def _is_float(x: Symbol) -> bool:
    return x.type.dtype.is_float


def _typed(operands: Any) -> list[Any]:
    return [x.type if type(x) is Symbol else x for x in operands]


def cast_model_to_fp16(
    program: Program,
    amp_lists: AutoMixedPrecisionLists | None = None,
    use_fp16_guard: bool = True,
    dest_type: Any = "float16",
    level: str = "O2",
    use_promote: bool = False,
) -> set[str]:
    """Rewrite a program's forward pass. Returns the parameters to cast, which are none."""
    dtype = half_dtype("cast_model_to_fp16", dest_type)
    level = checked_level("cast_model_to_fp16", level, ("OD", "O1", "O2"))
    lists = amp_lists or AutoMixedPrecisionLists(dtype=dtype.label)
    _Rewriter(lists, dtype, level, use_fp16_guard, use_promote).rewrite(program.global_block())
    derivatives.retrace(program)
    return set()
