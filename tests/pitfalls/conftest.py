import pytest

from sampan import static
from sampan.pir_utils import IrGuard


@pytest.fixture
def programs():
    """Static mode, with a new main program, startup program and scope."""
    both = static.Program(), static.Program()
    with IrGuard(), static.scope_guard(static.Scope()), static.program_guard(*both):
        yield both
