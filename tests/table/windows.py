"""Convolution and pooling."""

import itertools

import numpy as np

import sampan.nn.functional as F
from table import Case

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
EXTENTS = {1: ((7,), (151,)), 2: ((5, 6), (13, 15)), 3: ((4, 3, 5), (5, 6, 7))}


def shape_of(d, channels, rank, last=False):
    extents = d.pick(*EXTENTS[rank])
    return (d.pick(2, 3), *extents, channels) if last else (d.pick(2, 3), channels, *extents)


def in_layout(function, last):
    if not last:
        return function
    return lambda x, *rest: np.moveaxis(function(np.moveaxis(x, -1, 1), *rest), 1, -1)


def each(value, rank):
    return [value] * rank if isinstance(value, int) else list(value)


def pairs(padding, rank):
    if isinstance(padding, int) or len(padding) == rank:
        return [(n, n) for n in each(padding, rank)]
    return list(zip(padding[::2], padding[1::2], strict=True))


def reached(tap, dilations, strides, counts):
    """The positions that one tap of the window visits."""
    axes = zip(tap, dilations, strides, counts, strict=True)
    return (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in axes))


def mixed(x, matrices):
    """[N, G * I, ...] times [G, O, I]."""
    groups, _, inputs = matrices.shape
    return (matrices @ x.reshape(len(x), groups, inputs, -1)).reshape(len(x), -1, *x.shape[2:])


def convolved(x, w, b, stride=1, padding=0, dilation=1, groups=1):
    rank = x.ndim - 2
    strides, dilations = np.array(each(stride, rank)), np.array(each(dilation, rank))
    x = np.pad(x, [(0, 0), (0, 0), *pairs(padding, rank)])
    counts = (x.shape[2:] - (np.array(w.shape[2:]) - 1) * dilations - 1) // strides + 1
    w = w.reshape(groups, -1, *w.shape[1:])
    taps = np.ndindex(w.shape[3:])
    y = sum(mixed(x[reached(t, dilations, strides, counts)], w[..., *t]) for t in taps)
    return y + b.reshape(-1, *[1] * rank)


def spread(x, w, b, stride=1, padding=0, dilation=1, groups=1, output_padding=0):
    rank = x.ndim - 2
    strides, dilations = np.array(each(stride, rank)), np.array(each(dilation, rank))
    full = (np.array(x.shape[2:]) - 1) * strides + (np.array(w.shape[2:]) - 1) * dilations + 1
    full += each(output_padding, rank)
    y = np.zeros((len(x), len(b), *full))
    w = w.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2)
    for tap in np.ndindex(w.shape[3:]):
        y[reached(tap, dilations, strides, x.shape[2:])] += mixed(x, w[..., *tap])
    crop = [slice(a, n - z) for n, (a, z) in zip(full, pairs(padding, rank), strict=True)]
    return y[..., *crop] + b.reshape(-1, *[1] * rank)


