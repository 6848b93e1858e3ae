"""Sparse functions against dense NumPy. A mask says which values an operand stores."""

import itertools

import numpy as np

from sampan import sparse
from table import Case, elementwise, linalg

F = sparse.nn.functional


def masked(*shapes):
    """Values and a mask, for each pair of a small and a large shape."""
    return lambda d: [
        x for pair in shapes for x in (d.normal(*d.pick(*pair)), d.mask(*d.pick(*pair)))
    ]


def coo(x, mask):
    whole = mask if mask.ndim == x.ndim else mask.unsqueeze(-1).expand_as(x)
    return sparse.mask_as(x, whole.to_sparse_coo(mask.ndim))


def csr(x, mask):
    return sparse.mask_as(x, mask.to_sparse_csr())


def dense(*results):
    return [x.to_dense() for x in results]


def softmax(x, mask):
    weights = np.exp(x) * mask
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


def convolved(x, weight, stride):
    x = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))[:, ::stride, ::stride]
    return np.einsum("nhwcij,ijco->nhwo", windows, weight)


def convolutions(x, mask, weight, bias):
    x, mask = x * mask[..., None], mask[..., None]
    reached = convolved(mask * 1.0, np.ones((3, 3, 1, 1)), 2) > 0
    return (convolved(x, weight, 2) + bias) * reached, (convolved(x, weight, 1) + bias) * mask


def pooled(x, mask):
    x = np.where(mask[..., None], x, -np.inf)
    corners = itertools.product(range(2), repeat=3)
    peaks = np.max([x[:, i::2, j::2, k::2] for i, j, k in corners], 0)
    return np.where(np.isinf(peaks), 0, peaks)


def image(d):
    shape = d.pick((1, 4, 5), (2, 15, 17))
    return [d.normal(*shape, 3), d.mask(*shape), d.normal(3, 3, 3, 2), d.normal(2)]


def volume(d):
    shape = d.pick((1, 2, 4, 2), (2, 6, 8, 6))
    return [d.distinct(*shape, 3), d.mask(*shape)]


STACK, NEXT_STACK = ((2, 3, 4), (3, 19, 23)), ((2, 4, 3), (3, 23, 19))

KEEP_ZEROS = "abs asin asinh atan atanh deg2rad expm1 log1p neg rad2deg sin sinh sqrt square tan"
ON_VALUES = {getattr(sparse, name): elementwise.UNARY[name][0] for name in KEEP_ZEROS.split()}


