import pytest

from sampan.engine import settings
from sampan.engine.eager import recorder


@pytest.fixture(autouse=True)
def nothing_left_over():
    """No test inherits deferred work from another."""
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
