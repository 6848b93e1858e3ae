"""Machine code for a kernel: from memory, else from disk, else from LLVM."""

from __future__ import annotations

import functools
import hashlib
import itertools
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from sampan.engine import codegen, settings
from sampan.engine.codegen.kernels import Kernel
from sampan.engine.codegen.target import Target
from sampan.engine.runtime import debug, disk_cache
from sampan.engine.runtime.lru import Cache

Library = Any  # maps a function's name to its address, and unloads the code when it is dropped

_PAGES_BYTES = 12 << 10  # what loading adds to the size of the code

counts: Counter[str] = Counter()  # of kernels "compiled" and "read" from disk

_loaded: Cache[Library] = Cache(128 << 20)
_lock = threading.RLock()  # a signal's handler may compute
_serial = itertools.count()


@functools.cache
def generator_version() -> str:
    """Changes with LLVM and with any line of the generator."""
    digest = hashlib.sha256(f"{llvmlite.__version__} {llvm.llvm_version_info}".encode())
    for path in sorted(Path(codegen.__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@functools.cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()


def _compile(kernel: Kernel | None, target: Target) -> bytes:
    from sampan.engine.codegen import assemble  # a warm cache needs no generator

    began = time.perf_counter()
    code = assemble.object_code(kernel, target)
    if settings.debug:
        name = "the scheduler" if kernel is None else debug.kernel_name(kernel)
        debug.say(
            f"compiled {name} in {(time.perf_counter() - began) * 1e3:.0f} ms: not in the cache"
        )
    return code


def library(kernel: Kernel | None, target: Target) -> Library:
    """The loaded code of a kernel, or for None of the scheduler."""
    found = _loaded.get((kernel, target))
    if found is not None:
        return found
    with _lock:
        key = hashlib.sha256(f"{generator_version()} {target} {kernel}".encode()).hexdigest()
        code = disk_cache.load(key)
        counts["compiled" if code is None else "read"] += 1
        if code is None:
            code = _compile(kernel, target)
            disk_cache.store(key, code)
        if settings.debug >= 3 and kernel is not None:
            from sampan.engine.codegen import assemble

            text = assemble.optimised(kernel, target)
            debug.say(f"code of {debug.kernel_name(kernel)}:\n{text}")
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in ("run", "work", "advance", "reach", "serve") if kernel is None else ("kernel",):
            builder.export_symbol(name)
        found = builder.link(_linker(), f"kernel{next(_serial)}")
    _loaded.put((kernel, target), found, len(code) + _PAGES_BYTES)
    return found
