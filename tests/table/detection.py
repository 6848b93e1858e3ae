import itertools

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.special import expit

import sampan as paddle
from sampan.vision import ops
from table import Case

# One box lies partly outside, one is smaller than a pixel and one is larger than the image.
BOXES = np.array(
    [[0.7, 1.2, 5.1, 4.4], [-3.2, 2.1, 3.3, 9.9], [2.2, 2.3, 2.9, 2.8], [-9, -7, 23, 19]]
)
IMAGES = [0, 0, 0, 1]
BINS = (2, 3)


def features(d):
    return [d.distinct(2, d.pick(6, 36), 5, 6)]


def pooled(function, **options):
    return lambda x: function(
        x, paddle.to_tensor(BOXES, x.dtype), paddle.to_tensor([3, 1], "int32"), BINS, **options
    )


def by_bin(value):
    def expected(x):
        pairs = zip(IMAGES, BOXES, strict=True)
        bins = [[value(x[n], box, *at) for at in np.ndindex(BINS)] for n, box in pairs]
        return np.reshape(bins, (len(BOXES), *BINS, -1)).transpose(0, 3, 1, 2)

    return expected


def aligned_bin(image, box, i, j, samples=0, shift=0.5, least=0):
    lines = []
    for (start, stop), bins, k in zip((box[1::2], box[::2]), BINS, (i, j), strict=True):
        size = max(stop - start, least) / bins
        count = samples or int(np.ceil(size))
        lines.append(start - shift + size * (k + (np.arange(count) + 0.5) / count))
    y, x = np.meshgrid(*lines)
    near = (y >= -1) & (y <= 5) & (x >= -1) & (x <= 6)
    return [(map_coordinates(p, [y, x], order=1, mode="nearest") * near).mean() for p in image]


def window(image, box, i, j):
    (left, top), (width, height) = np.round(box[:2]), np.round(box[2:]) - np.round(box[:2]) + 1
    spans = [
        slice(*(max(int(n), 0) for n in (np.floor(at + k * size), np.ceil(at + (k + 1) * size))))
        for at, size, k in ((top, height / BINS[0], i), (left, width / BINS[1], j))
    ]
    pixels = image[:, spans[0], spans[1]].reshape(len(image), -1)
    return pixels if pixels.size else np.zeros((len(image), 1))


