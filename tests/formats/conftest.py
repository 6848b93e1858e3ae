import pytest

import sampan as paddle
from sampan import static


@pytest.fixture
def executor():
    """An executor, in static mode with new programs and a new scope."""
    with (
        paddle.pir_utils.IrGuard(),
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
    ):
        yield static.Executor()
