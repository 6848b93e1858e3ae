"""A rank's Python: `script FILE ARGUMENT ...` or `call PICKLE`.

A rank that exits waits for the others, unless it has failed, and only this frame can see that.
"""

from __future__ import annotations

import os
import pickle
import runpy
import sys
import traceback
from multiprocessing import spawn
from pathlib import Path

from sampan.distributed import environment


def _script(file: str, *arguments: str) -> None:
    sys.argv[:] = [file, *arguments]
    sys.path[0] = os.path.dirname(os.path.realpath(file))
    runpy.run_path(file, run_name="__main__")


def _call(file: str) -> None:
    with open(file, "rb") as source:
        os.environ["SAMPAN_RANK_IMPORTING"] = "1"
        spawn.prepare(pickle.load(source))  # which imports the parent's main module
        del os.environ["SAMPAN_RANK_IMPORTING"]
        function, arguments = pickle.load(source)
    Path(f"{file}.{environment.rank()}").write_bytes(pickle.dumps(function(*arguments)))


def main() -> None:
    """Run the rank's code, and end at once if that fails."""
    kind, *arguments = sys.argv[1:]
    pid = os.getpid()
    try:
        (_script if kind == "script" else _call)(*arguments)
        return
    except BaseException as error:
        if pid != os.getpid() or (isinstance(error, SystemExit) and error.code in (0, None)):
            raise
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename in (__file__, "<frozen runpy>"):
            frames = frames.tb_next
        status, text = 1, "".join(traceback.format_exception(type(error), error, frames))
        if isinstance(error, SystemExit):
            is_number = isinstance(error.code, int)
            status, text = (error.code % 256 or 1, "") if is_number else (1, f"{error.code}\n")  # type: ignore[operator, assignment]
    if kind == "script":
        sys.stderr.write(text)
    elif text:
        Path(os.environ["SAMPAN_RANK_SUPERVISED"]).write_text(text)
    environment.end_job(status)


if __name__ == "__main__":
    main()