def deformable_inputs(d):
    channels, size = d.pick((4, (2, 3)), (20, (9, 14)))
    moves = d.integers(-2, 2, 2, 16, *size) + d.uniform(0.1, 0.9, 2, 16, *size)
    x = d.normal(2, channels, 2 * size[0] - 1, size[1] + 2)
    return [x, moves, d.normal(6, channels // 2, 2, 2), d.normal(6), d.uniform(0, 1, 2, 8, *size)]


def deformable(x, moves, weight, bias, mask):
    result, half = np.zeros((2, 6, *moves.shape[2:])), x.shape[1] // 2
    rows, columns = np.indices(moves.shape[2:])
    for n, c, tap in itertools.product(range(2), range(2 * half), range(4)):
        (i, j), group = divmod(tap, 2), c // half
        dy, dx = moves[n].reshape(2, 4, 2, *rows.shape)[group, tap]
        places = [2 * rows - 1 + i + dy, columns + 2 * j + dx]
        read = map_coordinates(x[n, c], places, order=1, mode="grid-constant")
        filters = slice(3 * group, 3 * group + 3)
        result[n, filters] += (
            weight[filters, c % half, i, j, None, None] * read * mask[n, 4 * group + tap]
        )
    return result + bias[:, None, None]


ANCHORS = np.array([[4, 5], [10, 13], [20, 24]])
# Two boxes share a cell and an anchor, one belongs to an anchor of another scale, one is padding.
TRUTH = np.array(
    [[0.3, 0.6, 0.4, 0.5], [0.31, 0.62, 0.42, 0.5], [0.8, 0.1, 0.1, 0.2], [0, 0, 0, 0]]
)
LABELS, SCORES = [1, 0, 1, 0], [0.9, 0.6, 1.0, 1.0]


def overlap(a, b):
    ends = np.minimum(a[:2] + a[2:] / 2, b[:2] + b[2:] / 2)
    shared = (ends - np.maximum(a[:2] - a[2:] / 2, b[:2] - b[2:] / 2)).clip(0).prod()
    return shared / (a[2:].prod() + b[2:].prod() - shared)


def yolo(x):
    def entropy(logit, target):
        return np.sum(np.logaddexp(0, logit) - logit * target)

    cells, loss = x.reshape(2, 7, 3, 3).transpose(0, 2, 3, 1), 0
    for x_y_w_h, label, score in zip(TRUTH[:2], LABELS, SCORES, strict=False):
        own = cells[0, 1, 0]
        size = abs(own[2:4] - np.log(x_y_w_h[2:] * 24 / ANCHORS[1])).sum()
        box = (entropy(own[:2], x_y_w_h[:2] * 3 - [0, 1]) + size) * (2 - x_y_w_h[2:].prod())
        loss += score * (box + entropy(own[5:], np.where(np.arange(2) == label, 0.975, 0.025)))
    for anchor, i, j in np.ndindex(2, 3, 3):
        own = cells[anchor, i, j]
        guess = np.r_[
            (expit(own[:2]) + np.array([j, i])) / 3, np.exp(own[2:4]) * ANCHORS[anchor + 1] / 24
        ]
        if (anchor, i, j) == (0, 1, 0):
            loss += entropy(own[4], 1) * SCORES[1]
        elif max(overlap(guess, box) for box in TRUTH[:3]) <= 0.2:
            loss += entropy(own[4], 0)
    return np.array([loss])


def yolo_loss(x):
    boxes, scores = (paddle.to_tensor([given], x.dtype) for given in (TRUTH, SCORES))
    labels = paddle.to_tensor([LABELS], "int32")
    return ops.yolo_loss(x, boxes, labels, ANCHORS.ravel().tolist(), [1, 2], 2, 0.2, 8, scores)


def decoded(codes):
    sides = BOXES[:, 2:] - BOXES[:, :2]
    centre = BOXES[:, :2] + sides * (0.5 + 0.1 * codes[..., :2])
    half = sides * np.exp(0.2 * codes[..., 2:]) / 2
    return np.concatenate([centre - half, centre + half], -1)


CASES = [
    Case("roi_align", pooled(ops.roi_align), by_bin(aligned_bin), features),
    Case(
        "roi_align_unaligned",
        pooled(ops.roi_align, sampling_ratio=2, aligned=False),
        by_bin(lambda *place: aligned_bin(*place, samples=2, shift=0, least=1)),
        features,
    ),
    Case("roi_pool", pooled(ops.roi_pool), by_bin(lambda *at: window(*at).max(1)), features),
    Case(
        "psroi_pool",
        pooled(ops.psroi_pool),
        by_bin(lambda image, box, i, j: window(image[3 * i + j :: 6], box, i, j).mean(1)),
        features,
    ),
    Case(
        "deform_conv2d",
        lambda x, moves, weight, bias, mask: ops.deform_conv2d(
            x, moves, weight, bias, [2, 1], [1, 0], [1, 2], 2, 2, mask
        ),
        deformable,
        deformable_inputs,
    ),
    Case(
        "box_coder",
        lambda codes: ops.box_coder(
            paddle.to_tensor(BOXES, codes.dtype), [0.1, 0.1, 0.2, 0.2], codes, "decode_center_size"
        ),
        decoded,
        lambda d: [d.normal(d.rows, 4, 4)],
    ),
    Case("yolo_loss", yolo_loss, yolo, lambda d: [d.normal(1, 14, 3, 3) / 2]),
]
