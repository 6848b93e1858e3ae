"""Finding a dataset's files on this machine, or else downloading them."""

from __future__ import annotations

import hashlib
import http.client
import shutil
import sys
import urllib.request
from pathlib import Path

from sampan.framework._atomic import replacing

_PATIENCE = 60  # seconds of silence from a server


def cache_folder(dataset: str) -> Path:
    """Where Paddle keeps a dataset too, so that neither downloads what the other has."""
    return Path.home() / ".cache" / "paddle" / "dataset" / dataset


def md5_of(path: str | Path) -> str:
    """A file's checksum, of the kind that Paddle publishes."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def download(url: str, md5: str, target: Path) -> None:
    """Fetch a file, which appears at `target` only if it is whole and has the right checksum."""
    print(f"Downloading {url} to {target}", file=sys.stderr)
    try:
        with urllib.request.urlopen(url, timeout=_PATIENCE) as reply, replacing(target) as file:
            shutil.copyfileobj(reply, file)
            file.flush()
            if (found := md5_of(file.name)) != md5:
                raise OSError(f"its MD5 checksum is {found}, not {md5}")
    except (OSError, http.client.HTTPException) as error:
        raise RuntimeError(f"cannot download {url} to '{target}': {error}") from error
