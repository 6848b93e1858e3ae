"""Finding a dataset's files on this machine, or else downloading them, and reading archives."""

from __future__ import annotations

import contextlib
import os
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path


def find(
    dataset: str, url: str, md5: str, download: bool, argument: str, folders: Sequence[str] = ()
) -> str:
    """The path of a file in the cache that Paddle uses too, or in one of the system's `folders`."""
    from sampan.utils.download import _md5check, fetch, file_name_of

    cached = Path.home() / ".cache" / "paddle" / "dataset" / dataset / file_name_of(url)
    if _md5check(cached, md5):
        return str(cached)
    for folder in folders:
        if os.path.isfile(path := os.path.join(folder, cached.name)):
            return path
    if not download:
        fault = "damaged" if cached.exists() else "missing"
        raise AssertionError(f"'{cached}' is {fault}; give {argument}, or download=True")
    fetch(url, cached, md5)
    return str(cached)


@contextlib.contextmanager
def archive(path: str) -> Iterator[tarfile.TarFile]:
    """A tar file, compressed or not, whose faults are reported with its name."""
    with open(path, "rb") as file:
        try:
            with tarfile.open(fileobj=file) as opened:
                yield opened
        except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
            raise ValueError(f"'{path}' is damaged, or not a tar archive: {error}") from None


class Members:
    """The files of a tar archive by name, for any number of workers at once, with none unpacked."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._places: dict[str, tuple[int, int]] = {}
        self._contents: dict[str, bytes] = {}
        with open(path, "rb") as file:
            plain = file.read(262)[257:] == b"ustar"
        with archive(path) as opened:
            for member in filter(tarfile.TarInfo.isfile, opened):
                name = os.path.normpath(member.name)
                if plain:
                    self._places[name] = member.offset_data, member.size
                elif content := opened.extractfile(member):  # compressed data has no places
                    self._contents[name] = content.read()

    def __getitem__(self, name: str) -> bytes:
        if name in self._contents:
            return self._contents[name]
        if name not in self._places:
            raise ValueError(f"'{self.path}' does not hold '{name}'")
        start, size = self._places[name]
        with open(self.path, "rb") as file:
            file.seek(start)
            return file.read(size)
