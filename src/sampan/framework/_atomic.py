"""Writing a file so that it is either as it was or complete, whatever happens on the way."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends well. Missing folders are made."""
    if os.path.exists(path) and not os.path.isfile(path):
        # A pipe or a device is not to be replaced, and a folder gets the system's own error.
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    os.makedirs(folder, exist_ok=True)
    temporary = os.path.join(folder, f".sampan-{os.urandom(8).hex()}.part")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
