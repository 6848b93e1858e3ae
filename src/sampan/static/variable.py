"""Variables: tensors that have a type and a name, and get values only when their program runs."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tensor import Size, Tensor
from sampan.engine.ir.dtypes import DType, bfloat16
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType, tensor_type
from sampan.static.scope import Scope, ScopeTensor, global_scope
from sampan.tensor.postponing import NotYetKnown, tracer

if TYPE_CHECKING:
    from sampan.static.program import Block

_numbers = itertools.count()


class Symbol:
    """What operators read and write. Every tensor on its storage stands for it.

    It is that storage's `trace`, so whatever asks for the values ends up in `settle`.
    """

    edits = 0  # counts the changes to any symbol that can alter what a program does

    variable: Variable  # the one that it was made for
    is_data = False
    external: Tensor | None = None  # a real tensor that the program uses, for this to stand for

    def __init__(self, name: str, type_: TensorType, persistable: bool = False) -> None:
        self.name, self.persistable = name, persistable
        self.type = self.own_type(type_)

    def __repr__(self) -> str:
        return self.name

    def own_type(self, type_: TensorType) -> TensorType:
        """A type like `type_`, whose unknown extents are this symbol's."""
        if UNKNOWN in type_.shape:
            return SymbolicType(type_.shape, type_.dtype, self)
        return plain(type_)

    def change(self, **fields: Any) -> None:
        """Set fields that runs depend on."""
        if any(getattr(self, field) != value for field, value in fields.items()):
            vars(self).update(fields)
            Symbol.edits += 1

    def settle(self) -> NoReturn:
        """Refuse to give values."""
        raise NotYetKnown(
            f"the variable '{self.name}' has no value in static mode; fetch it with Executor.run, "
            "or branch on it with paddle.static.nn.cond"
        )


class SymbolicType(TensorType):
    """A type with unknown extents. As a `like` operand, it means its symbol's run-time shape."""

    __slots__ = ("symbol",)

    def __init__(self, shape: Shape, dtype: DType, symbol: Symbol) -> None:
        super().__init__(shape, dtype)
        self.symbol = symbol

    def matches(self, other: TensorType) -> bool:
        """Whether both are sure to have one shape and one dtype."""
        return getattr(other, "symbol", None) is self.symbol and other.dtype is self.dtype

    def with_dtype(self, dtype: DType) -> TensorType:
        """The type with this symbol's shape and another dtype."""
        return SymbolicType(self.shape, dtype, self.symbol)


def plain(type_: TensorType) -> TensorType:
    """The interned type with this shape and dtype."""
    return type_ if type_.weak else tensor_type(type_.shape, type_.dtype)


def symbol_of(x: Any) -> Symbol | None:
    """The symbol that `x` stands for, unless it is a real tensor or no tensor."""
    owner = x._storage.trace if isinstance(x, Tensor) else None
    return owner if type(owner) is Symbol else None


def temporary_name(stem: str) -> str:
    """A name that no other variable has, and that leaves the numbering of layers alone."""
    return f"{stem}.tmp_{next(_numbers)}"


