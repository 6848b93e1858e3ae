"""Densities, entropies and moments against SciPy's, and their gradients."""

import numpy as np
import scipy

import sampan as paddle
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


def cauchy(loc, scale, x):
    p = D.Cauchy(loc, scale)
    return p.log_prob(x), p.cdf(x), p.entropy()


def cauchy_reference(loc, scale, x):
    p = scipy.stats.cauchy(loc, scale)
    return p.logpdf(x), p.cdf(x), p.entropy()


def continuous_bernoulli(p, x):
    made = D.ContinuousBernoulli(p)
    return made.log_prob(x), made.cdf(x), made.icdf(x), made.entropy()


def continuous_bernoulli_reference(p, x):
    rate = -scipy.special.logit(p)
    same = scipy.stats.truncexpon(rate, 0, 1 / rate)
    return same.logpdf(x), same.cdf(x), same.ppf(x), same.entropy()


def normalized(x):
    return x / x.sum(-1)[:, None]


def over_classes(weights, x):
    first, counts = (x[:, 0] > 9).astype("int64")[:, None], (x[0] * 0 + 1).detach()
    p, trials = D.Categorical(weights), D.Multinomial(3, weights)
    shares = D.Dirichlet(weights).log_prob(normalized(x))
    return p.entropy(), p.log_prob(first), shares, trials.log_prob(counts), trials.entropy()


def over_classes_reference(weights, x):
    n, p = x.shape[1], normalized(weights)
    trials = scipy.stats.multinomial(n, p)
    return (
        scipy.stats.entropy(np.exp(weights), axis=1),
        np.log(p[:, :1]),
        np.array(list(map(scipy.stats.dirichlet.logpdf, normalized(x), weights))),
        trials.logpmf(np.ones(n)),
        trials.entropy(),
    )


def divergences(a, b, c, d):
    kinds = D.Normal, D.Laplace, D.Cauchy, D.Gamma, D.Beta
    return [D.kl_divergence(kind(a, b), kind(c, d)) for kind in kinds]


def divergences_reference(a, b, c, d):
    psi, gamma, beta = scipy.special.psi, scipy.special.gammaln, scipy.special.betaln
    gap = abs(a - c)
    return (
        np.log(d / b) + (b**2 + gap**2) / (2 * d**2) - 0.5,
        np.log(d / b) + (gap + b * np.exp(-gap / b)) / d - 1,
        np.log(((b + d) ** 2 + gap**2) / (4 * b * d)),
        (a - c) * psi(a) - gamma(a) + gamma(c) + c * np.log(b / d) + a * (d - b) / b,
        beta(c, d)
        - beta(a, b)
        + (a - c) * psi(a)
        + (b - d) * psi(b)
        + (c + d - a - b) * psi(a + b),
    )


def bijections(x, a):
    chain = D.ChainTransform([D.AffineTransform(a, -a), D.ExpTransform()])
    every = D.SigmoidTransform(), D.TanhTransform(), D.PowerTransform(a), chain
    return [y for t in every for y in (t.forward(x), t.inverse(x), t.forward_log_det_jacobian(x))]


def bijections_reference(x, a):
    s, t = scipy.special.expit(x), np.tanh(x)
    return (
        *(s, scipy.special.logit(x), np.log(s * (1 - s))),
        *(t, np.arctanh(x), np.log(1 - t * t)),
        *(x**a, x ** (1 / a), np.log(a * x ** (a - 1))),
        *(np.exp(a - a * x), 1 - np.log(x) / a, np.log(a) + a - a * x),
    )


def correlation_factor(r):
    rows = [paddle.stack([r * 0 + 1, r * 0], -1), paddle.stack([r, (1 - r * r).sqrt()], -1)]
    return paddle.stack(rows, -2)


CASES = [
    Case("cauchy", cauchy, cauchy_reference, drawn(REAL, POSITIVE, REAL), gradients=1),
    Case(
        "continuous_bernoulli",
        continuous_bernoulli,
        continuous_bernoulli_reference,
        drawn((0.1, 0.4), UNIT),
        gradients=1,
    ),
    Case(
        "over_classes",
        over_classes,
        over_classes_reference,
        lambda d: [d.uniform(0.5, 3, d.pick(2, 40), 3), d.uniform(0.2, 0.8, d.pick(2, 40), 3)],
        gradients=1,
    ),
    Case("divergences", divergences, divergences_reference, drawn(*[POSITIVE] * 4), gradients=1),
    Case("bijections", bijections, bijections_reference, drawn(UNIT, POSITIVE), gradients=1),
    Case(
        "quantiles_of_independent_axes",
        lambda s, x: (
            D.Laplace(x, s).icdf(x),
            D.Exponential(s).icdf(x),
            D.Independent(D.Normal(s, s), 1).log_prob(x),
        ),
        lambda s, x: (
            scipy.stats.laplace.ppf(x, x, s),
            scipy.stats.expon.ppf(x, 0, 1 / s),
            scipy.stats.norm.logpdf(x, s, s).sum(1),
        ),
        drawn(POSITIVE, UNIT),
        gradients=1,
    ),
    Case(
        "lkj_cholesky",
        lambda eta, r: D.LKJCholesky(2, eta[0, 0]).log_prob(correlation_factor(r)),
        lambda eta, r: scipy.stats.beta.logpdf(r, eta[0, 0], eta[0, 0], -1, 2),
        drawn(POSITIVE, UNIT),
        gradients=1,
    ),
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
