"""Products and factorizations."""

import itertools

import numpy as np
import scipy.linalg
import scipy.spatial

import sampan as paddle
from sampan import linalg
from table import Case

# Small and large shapes of the operands of matmul.
PRODUCTS = {
    "long_sum": ([(2, 9), (9, 3)], [(5, 2100), (2100, 7)]),
    "short_sum": ([(4, 2), (2, 3)], [(203, 3), (3, 171)]),
    "narrow": ([(4, 3), (3, 2)], [(301, 67), (67, 10)]),
    "whole_tiles": ([(6, 4), (4, 16)], [(96, 128), (128, 128)]),
    "one_row": ([(1, 4), (4, 3)], [(1, 131), (131, 267)]),
    "outer": ([(4, 1), (1, 3)], [(131, 1), (1, 267)]),
    "shared_right": ([(2, 3, 4), (4, 5)], [(5, 37, 67), (67, 83)]),
    "shared_left": ([(3, 4), (2, 4, 5)], [(37, 67), (5, 67, 83)]),
    "crossed_stacks": ([(2, 1, 3, 4), (3, 4, 5)], [(2, 1, 37, 29), (3, 29, 71)]),
    "vector_left": ([(4,), (2, 4, 3)], [(131,), (2, 131, 67)]),
    "vector_right": ([(2, 3, 4), (4,)], [(2, 67, 131), (131,)]),
    "vectors": ([(4,), (4,)], [(2100,), (2100,)]),
}
EQUATIONS = [
    "ij,jk",
    "bhqd,bhkd->bhqk",
    "bqhd,bkhd->bhqk",
    "bhwc,hkc->bhwk",
    "abcd,cde->eab",
    "i,j->ji",
    "ij,ij->",
    "ij,k->i",
    "iij->ji",
    "ijk->j",
    "...ij,...jk->...ik",
    "ij,jk,kl,l->i",
    "bi,oij,bj->bo",
]


def normals(small, large=None):
    return lambda d: [d.normal(*shape) for shape in d.pick(small, large or small)]


def flipped(x, transpose=True):
    return x.swapaxes(-1, -2) if transpose else x


def transposing(name, stack, tx, ty):
    def inputs(d):
        m, k, n = d.pick((3, 4, 5), (67, 131, 83))
        return [flipped(d.normal(*stack, m, k), tx), flipped(d.normal(*stack, k, n), ty)]

    return Case(
        f"{name}_{'t' if tx else 'n'}{'t' if ty else 'n'}",
        lambda x, y: paddle.matmul(x, y, tx, ty),
        lambda x, y: flipped(x, tx) @ flipped(y, ty),
        inputs,
    )


def summation(equation):
    terms = equation.partition("->")[0].replace("...", "yz").split(",")

    def inputs(d):
        def extent(label):
            return 2 + ord(label) % 3 + d.pick(0, ord(label) % 4 * 5)

        return [d.normal(*map(extent, term)) for term in terms]

    return Case(
        f"einsum_{equation}",
        lambda *xs: paddle.einsum(equation, *xs),
        lambda *xs: np.einsum(equation, *xs, optimize=True),
        inputs,
    )


def regular(d):
    """Far from singular, with eigenvalues and singular values well apart."""
    n = d.pick(3, 6)
    return [d.normal(2, n, n) * 0.15 + np.diag(np.arange(n) + 1.5)]


def system(d):
    (x,) = regular(d)
    return [x, d.normal(x.shape[-1], 2)]


def oblong(wide):
    def inputs(d):
        (x,) = regular(d)
        return [flipped(np.concatenate([x, d.normal(2, 2, x.shape[-1]) * 0.3], 1), wide)]

    return inputs


def symmetric(function):
    return lambda x: function(x + flipped(x))


def squares(function):
    """Factors are unique only up to their signs."""
    return lambda x: [y * y for y in function(x)]


def reflected(x, tau):
    """The product of the reflections, one at a time."""
    rows, columns = x.shape
    q = np.eye(rows)
    for v, scale in zip((np.tril(x, -1) + np.eye(rows, columns)).T, tau, strict=False):
        q = q - scale * np.outer(q @ v, v)
    return q[:, :columns]


def low_rank(function):
    """At full rank the random projection loses nothing."""

    def rebuilt(x):
        u, s, v = function(x, q=3)
        return s, (u * s) @ v.T

    return rebuilt


def centred(x):
    return x - x.mean(0)


def complex_of(function):
    """Magnitudes of the results for a complex matrix, since factors have arbitrary phases."""
    return lambda x, y: [abs(z) for z in function(x + y * 0.3j)]


def adjoint(x):
    return flipped(x).conj()


