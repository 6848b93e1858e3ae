"""An unpickler that builds data and runs no code of the file's choosing."""

from __future__ import annotations

import argparse
import collections
import operator
import pickle
from collections.abc import Callable, Sized
from typing import Any, ClassVar

import numpy as np

from sampan.engine.ir import dtypes
from sampan.framework._limits import Metered


class NotData(pickle.UnpicklingError):
    """The file asks for something that is not plain data."""


def _dtype(spelling: Any, *_: Any) -> np.dtype[Any]:
    dtype = np.dtype(spelling, False, True)
    if dtype.kind not in "biufcSU" and dtypes.of_numpy(dtype) is None:
        raise NotData(f"a NumPy array of dtype {dtype}")
    return dtype


def _array_class() -> None:
    """Stands for `ndarray`, whose constructor could read bytes as pointers."""


def _dense_tensor(source: str, names: dict[str, Any]) -> Any:
    """Paddle writes a DenseTensor as a call of `eval` that only looks up its array."""
    if source != "data":
        raise NotData("builtins.eval")
    return names["data"]


class _PaddleDType:
    """Stands for Paddle's dtype until its state, a number, says which one it is."""

    LABELS: ClassVar[dict[int, str]] = {
        1: "bool", 2: "uint8", 3: "int8", 5: "int16", 7: "int32", 9: "int64", 10: "float32",
        11: "float64", 12: "complex64", 13: "complex128", 15: "float16", 16: "bfloat16",
    }  # fmt: skip


_BUILTINS = (bool, bytearray, bytes, complex, dict, float, frozenset, int, list, range, set, slice)
_RECORDS = (collections.OrderedDict, argparse.Namespace)  # whose attributes a file may set
_KNOWN = (*_BUILTINS, str, tuple, *_RECORDS, collections.defaultdict, collections.deque)

_ALLOWED: dict[str, Any] = {
    **{f"{x.__module__}.{x.__name__}": x for x in (*_KNOWN, collections.Counter, dtypes.as_dtype)},
    "paddle.base.libpaddle.Size": list,
    "paddle.dtype": _PaddleDType,
    "builtins.eval": _dense_tensor,
    "_codecs.encode": lambda text, encoding: text.encode("latin1"),  # bytes, in protocol 2
    "numpy.dtype": _dtype,
    "numpy.ndarray": _array_class,
    "numpy._core.multiarray._reconstruct": lambda *_: np.empty(0, "int8"),
    "numpy._core.multiarray.scalar": lambda dtype, data: np.frombuffer(data, dtype)[0],
    "numpy._core.numeric._frombuffer": lambda data, dtype, shape, order: np.frombuffer(
        data, dtype
    ).reshape(shape, order=order),
}


_STANDARD: dict[int, Any] = pickle._Unpickler.dispatch
_TUPLES = (pickle.TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3)
_POINTER = 8
_SOURCES_OF_BYTES = (str, bytes, bytearray, list, tuple)
_COLLECTIONS = (list, tuple, collections.deque)


def _size(x: Any) -> int:
    """About what a container made from `x` takes."""
    if isinstance(x, np.ndarray):
        return (x.nbytes + 16 * max(x.shape, default=0)) * _POINTER  # even empty rows are objects
    if isinstance(x, range):
        return len(x) * 5 * _POINTER  # each number is an object too
    if isinstance(x, str | bytes | bytearray):
        return len(x)
    return len(x) * _POINTER if isinstance(x, Sized) else 0


def _require_dict(target: Any) -> None:
    # Assigning to a list's slice could double the list with every few bytes.
    if not isinstance(target, dict):
        raise pickle.UnpicklingError(f"it sets an item of a {type(target).__name__}")


def _measured(step: Callable[[Any], None]) -> Callable[[Any], None]:
    def measured(unpickler: DataUnpickler) -> None:
        step(unpickler)
        unpickler._measure()

    return measured