class Variable(Tensor):
    """A value of a static program. All methods of a tensor work on it, and append operators."""

    block: Block
    lod_level = 0

    def __init__(self, block: Block, symbol: Symbol, stop_gradient: bool = True) -> None:
        self._storage, self._type = Storage(plain(symbol.type), symbol), symbol.type
        self.block, self.stop_gradient = block, stop_gradient
        symbol.variable = self

    @property
    def _symbol(self) -> Symbol:
        return self._storage.trace

    @property
    def name(self) -> str:
        """The name by which it is fed, fetched and kept in a scope."""
        return self._symbol.name

    @name.setter
    def name(self, name: str) -> None:
        self._symbol.change(name=name)

    @property
    def persistable(self) -> bool:
        """Whether its value stays in the scope from one run to the next."""
        return self._symbol.persistable

    @persistable.setter
    def persistable(self, persistable: bool) -> None:
        self._symbol.change(persistable=bool(persistable))

    @property
    def shape(self) -> Size:
        """The extent of each axis. An unknown one is -1, or under `to_static` symbolic."""
        traced = tracer()
        return Size(traced.shape_of(self) if traced else self._type.shape)

    @property
    def size(self) -> Any:
        """The number of elements; a variable, if only a run knows it."""
        if self._type.size != UNKNOWN:
            return super().size  # type: ignore[misc]
        return math.prod(self.shape) if tracer() else self.numel()

    def __len__(self) -> int:
        return int(self.shape[0]) if tracer() and self.ndim else super().__len__()

    @property
    def is_data(self) -> bool:
        """Whether it is an input of its program."""
        return self._symbol.is_data

    @property
    def is_parameter(self) -> bool:
        """Whether it is a parameter."""
        return False

    @property
    def desc(self) -> VariableDescription:
        """The older interface to its attributes."""
        return VariableDescription(self)

    @property
    def op(self) -> Any:
        """The last operator of its block that writes it, or None."""
        return next((op for op in reversed(self.block.ops) if self._symbol in op.outputs), None)

    def _alias(self, block: Block | None = None) -> Variable:
        """Another variable for the same symbol, in the same place of the autograd graph."""
        alias = object.__new__(Variable)
        vars(alias).update(vars(self), block=block or self.block)
        return alias

    def detach(self) -> Variable:
        """This variable, outside the autograd graph."""
        alias = self._alias()
        alias._node, alias.stop_gradient = None, True
        return alias

    def detach_(self) -> Variable:
        """Let no gradient flow through this variable."""
        self.stop_gradient = True
        return self

    def backward(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused: a program gets its backward pass from `append_backward`."""
        raise AssertionError(
            "backward is for dynamic mode; in a static program use paddle.static.append_backward, "
            "paddle.static.gradients or an optimizer's minimize"
        )

    def get_value(self, scope: Scope | None = None) -> ScopeTensor:
        """Its tensor in a scope, by default the global one."""
        found = (scope or global_scope()).find_var(self.name)
        if found is None:
            raise ValueError(f"the scope has no variable '{self.name}'; run the startup program")
        return found.get_tensor()

    def set_value(self, value: Any, scope: Scope | None = None) -> None:
        """Set a persistable variable in a scope now; for any other, append a write."""
        if not self.persistable or symbol_of(value) is not None:
            Tensor.set_value(self, value)  # type: ignore[attr-defined]
            return
        array = np.asarray(value)
        if UNKNOWN not in self._type.shape and array.shape != self._type.shape:
            raise ValueError(
                f"set_value: '{self.name}' has the shape {list(self.shape)}, "
                f"not {list(array.shape)}"
            )
        if not (self.dtype is bfloat16 and array.dtype == np.uint16):
            array = array.astype(self.dtype.numpy, copy=False)
        (scope or global_scope()).handle(self.name).set(array)

    def __repr__(self) -> str:
        kind = "persist " * self.persistable + ("param" if self.is_parameter else "var")
        return f"{kind} {self.name} : {self._type}, stop_gradient={self.stop_gradient}"

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def to_string(self, throw_on_error: bool = False, with_details: bool = False) -> str:
        """The variable as it is printed."""
        return str(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Variable:
        return self


class VariableDescription:
    """A variable's attributes as methods."""

    def __init__(self, variable: Variable) -> None:
        self._variable = variable

    def name(self) -> str:
        """The variable's name."""
        return self._variable.name

    def set_name(self, name: str) -> None:
        """Rename it."""
        self._variable.name = name

    def shape(self) -> list[int]:
        """Its extents, with -1 for unknown ones."""
        return list(self._variable.shape)

    def dtype(self) -> DType:
        """Its element type."""
        return self._variable.dtype

    def persistable(self) -> bool:
        """Whether its value stays in the scope."""
        return self._variable.persistable

    def set_persistable(self, persistable: bool) -> None:
        """Say whether it does."""
        self._variable.persistable = persistable

    def stop_gradient(self) -> bool:
        """Whether no gradient flows through it."""
        return self._variable.stop_gradient

    def set_stop_gradient(self, stop_gradient: bool) -> None:
        """Say whether none does."""
        self._variable.stop_gradient = stop_gradient

    def is_parameter(self) -> bool:
        """Whether it is a parameter."""
        return self._variable.is_parameter

    def need_check_feed(self) -> bool:
        """Whether it is an input, whose feeds are checked."""
        return self._variable.is_data
