"""Programs and their executor."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Set, ValuesView
from typing import Any

import numpy as np

from sampan import static
from sampan.legacy.fluid._mode import assume_static
from sampan.legacy.fluid._names import old_names


class _Number(np.ndarray):
    """A fetched array of one element. Old scripts give it to `float`, which NumPy now refuses."""

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = array.view(np.ndarray)
        return plain[()] if return_scalar else _as_fetched(plain)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.view(np.ndarray).__reduce_ex__(protocol)


def _as_fetched(x: Any) -> Any:
    return x.view(_Number) if type(x) is np.ndarray and x.shape == (1,) else x


class Executor(static.Executor):
    """Runs programs. Making one outside `dygraph.guard` switches static mode on."""

    def __init__(self, place: Any = None) -> None:
        super().__init__(place)
        assume_static()

    def run(
        self,
        program: Any = None,
        feed: Any = None,
        fetch_list: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> list[Any]:
        """Run a program on `feed`, and on the next batch of each loader that it reads from."""
        feed = dict(self._one_feed(feed or {}))
        for loader in self._unwrapped(program).loaders:
            if not any(x.name in feed for x in loader._variables):
                feed |= loader._next_feed()
        if isinstance(fetch_list, Set | ValuesView):
            fetch_list = list(fetch_list)
        return list(map(_as_fetched, super().run(program, feed, fetch_list, *args, **kwargs)))


class ParallelExecutor:
    """Runs one program, each whole batch on one place."""

    device_count = 1

    def __init__(
        self,
        use_cuda: bool,
        loss_name: str | None = None,
        main_program: static.Program | None = None,
        share_vars_from: ParallelExecutor | None = None,
        exec_strategy: Any = None,
        build_strategy: Any = None,
        num_trainers: int = 1,
        trainer_id: int = 0,
        scope: static.Scope | None = None,
    ) -> None:
        if num_trainers != 1:
            raise NotImplementedError("ParallelExecutor: for num_trainers, use a CompiledProgram")
        self._executor = Executor("gpu" if use_cuda else "cpu")
        self._program = CompiledProgram(
            main_program or static.default_main_program(), build_strategy
        )
        self._scope: static.Scope = (
            share_vars_from._scope if share_vars_from else scope or static.global_scope()
        )

    def run(
        self, fetch_list: Any, feed: Any = None, feed_dict: Any = None, return_numpy: bool = True
    ) -> list[Any]:
        """As `Executor.run`."""
        options = {"scope": self._scope, "return_numpy": return_numpy}
        return self._executor.run(self._program, feed or feed_dict, fetch_list, **options)


def memory_optimize(input_program: static.Program, *args: Any, **kwargs: Any) -> None:
    """Nothing: every run reuses memory."""


release_memory = memory_optimize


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
            unique_name _current_expected_place dygraph_only""",
        "sampan.legacy.fluid": "core is_compiled_with_cuda",
        "sampan.static": "BuildStrategy global_scope scope_guard",
    },
)
