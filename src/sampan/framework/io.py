"""`save` and `load`, in Paddle's format: a pickle in which NumPy arrays stand for tensors.

A state dict holds bare arrays and a table of their tensors' names. Anywhere else a tensor is a
(name, array) pair. bfloat16 travels as uint16.
"""

from __future__ import annotations

import contextlib
import os
import pickle
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

from sampan.engine.eager.inplace import placed
from sampan.engine.eager.tensor import Size, Tensor, host_array, upload
from sampan.engine.ir import dtypes
from sampan.framework._atomic import replacing
from sampan.framework._unpickler import DataUnpickler, NotData
from sampan.framework.framework import in_dynamic_mode
from sampan.nn.layer.layers import Layer

__all__ = ["load", "save"]

Place = str | os.PathLike[str] | BinaryIO

_NAMES = "StructuredToParameterName@@"
_PIECES = "UnpackBigParamInfor@@"  # how arrays too large for protocols 2 and 3 were cut up
_TRUST = "SAMPAN_TRUST_PICKLE"


def _check_configs(
    function: str, configs: dict[str, Any], known: tuple[str, ...], refused: tuple[str, ...]
) -> None:
    for name, value in configs.items():
        if name not in known + refused:
            raise ValueError(f"{function}: there is no option named {name}")
        if name in refused and value:
            raise NotImplementedError(f"{function}: {name} is not supported")


def _leaves(obj: Any) -> Iterator[Any]:
    """What the containers in `obj` hold; a saved tensor's pair counts as one thing."""
    stack, seen = [obj], set()
    while stack:
        x = stack.pop()
        if not isinstance(x, dict | list | tuple) or _is_pair(x):
            yield x
        elif id(x) not in seen:
            seen.add(id(x))
            stack.extend(x.values() if isinstance(x, dict) else x)


def _is_numeric(x: Any) -> bool:
    return isinstance(x, np.ndarray) and (
        x.dtype.kind in "biufc" or dtypes.of_numpy(x.dtype) is not None
    )


def _is_pair(x: Any) -> bool:
    return type(x) is tuple and len(x) == 2 and isinstance(x[0], str) and _is_numeric(x[1])


# Saving


def _stored(tensor: Tensor) -> np.ndarray:
    array = np.asarray(host_array(tensor), order="C")
    return array.view(np.uint16) if tensor.dtype is dtypes.bfloat16 else array


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return tuple, ((obj.name, _stored(obj)),)
        if isinstance(obj, Size):
            return list, (tuple(obj),)
        if isinstance(obj, Layer):
            raise ValueError(f"save: a {type(obj).__name__} is a Layer; save its state_dict()")
        return NotImplemented


def _is_state_dict(obj: Any) -> bool:
    return isinstance(obj, dict) and all(
        isinstance(value, Tensor)
        or (isinstance(value, dict) and not any(isinstance(x, Tensor) for x in _leaves(value)))
        for value in obj.values()
    )


def save(obj: Any, path: Place, protocol: int = 4, **configs: Any) -> None:
    """Write tensors, state dicts and containers of them. A failure keeps the old file."""
    _check_configs("save", configs, ("pickle_protocol",), ("use_binary_format", "safetensors"))
    protocol = configs.get("pickle_protocol") or protocol
    if protocol not in (2, 3, 4):
        raise ValueError(f"save: protocol must be 2, 3 or 4, but got {protocol!r}")
    opened: contextlib.AbstractContextManager[BinaryIO]
    if isinstance(path, str | os.PathLike):
        if not os.path.basename(path):
            raise ValueError(f"save: the path '{path}' has no file name")
        opened = replacing(path)
    elif hasattr(path, "write"):
        opened = contextlib.nullcontext(path)
    else:
        raise ValueError(f"save: expected a path or a binary file, but got {type(path).__name__}")
    if _is_state_dict(obj):
        names = {key: x.name for key, x in obj.items() if isinstance(x, Tensor)}
        obj = {key: _stored(x) if key in names else x for key, x in obj.items()} | {_NAMES: names}
    with opened as file:
        _Pickler(file, protocol).dump(obj)