def by_size(values, vectors):
    order = np.argsort(abs(values), -1) if isinstance(values, np.ndarray) else abs(values).argsort()
    return values[order], vectors[:, order]


COMPLEX = {
    "qr": lambda la: lambda x: [*la.qr(x[:, :2]), *la.qr(x[:2])],
    "svd": lambda la: lambda x: la.svd(x[:2], False),
    "pinv": lambda la: lambda x: [la.pinv(x[:2]) + 1],
    "eigh": lambda la: lambda x: la.eigh(x + adjoint(x)),
    "eig": lambda la: lambda x: by_size(*la.eig(x)),
    "cholesky": lambda la: lambda x: [la.cholesky(x @ adjoint(x)) + 1],
    "slogdet": lambda la: lambda x: [z + 1 for z in la.slogdet(x)],
}
FLAGS = list(itertools.product([False, True], repeat=2))
MATRICES = normals([(3, 4), (4, 5)], [(67, 131), (131, 83)])

CASES = [
    *(transposing("matmul", (), *flags) for flags in FLAGS),
    *(transposing("stacks", (3,), *flags) for flags in FLAGS),
    *(
        Case(f"matmul_{name}", paddle.matmul, np.matmul, normals(*shapes))
        for name, shapes in PRODUCTS.items()
    ),
    Case(
        "matmul_of_views",
        lambda x, y: y.T[1:, ::2] @ x.T[::-2, :-1],
        lambda x, y: y.T[1:, ::2] @ x.T[::-2, :-1],
        MATRICES,
    ),
    Case(
        "matmul_of_integers",
        paddle.matmul,
        np.matmul,
        lambda d: [d.integers(-9, 9, 13, d.rows), d.integers(-9, 9, d.rows, 7)],
        0,
    ),
    Case("bmm", paddle.bmm, np.matmul, normals([(2, 3, 4), (2, 4, 5)], [(7, 19, 33), (7, 33, 21)])),
    Case(
        "addmm",
        lambda x, y: paddle.addmm(y[0], x, y, 0.5, 2),
        lambda x, y: 0.5 * y[0] + 2 * x @ y,
        MATRICES,
    ),
    Case("dot", paddle.dot, lambda x, y: (x * y).sum(-1), lambda d: [d.normal(), d.normal()]),
    Case("inner", paddle.inner, np.inner, normals([(2, 3, 4), (5, 4)])),
    Case("outer", paddle.outer, np.outer, normals([(2, 3), (5,)])),
    Case("kron", paddle.kron, np.kron, normals([(2, 3), (2, 4, 5)])),
    Case("cross", paddle.cross, lambda x, y: np.cross(x, y, axis=1), normals([(2, 3, 3)] * 2)),
    Case(
        "tensordot",
        lambda x, y: [paddle.tensordot(x, y), paddle.tensordot(x, y, [[2, 0], [1, 2]])],
        lambda x, y: [np.tensordot(x, y), np.tensordot(x, y, [[2, 0], [1, 2]])],
        normals([(2, 3, 4), (3, 4, 2)]),
    ),
    Case(
        "multi_dot",
        lambda *xs: linalg.multi_dot(xs),
        lambda *xs: np.linalg.multi_dot(xs),
        normals([(4,), (4, 3), (3, 5), (5, 2)]),
    ),
    *map(summation, EQUATIONS),
    Case(
        "einsum_broadcast",
        lambda x, y: paddle.einsum("...ij,...j->...i", x, y),
        lambda x, y: np.einsum("...ij,...j->...i", x, y),
        normals([(2, 1, 3, 4), (5, 4)]),
    ),
    Case("cov", linalg.cov, np.cov, normals([(3, 9)])),
    Case("corrcoef", linalg.corrcoef, np.corrcoef, normals([(3, 9)])),
    Case("inv", linalg.inv, np.linalg.inv, regular),
    Case("det", linalg.det, np.linalg.det, regular),
    Case("slogdet", linalg.slogdet, lambda x: np.stack(np.linalg.slogdet(x)), regular),
    Case("solve", linalg.solve, np.linalg.solve, system),
    Case(
        "triangular_solve",
        lambda x, y: linalg.triangular_solve(x, y, transpose=True),
        lambda x, y: np.linalg.solve(flipped(np.triu(x)), y),
        system,
    ),
    Case(
        "cholesky_solve",
        lambda x, y: linalg.cholesky_solve(y, x),
        lambda x, y: np.linalg.solve(np.tril(x) @ flipped(np.tril(x)), y),
        system,
    ),
    Case("cholesky", symmetric(linalg.cholesky), symmetric(np.linalg.cholesky), regular),
    Case("eigh", squares(symmetric(linalg.eigh)), squares(symmetric(np.linalg.eigh)), regular),
    Case(
        "lstsq",
        lambda x, y: linalg.lstsq(x, y, driver="gelsd"),
        np.linalg.lstsq,
        normals([(7, 3), (7, 2)]),
    ),
    Case("cond", linalg.cond, np.linalg.cond, regular),
    Case("matrix_exp", linalg.matrix_exp, scipy.linalg.expm, regular),
    Case(
        "matrix_power",
        lambda x: [linalg.matrix_power(x, n) for n in (0, 5, -2)],
        lambda x: [np.linalg.matrix_power(x, n) for n in (0, 5, -2)],
        regular,
    ),
    *(
        Case(f"{name}_{'wide' if wide else 'tall'}", function, expected, oblong(wide))
        for name, function, expected in [
            ("qr", squares(linalg.qr), squares(np.linalg.qr)),
            ("svd", squares(linalg.svd), squares(lambda x: np.linalg.svd(x, False))),
            ("pinv", linalg.pinv, np.linalg.pinv),
            (
                "lu",
                lambda x: linalg.lu_unpack(*linalg.lu(x.flip(1))),
                lambda x: scipy.linalg.lu(x[:, ::-1]),
            ),
        ]
        for wide in (False, True)
    ),
    Case("svd_full", lambda x: linalg.svd(x, True)[1], lambda x: np.linalg.svd(x)[1], oblong(True)),
    Case(
        "lu_solve",
        lambda x, y: [linalg.lu_solve(y, *linalg.lu(x.flip(1)), trans) for trans in "NT"],
        lambda x, y: [np.linalg.solve(flipped(x[:, ::-1], turn), y) for turn in (False, True)],
        system,
    ),
    Case("householder_product", linalg.householder_product, reflected, normals([(5, 3), (2,)])),
    Case(
        "ormqr",
        lambda x, tau, y: [linalg.ormqr(x, tau, y), linalg.ormqr(x, tau, y, False, True)],
        lambda x, tau, y: [reflected(x, tau) @ y, y @ reflected(x, tau).T],
        normals([(3, 3), (3,), (3, 3)]),
    ),
    Case(
        "svd_lowrank",
        low_rank(linalg.svd_lowrank),
        lambda x: (np.linalg.svdvals(x), x),
        normals([(3, 5)]),
        1,
    ),
    Case(
        "pca_lowrank",
        low_rank(linalg.pca_lowrank),
        lambda x: (np.linalg.svdvals(centred(x)), centred(x)),
        normals([(6, 3)]),
        1,
    ),
    Case(
        "fill_diagonal_tensor",
        lambda x, y: x.fill_diagonal_tensor(y, 1),
        lambda x, y: np.where(np.eye(3, 4, 1), y[:, None], x),
        normals([(3, 4), (3,)]),
    ),
    Case(
        "sgn_of_complex",
        lambda x, y: paddle.sgn(x + y * 1j).real(),
        lambda x, y: x / np.hypot(x, y),
        normals([(3,), (3,)]),
    ),
    Case("pdist", paddle.pdist, scipy.spatial.distance.pdist, normals([(4, 3)])),
    *(
        Case(
            f"complex_{name}",
            complex_of(of(linalg)),
            complex_of(of(np.linalg)),
            lambda d: [regular(d)[0][0], regular(d)[0][1, ::-1].copy()],
            1,
        )
        for name, of in COMPLEX.items()
    ),
    Case(
        "named_products",
        lambda x, y: [
            paddle.mm(x[0], y[0]),
            paddle.mv(x[0], y[0, :, 0]),
            paddle.vecdot(x, y.mT, 1),
            paddle.baddbmm(x[..., :1], x, y, 0.5, 2.0),
        ],
        lambda x, y: [
            x[0] @ y[0],
            x[0] @ y[0, :, 0],
            (x * y.mT).sum(1),
            x[..., :1] / 2 + 2 * x @ y,
        ],
        normals([(2, 3, 4), (2, 4, 3)], [(2, 37, 29), (2, 29, 37)]),
        1,
    ),
    Case(
        "eigenvalues",
        symmetric(lambda x: [linalg.eigvalsh(x), linalg.eigvals(x[0]).real().sort()]),
        symmetric(lambda x: [np.linalg.eigvalsh(x), np.linalg.eigvalsh(x[0])]),
        regular,
        1,
    ),
    Case(
        "cholesky_inverse",
        lambda x: [
            linalg.cholesky_inverse(x[0].tril()),
            linalg.cholesky_inverse(x[0].triu(), True),
        ],
        lambda x: [np.linalg.inv(low @ low.T) for low in (np.tril(x[0]), np.triu(x[0]).T)],
        regular,
        1,
    ),
]
