"""Where the shared libraries' calls arrive."""

import ctypes
import functools
import os
import threading
import traceback

from emulator import blas, collectives, driver
from emulator.machine import Refused, calls

_MODULES = {"libcuda.so.1": driver, "libcublas.so.12": blas, "libnccl.so.2": collectives}
LIBRARIES = {
    soname: {name: x for name, x in vars(module).items() if name.startswith(("cu", "nccl"))}
    for soname, module in _MODULES.items()
}
LIBRARIES["libcuda.so.1"]["cuGetProcAddress_v2"] = None
LIBRARIES["libcublasLt.so.12"] = {}  # which is looked for first, since the real cuBLAS needs it

_FUNCTIONS = {name: x for functions in LIBRARIES.values() for name, x in functions.items()}
_UNKNOWN_ERROR = 999

_lock = threading.RLock()
# Loaded now, so that they win over any that NVIDIA's wheels have installed.
_loaded = {
    soname: ctypes.CDLL(os.path.join(os.environ["EMULATOR_FOLDER"], soname))
    for soname in LIBRARIES
    if "EMULATOR_FOLDER" in os.environ
}


def _address_of(symbol, out, version, flags, found):
    function = getattr(_loaded["libcuda.so.1"], ctypes.string_at(symbol).decode(), None)
    ctypes.c_void_p.from_address(out).value = ctypes.cast(function, ctypes.c_void_p).value


_FUNCTIONS["cuGetProcAddress_v2"] = _address_of


@functools.cache
def _narrow(function):
    """For each parameter, whether it is a C `int`, of which only the low half is defined."""
    code = function.__code__
    return [function.__annotations__.get(x) is int for x in code.co_varnames[: code.co_argcount]]


@ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_char_p, ctypes.POINTER(ctypes.c_long))
def _dispatch(name, words):
    name = name.decode()
    function = _FUNCTIONS[name]
    narrow = _narrow(function)
    pairs = zip(words[: len(narrow)], narrow, strict=True)
    arguments = [ctypes.c_int(word).value if is_int else word for word, is_int in pairs]
    if function.__code__.co_flags & 4:  # it takes a structure by value
        arguments += words[len(narrow) : 24]
    with _lock:
        calls[name] += 1
        try:
            return function(*arguments) or 0
        except Refused as refusal:
            return refusal.status
        except Exception:
            traceback.print_exc()
            return _UNKNOWN_ERROR


ADDRESS = ctypes.cast(_dispatch, ctypes.c_void_p).value
