import pytest

import sampan as paddle


@pytest.fixture(autouse=True)
def fresh_programs():
    """Each test starts as a script does: in dynamic mode, with empty programs and scope."""
    static = paddle.static
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
        paddle.utils.unique_name.guard(),
    ):
        paddle.seed(1)
        yield
    paddle.disable_static()
