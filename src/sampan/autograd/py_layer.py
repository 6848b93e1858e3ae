"""Functions whose backward step is the user's own code."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from sampan.autograd._packing import Packed
from sampan.autograd.saved_tensors_hooks import kept_for_backward
from sampan.engine.eager.inplace import modify
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tape import Edge, GradMode, GradNode, Saved, edge_of
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ops import rules
from sampan.engine.ops.creation import zeros_like
from sampan.engine.ops.elementwise import assign
from sampan.tensor.postponing import tracer


class _Kept(NamedTuple):
    """A saved tensor. A result is known by its number, since its edge would close a cycle."""

    value: Saved | Packed
    origin: Edge | int


class PyLayerContext:
    """Carries tensors, and any attributes set on it, from `forward` to `backward`."""

    _saved: Sequence[Any] | None = ()
    _constants: Sequence[Tensor] = ()
    _materialize = True
    _owner: weakref.ref[GradNode] | None = None
    _name = ""

    def save_for_backward(self, *tensors: Any) -> None:
        """Keep tensors for `saved_tensor`, which refuses any that was changed since."""
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        if self._saved is None:
            raise RuntimeError(
                f"{self._name}: an earlier backward pass has freed its saved tensors; "
                "give that pass retain_graph=True"
            )
        return tuple(_mapped(self._restored, self._saved, _Kept))

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Declare results that stop gradients."""
        self._constants = args

    def mark_not_inplace(self, *args: Tensor) -> None:
        """Declare inputs that are returned unchanged, which Sampan also sees for itself."""

    def set_materialize_grads(self, value: bool) -> None:
        """Choose whether `backward` gets zeros, or None, for a result that had no gradient."""
        self._materialize = value

    def set_grad_in_dtype_consistent(self, flag: bool) -> None:
        """Has no effect: `backward` always gets gradients in the dtypes of the results."""

    def _restored(self, kept: _Kept) -> Tensor:
        origin = kept.origin
        if isinstance(origin, int):
            node = self._owner() if self._owner else None
            origin = None if node is None else (node, origin)
        return kept.value.restore(self._name, origin)


def _tensors_in(value: Any) -> list[Tensor]:
    values = value if isinstance(value, list | tuple) else [value]
    return [x for x in values if isinstance(x, Tensor)]


def _mapped(function: Callable[[Any], Any], values: Iterable[Any], kind: type) -> list[Any]:
    """`values` with `function` applied to each `kind`, also inside plain lists and tuples."""

    def one(x: Any) -> Any:
        return function(x) if isinstance(x, kind) else x

    return [type(x)(map(one, x)) if type(x) in (list, tuple) else one(x) for x in values]


def _grouped(values: Iterable[Any]) -> tuple[list[Tensor], list[int | None]]:
    """The tensors among arguments or results, and the length of each that is a list of them."""
    tensors: list[Tensor] = []
    lengths: list[int | None] = []
    for value in values:
        if found := _tensors_in(value):
            tensors += found
            lengths.append(None if isinstance(value, Tensor) else len(found))
    return tensors, lengths


class _PyLayerNode(GradNode):
    def __init__(
        self,
        layer: type[PyLayer],
        context: PyLayerContext,
        edges: Sequence[Edge],
        arguments: Sequence[Any],
        results: Sequence[Any],
    ) -> None:
        inputs, self.input_lengths = _grouped(arguments)
        outputs, self.output_lengths = _grouped(results)
        super().__init__(edges, [y._type for y in outputs])
        self.shapes = [x._type.shape for x in inputs]
        self.layer, self.context = layer, context
        self.name = context._name = layer.__name__
        context._owner = weakref.ref(self)

    def backward(self, grads: list[Tensor | None], needed: Sequence[Edge]) -> Sequence[Any]:
        # Copies, since other branches may share a gradient and the user may write to it.
        given = (
            assign(g) if g is not None else zeros_like(like) if self.context._materialize else None
            for g, like in zip(grads, self.results, strict=True)
        )
        arguments = [
            next(given) if n is None else tuple(next(given) for _ in range(n))
            for n in self.output_lengths
        ]
        found = self._flattened(self.layer.backward(self.context, *arguments))
        for position, (g, shape) in enumerate(zip(found, self.shapes, strict=True)):
            if g is not None and needed[position] is not None:
                what = f"{self.name}.backward: gradient {position}"
                if not isinstance(g, Tensor):
                    raise ValueError(f"{what} is a {type(g).__name__}, not a tensor or None")
                rules.require_broadcast(shape, g._type.shape, f"{what} does not fit: an input")
        return found

    def release(self) -> None:
        if self.context._saved:
            self.context._saved = None

    def _flattened(self, returned: Any) -> list[Any]:
        lengths = self.input_lengths
        groups = returned if isinstance(returned, list | tuple) else [returned]
        found: list[Any] = list(groups)
        if len(groups) == len(lengths):
            found = []
            for g, n in zip(groups, lengths, strict=True):
                found += g if isinstance(g, list | tuple) else [g] * (n if g is None and n else 1)
        if len(found) != len(self.edges):
            raise ValueError(
                f"{self.name}.backward returned {len(found)} gradients, but forward took "
                f"{len(self.edges)} tensors"
            )
        return found


class PyLayer:
    """Subclass it with static `forward(ctx, ...)` and `backward(ctx, ...)`, and call `apply`."""

    @staticmethod
    def forward(ctx: PyLayerContext, *args: Any, **kwargs: Any) -> Any:
        """Compute the results; no gradients are tracked in here."""
        raise NotImplementedError("a PyLayer must define forward")

    @staticmethod
    def backward(ctx: PyLayerContext, *args: Any) -> Any:
        """From a gradient for each tensor result, one (or None) for each tensor argument."""
        raise NotImplementedError("a PyLayer must define backward")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and arrange for `backward` to give its gradients."""
        if traced := tracer():
            return traced.defer(cls.apply, args, kwargs)
        arguments = (*args, *kwargs.values())
        inputs, _ = _grouped(arguments)
        edges = [edge_of(x) for x in inputs] if this_thread.trace.grad_enabled else []
        versions = {id(x): x._storage.version for x in inputs}
        context = PyLayerContext()
        with GradMode(False):
            returned = cls.forward(context, *args, **kwargs)
        if all(edge is None for edge in edges):
            return returned

        several = isinstance(returned, list | tuple)
        results = returned if several else [returned]
        node = _PyLayerNode(cls, context, edges, arguments, results)
        outputs, _ = _grouped(results)
        constants, context._constants = set(map(id, context._constants)), ()
        storages = {x._storage for x in inputs}
        numbers: dict[int, int] = {}
        tracked = []
        for number, y in enumerate(outputs):
            # A new tensor, so that one which the context holds does not point back at the node.
            result = assign(detached(y)) if y._storage in storages else detached(y)
            if y.dtype.kind in "fc" and id(y) not in constants:
                node.adopt(result, number)
                if versions.get(id(y), y._storage.version) != y._storage.version:
                    result = modify(y, lambda _, new: new, result)
                    numbers[id(y)] = number
                elif id(y) not in versions and y._node is None:
                    numbers[id(y)] = number
            tracked.append(result)

        def kept(x: Tensor) -> _Kept:
            return _Kept(kept_for_backward(x), numbers[id(x)] if id(x) in numbers else edge_of(x))

        context._saved = _mapped(kept, context._saved or (), Tensor)
        replacements = iter(tracked)
        results = _mapped(lambda _: next(replacements), results, Tensor)
        return getattr(returned, "_make", type(returned))(results) if several else results[0]
