"""Programs and their executor."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from sampan import static
from sampan.legacy.fluid._mode import assume_static
from sampan.legacy.fluid._names import old_names


class Executor(static.Executor):
    """Runs programs. Making one outside `dygraph.guard` switches static mode on."""

    def __init__(self, place: Any = None) -> None:
        super().__init__(place)
        assume_static()


class ExecutionStrategy:
    """Takes hints such as `num_threads`, which change no result and are not used."""


class CompiledProgram(static.CompiledProgram):
    """A program with options for running it."""

    def with_data_parallel(
        self,
        loss_name: str | None = None,
        build_strategy: Any = None,
        exec_strategy: Any = None,
        share_vars_from: Any = None,
        places: Any = None,
    ) -> CompiledProgram:
        """This program, which runs each whole batch on the executor's place."""
        if isinstance(places, list | tuple) and len(places) > 1:
            raise NotImplementedError(f"with_data_parallel: give one place, not {len(places)}")
        return self


@contextlib.contextmanager
def program_guard(
    main_program: static.Program, startup_program: static.Program | None = None
) -> Iterator[None]:
    """A block with these default programs. Outside `dygraph.guard` it switches static mode on."""
    with static.program_guard(main_program, startup_program):
        assume_static()
        yield


__getattr__, __dir__ = old_names(
    __name__,
    {
        "sampan.base.framework": """Block Operator Parameter Program Variable
            convert_np_dtype_to_dtype_ cpu_places cuda_places default_main_program
            default_startup_program device_guard get_flags in_dygraph_mode name_scope set_flags
            unique_name""",
        "sampan.legacy.fluid": "core is_compiled_with_cuda",
        "sampan.static": "BuildStrategy global_scope scope_guard",
    },
)
