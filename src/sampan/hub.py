"""Models that a folder offers through the functions of its `hubconf.py`."""

from __future__ import annotations

import builtins
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from sampan.framework import io
from sampan.utils import download

__all__ = ["help", "list", "load", "load_state_dict_from_url"]


def _entries(repo_dir: str, source: str) -> dict[str, Callable[..., Any]]:
    if source in ("github", "gitee"):
        raise NotImplementedError(
            f"hub: source={source!r} is not supported; clone {repo_dir} and give source='local'"
        )
    if source != "local":
        raise ValueError(f"hub: source must be 'github', 'gitee' or 'local', not {source!r}")
    folder = os.path.abspath(os.path.expanduser(repo_dir))
    if not os.path.isfile(path := os.path.join(folder, "hubconf.py")):
        raise RuntimeError(f"hub: there is no '{path}'")
    sys.path.insert(0, folder)
    try:
        spec: Any = importlib.util.spec_from_file_location("hubconf", path)
        module = sys.modules["hubconf"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    finally:
        sys.path.remove(folder)
    names = vars(module)
    if lacking := [x for x in names.get("dependencies", ()) if not importlib.util.find_spec(x)]:
        raise RuntimeError(f"hub: '{path}' needs these missing packages: {', '.join(lacking)}")
    return {name: x for name, x in sorted(names.items()) if callable(x) and name[0] != "_"}


def _entry(repo_dir: str, model: str, source: str) -> Callable[..., Any]:
    if not isinstance(model, str):
        raise ValueError(f"hub: model must be a function's name, not {model!r}")
    entries = _entries(repo_dir, source)
    if model not in entries:
        raise RuntimeError(f"hub: '{repo_dir}' has no {model!r}, only {', '.join(entries)}")
    return entries[model]


def list(repo_dir: str, source: str = "github", force_reload: bool = False) -> builtins.list[str]:
    """The names of the models."""
    return [*_entries(repo_dir, source)]


def help(repo_dir: str, model: str, source: str = "github", force_reload: bool = False) -> Any:
    """A model's docstring."""
    return _entry(repo_dir, model, source).__doc__


def load(
    repo_dir: str, model: str, source: str = "github", force_reload: bool = False, **kwargs: Any
) -> Any:
    """A model, made with these arguments."""
    return _entry(repo_dir, model, source)(**kwargs)


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    check_hash: bool = False,
    file_name: str | None = None,
    map_location: str | None = None,
) -> Any:
    """A checkpoint, downloaded if need be, and with `map_location='numpy'` as arrays.

    With `check_hash`, its name must end like `-1a2b3c4d.ext`, with the start of its SHA-256 sum.
    """
    if map_location not in (None, "numpy", "np"):
        raise NotImplementedError(f"load_state_dict_from_url: map_location={map_location!r}")
    name = file_name or download.file_name_of(url)
    path = os.path.join(model_dir or download.WEIGHTS_HOME, name)
    prefix = re.search(r"-([0-9a-f]+)\.", name)
    if check_hash and not prefix:
        raise ValueError(f"load_state_dict_from_url: check_hash needs a checksum in {name!r}")
    if fetched := not os.path.exists(path):
        download.fetch(url, path)
    if check_hash and prefix:
        with open(path, "rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if not found.startswith(prefix[1]):
            if fetched:
                os.unlink(path)
            raise RuntimeError(f"'{path}' has the SHA-256 sum {found}, not {prefix[1]}...")
    if name.endswith(".zip"):
        path = download._decompress(path)
    return io.load(path, return_numpy=map_location is not None)
