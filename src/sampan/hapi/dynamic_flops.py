"""Counting a network's arithmetic by Paddle's rules, in which a multiply-add is one operation."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sampan as paddle
from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.hapi._trial import observe, own_size
from sampan.utils.layers_utils import flatten

Counter = Callable[[Any, Any, Any], None]


def _per_output(operations: Callable[[Any, Tensor, Tensor], int]) -> Counter:
    def count(layer: Any, inputs: Any, output: Tensor) -> None:
        layer.total_ops += math.prod(output.shape) * operations(layer, inputs[0], output)

    return count


def _convolution(layer: Any, x: Tensor, y: Tensor) -> int:
    taps = layer._in_channels // layer._groups * math.prod(layer.weight.shape[2:])
    return taps + (layer.bias is not None)


def _adaptive_mean(layer: Any, x: Tensor, y: Tensor) -> int:
    return math.prod(n // m for n, m in zip(x.shape, y.shape, strict=True)) + 1


_RULES: dict[tuple[type, ...], Callable[[Any, Tensor, Tensor], int]] = {
    (nn.Conv1D, nn.Conv2D, nn.Conv3D): _convolution,
    (nn.Conv1DTranspose, nn.Conv2DTranspose, nn.Conv3DTranspose): _convolution,
    (nn.Linear,): lambda layer, x, y: layer.weight.shape[0],
    (nn.BatchNorm, nn.BatchNorm2D): lambda layer, x, y: 2,
    (nn.LeakyReLU, nn.AvgPool1D, nn.AvgPool2D, nn.AvgPool3D): lambda layer, x, y: 1,
    (nn.AdaptiveAvgPool1D, nn.AdaptiveAvgPool2D, nn.AdaptiveAvgPool3D): _adaptive_mean,
    (nn.ReLU, nn.ReLU6, nn.Dropout): lambda layer, x, y: 0,
}
# Published tools add their own layers to this.
register_hooks: dict[type, Counter] = {
    kind: _per_output(rule) for kinds, rule in _RULES.items() for kind in kinds
}


def _print_table(rows: Sequence[Sequence[Any]]) -> None:
    cells = [["Layer Name", "Input Shape", "Output Shape", "Params", "Flops"]]
    cells += [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rule = f"+{'+'.join('-' * (width + 2) for width in widths)}+"
    header, *lines = (f"| {' | '.join(map(str.center, row, widths))} |" for row in cells)
    print(rule, header, rule, *lines, rule, sep="\n")


def _first_shape(nest: Any) -> list[int]:
    return next((list(x.shape) for x in flatten(nest) if isinstance(x, Tensor)), [])


def flops(
    net: nn.Layer,
    input_size: Sequence[int],
    custom_ops: Mapping[type, Counter] | None = None,
    print_detail: bool = False,
) -> int:
    """The operations that a network's layers do on an input of this shape.

    `custom_ops` maps a class to a function of (layer, inputs, output) that adds to the layer's
    `total_ops`. Other classes without a rule count nothing, and are named.
    """
    if not isinstance(net, nn.Layer):
        raise NotImplementedError(f"flops: net must be a Layer, not a {type(net).__name__}")
    counters, shapes = register_hooks | dict(custom_ops or {}), {}
    leaves = [
        layer
        for layer in net.sublayers(include_self=True)
        if not any(True for _ in layer.children())
    ]
    for kind in dict.fromkeys(map(type, leaves)):
        if kind not in counters:
            print(f"No rule counts {kind.__name__}, so it is taken to cost nothing.")

    def count(layer: Any, inputs: Any, outputs: Any) -> None:
        shapes[id(layer)] = _first_shape(inputs), _first_shape(outputs)
        if counter := counters.get(type(layer)):
            counter(layer, inputs, outputs)

    try:
        for layer in leaves:
            vars(layer)["total_ops"] = 0
        observe(net, [paddle.ones(input_size)], leaves, count)
        rows = [
            (layer.full_name(), *shapes[id(layer)], own_size(layer), int(layer.total_ops))
            for layer in leaves
            if id(layer) in shapes
        ]
    finally:
        for layer in leaves:
            delattr(layer, "total_ops")
    if print_detail:
        _print_table(rows)
    operations = sum(row[-1] for row in rows)
    print(f"Total Flops: {operations}     Total Params: {sum(row[-2] for row in rows)}")
    return operations
