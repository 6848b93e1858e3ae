import pytest

import sampan as paddle
from sampan import static


@pytest.fixture
def run():
    """Static mode with new programs, and a function that runs them: run(fetches, **feeds)."""
    main, startup, executor = static.Program(), static.Program(), static.Executor()
    pending = [startup]

    def run(fetches, **feeds):
        if pending:
            executor.run(pending.pop())
        return executor.run(main, feeds, fetches)

    with (
        paddle.pir_utils.IrGuard(),
        static.program_guard(main, startup),
        static.scope_guard(static.Scope()),
    ):
        yield run
