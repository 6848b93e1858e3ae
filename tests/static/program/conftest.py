import pytest

import sampan as paddle
from sampan import static


@pytest.fixture(autouse=True)
def main():
    """Static mode, with programs, names and a scope of the test's own."""
    paddle.enable_static()
    program = static.Program()
    try:
        with (
            static.scope_guard(static.Scope()),
            static.program_guard(program, static.Program()),
            paddle.utils.unique_name.guard(),
        ):
            yield program
    finally:
        paddle.disable_static()


@pytest.fixture
def started():
    """An executor that has run the startup program as it is by then."""

    def start():
        executor = static.Executor()
        executor.run(static.default_startup_program())
        return executor

    return start
