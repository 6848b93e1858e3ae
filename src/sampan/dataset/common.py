"""The cache of datasets, which Paddle uses too."""

from __future__ import annotations

import os

from sampan.utils import download as _downloads

__all__ = ["DATA_HOME", "download", "md5file"]

DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")


def md5file(fname: str | os.PathLike[str]) -> str:
    """A file's MD5 checksum, in hexadecimal."""
    return _downloads._md5_of(fname)


def download(url: str, module_name: str, md5sum: str | None, save_name: str | None = None) -> str:
    """The path of a file in a folder of `DATA_HOME`, downloaded unless it is there and whole."""
    path = os.path.join(DATA_HOME, module_name, save_name or _downloads.file_name_of(url))
    if not _downloads._md5check(path, md5sum):
        _downloads.fetch(url, path, md5sum)
    return path
