"""Downloads that are cached, checked, and either whole or absent."""

from __future__ import annotations

import hashlib
import http.client
import os
import sys
import tarfile
import time
import urllib.parse
import urllib.request
import zipfile
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any, BinaryIO

from sampan.framework._atomic import replacing

__all__ = ["get_weights_path_from_url"]

Path = str | os.PathLike[str]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")  # shared with Paddle
DOWNLOAD_RETRY_LIMIT = 3
_PATIENCE = 60  # seconds of silence from a server
_PAUSE = 0.5  # seconds between attempts


def is_url(path: str) -> bool:
    """Whether a path is an HTTP address."""
    return path.startswith(("http://", "https://"))


def _md5_of(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _md5check(fullname: Path, md5sum: str | None = None) -> bool:
    """Whether a file exists, and has this checksum if one is given."""
    return os.path.isfile(fullname) and (not md5sum or _md5_of(fullname) == md5sum.lower())


def _receive(url: str, file: BinaryIO) -> None:
    from tqdm import tqdm

    with urllib.request.urlopen(url, timeout=_PATIENCE) as reply:
        size = int(reply.headers.get("Content-Length") or 0)
        with tqdm(total=size or None, unit="B", unit_scale=True, disable=None) as bar:
            while piece := reply.read(1 << 18):
                bar.update(file.write(piece))
    file.flush()
    if file.tell() < size:
        raise ConnectionError(f"the server sent {file.tell()} of {size} bytes")


def fetch(url: str, target: Path, md5sum: str | None = None) -> None:
    """Download a file, which appears at `target` only if it is whole and has the checksum."""
    if not is_url(url):
        raise AssertionError(f"cannot download {url!r}, which is not an HTTP address")
    print(f"Downloading {url} to {target}", file=sys.stderr)
    for attempt in range(1, DOWNLOAD_RETRY_LIMIT + 1):
        try:
            with replacing(target) as file:
                _receive(url, file)
                if not _md5check(file.name, md5sum):
                    raise OSError(f"its MD5 checksum is {_md5_of(file.name)}, not {md5sum}")
            return
        except (OSError, http.client.HTTPException) as error:
            broke_off = isinstance(
                error, ConnectionError | TimeoutError | http.client.HTTPException
            )
            if not broke_off or attempt == DOWNLOAD_RETRY_LIMIT:
                raise RuntimeError(f"cannot download {url} to '{target}': {error}") from error
            time.sleep(_PAUSE)


def file_name_of(url: str) -> str:
    """The name under which a download is kept."""
    name = urllib.parse.urlsplit(url).path.rpartition("/")[2]
    if name in ("", ".", ".."):
        raise ValueError(f"{url!r} does not end in the name of a file")
    return name


def _decompress(fname: Path, afresh: bool = False) -> str:
    """Unpack an archive beside itself, and return the one file or folder that holds it all.

    Files that are there already, at their full size, are left alone unless `afresh`.
    """
    folder, stem = os.path.split(os.path.splitext(fname)[0])
    opened = tarfile.open(fname) if tarfile.is_tarfile(fname) else zipfile.ZipFile(fname)  # noqa: SIM115
    with opened as archive:
        if isinstance(archive, tarfile.TarFile):
            members: list[tuple[Any, str, int]] = [(m, m.name, m.size) for m in archive]
        else:
            members = [(m, m.filename, m.file_size) for m in archive.infolist()]
        names = [PurePosixPath(name) for _, name, _ in members]
        if outside := [name for name in names if name.is_absolute() or ".." in name.parts]:
            raise ValueError(f"'{fname}' holds '{outside[0]}', which is outside its folder")
        tops = {name.parts[0] for name in names if name.parts}
        root = folder if len(tops) == 1 else os.path.join(folder, stem)
        for member, name, size in members:
            path = os.path.join(root, name)
            if afresh or not os.path.exists(path) or (size and os.path.getsize(path) != size):
                if isinstance(archive, tarfile.TarFile):
                    archive.extract(member, root, filter="data")
                else:
                    archive.extract(member, root)
    return os.path.join(root, *tops) if len(tops) == 1 else root


def get_path_from_url(
    url: str,
    root_dir: Path,
    md5sum: str | None = None,
    check_exist: bool = True,
    decompress: bool = True,
    method: str = "get",
) -> str:
    """The path of a file under `root_dir`, downloaded if need be, or of what an archive holds."""
    if method not in ("get", "wget"):
        raise AssertionError(f"get_path_from_url: method must be 'get' or 'wget', not {method!r}")
    path = os.path.join(root_dir, file_name_of(url))
    lacking = not (check_exist and _md5check(path, md5sum))
    if lacking:
        fetch(url, path, md5sum)
    if decompress and (tarfile.is_tarfile(path) or zipfile.is_zipfile(path)):
        return _decompress(path, afresh=lacking)
    return path


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """The path of some weights in the cache, downloaded if need be."""
    return get_path_from_url(url, WEIGHTS_HOME, md5sum)


def _get_unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """The first "host:port" of each host: published tools let only those processes download."""
    by_host = {end.partition(":")[0]: end for end in sorted(trainer_endpoints, reverse=True)}
    return set(by_host.values())
