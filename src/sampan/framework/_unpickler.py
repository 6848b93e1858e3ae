"""An unpickler that builds data and runs no code of the file's choosing."""

from __future__ import annotations

import argparse
import collections
import pickle
from typing import Any, ClassVar

import numpy as np

from sampan.engine.ir import dtypes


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


_BUILTINS = (bool, bytearray, bytes, complex, dict, float, frozenset, int, list, range, set, slice)
_RECORDS = (collections.OrderedDict, argparse.Namespace)  # whose attributes a file may set
_KNOWN = (*_BUILTINS, str, tuple, *_RECORDS, collections.defaultdict, collections.deque)

_ALLOWED: dict[str, Any] = {
    **{f"{x.__module__}.{x.__name__}": x for x in (*_KNOWN, collections.Counter, dtypes.as_dtype)},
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


class DataUnpickler(pickle._Unpickler):
    """Knows containers, numbers, text and arrays of them.

    It is the Python unpickler because only there can the setting of an object's state be checked.
    """

    stack: list[Any]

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
        if type(target) is np.ndarray:
            target.__setstate__(state)
        elif isinstance(target, np.dtype):
            # All but the byte order follows from the name, and is not taken from the file.
            own: Any = target.newbyteorder(state[1]).__reduce__()
            target.__setstate__(own[2])  # type: ignore[attr-defined]
        elif type(target) in _RECORDS:
            vars(target).update(state)
        else:
            raise NotData(f"the state of a {type(target).__name__}")

    dispatch: ClassVar[dict[int, Any]] = {**pickle._Unpickler.dispatch, pickle.BUILD[0]: _set_state}
