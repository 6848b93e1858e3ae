"""The switches for tuning kernels, layouts and loaders."""

from __future__ import annotations

import json
import os
import reprlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sampan.engine import settings
from sampan.engine.eager import recorder
from sampan.engine.runtime import tuning_range
from sampan.io.dataloader import _tuning as loader_tuning

__all__ = ["set_config"]

_MAX_BYTES = 1 << 20


def _is_range(x: Any) -> bool:
    is_pair = isinstance(x, list | tuple) and [type(n) for n in x] == [int, int]
    return is_pair and 0 <= x[0] <= x[1]


_Rule = tuple[str, Callable[[Any], bool]]
_SWITCH: _Rule = ("true or false", lambda x: type(x) is bool)
_RULES: dict[str, dict[str, _Rule]] = {
    "kernel": {"enable": _SWITCH, "tuning_range": ("a first and a last step number", _is_range)},
    "layout": {"enable": _SWITCH},
    "dataloader": {
        "enable": _SWITCH,
        "tuning_steps": ("a positive integer", lambda x: type(x) is int and x > 0),
    },
}

_amounts: dict[str, Any] = {"kernel.tuning_range": (1, 10), "dataloader.tuning_steps": 500}


def set_config(config: Mapping[str, Any] | str | os.PathLike[str] | None = None) -> None:
    """Set tuning from a dict or a JSON file; None turns all of it on.

    The keys are `kernel.enable`, `kernel.tuning_range`, `layout.enable`, `dataloader.enable` and
    `dataloader.tuning_steps`. Those that are left out, or that draw a warning, stay as they are.
    """
    problems: list[str] = []
    if config is None:
        config = {section: {"enable": True} for section in _RULES}
    elif isinstance(config, str | os.PathLike):
        config = _read(config, problems)
    elif not isinstance(config, Mapping):
        raise TypeError(f"set_config: expected a dict, a path or None, but got {config!r}")
    values = dict(_sound_values(config, problems))
    for problem in problems:
        warnings.warn(f"set_config: {problem}", stacklevel=2)
    _apply(values)


def _read(path: str | os.PathLike[str], problems: list[str]) -> Mapping[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ValueError(f"it is larger than {_MAX_BYTES >> 20} MB")
        found = json.loads(data)  # from bytes, it knows each UTF and its mark
    except OSError as error:
        cause = error.strerror or str(error)
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno}, column {error.colno}: {error.msg}"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line}: the text is not {error.encoding}"
    except ValueError as error:
        cause = str(error)
    except RecursionError:
        cause = "it is nested too deeply"
    else:
        if isinstance(found, dict):
            return found
        cause = f"it holds a {type(found).__name__}, not an object"
    problems.append(f"{os.fspath(path)!r} is not applied, and tuning stays as it was: {cause}")
    return {}


def _sound_values(config: Mapping[str, Any], problems: list[str]) -> Iterator[tuple[str, Any]]:
    for section, entries in config.items():
        if section not in _RULES:
            problems.append(f"{section!r} is not applied; the sections are {', '.join(_RULES)}")
        elif not isinstance(entries, Mapping):
            shown = reprlib.repr(entries)
            problems.append(f"{section} is not applied: it must be a dict, but is {shown}")
        else:
            rules = _RULES[section]
            for key, value in entries.items():
                name = f"{section}.{key}"
                if key not in rules:
                    problems.append(f"{name} is not applied; the keys are {', '.join(rules)}")
                elif not rules[key][1](value):
                    wanted, shown = rules[key][0], reprlib.repr(value)
                    problems.append(f"{name} is not applied: it must be {wanted}, but is {shown}")
                else:
                    yield name, tuple(value) if isinstance(value, list) else value


def _apply(values: dict[str, Any]) -> None:
    recorder.flush()  # work that was asked for earlier keeps the earlier settings
    _amounts.update({name: values[name] for name in _amounts if name in values})
    settings.tunes_layout = values.get("layout.enable", settings.tunes_layout)
    if values.keys() & {"kernel.enable", "kernel.tuning_range"}:
        if values.get("kernel.enable", settings.tiles != settings.ESTIMATED):
            first, last = _amounts["kernel.tuning_range"]
            tuning_range.start(range(first, last + 1))
        else:
            settings.tiles = settings.ESTIMATED
    tunes_loaders = values.get("dataloader.enable", loader_tuning.steps > 0)
    loader_tuning.steps = _amounts["dataloader.tuning_steps"] if tunes_loaders else 0