# Loading


def _unpickled(file: BinaryIO, label: str) -> Any:
    unpickler = pickle.Unpickler if os.environ.get(_TRUST) == "1" else DataUnpickler
    start = file.tell() if file.seekable() else None
    try:
        return unpickler(file, encoding="latin1").load()
    except OSError:
        raise
    except Exception as error:
        head, ended = pickle.PROTO, isinstance(error, EOFError)
        if start is not None:
            ended = not file.read(1)
            file.seek(start)
            head = file.read(1)
        if not head:
            cause = "it is empty"
        elif head != pickle.PROTO:
            cause = "paddle.save did not write it"
        elif isinstance(error, NotData):
            cause = (
                f"it asks for {error}, and loading more than plain data can run code; "
                f"set {_TRUST}=1 if you trust the file"
            )
        else:
            cause = "it is cut short" if ended else f"it is damaged ({error})"
        raise ValueError(f"load: cannot read {label}: {cause}") from error


def _read(path: Place) -> Any:
    if isinstance(path, str | os.PathLike):
        if not os.path.exists(path) or os.path.isdir(path):
            raise ValueError(f"load: there is no file '{path}'")
        with open(path, "rb") as file:
            return _unpickled(file, f"'{path}'")
    if not hasattr(path, "read"):
        raise TypeError(f"load: expected a path or a binary file, but got {type(path).__name__}")
    return _unpickled(path, f"the {type(path).__name__}")


def _converted(
    x: Any, wanted: Callable[[Any], bool], convert: Callable[[Any], Any], seen: set[int]
) -> Any:
    """`x` with what is `wanted` converted. Lists and dicts change in place, so cycles are kept."""
    if wanted(x):
        return convert(x)
    if isinstance(x, tuple):
        items = [_converted(item, wanted, convert, seen) for item in x]
        return x._make(items) if hasattr(x, "_make") else type(x)(items)
    if isinstance(x, dict | list) and id(x) not in seen:
        seen.add(id(x))
        for key in list(x) if isinstance(x, dict) else range(len(x)):
            x[key] = _converted(x[key], wanted, convert, seen)
    return x


def _tensor(array: np.ndarray, name: str | None = None) -> Tensor:
    dtype = dtypes.as_dtype(array.dtype)
    if dtype is dtypes.bfloat16 and array.dtype.kind == "u":
        array = array.astype(np.uint16, copy=False).view(dtype.numpy)
    tensor = placed(upload(array, dtype))
    tensor._name = name
    return tensor


def load(path: Place, **configs: Any) -> Any:
    """Read what `save` wrote, with arrays for tensors if `return_numpy` is set.

    Only plain data is read, unless SAMPAN_TRUST_PICKLE=1 is in the environment.
    """
    if not in_dynamic_mode():
        from sampan.static.builder import dynamic_mode

        with dynamic_mode():
            return load(path, **configs)
    refused = ("model_filename", "params_filename", "safetensors")
    _check_configs("load", configs, ("return_numpy", "keep_name_table"), refused)
    obj = _read(path)
    restore: Callable[..., Any] = _tensor
    if configs.get("return_numpy"):
        restore = lambda array, name=None: array  # noqa: E731
    if isinstance(obj, dict):
        for key, cut in obj.pop(_PIECES, {}).items():
            pieces = [obj.pop(piece) for piece in cut["slices"]]
            obj[key] = np.concatenate(pieces).reshape(cut["OriginShape"])
        if _NAMES in obj:
            names = obj[_NAMES] if configs.get("keep_name_table") else obj.pop(_NAMES)
            for key, name in names.items():
                if _is_numeric(obj.get(key)):
                    obj[key] = restore(obj[key], name)
            return obj
    # Bare arrays are tensors only in a file that has no pairs, such as a converted checkpoint.
    if any(map(_is_pair, _leaves(obj))):
        return _converted(obj, _is_pair, lambda pair: restore(pair[1], pair[0]), set())
    return _converted(obj, _is_numeric, restore, set())
