"""Borders, interpolation, shuffles and patches."""

import numpy as np
from scipy import ndimage

import sampan.nn.functional as F
from table import Case


def signals(d):
    return [d.normal(2, d.pick(2, 67), d.pick(7, 131))]


def images(d):
    return [d.normal(2, d.pick(4, 12), d.pick(4, 26), d.pick(6, 34))]


def volumes(d):
    return [d.normal(2, 3, 4, d.pick(3, 21), d.pick(5, 19))]


def padded(name, inputs, widths, numpy_widths, mode="constant", **options):
    numpy_mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    return Case(
        f"pad_{name}",
        lambda x: F.pad(x, widths, mode, **options),
        lambda x: np.pad(x, numpy_widths, numpy_mode),
        inputs,
    )


def linear(position):
    return lambda v, m: np.interp(position(np.arange(m), len(v), m), np.arange(len(v)), v)


def centres(i, n, m):
    return (i + 0.5) * n / m - 0.5


def nearest(v, m):
    return v[np.arange(m) * len(v) // m]


def area(v, m):
    return np.array([v[i * len(v) // m : -(-(i + 1) * len(v) // m)].mean() for i in range(m)])


def keys(d, a):
    d = abs(d)
    near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)
    return np.select([d < 1, d < 2], [near, far])


def cubic(v, m):
    distances = centres(np.arange(m), len(v), m)[:, None] - np.arange(-2, len(v) + 2)
    return keys(distances, -0.75) @ np.pad(v, 2, "edge")


def antialiased(kernel):
    def resize(v, m):
        distances = centres(np.arange(m), len(v), m)[:, None] - np.arange(len(v))
        weights = kernel(distances / max(len(v) / m, 1))
        return weights @ v / weights.sum(1)

    return resize


def resized(name, inputs, resize, first=2, **options):
    """`resize` takes a vector to a length. It is linear, so the unit vectors give its matrix."""

    def expected(x):
        for axis in range(first, first + x.ndim - 2):
            n = x.shape[axis]
            m = options["size"][axis - first] if "size" in options else n * options["scale_factor"]
            matrix = np.array([resize(unit, int(m)) for unit in np.eye(n)])
            x = np.moveaxis(np.tensordot(x, matrix, (axis, 0)), -1, axis)
        return x

    return Case(name, lambda x: F.interpolate(x, **options), expected, inputs)


def shuffled(x):
    n, c, h, w = x.shape
    result = np.empty((n, c // 4, 2 * h, 2 * w))
    for i, j in np.ndindex(2, 2):
        result[..., i::2, j::2] = x[:, 2 * i + j :: 4]
    return result


def unshuffled(x):
    phases = np.stack([x[:, i::2, j::2] for i, j in np.ndindex(2, 2)], -1)
    return phases.reshape(*phases.shape[:3], -1)


def unfolded(x):
    x = np.pad(x, [(0, 0), (0, 0), (1, 0), (2, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))[:, :, :, ::2, ::2]
    return windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), x.shape[1] * 6, -1)


def folded(x):
    patches, result = x.reshape(2, -1, 2, 3, 4, 3), np.zeros((2, x.shape[1] // 6, 5, 7))
    for i, j in np.ndindex(4, 3):
        result[..., i : i + 2, 2 * j : 2 * j + 3] += patches[..., i, j]
    return result[..., 1:-1, 1:-1]


def sampled(padding_mode, align_corners, scipy_mode):
    def expected(x, grid):
        extents = np.array(x.shape[2:])
        places = ((grid[..., ::-1] + 1) * (extents - align_corners) - (not align_corners)) / 2
        return [
            [ndimage.map_coordinates(plane, at, order=1, mode=scipy_mode) for plane in image]
            for image, at in zip(x, np.moveaxis(places, -1, 1), strict=True)
        ]

    return Case(
        f"grid_sample_{padding_mode}",
        lambda x, grid: F.grid_sample(x, grid, "bilinear", padding_mode, align_corners),
        lambda x, grid: np.array(expected(x, grid)),
        lambda d: [*images(d), d.uniform(-1.5, 1.5, 2, d.pick(2, 29), d.pick(3, 37), 2)],
    )


def affine(theta):
    xs, ys = np.meshgrid(np.linspace(-1, 1, 5), np.linspace(-1, 1, 4))
    return np.einsum("nij,jhw->nhwi", theta, [xs, ys, np.ones_like(xs)])


NONE = (0, 0)

CASES = [
    padded("spatial", images, [1, 2, 3, 0], [NONE, NONE, (3, 0), (1, 2)]),
    padded("every_axis", signals, [1, 0, 0, 2, 3, 1], [(1, 0), (0, 2), (3, 1)]),
    padded(
        "from_the_right",
        signals,
        [1, 0, 0, 2, 3, 1],
        [(3, 1), (0, 2), (1, 0)],
        pad_from_left_axis=False,
    ),
    padded("last_axis", images, [2, 1], [NONE, NONE, NONE, (2, 1)]),
    padded("reflect", images, [0, 5, 3, 1], [NONE, NONE, (3, 1), (0, 5)], "reflect"),
    padded(
        "replicate",
        images,
        [1, 2, 5, 0],
        [NONE, (5, 0), (1, 2), NONE],
        "replicate",
        data_format="NHWC",
    ),
    padded(
        "circular", volumes, [1, 2, 0, 3, 9, 6], [NONE, NONE, (9, 6), (0, 3), (1, 2)], "circular"
    ),
    Case(
        "pad_and_crop",
        lambda x: F.pad(x, [-1, 2], "circular"),
        lambda x: np.concatenate([x[..., 1:], x[..., :2]], -1),
        signals,
    ),
    resized("nearest_doubled", images, nearest, scale_factor=2),
    resized("nearest", volumes, nearest, size=[8, 13, 4]),
    resized("linear", signals, linear(centres), size=[45], mode="linear"),
    resized("bilinear", images, linear(centres), scale_factor=1.5, mode="bilinear"),
    resized(
        "bilinear_corners",
        images,
        linear(lambda i, n, m: i * (n - 1) / (m - 1)),
        first=1,
        size=[9, 19],
        mode="bilinear",
        align_corners=True,
        data_format="NHWC",
    ),
    resized(
        "trilinear_starts",
        volumes,
        linear(lambda i, n, m: i * n / m),
        size=[3, 11, 23],
        mode="trilinear",
        align_mode=1,
    ),
    resized("bicubic", images, cubic, size=[11, 5], mode="bicubic"),
    resized("area", images, area, size=[3, 5], mode="area"),
    resized(
        "bilinear_antialiased",
        images,
        antialiased(lambda d: (1 - abs(d)).clip(0)),
        size=[3, 9],
        mode="bilinear",
        antialias=True,
    ),
    resized(
        "bicubic_antialiased",
        images,
        antialiased(lambda d: keys(d, -0.5)),
        size=[3, 9],
        mode="bicubic",
        antialias=True,
    ),
    Case("pixel_shuffle", lambda x: F.pixel_shuffle(x, 2), shuffled, images),
    Case("pixel_unshuffle", lambda x: F.pixel_unshuffle(x, 2, "NHWC"), unshuffled, images),
    Case(
        "channel_shuffle",
        lambda x: F.channel_shuffle(x, 2),
        lambda x: np.stack(np.split(x, 2, 1), 2).reshape(x.shape),
        images,
    ),
    Case("unfold", lambda x: F.unfold(x, [2, 3], [1, 2], [1, 2, 0, 1], [2, 1]), unfolded, images),
    Case(
        "fold",
        lambda x: F.fold(x, [3, 5], [2, 3], [1, 2], 1),
        folded,
        lambda d: [d.normal(2, d.pick(12, 1206), 12)],
    ),
    sampled("zeros", True, "grid-constant"),
    sampled("border", False, "nearest"),
    sampled("reflection", True, "mirror"),
    Case(
        "affine_grid",
        lambda t: F.affine_grid(t, [len(t), 1, 4, 5]),
        affine,
        lambda d: [d.normal(d.rows, 2, 3)],
    ),
    Case(
        "upsample_and_zeropad",
        lambda x: [F.upsample(x, scale_factor=2), F.zeropad2d(x, [1, 0, 2, 3])],
        lambda x: [x.repeat(2, 2).repeat(2, 3), np.pad(x, [(0, 0), (0, 0), (2, 3), (1, 0)])],
        images,
        1,
    ),
]
