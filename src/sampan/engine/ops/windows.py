"""Sliding windows over the spatial axes of an [N, C, ...] value, for convolution and pooling."""

from __future__ import annotations

from typing import NamedTuple

from sampan.engine.ir import build, views
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import UNKNOWN, Shape
from sampan.engine.ir.views import Order, View

# Below this many channels a vector of them is mostly empty, so loops run along the image instead.
VECTOR_CHANNELS = 4


class Sliding(NamedTuple):
    """How a window moves: one entry for each spatial axis. Padding is (before, after) or "SAME"."""

    strides: Shape
    padding: tuple[tuple[int, int], ...] | str
    dilations: Shape
    ceil_mode: bool = False

    def widths(self, extents: Shape, kernel: Shape) -> list[tuple[int, int]]:
        """The padding before and after each spatial axis."""
        if not isinstance(self.padding, str):
            return list(self.padding)
        totals = [
            max((-(-n // stride) - 1) * stride + span - n, 0)
            for n, stride, span in zip(extents, self.strides, self.spans(kernel), strict=True)
        ]
        return [(total // 2, total - total // 2) for total in totals]

    def spans(self, kernel: Shape) -> Shape:
        """How far a dilated window reaches."""
        return tuple((k - 1) * d + 1 for k, d in zip(kernel, self.dilations, strict=True))

    def positions(self, extents: Shape, kernel: Shape) -> Shape:
        """How many windows fit along each axis."""
        if min(*self.strides, *self.dilations, *kernel) < 1:
            raise ValueError(
                f"kernel {list(kernel)}, stride {list(self.strides)} and dilation "
                f"{list(self.dilations)} must be positive"
            )
        counts = []
        axes = zip(extents, self.widths(extents, kernel), self.spans(kernel), strict=True)
        for (n, (before, after), span), stride in zip(axes, self.strides, strict=True):
            room = n + before + after - span + (stride - 1 if self.ceil_mode else 0)
            if n != UNKNOWN and (room < 0 or min(before, after) < 0):
                raise ValueError(
                    f"a window of {list(self.spans(kernel))} with padding {self.padding} does not "
                    f"fit an input of {list(extents)}"
                )
            counts.append(UNKNOWN if n == UNKNOWN else room // stride + 1)
        return tuple(counts)


def channels_last(ndim: int) -> Order:
    """The order of an [N, C, ...] value whose channels are adjacent in memory."""
    return (0, *range(2, ndim), 1)


def lane_order(ndim: int, channels: int) -> Order:
    """The loop order for work within each channel."""
    return channels_last(ndim) if channels >= VECTOR_CHANNELS else tuple(range(ndim))


def slide(
    x: Node, kernel: Shape, steps: Shape, taps: Shape, starts: Shape, counts: Shape, fill: float = 0
) -> Node:
    """[N, C, *counts, *kernel], whose element (o, k) is x[start + o * step + k * tap] or `fill`."""
    widths = [(0, 0), (0, 0)]
    for n, k, step, tap, start, count in zip(
        x.shape[2:], kernel, steps, taps, starts, counts, strict=True
    ):
        reach = (k - 1) * tap
        low, high = start + min(reach, 0), start + (count - 1) * step + max(reach, 0)
        widths.append((max(-low, 0), max(high + 1 - n, 0)))
    order = lane_order(x.ndim, x.shape[1])
    padded = build.pad(x, widths, fill, order if x.shape[1] >= VECTOR_CHANNELS else None)
    image, *units = views.dense_strides(padded.shape)
    channel, spatial = units[0], units[1:]
    offset = sum(u * (s + w[0]) for u, s, w in zip(spatial, starts, widths[2:], strict=True))
    strides = (
        image,
        channel,
        *(u * step for u, step in zip(spatial, steps, strict=True)),
        *(u * tap for u, tap in zip(spatial, taps, strict=True)),
    )
    return build.view(padded, View((*x.shape[:2], *counts, *kernel), strides, offset))


def windows(x: Node, kernel: Shape, sliding: Sliding, fill: float = 0) -> Node:
    """Every window of `x`, as [N, C, *positions, *kernel]."""
    starts = tuple(-before for before, _ in sliding.widths(x.shape[2:], kernel))
    counts = sliding.positions(x.shape[2:], kernel)
    return slide(x, kernel, sliding.strides, sliding.dilations, starts, counts, fill)
