"""How much a file may ask of `load`, so that a damaged or hostile one takes bounded memory."""

from __future__ import annotations

import math
from typing import BinaryIO

MAX_DEPTH = 200  # of containers inside containers
FREE_BYTES = 256 << 20
BYTES_PER_BYTE = 16  # beyond those, for each byte of the file


class TooLarge(ValueError):
    """The file's contents are beyond a limit."""


class Metered:
    """A file, and an account of what has been built from it. A trusted one has no limits."""

    def __init__(self, file: BinaryIO, trusted: bool) -> None:
        self.file, self.trusted = file, trusted
        self.allowance = math.inf if trusted else FREE_BYTES

    def read(self, size: int) -> bytes:
        return self._credited(self.file.read(size))

    def readline(self) -> bytes:
        return self._credited(self.file.readline())

    def _credited(self, data: bytes) -> bytes:
        self.allowance += BYTES_PER_BYTE * len(data)
        return data

    def charge(self, size: int, depth: int = 0) -> None:
        """Account for `size` bytes that are about to be built, `depth` containers down."""
        self.allowance -= size
        if self.allowance < 0:
            raise TooLarge(
                f"it expands beyond {FREE_BYTES >> 20} MB plus {BYTES_PER_BYTE} times its size"
            )
        if depth > MAX_DEPTH and not self.trusted:
            raise TooLarge(f"it nests containers more than {MAX_DEPTH} deep")
