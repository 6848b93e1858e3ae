"""Recorded code to an executable for this processor, through a cache of plans."""

from __future__ import annotations

import functools
import gc
import time
from typing import Any, NamedTuple

from sampan.engine import settings
from sampan.engine.backends.reference import operation_evaluator
from sampan.engine.codegen.target import target_for
from sampan.engine.compiler.lower import lower
from sampan.engine.compiler.pipeline import Options, compile_graph
from sampan.engine.ir.verify import format_graph
from sampan.engine.runtime import debug, tuning
from sampan.engine.runtime.lru import Cache
from sampan.engine.runtime.replay import Executable
from sampan.engine.runtime.threads import thread_count


class Request(NamedTuple):
    """All that a plan depends on. `compiler.lower` describes the code."""

    code: tuple[tuple[Any, ...], ...]
    outputs: tuple[int, ...]  # the numbers of the values that are wanted
    replaces: tuple[int, ...]  # for each, the input that it supersedes, or -1
    isa: str
    tunes_layout: bool
    tiles: int
    unchecked: frozenset[int] = frozenset()
    weights: tuple[int, ...] = ()  # the inputs that are being served, so their packed forms last

    @property
    def nbytes(self) -> int:
        """Roughly, the memory that it keeps alive: most of that is its signatures' lowerings."""
        return 256 * len(self.code) + 5000 * len({entry[0] for entry in self.code})


plans: Cache[Executable] = Cache(64 << 20)


def executable(request: Request) -> Executable:
    """The plan for a request, made if it is new."""
    found = plans.get(request)
    if found is None:
        # Planning makes many objects and no cycles: collecting would take as long as all of it.
        collects = gc.isenabled()
        gc.disable()
        try:
            found = _planned(request)
        finally:
            if collects:
                gc.enable()
        plans.put(request, found, found.nbytes + request.nbytes)
    return found


def _planned(request: Request) -> Executable:
    began = time.perf_counter()
    lowered = lower(request.code, request.outputs, operation_evaluator, request.unchecked)
    graph, inputs, _ = lowered
    if settings.debug:
        debug.say(f"new plan for {len(request.code) - len(inputs)} operations: {_why_new(request)}")
    if settings.debug >= 2:
        debug.say(format_graph(graph))
    formats = scalar_formats(request)
    target = target_for(request.isa)
    choose = functools.partial(tuning.choose, request.tiles, target)
    options = Options(target, thread_count(), request.tunes_layout, choose)
    plan = compile_graph(lowered, len(formats), request.replaces, request.weights, options)
    if settings.debug:
        debug.say(f"planned in {(time.perf_counter() - began) * 1e3:.1f} ms")
    return Executable(plan, target, len(inputs), formats)


def scalar_formats(request: Request) -> str:
    """How `struct` is to pack each of a request's scalars."""
    return "".join(
        "d" if type_.dtype.is_float else "q"
        for signature, *_ in request.code
        for type_ in (signature.types if signature else ())
        if type_ is not None and type_.weak
    )


def _why_new(request: Request) -> str:
    """How a request differs from the cached one that starts most like it."""

    def shared(other: Any) -> int:
        pairs = enumerate(zip(request.code, other.code, strict=False))
        return next((i for i, (a, b) in pairs if a != b), min(len(request.code), len(other.code)))

    def shown(entry: tuple[Any, ...]) -> str:
        if entry[0] is None:
            return f"an input {entry[1]} with axes in order {entry[2] or 'row-major'}"
        return f"{entry[0]} on values {[ref for ref in entry[1:] if ref >= 0]}"

    closest: Any = max(reversed(plans.keys()), key=shared, default=None)
    if closest is None:
        return "it is the first"
    at = shared(closest)
    if at < min(len(request.code), len(closest.code)):
        return f"it has {shown(request.code[at])} where the closest has {shown(closest.code[at])}"
    if len(request.code) != len(closest.code):
        return (
            f"the closest starts alike but has {len(closest.code)} entries, not {len(request.code)}"
        )
    if (request.tunes_layout, request.tiles) != (closest.tunes_layout, closest.tiles):
        return "the same operations were cached under other tuning settings"
    if request.weights != closest.weights:
        return "the same operations were cached, but other inputs were served as weights"
    return "the same operations were cached, but other results of them are still in use"
