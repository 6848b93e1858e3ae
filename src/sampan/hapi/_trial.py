"""Running a network once to look at its layers, and leaving it as it was."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sampan as paddle
from sampan.nn import Layer


def observe(
    net: Layer, inputs: Sequence[Any], layers: Iterable[Layer], hook: Callable[..., None]
) -> None:
    """Run `net` for evaluation, calling `hook(layer, inputs, outputs)` after each of `layers`."""
    modes = [(layer, layer.training) for layer in net.sublayers(include_self=True)]
    handles = [layer.register_forward_post_hook(hook) for layer in layers]
    try:
        net.eval()
        with paddle.no_grad():
            net(*inputs)
    finally:
        for handle in handles:
            handle.remove()
        for layer, training in modes:
            layer.training = training


def own_size(layer: Layer) -> int:
    """The number of elements in the parameters that a layer holds itself."""
    return sum(p._type.size for p in layer.parameters(include_sublayers=False))