def conv(name, kernel, small, large, last=False, transposed=False, spelled=None, **options):
    """`small` and `large` are the input channels, the output channels and the groups."""
    rank = len(kernel)
    function = getattr(F, f"conv{rank}d{'_transpose' * transposed}")

    def inputs(d):
        cin, cout, groups = d.pick(small, large)
        weight = (cin, cout // groups) if transposed else (cout, cin // groups)
        return d.normal(*shape_of(d, cin, rank, last)), d.normal(*weight, *kernel), d.normal(cout)

    def groups_of(b):
        return (small if b.shape[0] == small[1] else large)[2]

    def actual(x, w, b):
        given = {**options, **(spelled or {})}
        return function(x, w, b, groups=groups_of(b), data_format=FORMATS[rank][last], **given)

    def expected(x, w, b):
        return (spread if transposed else convolved)(x, w, b, groups=groups_of(b), **options)

    return Case(name, actual, in_layout(expected, last), inputs)


def transposed(*args, **options):
    return conv(*args, transposed=True, **options)


def over_boxes(x, spans, reduce):
    """`reduce(values, box)` of each box, for a list of (start, stop) along each axis."""
    results = [
        reduce(x[..., *(slice(max(a, 0), z) for a, z in box)], box)
        for box in itertools.product(*spans)
    ]
    return np.stack(results, -1).reshape(*x.shape[:2], *map(len, spans))


def window_spans(x, kernel_size, stride=None, padding=0, ceil_mode=False):
    rank, spans = x.ndim - 2, []
    kernel = each(kernel_size, rank)
    axes = zip(x.shape[2:], kernel, each(stride or kernel, rank), pairs(padding, rank), strict=True)
    for n, k, s, (before, after) in axes:
        starts = range(-before, max(n + after - k + (s if ceil_mode else 1), 1 - before), s)
        spans.append([(a, min(a + k, n + after)) for a in starts])
    return spans


def bin_spans(x, output_size):
    counts = zip(x.shape[2:], each(output_size, x.ndim - 2), strict=True)
    return [
        [(i * n // (c or n), -(-(i + 1) * n // (c or n))) for i in range(c or n)] for n, c in counts
    ]


def flat(values):
    return values.reshape(*values.shape[:2], -1)


def maxima(x, spans, return_mask=False):
    y = over_boxes(x, spans, lambda values, _: flat(values).max(-1))

    def position(values, box):
        own = np.unravel_index(flat(values).argmax(-1), values.shape[2:])
        moved = [i + max(a, 0) for i, (a, _) in zip(own, box, strict=True)]
        return np.ravel_multi_index(moved, x.shape[2:])

    return (y, over_boxes(x, spans, position)) if return_mask else y


def means(x, spans, exclusive=True, divisor_override=None):
    def mean(values, box):
        count = flat(values).shape[-1] if exclusive else np.prod([z - a for a, z in box])
        return flat(values).sum(-1) / (divisor_override or count)

    return over_boxes(x, spans, mean)


def pool(function, name, rank, channels=70, last=False, more=None, **window):
    """`window` says where the windows or bins lie, and `more` what to make of each."""
    more, layout = more or {}, {"data_format": FORMATS[rank][1]} if last else {}
    spans = bin_spans if "adaptive" in function else window_spans
    reduce = maxima if "max" in function else means
    return Case(
        f"{function}_pool{rank}d_{name}",
        lambda x: getattr(F, f"{function}_pool{rank}d")(x, **window, **more, **layout),
        in_layout(lambda x: reduce(x, spans(x, **window), **more), last),
        lambda d: [d.distinct(*shape_of(d, d.pick(2, channels), rank, last))],
    )


def only_maxima(x):
    y, mask = maxima(x, window_spans(x, 2), True)
    kept = np.zeros(flat(x).shape)
    np.put_along_axis(kept, flat(mask), flat(y), -1)
    return kept.reshape(x.shape)


DENSE = (2, 3, 1), (70, 67, 1)
GROUPED = (4, 6, 2), (36, 57, 3)
DEPTHWISE = (3, 3, 3), (70, 70, 70)
MULTIPLIED = (2, 4, 2), (35, 70, 35)
MASK, PADDED = {"return_mask": True}, {"exclusive": False}


def fractional(x):
    # 7 rows in 5 bins and 25 columns in 8, as Paddle cuts them for this `random_u`.
    return np.maximum.reduceat(
        np.maximum.reduceat(x, [0, 1, 3, 4, 6], 2), [0, 3, 6, 9, 12, 15, 19, 22], 3
    )


CASES = [
    conv("conv1d", [3], *DENSE, padding=1),
    conv("conv1d_nlc", [3], *GROUPED, last=True, stride=2, dilation=2, padding=[3, 0]),
    conv("conv1d_depthwise", [4], *DEPTHWISE, padding=[1, 2], spelled={"padding": "same"}),
    conv("conv2d", [3, 3], *DENSE, padding=1),
    conv("conv2d_stem", [5, 5], (3, 4, 1), (3, 70, 1), stride=2, padding=2),
    conv("conv2d_one_input", [3, 3], (1, 2, 1), (1, 32, 1), spelled={"padding": "VALID"}),
    conv("conv2d_one_output", [3, 3], (2, 1, 1), (70, 1, 1), padding=1),
    conv("conv2d_1x1", [1, 1], *DENSE),
    conv("conv2d_1x1_strided", [1, 1], *DENSE, stride=2),
    conv("conv2d_uneven", [2, 3], *DENSE, stride=[3, 2], dilation=[2, 1], padding=[0, 2, 1, 0]),
    conv("conv2d_grouped", [3, 3], *GROUPED, stride=2, dilation=2, padding=[2, 1]),
    conv("conv2d_depthwise", [3, 3], *DEPTHWISE, padding=1),
    conv("conv2d_depthwise_strided", [3, 3], *DEPTHWISE, stride=2, padding=1),
    conv("conv2d_depthwise_multiplier", [3, 2], *MULTIPLIED, padding=1),
    conv(
        "conv2d_nhwc",
        [3, 3],
        *DENSE,
        last=True,
        padding=[1, 0, 2, 1],
        spelled={"padding": [[0, 0], [1, 0], [2, 1], [0, 0]]},
    ),
    conv("conv3d", [2, 3, 3], (2, 3, 1), (19, 35, 1), stride=[1, 2, 1], padding=1),
    conv("conv3d_ndhwc", [2, 2, 2], *GROUPED, last=True, dilation=[1, 2, 1]),
    transposed("conv1d_transpose", [4], *DENSE, stride=3, padding=[2, 1], output_padding=2),
    transposed("conv2d_transpose", [4, 4], *DENSE, stride=2, padding=1),
    transposed("conv2d_transpose_gaps", [2, 1], (2, 3, 1), (70, 3, 1), stride=[3, 2]),
    transposed(
        "conv2d_transpose_dilated",
        [3, 2],
        *GROUPED,
        last=True,
        stride=2,
        dilation=[2, 3],
        padding=[1, 0, 0, 2],
        output_padding=[1, 0],
    ),
    transposed("conv2d_transpose_depthwise", [3, 3], *DEPTHWISE, stride=2, padding=1),
    transposed("conv3d_transpose", [2, 3, 2], (2, 3, 1), (19, 18, 1), stride=[2, 1, 2]),
    pool("max", "mask", 1, more=MASK, kernel_size=3, stride=2, padding=1),
    pool("max", "plain", 2, kernel_size=2),
    pool("max", "overlapping", 2, more=MASK, kernel_size=3, stride=2, padding=1),
    pool("max", "ceil", 2, 3, more=MASK, kernel_size=[2, 3], stride=2, ceil_mode=True),
    pool("max", "nhwc", 2, last=True, kernel_size=3, stride=[1, 2], padding=[0, 1, 2, 0]),
    pool("max", "mask", 3, more=MASK, kernel_size=[2, 2, 3], stride=2, padding=[0, 1, 1]),
    pool("avg", "padded", 1, more=PADDED, kernel_size=3, stride=2, padding=1),
    pool("avg", "plain", 2, kernel_size=2),
    pool("avg", "exclusive", 2, kernel_size=3, stride=2, padding=1),
    pool("avg", "ceil", 2, 3, more=PADDED, kernel_size=3, stride=2, padding=1, ceil_mode=True),
    pool("avg", "divisor", 2, last=True, more={"divisor_override": 5}, kernel_size=3, padding=1),
    pool("avg", "overhanging", 2, kernel_size=[2, 16]),
    pool("avg", "ceil", 3, kernel_size=2, ceil_mode=True),
    pool("adaptive_avg", "uneven", 1, output_size=4),
    pool("adaptive_avg", "global", 2, output_size=1),
    pool("adaptive_avg", "global_nhwc", 2, last=True, output_size=1),
    pool("adaptive_avg", "even", 2, output_size=[None, 3]),
    pool("adaptive_avg", "uneven", 2, last=True, output_size=[7, 4]),
    pool("adaptive_avg", "uneven", 3, output_size=[3, 3, 2]),
    pool("adaptive_max", "uneven", 1, more=MASK, output_size=4),
    pool("adaptive_max", "global", 2, more=MASK, output_size=1),
    pool("adaptive_max", "even", 2, more=MASK, output_size=[None, 3]),
    pool("adaptive_max", "uneven", 3, more=MASK, output_size=[3, 3, 2]),
    Case(
        "lp_pool2d",
        lambda x: F.lp_pool2d(x, 2, 3, 2),
        lambda x: np.sqrt(means(x * x, window_spans(x, 3, 2), divisor_override=1)),
        lambda d: [d.normal(*shape_of(d, d.pick(2, 70), 2))],
    ),
    Case(
        "max_unpool2d",
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_mask=True), 2, output_size=x.shape),
        only_maxima,
        lambda d: [d.distinct(*shape_of(d, d.pick(2, 70), 2))],
    ),
    Case(
        "fractional_max_pool3d",
        lambda x: F.fractional_max_pool3d(x, [1, 5, 8], random_u=0.3)[:, :, 0],
        lambda x: fractional(x.max(2)),
        lambda d: [d.distinct(1, d.pick(1, 9), 2, 7, 25)],
        gradients=1,
    ),
    Case(
        "fractional_max_pool2d",
        lambda x: F.fractional_max_pool2d(x, [5, 8], random_u=0.3),
        fractional,
        lambda d: [d.distinct(2, d.rows, 7, 25)],
    ),
    Case(
        "pairs_along_one_axis",
        lambda x: [
            F.lp_pool1d(x, 2, 2),
            F.max_unpool1d(*F.max_pool1d(x, 2, return_mask=True), 2),
            F.max_unpool3d(
                *F.max_pool3d(x[:, :, None, None], [1, 1, 2], return_mask=True), [1, 1, 2]
            )[:, :, 0, 0],
        ],
        lambda x: [
            np.hypot(x[..., ::2], x[..., 1::2]),
            *[x * (x == np.maximum(x[..., ::2], x[..., 1::2]).repeat(2, -1))] * 2,
        ],
        lambda d: [d.distinct(2, d.rows, 6)],
        1,
    ),
]
