"""The programs of one function, and the choice among them for a call."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tensor import Tensor, on_storage
from sampan.engine.ir.dtypes import float32
from sampan.engine.ir.types import UNKNOWN, tensor_type
from sampan.jit.concrete import ConcreteProgram, Feed
from sampan.jit.conversion import Conversions
from sampan.jit.surroundings import key_of
from sampan.static import nests
from sampan.static.input_spec import InputSpec
from sampan.tensor.creation import to_tensor
from sampan.tensor.postponing import NotYetKnown

PROGRAMS_KEPT = 64  # for each function
CALLS_KEPT = 1024  # kinds of call for which the choice is remembered

_EXAMPLE_EXTENT = 240  # for an unknown one, when there is no call to take it from


def _example(spec: Any) -> Any:
    """A tensor without values for a specification; anything else as it is."""
    if not isinstance(spec, InputSpec):
        return to_tensor(spec) if isinstance(spec, np.ndarray) else spec
    shape = tuple(_EXAMPLE_EXTENT if n == UNKNOWN else n for n in spec.shape)
    type_ = tensor_type(shape, spec.dtype or float32)
    tensor = on_storage(Storage(type_), type_)
    tensor.stop_gradient = spec.stop_gradient or type_.dtype.kind not in "fc"
    return tensor


def _specs_for(value: Any, spec: Any) -> Iterator[InputSpec | None]:
    """For each tensor of a nest, what is in its place in a nest of specifications."""
    if isinstance(value, Tensor):
        yield spec if isinstance(spec, InputSpec) and len(spec.shape) == value.ndim else None
    for key, part in (nests.parts(value) or {}).items():
        yield from _specs_for(part, (nests.parts(spec) or {}).get(key))


def _feed(name: str, x: Tensor, spec: InputSpec | None) -> Feed:
    shape = x._type.shape
    pairs = zip(shape, spec.shape if spec else shape, strict=True)
    type_ = x._type.with_shape(tuple(UNKNOWN if given == UNKNOWN else n for n, given in pairs))
    return Feed((spec and spec.name) or name, type_, x.stop_gradient, shape)


def _user_line(error: NotYetKnown) -> str:
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [f for f in frames if not f[0].f_globals.get("__name__", "").startswith("sampan.")]
    frame, line = (own or frames)[-1]
    return f"{frame.f_code.co_filename}:{line}"


def _refusal(error: NotYetKnown) -> RuntimeError:
    return RuntimeError(
        f"to_static: {_user_line(error)} needs a tensor's value in Python, which a "
        "program that is built once cannot give; compute with tensors there (paddle.where, "
        "paddle.static.nn.cond, paddle.static.nn.while_loop), or use full_graph=False"
    )


class ProgramCache:
    """Builds programs for a function, and keeps those that were used last."""

    def __init__(self, function: Callable[..., Any], input_spec: Sequence[Any] | None) -> None:
        self.function, self.input_spec = function, input_spec
        self.signature = inspect.signature(function)
        self.programs: dict[ConcreteProgram, Any] = {}  # with their keys; the latest is last
        self.fitting: dict[Any, list[ConcreteProgram]] = {}  # by key and shapes
        self.conversions = Conversions()
        self.needs_shapes = False  # tracing has failed with unknown extents, and worked without

    def call(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function by way of a program."""
        arguments = nests.mapped(_example, self._bound(args, kwargs))
        return self._find(arguments, (self.input_spec,)).run(nests.tensors_of(arguments))

    def describing(self, args: Any, kwargs: dict[str, Any]) -> ConcreteProgram:
        """The program for arguments that may be specifications."""
        given = self._bound(args, kwargs)
        described = any(isinstance(x, InputSpec) for x in nests.leaves_of(given))
        return self._find(nests.mapped(_example, given), given if described else (self.input_spec,))

    def latest(self) -> ConcreteProgram:
        """The program that was used last, or else the one for the specification."""
        if self.programs:
            return next(reversed(self.programs))
        if self.input_spec is None:
            raise ValueError("to_static has no program yet: call the function, or give input_spec")
        return self.describing(self.input_spec, {})

    def _bound(self, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        args = bound.args
        if len(self.input_spec or ()) > len(args) + len(bound.kwargs):
            raise ValueError(
                f"to_static: input_spec has more entries than the {len(args)} arguments"
            )
        return args, bound.kwargs

    def _find(self, arguments: Any, specs: Any) -> ConcreteProgram:
        leaves: list[Any] = []
        outline = nests.outline(arguments, leaves)
        shapes = tuple([x._type.shape for x in leaves if isinstance(x, Tensor)])
        kinds = [key_of(x)[:2] if isinstance(x, Tensor) else key_of(x) for x in leaves]
        trace = this_thread.trace
        key = (outline, trace.grad_enabled, trace.autocast, *kinds)
        if len(self.fitting) >= CALLS_KEPT:
            self.fitting.clear()
        known = self.fitting.setdefault((key, shapes), [])
        program = next((p for p in known if p.surroundings.unchanged()), None)
        if program is None:
            alike = (p for p, own in self.programs.items() if own == key)
            fit = (p for p in alike if p.surroundings.unchanged() and p.shapes.allow(shapes))
            program = next(fit, None) or self._build(arguments, specs)
            known.append(program)
        self.programs.pop(program, None)
        self.programs[program] = key
        if len(self.programs) > PROGRAMS_KEPT:
            del self.programs[next(iter(self.programs))]
            self.fitting.clear()
        return program

    def _build(self, arguments: Any, specs: Any) -> ConcreteProgram:
        pairs = zip(nests.tensors_of(arguments), _specs_for(arguments, specs), strict=True)
        feeds = [_feed(f"input_{i}", x, spec) for i, (x, spec) in enumerate(pairs)]
        exact = [feed._replace(type=feed.type.with_shape(feed.shape)) for feed in feeds]
        if feeds != exact and not self.needs_shapes:
            try:
                return self._converting(arguments, feeds)
            except Exception:
                pass
        try:
            program = self._converting(arguments, exact)
        except NotYetKnown as error:
            raise _refusal(error) from error
        self.needs_shapes |= feeds != exact
        return program

    def _converting(self, arguments: Any, feeds: list[Feed], kind: Any = ConcreteProgram) -> Any:
        while True:
            try:
                with self.conversions.applied():
                    return kind(self.function, arguments, feeds)
            except NotYetKnown as error:
                if not self.conversions.add_callers(error):
                    raise


def traced_for_export(function: Callable[..., Any], args: Any, kwargs: Any, kind: Any) -> Any:
    """A program of a `kind` for specifications, whose inputs are named as the parameters are."""
    cache = ProgramCache(function, None)
    specs = cache._bound(args, kwargs)
    arguments = nests.mapped(_example, specs)
    names = []
    for name, given in cache.signature.bind(*arguments[0], **arguments[1]).arguments.items():
        count = len(nests.tensors_of(given))
        names += [name] if count == 1 else [f"{name}_{i}" for i in range(count)]
    feeds = list(map(_feed, names, nests.tensors_of(arguments), _specs_for(arguments, specs)))
    try:
        return cache._converting(arguments, feeds, kind)
    except NotYetKnown as error:
        raise RuntimeError(
            f"jit.save: {_user_line(error)} needs in Python what only a run of the model knows "
            f"({error}); compute with tensors there, or give input_spec that extent"
        ) from error
