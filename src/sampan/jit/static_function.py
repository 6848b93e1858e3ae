"""What `to_static` makes of a function."""

from __future__ import annotations

import contextlib
import functools
import inspect
import textwrap
import threading
from collections.abc import Callable, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any

from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor
from sampan.nn.layer.layers import Layer
from sampan.static import nests

if TYPE_CHECKING:
    from sampan.jit.cache import ProgramCache
    from sampan.jit.concrete import ConcreteProgram


class _Calls(threading.local):
    inside = False


_calls = _Calls()


def _without_values(x: Any) -> Any:
    return x._type if isinstance(x, Tensor) else x


class StaticFunction:
    """A function whose operations are compiled together, and with `full_graph` form a `Program`."""

    enabled = True
    _input_spec: Sequence[Any] | None
    _latest_call: Any = None  # its arguments with types for tensors, for `jit.save`

    def __init__(
        self,
        function: Callable[..., Any],
        input_spec: Sequence[Any] | None = None,
        full_graph: bool = False,
        is_property: bool = False,
    ) -> None:
        if isinstance(function, StaticFunction):
            input_spec = function._input_spec if input_spec is None else input_spec
            function = function.dygraph_function
        functools.update_wrapper(self, function, updated=())
        self.dygraph_function: Any = function
        self.is_property = is_property
        self._input_spec, self._full_graph = input_spec, full_graph

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        trace = this_thread.trace
        if not self.enabled or trace.builder is not None:
            return self.dygraph_function(*args, **kwargs)
        function = self._programs.call if self._full_graph else self.dygraph_function
        if self._input_spec is None:
            with contextlib.suppress(TypeError, RecursionError):  # a container of the user's own
                self._latest_call = nests.mapped(_without_values, (args, kwargs))
        if _calls.inside:
            return function(*args, **kwargs)
        # Cuts at the edges make each call the same piece of work, whatever surrounds it.
        trace.flush()
        _calls.inside = True
        try:
            result = function(*args, **kwargs)
        finally:
            _calls.inside = False
        trace.flush()
        return result

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, each instance has its own programs, which go away with it."""
        if instance is None or inspect.ismethod(self.dygraph_function):
            return self
        methods = getattr(instance, "__dict__", {}).setdefault("_static_methods", _Methods())
        bound = methods.get(self)
        if bound is None or bound.class_instance is not instance:
            method = MethodType(self.dygraph_function, instance)
            bound = methods[self] = StaticFunction(method, *self._options())
        return bound

    def _options(self) -> tuple[Any, bool, bool]:
        return self._input_spec, self._full_graph, self.is_property

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy starts without programs, since those hold the original's parameters.
        return StaticFunction, (self.dygraph_function, *self._options())

    @property
    def class_instance(self) -> Any:
        """The object whose method this is, or None."""
        return getattr(self.dygraph_function, "__self__", None)

    def rollback(self) -> Any:
        """The original function. Its layer, if it has one, and the sublayers get theirs back."""
        owner = self.class_instance
        if owner is not None:
            setattr(owner, self.dygraph_function.__name__, self.dygraph_function)
        for layer in owner.sublayers(include_self=True) if isinstance(owner, Layer) else ():
            if isinstance(layer.forward, StaticFunction):
                layer.forward = layer.forward.dygraph_function  # type: ignore[method-assign]
        return self.dygraph_function

    @functools.cached_property
    def _programs(self) -> ProgramCache:
        if not self._full_graph:
            raise RuntimeError(
                "to_static builds no program unless it is given full_graph=True, so there is "
                "none to look at"
            )
        from sampan.jit.cache import ProgramCache

        return ProgramCache(self.dygraph_function, self._input_spec)

    def get_traced_count(self) -> int:
        """The number of programs that are kept."""
        return len(self._programs.programs)

    def get_concrete_program(self, *args: Any, **kwargs: Any) -> tuple[ConcreteProgram, Any]:
        """The program for these tensors or specifications, and a function that runs it."""
        return self._programs.describing(args, kwargs), self

    @property
    def concrete_program(self) -> ConcreteProgram:
        """The program that was used last, or else the one for `input_spec`."""
        return self._programs.latest()

    @property
    def main_program(self) -> Any:
        """The `Program` of `concrete_program`."""
        return self.concrete_program.main_program

    @property
    def inputs(self) -> list[Any]:
        """The variables that stand for the arguments in `main_program`."""
        return list(self.concrete_program.feeds)

    @property
    def outputs(self) -> list[Any]:
        """The variables that `main_program` returns."""
        return list(self.concrete_program.outputs)

    @property
    def code(self) -> str:
        """The source of the function."""
        return textwrap.dedent(inspect.getsource(self.dygraph_function))


class _Methods(dict[StaticFunction, StaticFunction]):
    """The converted methods of one object. Its copies make their own."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, ()
