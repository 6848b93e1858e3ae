"""Build the libraries, run Python with them, and assemble the kernels that it loaded."""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from emulator.entry import LIBRARIES

HERE = Path(__file__).resolve().parent
ARCHITECTURES = ("sm_80", "sm_90")
KERNELS_AT_ONCE = 64  # starting ptxas takes longer than a kernel does
DEFINED = re.compile(r"\b(kernel|slots|__internal|__cudart|__nv)\w*")


def build(folder):
    for soname, functions in LIBRARIES.items():
        source = "\n".join(['#include "shim.h"', *(f"FORWARD({name})" for name in functions)])
        options = ["-shared", "-fPIC", f"-I{HERE}", f"-Wl,-soname,{soname}", "-o", folder / soname]
        subprocess.run(
            [os.environ.get("CC", "cc"), *options, "-xc", "-"], input=source.encode(), check=True
        )


def joined(paths):
    """Modules as one, in which each name that they define ends in its file's."""
    parts = []
    for path in paths:
        head, marker, body = path.read_text().partition(".address_size 64")
        parts.append(DEFINED.sub(rf"\g<0>_{path.stem}", body))
    return head + marker + "".join(parts)


def assemble(paths, architecture):
    (toolkit,) = importlib.util.find_spec("nvidia.cuda_nvcc").submodule_search_locations
    source = paths[0].with_suffix(f".{architecture}")
    source.write_text(joined(paths))
    command = [Path(toolkit, "bin", "ptxas"), "-Werror", "-arch", architecture, "-o", os.devnull]
    return subprocess.run([*command, source]).returncode


def main():
    with tempfile.TemporaryDirectory(prefix="emulator") as name:
        folder = Path(name)
        build(folder)
        variables = {"EMULATOR_FOLDER": name}
        for variable, first in (("LD_LIBRARY_PATH", name), ("PYTHONPATH", str(HERE.parent))):
            variables[variable] = os.pathsep.join(filter(None, [first, os.environ.get(variable)]))
        status = subprocess.run(
            [sys.executable, *sys.argv[1:]], env=os.environ | variables
        ).returncode
        paths = sorted(folder.glob("*.ptx"))
        batches = [paths[i : i + KERNELS_AT_ONCE] for i in range(0, len(paths), KERNELS_AT_ONCE)]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            jobs = [pool.submit(assemble, batch, x) for batch in batches for x in ARCHITECTURES]
        refused = any(job.result() for job in jobs)
        verdict = "refused some of" if refused else "assembled"
        print(f"ptxas {verdict} {len(paths)} kernels for {' and '.join(ARCHITECTURES)}")
    return status or refused


if __name__ == "__main__":
    sys.exit(main())
