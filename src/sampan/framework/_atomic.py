"""Writing a file so that it is either as it was or complete, whatever happens on the way."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from typing import BinaryIO

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing_together() -> Iterator[
    Callable[[PathLike], contextlib.AbstractContextManager[BinaryIO]]
]:
    """A `replacing` for the files of one checkpoint: none takes its place until all are written."""
    targets: dict[str, str] = {}  # by temporary file

    @contextlib.contextmanager
    def opened(path: PathLike) -> Iterator[BinaryIO]:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device is not to be replaced, and a folder gets the system's own error.
            with open(path, "wb") as file:
                yield file
            return
        target = os.path.realpath(path)
        folder = os.path.dirname(target)
        os.makedirs(folder, exist_ok=True)
        temporary = os.path.join(folder, f".sampan-{os.urandom(8).hex()}.part")
        targets[temporary] = target
        with open(temporary, "xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())

    try:
        yield opened
        for temporary, target in targets.items():
            os.replace(temporary, target)
    finally:
        for temporary in targets:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(temporary)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends well. Missing folders are made."""
    with replacing_together() as opened, opened(path) as file:
        yield file
