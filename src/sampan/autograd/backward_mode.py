"""Starting a backward pass."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from sampan.engine.eager import backward as engine
from sampan.engine.eager.tensor import Tensor

Tensors = Tensor | Sequence[Tensor]
Seeds = Tensor | Sequence[Tensor | None] | None

# Each gives, for the outputs of a backward pass, a block to run it in. `DataParallel` adds one.
watchers: list[Callable[[list[Tensor]], contextlib.AbstractContextManager[None]]] = []


def _listed(what: str, value: Any, allowed: Any = Tensor) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple | set) else [value]
    for x in values:
        if not isinstance(x, allowed):
            raise AssertionError(f"{what} must be tensors, but one is a {type(x).__name__}")
    return values


def _seeds(what: str, seeds: Seeds, outputs: list[Tensor]) -> list[Tensor | None]:
    listed = [] if seeds is None else _listed(what, seeds, Tensor | None)
    if listed and len(listed) != len(outputs):
        raise AssertionError(f"{what} has {len(listed)} entries for {len(outputs)} outputs")
    pairs = zip(outputs, listed or [None] * len(outputs), strict=True)
    return [y._sampled(g) if g is not None and y.is_sparse() else g for y, g in pairs]


def _stored(tensors: list[Tensor]) -> list[Tensor]:
    """The tape knows a sparse tensor by its values."""
    return [x._values if x.is_sparse() else x for x in tensors]


def _refuse_dump(path: str | None) -> None:
    if path is not None:
        raise NotImplementedError("dump_backward_graph_path is not supported; try SAMPAN_DEBUG=2")


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool = False,
    *,
    dump_backward_graph_path: str | None = None,
) -> None:
    """Add the gradients of `tensors`, weighted by `grad_tensors`, to each leaf's `grad`."""
    _refuse_dump(dump_backward_graph_path)
    outputs = _listed("backward: the outputs", tensors)
    seeds = _seeds("backward: grad_tensors", grad_tensors, outputs)
    if not watchers:
        return engine.backward(_stored(outputs), seeds, retain_graph)
    with contextlib.ExitStack() as stack:
        for watcher in watchers:
            stack.enter_context(watcher(_stored(outputs)))
        engine.backward(_stored(outputs), seeds, retain_graph)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensors | set[Tensor] | None = None,
    *,
    dump_backward_graph_path: str | None = None,
) -> list[Any]:
    """The gradients of `outputs` for each of `inputs`; no tensor's `grad` changes.

    With `create_graph` they can be differentiated in turn. Nothing flows through `no_grad_vars`.
    """
    _refuse_dump(dump_backward_graph_path)
    if not only_inputs:
        raise AssertionError("grad: only_inputs=False is not supported, as in Paddle")
    outputs, inputs = _listed("grad: outputs", outputs), _listed("grad: inputs", inputs)
    if len(set(map(id, inputs))) != len(inputs):
        raise RuntimeError("grad: inputs has the same tensor twice")
    found = engine.gradients(
        _stored(outputs),
        _stored(inputs),
        _seeds("grad: grad_outputs", grad_outputs, outputs),
        create_graph if retain_graph is None else retain_graph,
        create_graph,
        () if no_grad_vars is None else _listed("grad: no_grad_vars", no_grad_vars),
    )
    for position, g in enumerate(found):
        if g is None and not allow_unused:
            raise ValueError(
                f"grad: no gradient reaches input {position}, '{inputs[position].name}'; "
                "allow_unused=True gives None for it"
            )
        if g is not None and inputs[position].is_sparse():
            found[position] = inputs[position]._with(g)
    return found