class DataUnpickler(pickle._Unpickler):
    """Knows containers, numbers, text and arrays of them.

    It is the Python unpickler because only there can each call and each object be checked.
    """

    stack: list[Any]
    metastack: list[list[Any]]
    memo: dict[int, Any]
    read: Callable[[int], bytes]

    def __init__(self, file: Metered) -> None:
        super().__init__(file, encoding="latin1")
        self.meter = file
        self.extents: dict[int, tuple[Any, int, int]] = {}  # a tuple, its depth and its full size

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.").replace("__builtin__", "builtins")
        if module == "ml_dtypes" and name in dtypes.BY_LABEL:
            return dtypes.BY_LABEL[name].numpy.type
        found = _ALLOWED.get(f"{module}.{name}")
        if found is None:
            raise NotData(f"{module}.{name}")
        return found

    def _set_state(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        self.meter.charge(sum(map(_size, state)) if type(state) is tuple else _size(state))
        if type(target) is np.ndarray:
            target.__setstate__(state)
        elif isinstance(target, np.dtype):
            # All but the byte order follows from the name, and is not taken from the file.
            own: Any = target.newbyteorder(state[1]).__reduce__()
            target.__setstate__(own[2])  # type: ignore[attr-defined]
        elif type(target) is _PaddleDType:
            self.stack[-1] = dtypes.BY_LABEL[target.LABELS[state]]
            if self.memo.get(last := len(self.memo) - 1) is target:
                self.memo[last] = self.stack[-1]
        elif type(target) in _RECORDS:
            vars(target).update(state)
        else:
            raise NotData(f"the state of a {type(target).__name__}")

    def _call(self) -> None:
        function, arguments = self.stack[-2:]
        if function is str and arguments:
            raise NotData("the text of an object")
        for x in (arguments, *arguments):
            if function in (bytes, bytearray) and not isinstance(x, _SOURCES_OF_BYTES):
                self.meter.charge(abs(operator.index(x)))  # a count, perhaps as a NumPy integer
            elif function in _COLLECTIONS and isinstance(x, str | bytes | bytearray):
                self.meter.charge(len(x) * _POINTER)
            else:
                self.meter.charge(_size(x))
        _STANDARD[pickle.REDUCE[0]](self)

    def _new_record(self) -> None:
        kind, arguments = self.stack[-2:]
        if kind not in (*_RECORDS, _PaddleDType) or arguments:
            raise NotData(f"a new {getattr(kind, '__name__', 'object')}")
        _STANDARD[pickle.NEWOBJ[0]](self)

    def _bytearray(self) -> None:
        # The standard one fills the memory before it sees whether the file has that much.
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def _set_item(self) -> None:
        _require_dict(self.stack[-3])
        _STANDARD[pickle.SETITEM[0]](self)

    def _set_items(self) -> None:
        _require_dict(self.metastack[-1][-1])
        _STANDARD[pickle.SETITEMS[0]](self)

    def _instance(self) -> None:
        raise NotData("an instance of a class")

    def _measure(self) -> None:
        """Hashing a tuple or a slice walks all of it, unchecked, however often its parts repeat."""
        made = self.stack[-1]
        if type(made) in (tuple, slice):
            items = made if type(made) is tuple else (made.start, made.stop, made.step)
            parts = [self.extents.get(id(x), (x, 0, _POINTER)) for x in items]
            depth, size = 1 + max([x[1] for x in parts], default=0), sum(x[2] for x in parts)
            self.meter.charge(size, depth)
            self.extents[id(made)] = made, depth, size + _POINTER

    dispatch: ClassVar[dict[int, Any]] = {
        **_STANDARD,
        **{code[0]: _measured(_STANDARD[code[0]]) for code in _TUPLES},
        **dict.fromkeys(pickle.INST + pickle.OBJ + pickle.NEWOBJ_EX, _instance),
        pickle.BUILD[0]: _set_state,
        pickle.BYTEARRAY8[0]: _bytearray,
        pickle.NEWOBJ[0]: _new_record,
        pickle.REDUCE[0]: _measured(_call),
        pickle.SETITEM[0]: _set_item,
        pickle.SETITEMS[0]: _set_items,
    }
