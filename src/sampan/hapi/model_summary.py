"""A table of a network's layers, shapes and parameters."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

import sampan as paddle
from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.hapi._trial import observe, own_size
from sampan.utils.layers_utils import flatten

_COLUMNS = {"Layer (type)": 15, "Input Shape": 20, "Output Shape": 20, "Param #": 15}


def _made_up(size: Any, dtypes: Iterator[Any]) -> Any:
    """A tensor for a shape or an `InputSpec`, or a list for several. An unknown extent is 1."""
    if isinstance(size, paddle.static.InputSpec):
        return _made_up(tuple(size.shape), iter([next(dtypes) or size.dtype]))
    size = (size,) if isinstance(size, numbers.Integral) else size
    if not isinstance(size, list | tuple):
        raise ValueError(f"summary: input_size must be shapes or InputSpecs, not {size!r}")
    if not all(n is None or isinstance(n, numbers.Integral) for n in size):
        return [_made_up(part, dtypes) for part in size]
    shape = [1 if n in (None, -1) else n for n in size]
    if min(shape, default=1) < 1:
        raise ValueError(f"summary: an extent must be positive, -1 or None, but got {size}")
    # Not random, so that a summary does not change the run that follows it.
    ramp = np.linspace(0, 1, math.prod(shape), endpoint=False).reshape(shape)
    return paddle.to_tensor(ramp).astype(next(dtypes) or "float32")


def _shapes(x: Any) -> Any:
    if isinstance(x, Tensor):
        return list(x.shape)
    parts = x.values() if isinstance(x, dict) else x if isinstance(x, list | tuple) else ()
    return [_shapes(part) for part in parts]


def _elements(nest: Any) -> int:
    return sum(x._type.size for x in flatten(nest) if isinstance(x, Tensor))


def _label(layer: nn.Layer) -> str:
    number = layer.full_name().rpartition("_")[2]
    return f"{type(layer).__name__}-{int(number) + 1 if number.isdigit() else 1}"


def summary(
    net: nn.Layer, input_size: Any = None, dtypes: Any = None, input: Any = None
) -> dict[str, Any]:
    """Print a network's layers for an `input`, or one of this size, and count its parameters."""
    if input is None and input_size is None:
        raise ValueError("summary: give either input_size or input")
    if not paddle.in_dynamic_mode():
        raise NotImplementedError("summary: static mode is not supported")
    if input is None:
        kinds = dtypes if isinstance(dtypes, list | tuple) else [dtypes]
        made = _made_up(input_size, itertools.cycle(kinds))
        inputs = made if isinstance(made, list) else [made]
    else:
        inputs = [input]
    rows: dict[int, tuple[str, ...]] = {}
    produced: dict[int, int] = {}

    def note(layer: nn.Layer, given: Any, made: Any) -> None:
        cells = _label(layer), _shapes(given), _shapes(made), f"{own_size(layer):,}"
        rows[id(layer)], produced[id(layer)] = tuple(map(str, cells)), _elements(made)

    layers = [x for x in net.sublayers() if not isinstance(x, nn.Sequential | nn.LayerList)]
    observe(net, inputs, [*layers, net], note)
    if len(rows) > 1:  # the network is listed only if it called no layer
        del rows[id(net)], produced[id(net)]
    total = _elements(net.parameters())
    trainable = _elements([p for p in net.parameters() if p.trainable and not p.stop_gradient])
    sizes = {
        "Input size": _elements(inputs),
        "Forward/backward pass size": 2 * sum(produced.values()),
        "Params size": total,
    }
    sizes["Estimated Total Size"] = sum(sizes.values())
    widths = [
        max([w, *(len(r[i]) for r in rows.values())]) for i, w in enumerate(_COLUMNS.values())
    ]
    header, *lines = (
        " ".join(f"{cell:^{width}}" for cell, width in zip(row, widths, strict=True))
        for row in (_COLUMNS, *rows.values())
    )
    thin, thick = "-" * (sum(widths) + 5), "=" * (sum(widths) + 5)
    counts = {"Total": total, "Trainable": trainable, "Non-trainable": total - trainable}
    totals = [f"{name} params: {count:,}" for name, count in counts.items()]
    megabytes = [f"{name} (MB): {count * 4 / 2**20:.2f}" for name, count in sizes.items()]
    print(thin, header, thick, *lines, thick, *totals, thin, *megabytes, thin, "", sep="\n")
    return {"total_params": np.int64(total), "trainable_params": np.int64(trainable)}
