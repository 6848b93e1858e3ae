"""A pytest plug-in that skips listed tests: `pytest -p sampan.testing.skips --skip-list LIST`.

A line of the list is `PLATFORM DEVICE TEST`, and may end with ` # reason`.
"""

from __future__ import annotations

import http.client
import re
import ssl
import sys
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from sampan.engine import settings
from sampan.engine.runtime import devices

_PLATFORMS = {"linux": "linux", "macos": "darwin", "windows": "win32", "*": sys.platform}
_SECONDS = 30
_MAX_BYTES = 4 << 20


class _Rule(NamedTuple):
    test: re.Pattern[str]
    reason: str


_RULES = pytest.StashKey[list[_Rule]]()


class _SecureRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *arguments: Any) -> Any:
        if not arguments[-1].lower().startswith("https://"):
            raise ValueError(f"it redirects to {arguments[-1]}, which is not https")
        return super().redirect_request(*arguments)


def _read(source: str, folder: Path) -> str:
    if source.lower().startswith("https://"):
        verified = urllib.request.HTTPSHandler(context=ssl.create_default_context())
        opener = urllib.request.build_opener(verified, _SecureRedirects)
        with opener.open(source, timeout=_SECONDS) as reply:
            data = reply.read(_MAX_BYTES + 1)
    elif "://" in source:
        raise ValueError("an address must start with https://")
    else:
        with open(folder / source, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise ValueError(f"it is larger than {_MAX_BYTES >> 20} MB")
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")


def _rules(source: str, text: str) -> list[_Rule]:
    """Those for this platform and device."""
    kind, rules = settings.virtual[0] if settings.virtual else devices.current.kind, []
    for number, line in enumerate(text.splitlines(), 1):
        entry, *reason = re.split(r"(?:^|\s)#", line, maxsplit=1)
        fields = entry.strip().split(maxsplit=2)
        if not fields:
            continue
        if len(fields) < 3 or fields[0].lower() not in _PLATFORMS:
            raise ValueError(
                f"line {number} must be PLATFORM DEVICE TEST, with a platform among "
                f"{', '.join(_PLATFORMS)}, but is {line!r}"
            )
        platform, device, test = fields
        if _PLATFORMS[platform.lower()] == sys.platform and device.lower() in ("*", kind):
            # Whole parts of an id match, and brackets stand for themselves, unlike in a glob.
            pattern = ".*".join(map(re.escape, test.rstrip("/").split("*")))
            why = "".join(reason).strip() or f"line {number} of {source}"
            rules.append(_Rule(re.compile(rf"(^|/|::){pattern}($|/|::|\[)"), why))
    return rules


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--skip-list`, and the setting `skip_list`."""
    text = "a file or https address that lists tests to skip, by platform and device"
    parser.addoption("--skip-list", action="append", default=[], metavar="LIST", help=text)
    parser.addini("skip_list", text, "linelist")


def pytest_configure(config: pytest.Config) -> None:
    """Read the lists. One that cannot be read stops the run."""
    sources = [(source, config.rootpath) for source in config.getini("skip_list")]
    sources += [(source, config.invocation_params.dir) for source in config.getoption("skip_list")]
    rules = config.stash[_RULES] = []
    for source, folder in sources:
        try:
            rules += _rules(source, _read(source, folder))
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise pytest.UsageError(f"cannot use the skip list {source}: {error}") from None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Mark the listed tests."""
    for item in items:
        for rule in config.stash[_RULES]:
            if rule.test.search(item.nodeid):
                item.add_marker(pytest.mark.skip(reason=rule.reason))
                break
