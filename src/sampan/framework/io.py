"""`save` and `load`, in Paddle's format: a pickle in which NumPy arrays stand for tensors.

A state dict holds bare arrays and a table of their tensors' names. Anywhere else a tensor is a
(name, array) pair. bfloat16 travels as uint16.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

from sampan.engine.eager import recorder
from sampan.engine.eager.inplace import placed
from sampan.engine.eager.tensor import Size, Tensor, host_array, upload
from sampan.engine.ir import dtypes
from sampan.framework._atomic import replacing
from sampan.framework._limits import Metered, TooLarge
from sampan.framework._tensor_file import read_tensor, write_tensor
from sampan.framework._unpickler import DataUnpickler, NotData
from sampan.framework.framework import in_dynamic_mode
from sampan.nn.layer.layers import Layer
from sampan.nn.parameter import Parameter

__all__ = ["load", "save"]

EagerParamBase = Parameter  # importing PaddleNLP reaches for it here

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


def _bits(array: np.ndarray) -> np.ndarray:
    return array.view(np.uint16) if array.dtype.name == "bfloat16" else array


def _values(tensor: Tensor) -> np.ndarray:
    if tensor.persistable and hasattr(tensor, "get_value"):  # a variable of a program
        tensor = tensor.get_value().tensor()
    storage = tensor._storage
    had_value = storage.buffer is not None or storage.array is not None
    if storage.trace is not None and had_value and recorder.interrupts_recording():
        # In a signal's handler. The step cannot be launched, so this is the value from before it.
        earlier = storage.host() if tensor._view is None else storage.host_view(tensor._view)
        return np.asarray(earlier, order="C")
    return np.asarray(host_array(tensor), order="C")


def _stored(tensor: Tensor) -> np.ndarray:
    return _bits(_values(tensor))


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return tuple, ((obj.name, _stored(obj)),)
        if isinstance(obj, Size):
            return list, (tuple(obj),)
        if isinstance(obj, Layer):
            raise ValueError(f"save: a {type(obj).__name__} is a Layer; save its state_dict()")
        return NotImplemented


def _is_program(obj: Any) -> bool:
    programs = sys.modules.get("sampan.static.program")
    return programs is not None and isinstance(obj, programs.Program)


def _is_state_dict(obj: Any) -> bool:
    return isinstance(obj, dict) and all(
        isinstance(value, Tensor)
        or (isinstance(value, dict) and not any(isinstance(x, Tensor) for x in _leaves(value)))
        for value in obj.values()
    )


def _write_pickle(obj: Any, file: BinaryIO, protocol: int) -> None:
    if _is_state_dict(obj):
        names = {key: x.name for key, x in obj.items() if isinstance(x, Tensor)}
        obj = {key: _stored(x) if key in names else x for key, x in obj.items()} | {_NAMES: names}
    _Pickler(file, protocol).dump(obj)


def _write_safetensors(obj: Any, file: BinaryIO) -> None:
    from sampan.framework import _safetensors

    if not isinstance(obj, dict):
        raise ValueError(f"save: safetensors hold a dict of tensors, not a {type(obj).__name__}")
    for key, x in obj.items():
        if not isinstance(key, str) or not isinstance(x, Tensor):
            raise ValueError(
                f"save: safetensors hold tensors under names, but {key!r} is a {type(x).__name__}"
            )
    _safetensors.write(file, {key: _values(x) for key, x in obj.items()})


def save(obj: Any, path: Place, protocol: int = 4, **configs: Any) -> None:
    """Write tensors, state dicts, containers of them, or a program. A failure keeps the old file.

    `safetensors=True` writes a dict of tensors in that format, and `use_binary_format=True` writes
    one tensor in Paddle's.
    """
    if not in_dynamic_mode():
        from sampan.static.builder import dynamic_mode

        with dynamic_mode():
            return save(obj, path, protocol, **configs)
    _check_configs("save", configs, ("pickle_protocol", "use_binary_format", "safetensors"), ())
    if configs.get("use_binary_format") and not isinstance(obj, Tensor):
        raise NotImplementedError(
            f"save: use_binary_format writes one tensor, not a {type(obj).__name__}"
        )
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
    # Waiting work decides whether small operations run in NumPy, which rounds differently. This
    # run and one that resumes from the file must go on from the same state.
    if not recorder.interrupts_recording():
        recorder.flush()
    with opened as file:
        if configs.get("use_binary_format"):
            write_tensor(file, _stored(obj))
        elif configs.get("safetensors"):
            _write_safetensors(obj, file)
        elif _is_program(obj):
            from sampan.static.program_file import program_bytes

            file.write(program_bytes(obj))
        else:
            _write_pickle(obj, file, protocol)
    return None


# Loading


_FOREIGN = {
    b"PK": "a zip archive, such as PyTorch or numpy.savez writes",
    b"\x1f\x8b": "compressed with gzip",
    b"\x93NUMPY": "a NumPy array",
    b"\x89HDF": "an HDF5 file",
    b"<": "a web page, as a failed download leaves",
    b"version https": "a Git LFS pointer",
}
_PROGRAM = b'{"base_code"'  # how the file of a static program starts
_HEAD = 16  # bytes, which tell the formats apart


def _is_safetensors(head: bytes) -> bool:
    return head[4:9] == b"\0\0\0\0{"  # the end of the header's length, and the start of its JSON


def _cause(error: Exception, head: bytes, ended: bool) -> str:
    """Why a file that starts with `head` could not be read."""
    if not head:
        return "it is empty"
    if isinstance(error, TooLarge):
        return f"{error}; set {_TRUST}=1 if you trust the file"
    if not head.startswith(pickle.PROTO) and any(head):
        kinds = [f"; it is {kind}" for magic, kind in _FOREIGN.items() if head.startswith(magic)]
        return "paddle.save did not write it" + "".join(kinds)
    if isinstance(error, NotData):
        return (
            f"it asks for {error}, and loading more than plain data can run code; "
            f"set {_TRUST}=1 if you trust the file"
        )
    if isinstance(error, MemoryError):
        return "it is damaged, or too large for this machine's memory"
    return "it is cut short" if ended else f"it is damaged ({error})"


def _head(file: BinaryIO) -> bytes:
    """The next bytes of a file, which stay unread. A pipe is taken for a pickle."""
    if not file.seekable():
        return pickle.PROTO
    start, head = file.tell(), file.read(_HEAD)
    file.seek(start)
    return head


def _read(file: BinaryIO, label: str, configs: dict[str, Any]) -> Any:
    head, parsed = _head(file), False
    if head.startswith(_PROGRAM):
        from sampan.formats import building, files

        data = file.read(files.MAX_PROGRAM_BYTES + 1)
        return building.build_program(
            files.require_support(files.parse_program(data, label), label)
        )[0]
    meter = Metered(file, os.environ.get(_TRUST) == "1")
    try:
        if head and not any(head):
            obj = read_tensor(meter)
        else:
            obj = (
                pickle.load(file, encoding="latin1")
                if meter.trusted
                else DataUnpickler(meter).load()
            )
        parsed = True
        return _Restorer(meter, bool(configs.get("return_numpy"))).whole(
            obj, bool(configs.get("keep_name_table"))
        )
    except OSError:
        raise
    except Exception as error:
        ended = not parsed and (
            not file.read(1) if file.seekable() else isinstance(error, EOFError)
        )
        raise ValueError(f"load: cannot read {label}: {_cause(error, head, ended)}") from error


def _tensor(array: np.ndarray, name: str | None = None) -> Tensor:
    dtype = dtypes.as_dtype(array.dtype)
    if dtype is dtypes.bfloat16 and array.dtype.kind == "u":
        array = array.astype(np.uint16, copy=False).view(dtype.numpy)
    tensor = placed(upload(array, dtype))
    tensor._name = name
    return tensor


class _Restorer:
    """Turns the arrays that stand for tensors back into tensors."""

    def __init__(self, meter: Metered, keeps_arrays: bool) -> None:
        self.meter, self.keeps_arrays = meter, keeps_arrays
        self.seen: set[int] = set()

    def whole(self, obj: Any, keeps_names: bool) -> Any:
        if isinstance(obj, dict):
            for key, cut in obj.pop(_PIECES, {}).items():
                pieces = [obj.pop(piece) for piece in cut["slices"]]
                self.meter.charge(sum(piece.nbytes for piece in pieces))
                obj[key] = np.concatenate(pieces).reshape(cut["OriginShape"])
            if _NAMES in obj:
                names = obj[_NAMES] if keeps_names else obj.pop(_NAMES)
                for key, name in names.items():
                    if _is_numeric(obj.get(key)):
                        obj[key] = self._leaf((name, obj[key]))
                return obj
        # Bare arrays are tensors only in a file that has no pairs, such as a converted checkpoint.
        return self._within(obj, _is_pair if any(map(_is_pair, _leaves(obj))) else _is_numeric, 0)

    def _leaf(self, x: Any) -> Any:
        name, array = x if type(x) is tuple else (None, x)
        if self.keeps_arrays:
            return array
        self.meter.charge(array.nbytes)
        return _tensor(array, name)

    def _within(self, x: Any, wanted: Callable[[Any], bool], depth: int) -> Any:
        """Lists and dicts change in place, so cycles are kept."""
        if wanted(x):
            return self._leaf(x)
        self.meter.charge(8, depth)
        if isinstance(x, tuple):
            items = [self._within(item, wanted, depth + 1) for item in x]
            return x._make(items) if hasattr(x, "_make") else type(x)(items)
        if isinstance(x, dict | list) and id(x) not in self.seen:
            self.seen.add(id(x))
            for key in list(x) if isinstance(x, dict) else range(len(x)):
                x[key] = self._within(x[key], wanted, depth + 1)
        return x


def _read_safetensors(path: str | os.PathLike[str], keeps_arrays: bool) -> dict[str, Any]:
    from sampan.framework import _safetensors

    return {key: _bits(x) if keeps_arrays else _tensor(x) for key, x in _safetensors.read(path)}


def load(path: Place, **configs: Any) -> Any:
    """Read what `save` wrote, in any of its formats, with arrays for tensors if `return_numpy`.

    Only plain data is read, nested up to 200 deep, and up to 256 MB plus 16 times the file's size.
    SAMPAN_TRUST_PICKLE=1 in the environment lifts these limits, and lets the file run code.
    """
    if not in_dynamic_mode():
        from sampan.static.builder import dynamic_mode

        with dynamic_mode():
            return load(path, **configs)
    known = ("return_numpy", "keep_name_table", "safetensors")
    _check_configs("load", configs, known, ("model_filename", "params_filename"))
    if not isinstance(path, str | os.PathLike):
        if not hasattr(path, "read"):
            raise TypeError(
                f"load: expected a path or a binary file, but got {type(path).__name__}"
            )
        if configs.get("safetensors") or _is_safetensors(_head(path)):
            raise ValueError("load: safetensors are read from a path, not from an open file")
        return _read(path, f"the {type(path).__name__}", configs)
    if not os.path.exists(path) or os.path.isdir(path):
        raise ValueError(f"load: there is no file '{path}'")
    with open(path, "rb") as file:
        if configs.get("safetensors") or _is_safetensors(_head(file)):
            return _read_safetensors(path, bool(configs.get("return_numpy")))
        binary, obj = not any(_head(file)), _read(file, f"'{path}'", configs)
        if binary and file.read(1):
            raise ValueError(
                f"load: cannot read '{path}': it holds several tensors without their names; "
                "paddle.jit.load reads an exported model"
            )
        return obj
