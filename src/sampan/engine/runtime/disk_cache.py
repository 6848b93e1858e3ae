"""Machine code kept between processes. Whatever goes wrong here costs a compilation at most."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tempfile
from pathlib import Path

LIMIT_BYTES = 256 << 20

_SUFFIX = ".kernel"
_DIGEST_BYTES = 32


def _is_private(status: os.stat_result) -> bool:
    """Code is loaded from the cache, so nobody else may be able to put it there."""
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


@functools.cache
def _usable(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _is_private(folder.stat())
    except OSError:
        return False


def folder() -> Path | None:
    """Where kernels are kept: under SAMPAN_CACHE_DIR, or the user's cache. None if nowhere."""
    root = os.environ.get("SAMPAN_CACHE_DIR") or os.path.join(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "sampan"
    )
    path = Path(root, "kernels").absolute()
    return path if _usable(path) else None


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def load(key: str) -> bytes | None:
    """The code stored under a key, if it is there and whole."""
    where = folder()
    if where is None:
        return None
    try:
        with open(where / (key + _SUFFIX), "rb") as file:
            # Whoever can write to the folder's parent can put another folder in its place.
            data = file.read() if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    digest, code = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
    return code if digest == _digest(key, code) else None


def store(key: str, code: bytes) -> None:
    """Keep code, in one rename, so that no other process sees half a file."""
    where = folder()
    if where is None:
        return
    with contextlib.suppress(OSError):
        descriptor, temporary = tempfile.mkstemp(_SUFFIX, "new-", where)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_digest(key, code) + code)
            os.replace(temporary, where / (key + _SUFFIX))
        except OSError:
            os.unlink(temporary)
        if key.endswith("00"):  # keys are hashes, so this is one store in 256
            prune(where)


def prune(where: Path) -> None:
    """Delete the oldest kernels while the rest are over the limit."""
    files = [(path.stat(), path) for path in where.glob("*" + _SUFFIX)]
    total = sum(status.st_size for status, _ in files)
    for status, path in sorted(files, key=lambda entry: entry[0].st_mtime):
        if total <= LIMIT_BYTES:
            break
        path.unlink(missing_ok=True)
        total -= status.st_size
