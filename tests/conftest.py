import functools
import http.server
import os
import signal
import subprocess
import sys
import threading

import guard_pages
import pytest

from sampan.engine import settings
from sampan.engine.backends import cpu
from sampan.engine.codegen.target import target_for
from sampan.engine.eager import recorder


def pytest_configure():
    # A shell's background jobs ignore Ctrl-C, and the tests that press it would wait for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--guard", choices=guard_pages.SIDES, help="put guard pages round all buffers")
    parser.addoption("--soak", action="store_true", help="run the long form of the tests")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("soak"):
        items[:] = [item for item in items if not item.get_closest_marker("soak")]


@pytest.fixture(scope="session")
def soak(pytestconfig):
    """Whether this is the long form of the tests."""
    return pytestconfig.getoption("soak")


@pytest.fixture(params=guard_pages.SIDES)
def guarded(request, monkeypatch):
    """Run the test with each end of the buffers against a guard page."""
    guard_pages.switch_on(monkeypatch, request.param)


@pytest.fixture(autouse=True)
def nothing_left_over(pytestconfig, monkeypatch):
    """No test inherits deferred work from another."""
    if side := pytestconfig.getoption("guard"):
        guard_pages.switch_on(monkeypatch, side)
    yield
    recorder.flush()


@pytest.fixture(params=settings.EXEC_MODES)
def exec_mode(request, monkeypatch):
    """Run the test under each value of SAMPAN_EXEC, since tiny inputs would miss the compiler."""
    monkeypatch.setattr(settings, "exec_mode", request.param)
    return request.param


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr(settings, "exec_mode", "compiled")


@pytest.fixture
def plans(compiled, monkeypatch):
    """The plan of each flush from now on."""
    seen, executable = [], cpu.executable

    def noting(request):
        seen.append(executable(request).plan)
        return executable(request)

    monkeypatch.setattr(cpu, "executable", noting)
    return seen


@pytest.fixture
def require_isa():
    def require(isa):
        try:
            target_for(isa)
        except ValueError as error:
            pytest.skip(str(error))

    return require


@pytest.fixture
def run_code():
    """Run code under the launcher, with Sampan's default settings and some extra variables."""

    def run(code, check=True, **variables):
        settings_ = ("SAMPAN_EXEC", "SAMPAN_ISA", "SAMPAN_DEBUG")
        inherited = {name: x for name, x in os.environ.items() if name not in settings_}
        command = [sys.executable, "-m", "sampan", "run", "-c", code]
        done = subprocess.run(command, env=inherited | variables, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    return run


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The address of a server on this machine for the files in `tmp_path`. The caches are empty."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("sampan.utils.download.WEIGHTS_HOME", str(tmp_path / "home/weights"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        thread = threading.Thread(target=running.serve_forever, args=(0.01,))
        thread.start()
        yield f"http://127.0.0.1:{running.server_port}/"
        running.shutdown()
        thread.join()