CASES = [
    Case(
        "movement",
        lambda x, m: dense(
            sparse.transpose(csr(x, m), [1, 2, 0]),
            sparse.reshape(sparse.tanh(coo(x, m)), [-1, x.shape[1]]),
            sparse.slice(coo(x, m), [2, 1], [1, -2], [3, 99]),
            sparse.sum(coo(x, m), 1),
        ),
        lambda x, m: (
            (x * m).transpose(1, 2, 0),
            np.tanh(x * m).reshape(-1, x.shape[1]),
            (x * m)[:, -2:, 1:3],
            (x * m).sum(1),
        ),
        masked(STACK),
    ),
    Case(
        "arithmetic",
        lambda x, m, y, n: dense(
            sparse.subtract(coo(x, m), coo(y, n)), sparse.multiply(csr(x, m), csr(y, n))
        ),
        lambda x, m, y, n: (x * m - y * n, x * m * y * n),
        masked(STACK, STACK),
    ),
    Case(
        "products",
        lambda x, m, y, n: dense(
            sparse.matmul(csr(x, m), y),
            sparse.matmul(x, coo(y, n)),
            sparse.matmul(coo(x, m), coo(y, n)),
            sparse.masked_matmul(x, y, m[..., : m.shape[1]].to_sparse_csr()),
        ),
        lambda x, m, y, n: (
            x * m @ y,
            x @ (y * n),
            x * m @ (y * n),
            x @ y * m[..., : m.shape[1]],
        ),
        masked(STACK, NEXT_STACK),
    ),
    Case(
        "elementwise",
        lambda x, m, y, n: dense(
            sparse.add(coo(x, m), coo(y, n)),
            sparse.divide(sparse.pow(coo(x, m), 3), 2.0),
            F.leaky_relu(csr(y, n), 0.3),
        ),
        lambda x, m, y, n: (x * m + y * n, x**3 * m / 2, np.maximum(y, 0.3 * y) * n),
        masked(STACK, STACK),
        gradients=1,
    ),
    Case(
        "scaled_products",
        lambda x, m, y, n: (
            sparse.mv(csr(x[0], m[0]), y[0, :, 0]),
            sparse.addmm(x[0, :, : y.shape[2]], coo(x[0], m[0]), y[0], 0.5, 2.0),
        ),
        lambda x, m, y, n: (
            (x * m)[0] @ y[0, :, 0],
            0.5 * x[0, :, : y.shape[2]] + 2 * (x * m)[0] @ y[0],
        ),
        masked(STACK, NEXT_STACK),
        gradients=1,
    ),
    Case(
        "attention",
        lambda x, m, y, n: F.attention(
            x[None], y[None], y[None], m[..., : m.shape[1]].to_sparse_csr()
        )[0],
        lambda x, m, y, n: softmax(x @ y.mT / x.shape[2] ** 0.5, m[..., : m.shape[1]]) @ y,
        masked(STACK, STACK),
        gradients=1,
    ),
    Case(
        "convolutions_3d",
        lambda x, m, w, b: [
            y[:, 0]
            for y in dense(
                F.conv3d(coo(x[:, None], m[:, None]), w[None], b, 2, [0, 1, 1]),
                F.subm_conv3d(coo(x[:, None], m[:, None]), w[None], b),
            )
        ],
        convolutions,
        image,
        gradients=1,
    ),
    Case(
        "creation",
        lambda v: (
            sparse.sparse_coo_tensor([[2, 0, 2]], v, [3, v.shape[1]], stop_gradient=False)
            .coalesce()
            .values(),
            sparse.cast(
                sparse.sparse_csr_tensor(
                    [0, 2, 3], [0, 1, 0], v[:, 0], [2, 2], stop_gradient=False
                ),
                "int32",
            ).to_dense(),
        ),
        lambda v: (np.stack([v[1], v[0] + v[2]]), np.append(v[:, 0], 0).reshape(2, 2)),
        lambda d: [d.normal(3, d.columns)],
        gradients=1,
    ),
    Case("softmax", lambda x, m: F.softmax(csr(x, m)).to_dense(), softmax, masked(STACK)),
    Case(
        "convolutions",
        lambda x, m, w, b: dense(F.conv2d(coo(x, m), w, b, 2, 1), F.subm_conv2d(coo(x, m), w, b)),
        convolutions,
        image,
    ),
    Case("max_pool3d", lambda x, m: F.max_pool3d(coo(x, m), 2).to_dense(), pooled, volume),
    Case(
        "on_values",
        lambda x, m: dense(
            *(f(coo(x, m)) for f in ON_VALUES), F.relu(csr(x - 0.5, m)), F.relu6(coo(x * 9, m))
        ),
        lambda x, m: [
            *(f(x * m) for f in ON_VALUES.values()),
            np.maximum(x - 0.5, 0) * m,
            np.minimum(x * 9, 6) * m,
        ],
        lambda d: [d.uniform(0.1, 0.9, d.pick(3, 67), 19), d.mask(d.pick(3, 67), 19)],
        gradients=1,
    ),
    Case(
        "pca_lowrank",
        lambda x, m: linalg.low_rank(sparse.pca_lowrank)(coo(x, m)),
        lambda x, m: (np.linalg.svdvals(linalg.centred(x * m)), linalg.centred(x * m)),
        masked(((8, 3), (37, 3))),
        gradients=1,
    ),
]
