"""`sampan doctor`: what this installation has, what it lacks, and whether it trains."""

from __future__ import annotations

import importlib.util
import platform
import sys
from collections.abc import Callable
from importlib import metadata

from sampan.engine import settings
from sampan.engine.backends import registry
from sampan.engine.codegen.target import target_for
from sampan.engine.runtime import disk_cache
from sampan.engine.runtime.devices import ACCELERATORS, of_kind
from sampan.utils.install_check import run_check

_MODULES = {"pillow": "PIL"} | {
    name: name for name in ("llvmlite", "ml_dtypes", "numpy", "opt_einsum", "scipy", "tqdm")
}
_FEATURES = {
    "x86_64": ("avx2", "fma", "f16c", "avx512f", "avx512bf16"),
    "aarch64": ("neon", "fullfp16", "bf16"),
}


def _packages() -> str:
    missing = [name for name, module in _MODULES.items() if not importlib.util.find_spec(module)]
    if missing:
        raise RuntimeError(f"missing; `pip install {' '.join(missing)}` adds them")
    return ", ".join(f"{name} {metadata.version(name)}" for name in sorted(_MODULES))


def _processor() -> str:
    target = target_for(settings.isa)
    shown = f"{target.cpu} ({target.triple}), {8 * target.vector_bytes}-bit vectors"
    return shown if settings.isa == "native" else f"{shown}, as SAMPAN_ISA={settings.isa} asks"


def _features() -> str:
    import llvmlite.binding as llvm  # which may be what is missing

    found = llvm.get_host_cpu_features()
    names = _FEATURES.get(platform.machine().replace("arm64", "aarch64"), ())
    has, lacks = ([x for x in names if found.get(x, False) == wanted] for wanted in (True, False))
    return f"has {' '.join(has) or 'none that matter'}; lacks {' '.join(lacks) or 'none'}"


def _threads() -> str:
    from sampan.engine.runtime.threads import thread_count  # it needs LLVM too

    return str(thread_count())


def _cache() -> str:
    folder = disk_cache.folder()
    if folder is None:
        return (
            "none, so each run compiles again; set SAMPAN_CACHE_DIR to a folder that you alone "
            "can write to"
        )
    sizes = [path.stat().st_size for path in folder.glob("[0-9a-f]*")]
    return f"{folder}, {len(sizes)} files, {sum(sizes) >> 20} of {disk_cache.LIMIT_BYTES >> 20} MB"


def _devices() -> str:
    registry.load_plugins()
    found = [
        f"{x.name} ({x.backend.properties(x).name if x.is_remote else 'virtual'})"
        for x in ACCELERATORS
    ]
    shown = ", ".join(["cpu", *found]) if found else "cpu; `--virtual gpu` adds a virtual GPU"
    if registry.problems:
        causes = (f"no {kind} since {cause}" for kind, cause in registry.problems.items())
        raise RuntimeError(f"{'; '.join(causes)}. Present: {shown}")
    return shown


def _cuda() -> str:
    gpus = [device for device in of_kind("gpu") if device.is_remote]
    if not gpus:
        return f"not in use, since {registry.why_absent('gpu') or 'the devices are virtual'}"
    from sampan.engine.backends.cuda import driver, nccl

    try:
        collectives = f"NCCL {nccl.version()}"
    except driver.Unusable as error:
        collectives = f"several GPUs cannot train together, since {error}"
    return f"driver for CUDA {driver.dotted(driver.version())}; {collectives}"


_FACTS: dict[str, Callable[[], str]] = {
    "sampan": lambda: f"{metadata.version('sampan')} on Python {platform.python_version()}",
    "packages": _packages,
    "processor": _processor,
    "features": _features,
    "threads": _threads,
    "cache": _cache,
    "cuda": _cuda,
    "devices": _devices,
}


def main() -> int:
    """Print the report, and return 1 if anything in it is a problem."""
    status = 0
    for name, fact in _FACTS.items():
        try:
            print(f"{name:<10} {fact()}")
        except Exception as error:  # the other facts may explain it
            print(f"{name:<10} PROBLEM: {error}")
            status = 1
    try:
        run_check()
    except RuntimeError as error:
        print(f"PROBLEM: {error}")
        status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
