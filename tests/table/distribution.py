"""Densities, entropies and moments against SciPy's, and their gradients."""

import numpy as np
import scipy

from sampan import distribution as D
from table import Case


def drawn(*ranges):
    """Arrays from these ranges; those between ints hold integers."""

    def inputs(d):
        shape = d.pick((2, 3), (29, 37))
        return [(d.integers if type(a) is int else d.uniform)(a, b, *shape) for a, b in ranges]

    return inputs


def family(name, make, reference, *ranges, cdf=False):
    """The last range is that of the values, and the others are the parameters'."""

    def found(*arguments):
        *parameters, x = arguments
        p = make(*parameters)
        return [p.log_prob(x), p.entropy(), p.mean, p.variance, *([p.cdf(x)] if cdf else [])]

    def expected(*arguments):
        *parameters, x = arguments
        kind, *shape = reference(*parameters)
        p = getattr(scipy.stats, kind)
        if hasattr(p, "pmf"):
            mass = p.pmf(np.arange(150)[:, None, None], *shape)
            first = [p.logpmf(x, *shape), scipy.special.entr(mass).sum(0)]
        else:
            first = [p.logpdf(x, *shape), p.entropy(*shape)]
        return [*first, *p.stats(*shape), *([p.cdf(x, *shape)] if cdf else [])]

    return Case(name, found, expected, drawn(*ranges), gradients=1)


REAL, POSITIVE, UNIT, COUNT = (-2.0, 2.0), (0.5, 3.0), (0.2, 0.8), (0, 6)


def multivariate(loc, root, x):
    p = D.MultivariateNormal(loc, root @ root.T)
    return p.log_prob(x), p.entropy()


def multivariate_reference(loc, root, x):
    p = scipy.stats.multivariate_normal(loc, root @ root.T)
    return p.logpdf(x), p.entropy()


def sticks(x):
    shares = scipy.special.expit(x - np.log(np.arange(x.shape[1], 0, -1)))
    left = np.cumprod(np.pad(1 - shares, [(0, 0), (1, 0)], constant_values=1), 1)
    pieces = np.pad(shares, [(0, 0), (0, 1)], constant_values=1) * left
    return pieces, np.log(pieces[:, :-1] * (1 - shares)).sum(1)


CASES = [
    family("normal", D.Normal, lambda m, s: ("norm", m, s), REAL, POSITIVE, REAL),
    family(
        "lognormal", D.LogNormal, lambda m, s: ("lognorm", s, 0, np.exp(m)), REAL, UNIT, POSITIVE
    ),
    family("uniform", D.Uniform, lambda a, b: ("uniform", a, b - a), (-1.0, 0.0), (1.0, 2.0), UNIT),
    family("laplace", D.Laplace, lambda m, s: ("laplace", m, s), REAL, POSITIVE, REAL, cdf=True),
    family("gumbel", D.Gumbel, lambda m, s: ("gumbel_r", m, s), REAL, POSITIVE, REAL, cdf=True),
    family("exponential", D.Exponential, lambda r: ("expon", 0, 1 / r), POSITIVE, UNIT, cdf=True),
    family("gamma", D.Gamma, lambda k, r: ("gamma", k, 0, 1 / r), POSITIVE, POSITIVE, POSITIVE),
    family("beta", D.Beta, lambda a, b: ("beta", a, b), POSITIVE, POSITIVE, UNIT),
    family("student_t", D.StudentT, lambda *p: ("t", *p), (3.0, 9.0), REAL, POSITIVE, REAL),
    family("bernoulli", D.Bernoulli, lambda p: ("bernoulli", p), UNIT, (0, 2), cdf=True),
    family("binomial", D.Binomial, lambda n, p: ("binom", n, p), (5, 9), UNIT, COUNT),
    family("poisson", D.Poisson, lambda r: ("poisson", r), POSITIVE, COUNT),
    family("geometric", D.Geometric, lambda p: ("geom", p, -1), UNIT, COUNT, cdf=True),
    Case(
        "multivariate_normal",
        multivariate,
        multivariate_reference,
        lambda d: [d.normal(3), d.normal(3, 3) + 4 * np.eye(3), d.normal(d.pick(2, 400), 3)],
    ),
    Case(
        "stick_breaking",
        lambda x: (
            D.StickBreakingTransform().forward(x),
            D.StickBreakingTransform().forward_log_det_jacobian(x),
        ),
        sticks,
        drawn(REAL),
    ),
]
