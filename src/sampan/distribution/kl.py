"""Kullback-Leibler divergences: one rule for each pair of classes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

from sampan import tensor as T
from sampan.distribution._common import counts_up_to, expectation, xlogy
from sampan.distribution.bernoulli import Bernoulli
from sampan.distribution.beta import Beta
from sampan.distribution.binomial import Binomial
from sampan.distribution.categorical import Categorical
from sampan.distribution.cauchy import Cauchy
from sampan.distribution.continuous_bernoulli import ContinuousBernoulli
from sampan.distribution.dirichlet import Dirichlet
from sampan.distribution.distribution import Distribution
from sampan.distribution.exponential import Exponential
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.distribution.gamma import Gamma
from sampan.distribution.geometric import Geometric
from sampan.distribution.laplace import Laplace
from sampan.distribution.lognormal import LogNormal
from sampan.distribution.multivariate_normal import MultivariateNormal
from sampan.distribution.normal import Normal
from sampan.distribution.poisson import Poisson
from sampan.distribution.uniform import Uniform
from sampan.engine.eager.tensor import Tensor
from sampan.nn import functional as F

Rule = Callable[[Any, Any], Tensor]

_REGISTER_TABLE: dict[tuple[type, type], Rule] = {}


def register_kl(cls_p: type[Distribution], cls_q: type[Distribution]) -> Callable[[Rule], Rule]:
    """Make the decorated function the rule for these two classes and their subclasses."""
    if not (issubclass(cls_p, Distribution) and issubclass(cls_q, Distribution)):
        raise TypeError(f"register_kl: {cls_p} and {cls_q} must both be kinds of Distribution")

    def register(rule: Rule) -> Rule:
        _REGISTER_TABLE[cls_p, cls_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q), by the rule for the nearest classes; that of `p` counts first."""
    if not (isinstance(p, Distribution) and isinstance(q, Distribution)):
        raise TypeError(f"kl_divergence: expected two distributions, but got {p!r} and {q!r}")
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _REGISTER_TABLE:
            return _REGISTER_TABLE[pair](p, q)
    raise _no_rule(p, q)


def _no_rule(p: Distribution, q: Distribution) -> NotImplementedError:
    names = f"{type(p).__name__} and {type(q).__name__}"
    return NotImplementedError(f"kl_divergence: no rule for {names}; see register_kl")


@register_kl(ExponentialFamily, ExponentialFamily)
def _kl_expfamily_expfamily(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _no_rule(p, q)
    return q._log_normalizer(*q._natural_parameters) - p._tangent_at(q._natural_parameters)


@register_kl(Bernoulli, Bernoulli)
@register_kl(ContinuousBernoulli, ContinuousBernoulli)
@register_kl(Exponential, Exponential)
@register_kl(Geometric, Geometric)
def _at_the_mean(p: Distribution, q: Distribution) -> Tensor:
    """For densities whose logarithm is linear in the value."""
    return p.log_prob(p.mean) - q.log_prob(p.mean)


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    if p.dtype.is_complex != q.dtype.is_complex:
        raise TypeError("kl_divergence: a real and a complex Normal cannot be compared")
    ratio, shift = (p.scale / q.scale).square(), (p.loc - q.loc) / q.scale
    if p.dtype.is_complex:
        return ratio + shift.conj() * shift - 1 - ratio.log()
    return 0.5 * (ratio + shift.square() - 1 - ratio.log())


@register_kl(LogNormal, LogNormal)
def _log_normal(p: LogNormal, q: LogNormal) -> Tensor:
    return kl_divergence(p._base, q._base)


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    spread = (q._whitening() @ p._factor).square().sum([-2, -1])
    return 0.5 * spread - q.log_prob(p.loc) - p.entropy()


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return T.where((q.low <= p.low) & (p.high <= q.high), q.entropy() - p.entropy(), math.inf)


@register_kl(Categorical, Categorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    """As in Paddle, the axis of categories stays, with an extent of 1."""
    log_p = F.log_softmax(p.logits)
    return expectation(log_p, log_p - F.log_softmax(q.logits), -1).unsqueeze(-1)


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return q._log_normalizer(b) - p._log_normalizer(a) + ((a - b) * p._mean_log).sum(-1)


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return kl_divergence(p._dirichlet, q._dirichlet)


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Tensor:
    a, b = p.concentration, q.concentration
    shapes = (a - b) * a.digamma() - a.lgamma() + b.lgamma()
    return shapes + b * (p.rate / q.rate).log() + (q.rate - p.rate) * p.mean


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    distance = (p.scale - q.scale).square() + (p.loc - q.loc).square()
    return (distance / (4 * p.scale * q.scale)).log1p()


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-distance / p.scale).exp() + distance / q.scale - ratio.log() - 1


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return xlogy(p.rate, p.rate) - xlogy(p.rate, q.rate) + q.rate - p.rate


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    counts = counts_up_to(p.total_count + T.zeros_like(q.total_count))
    log_p = p._log_mass(counts)
    return expectation(log_p, log_p - q._log_mass(counts), 0).astype(p.dtype)
