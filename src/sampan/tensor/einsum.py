"""Sums of products over labelled axes, as transposes and matrix products."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import movement, rearrangement, reduction, rules
from sampan.engine.ops.matmul import matmul

__all__ = ["einsum"]

Label = str | int  # an ellipsis's axes are numbered from its end: -1, -2...

_TERM = re.compile(r"([a-z]*)(\.\.\.)?([a-z]*)")


class _Factor(NamedTuple):
    tensor: Tensor
    labels: list[Label]

    def summed_to(self, kept: Collection[Label]) -> _Factor:
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in kept)
        if not axes:
            return self
        total = reduction.sum_(self.tensor, axes=axes, keepdim=False)
        return _Factor(total, [label for label in self.labels if label in kept])

    def arranged(self, groups: Sequence[Sequence[Label]]) -> Tensor:
        """One axis for each group of labels, of one element if this factor lacks them."""
        groups = [[label for label in group if label in self.labels] for group in groups]
        order = tuple(self.labels.index(label) for group in groups for label in group)
        x = self.tensor
        if order != tuple(range(len(order))):
            x = movement.transpose(x, axes=order)
        for axis, group in enumerate(groups):
            if not group:
                x = movement.unsqueeze(x, axes=(axis,))
            elif len(group) > 1:
                x = movement.flatten(x, first=axis, last=axis + len(group) - 1)
        return x


def _extents(caller: str, factors: Sequence[_Factor]) -> dict[Label, int]:
    extents: dict[Label, int] = {}
    for x, labels in factors:
        for label, n in zip(labels, x._type.shape, strict=True):
            known = extents.setdefault(label, n)
            if 1 not in (n, known) and not rules.agree(n, known):
                raise ValueError(f"{caller}: axes labelled {label!r} have sizes {known} and {n}")
            if n != 1:
                extents[label] = n if known == 1 else max(n, known)
    return extents


def _simplified(caller: str, factor: _Factor, extents: dict[Label, int]) -> _Factor:
    """A factor without repeated labels, and without the axes along which it is broadcast."""
    x, labels = factor
    while len(set(labels)) < len(labels):
        label = next(label for label in labels if labels.count(label) > 1)
        axes = tuple(axis for axis, other in enumerate(labels) if other == label)[:2]
        if not rules.agree(*(x.shape[axis] for axis in axes)):
            raise ValueError(f"{caller}: {label!r} labels unequal axes of shape {list(x.shape)}")
        x = rearrangement.diagonal(x, offset=0, axes=axes)
        labels = [*(other for axis, other in enumerate(labels) if axis not in axes), label]
    spare = tuple(a for a, n in enumerate(x._type.shape) if n == 1 and extents[labels[a]] != 1)
    if spare:
        x = movement.squeeze(x, axes=spare)
    return _Factor(x, [label for axis, label in enumerate(labels) if axis not in spare])


def _product(a: _Factor, b: _Factor, kept: set[Label], extents: dict[Label, int]) -> _Factor:
    a, b = a.summed_to(kept.union(b.labels)), b.summed_to(kept.union(a.labels))
    summed = [label for label in a.labels if label not in kept]
    free = [label for label in dict.fromkeys(a.labels + b.labels) if label in kept]
    if not summed:
        groups = [[label] for label in free]
        return _Factor(a.arranged(groups) * b.arranged(groups), free)
    # Merged axes could not be told apart again if one were unknown or empty, so those stay stacked.
    rows = [label for label in free if label not in b.labels and extents[label] > 0]
    columns = [label for label in free if label not in a.labels and extents[label] > 0]
    stacked = [label for label in free if label not in rows + columns]
    lead = [[label] for label in stacked]
    x, y = a.arranged([*lead, rows, summed]), b.arranged([*lead, summed, columns])
    result = matmul(x, y, tx=False, ty=False)
    if len(rows) != 1 or len(columns) != 1:
        shape = tuple(max(extents[label], 0) for label in stacked + rows + columns)
        result = movement.reshape(result, shape=shape)
    return _Factor(result, stacked + rows + columns)


def _path(
    factors: Sequence[_Factor], output: Sequence[Label], extents: dict[Label, int]
) -> list[tuple[int, ...]]:
    """Which factors to take out at each step; their product goes to the end of the list."""
    if len(factors) < 3:
        return [(0, 1)] * (len(factors) - 1)
    from opt_einsum import get_symbol, paths

    symbols = {label: get_symbol(i) for i, label in enumerate(extents)}
    terms = [frozenset(symbols[label] for label in factor.labels) for factor in factors]
    sizes = {symbols[label]: max(n, 1) for label, n in extents.items()}
    return list(paths.auto(terms, frozenset(symbols[label] for label in output), sizes))


def contract(
    caller: str, tensors: Sequence[Tensor], labels: Sequence[list[Label]], output: list[Label]
) -> Tensor:
    """The product of tensors with labelled axes, summed over the labels that `output` lacks."""
    factors = list(map(_Factor, tensors, labels))
    extents = _extents(caller, factors)
    factors = [_simplified(caller, factor, extents) for factor in factors]
    for step in _path(factors, output, extents):
        product, *taken = [factors.pop(i) for i in sorted(step, reverse=True)][::-1]
        while taken:
            factor = taken.pop()
            kept = set(output).union(*(other.labels for other in factors + taken))
            product = _product(product, factor, kept, extents)
        factors.append(product)
    return factors[0].summed_to(output).arranged([[label] for label in output])


def _labels(term: str, ndim: int | None, broadcast: int = 0) -> list[Label]:
    """An operand's labels, or with no `ndim` the result's, whose ellipsis has `broadcast` axes."""
    parsed = _TERM.fullmatch(term)
    if parsed is None:
        raise ValueError(f"einsum: {term!r} must be letters, with at most one ellipsis")
    before, ellipsis, after = parsed.groups()
    if ndim is not None:
        broadcast = ndim - len(before + after)
        if broadcast < 0 or (broadcast and not ellipsis):
            raise ValueError(f"einsum: {term!r} does not label a tensor of {ndim} dimensions")
    return [*before, *(range(-broadcast, 0) if ellipsis else ()), *after]


@as_operator("einsum")
def einsum(equation: str, *operands: Tensor) -> Tensor:
    """A sum of products in Einstein's notation, such as "bij,bjk->bik"; case means nothing."""
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    inputs, arrow, result = equation.lower().replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"einsum: {equation!r} needs {len(terms)} operands, not {len(operands)}")
    labels = [_labels(term, x.ndim) for term, x in zip(terms, operands, strict=True)]
    every = [label for own in labels for label in own]
    if not arrow:
        result = "..." + "".join(sorted(c for c in inputs if every.count(c) == 1))
    output = _labels(result, None, len({label for label in every if isinstance(label, int)}))
    if len(set(output)) < len(output) or not set(output) <= set(every):
        raise ValueError(f"einsum: the result {result!r} must have distinct labels of the operands")
    return contract("einsum", operands, labels, output)
