"""Draws, divergences and normalization. The table has the densities and their gradients."""

import numpy as np
import pytest
import scipy

import sampan as paddle
from sampan import distribution as D
from sampan.pir_utils import IrGuard


def t(x, tracked=False):
    return paddle.to_tensor(x, "float64", stop_gradient=not tracked)


# Two sets of parameters each, and the ends of the first one's support or its number of outcomes.
FAMILIES = {
    D.Normal: ([1, 2], [0, 1.5], (-20, 20)),
    D.LogNormal: ([0.2, 0.3], [0, 0.6], (0, 20)),
    D.Uniform: ([1, 2], [0, 4], (1, 2)),
    D.Laplace: ([1, 0.5], [0, 2], (-20, 20)),
    D.Exponential: ([2], [0.5], (0, 20)),
    D.Gamma: ([3, 2], [1.5, 0.5], (0, 20)),
    D.Chi2: ([5], [3], (0, 60)),
    D.Beta: ([2, 3], [4, 1.5], (0, 1)),
    D.ContinuousBernoulli: ([0.2], [0.5005], (0, 1)),
    D.Bernoulli: ([0.3], [0.8], 2),
    D.Binomial: ([5, 0.3], [7, 0.6], 6),
    D.Geometric: ([0.3], [0.6], 99),
    D.Poisson: ([3], [5], 50),
    D.Gumbel: ([1, 0.5], None, (-2, 20)),
    D.StudentT: ([9, 1, 0.5], None, (-30, 30)),
}


def outcomes(support):
    """Points, and the weight of each in a sum or an integral."""
    if isinstance(support, int):
        return np.arange(support, dtype="float64"), 1
    step = (support[1] - support[0]) / 20000
    return support[0] + step * (np.arange(20000) + 0.5), step


@pytest.fixture(autouse=True)
def seeded_and_uncompiled(monkeypatch):
    monkeypatch.setattr(paddle.engine.settings, "exec_mode", "reference")
    paddle.seed(1)


@pytest.mark.parametrize("kind", FAMILIES, ids=lambda kind: kind.__name__)
def test_all_else_follows_from_the_density(kind):
    own, other, support = FAMILIES[kind]
    p, (x, weight) = kind(*map(t, own)), outcomes(support)
    log_p = p.log_prob(t(x)).numpy()
    mass = np.exp(log_p) * weight
    sums = [mass.sum(), mass @ x, mass @ (x - mass @ x) ** 2, -mass @ log_p]
    np.testing.assert_allclose(
        [1, p.mean.item(), p.variance.item(), p.entropy().item()], sums, 1e-4
    )
    if other:
        q = kind(*map(t, other))
        assert p.kl_divergence(q).item() == pytest.approx(
            mass @ (log_p - q.log_prob(t(x)).numpy()), 1e-4
        )
    draws = p.sample([40, 100])
    assert draws.shape == [40, 100, *p.batch_shape]
    below = np.searchsorted(np.sort(draws.numpy().ravel()), x + weight / 2) / 4000
    assert np.abs(below - mass.cumsum()).max() < 0.03


def test_cauchy():
    p, q, x = D.Cauchy(t(1), t(2)), D.Cauchy(t(0), t(0.5)), np.linspace(-9, 9, 7)
    own, other = scipy.stats.cauchy(1, 2), scipy.stats.cauchy(0, 0.5)
    np.testing.assert_allclose([p.prob(t(x)), p.cdf(t(x))], [own.pdf(x), own.cdf(x)])
    assert p.entropy().item() == pytest.approx(own.entropy())
    divergence = own.expect(lambda x: own.logpdf(x) - other.logpdf(x))
    assert D.kl_divergence(p, q).item() == pytest.approx(divergence)
    assert scipy.stats.kstest(p.sample([2000]).numpy(), own.cdf).pvalue > 0.001


@pytest.mark.parametrize("probs", [0.2, 0.4985, 0.4995, 0.5])
def test_continuous_bernoulli_near_a_half(probs):
    p, (x, step) = D.ContinuousBernoulli(t(probs)), outcomes((0, 1))
    mass = probs**x * (1 - probs) ** (1 - x)
    np.testing.assert_allclose(p.prob(t(x)), mass / mass.mean(), 1e-8)
    np.testing.assert_allclose(p.cdf(t(x + step / 2)), mass.cumsum() / mass.sum(), 1e-8)
    np.testing.assert_allclose(p.icdf(p.cdf(t(x))), x, 1e-8)


def test_distributions_over_vectors():
    chances = np.array([[0.2, 0.0, 0.8], [0.5, 0.3, 0.2]])
    pairs = [
        (D.Multinomial(6, t(chances * 3)), scipy.stats.multinomial(6, chances[1]), "logpmf"),
        (D.Dirichlet(t(chances + 1)), scipy.stats.dirichlet(chances[1] + 1), "logpdf"),
    ]
    for p, reference, density in pairs:
        draws = p.sample([4000])
        np.testing.assert_allclose(draws.mean(0), p.mean, 0.05)
        np.testing.assert_allclose(draws.var(0), p.variance, 0.1)
        assert p.log_prob(draws[0])[1].item() == pytest.approx(
            getattr(reference, density)(draws[0, 1].numpy())
        )
        assert p.entropy()[1].item() == pytest.approx(reference.entropy())


def test_categorical_reads_its_logits_as_paddle_does():
    p, chances = D.Categorical(t([[1, 3], [2, 2]])), scipy.special.softmax([[1, 3], [2, 2]], 1)
    np.testing.assert_allclose(p.sample([4000]).numpy().mean(0), chances[:, 1], atol=0.03)
    np.testing.assert_allclose(p.entropy(), scipy.stats.entropy(chances, axis=1))
    divergence = scipy.stats.entropy(chances, [[0.5, 0.5]], axis=1)[:, None]
    np.testing.assert_allclose(p.kl_divergence(D.Categorical(t([0, 0]))), divergence, atol=1e-12)
    assert p.probs(paddle.to_tensor([1, 0])).tolist() == [[0.75, 0.25], [0.5, 0.5]]
    assert p.probs(paddle.to_tensor([[0], [1]])).tolist() == [[0.25], [0.5]]
    masked = D.Categorical(t([0, -np.inf, 0]))
    assert (
        masked.entropy().item() == pytest.approx(np.log(2)) and 1 not in masked.sample([99]).numpy()
    )


def test_multivariate_normal():
    loc, a, b = np.array([1, -1]), np.array([[2, 0.6], [0.6, 1]]), np.array([[1, -0.2], [-0.2, 3]])
    p = D.MultivariateNormal(t(loc), scale_tril=t(np.linalg.cholesky(a)))
    q = D.MultivariateNormal(t(np.zeros((3, 2))), precision_matrix=t(b))
    np.testing.assert_allclose(np.cov(p.sample([5000]).numpy().T), a, atol=0.12)
    divergence = (np.trace(b @ a) + loc @ b @ loc - 2 - np.log(np.linalg.det(b @ a))) / 2
    np.testing.assert_allclose(p.kl_divergence(q), [divergence] * 3, strict=True)


def test_lkj_cholesky():
    factors = D.LKJCholesky(4, t(1.5)).sample([3000]).numpy()
    correlations, marginal = factors @ factors.swapaxes(1, 2), scipy.stats.beta(2.5, 2.5, -1, 2)
    np.testing.assert_allclose(correlations.diagonal(0, 1, 2), 1)
    for i, j in [(1, 0), (3, 0), (3, 2)]:
        assert scipy.stats.kstest(correlations[:, i, j], marginal.cdf).pvalue > 0.001
    # The 3 x 3 correlation matrices fill a volume of pi**2 / 2.
    assert D.LKJCholesky(3, t(1)).prob(t(np.eye(3))).item() == pytest.approx(2 / np.pi**2)
    density = D.LKJCholesky(2, t(2.5)).prob(t([[1, 0], [0.6, 0.8]]))
    assert density.item() == pytest.approx(marginal.pdf(0.6))


def test_a_gamma_draw_keeps_its_quantile_as_its_shape_moves(exec_mode):
    k = np.repeat([0.1, 1, 7, 300], 20)
    shape = t(k, True)
    x = D.Gamma(shape, t(1)).rsample()
    x.backward()
    quantile = scipy.special.gammainc(k, x.numpy())
    ahead, behind = (scipy.special.gammaincinv(k * f, quantile) for f in (1 + 1e-6, 1 - 1e-6))
    np.testing.assert_allclose(shape.grad, (ahead - behind) / (2e-6 * k), 1e-5)


@pytest.mark.parametrize("kind", [k for k, (*_, ends) in FAMILIES.items() if type(ends) is tuple])
def test_reparameterised_draws_estimate_the_gradient_of_the_mean(kind):
    parameters = [t(x, True) for x in FAMILIES[kind][0]]
    found, exact = (
        [0 if g is None else g.item() for g in paddle.grad(y, parameters, allow_unused=True)]
        for y in (kind(*parameters).rsample([20000]).mean(), kind(*parameters).mean)
    )
    np.testing.assert_allclose(found, exact, atol=0.03)


def test_an_exponential_family_needs_only_its_normalizer():
    k, rate = t([2, 3], True), t([0.5, 4], True)
    p, q = D.Gamma(k, rate), D.Gamma(t([1.5, 1]), t([1, 2]))
    generic = D.ExponentialFamily.entropy(p), D.kl._kl_expfamily_expfamily(p, q)
    for found, exact in zip(generic, (p.entropy(), p.kl_divergence(q)), strict=True):
        np.testing.assert_allclose(found, exact)
        np.testing.assert_allclose(*(paddle.grad(y, [k, rate], None, True) for y in (found, exact)))


def test_the_nearest_rule_is_used(monkeypatch):
    class Special(D.Normal):
        pass

    monkeypatch.setattr(D.kl, "_REGISTER_TABLE", dict(D.kl._REGISTER_TABLE))
    D.register_kl(Special, D.Distribution)(lambda p, q: "special")
    assert D.kl_divergence(Special(0, 1), D.Normal(0, 1)) == "special"
    assert D.kl_divergence(D.Normal(0, 1), Special(0, 1)).item() == 0
    with pytest.raises(NotImplementedError, match="Beta and Gamma"):
        D.kl_divergence(D.Beta(1, 1), D.Gamma(1, 1))


@pytest.mark.parametrize("kind", FAMILIES, ids=lambda kind: kind.__name__)
def test_a_program_draws_afresh_for_a_batch_of_any_size(kind):
    own = FAMILIES[kind][0]
    with IrGuard(), paddle.static.program_guard(program := paddle.static.Program()):
        p = kind(*(paddle.static.data(f"p{i}", [None], "float64") for i in range(len(own))))
        draws = p.sample([900])
        fetched = [draws, p.log_prob(draws)]
        feed = {f"p{i}": np.full(3, float(x)) for i, x in enumerate(own)}
        runs = [paddle.static.Executor().run(program, feed, fetched) for _ in range(2)]
    (first, log_p), (second, _), p = *runs, kind(*map(t, own))
    assert first.shape == (900, 3) and (first != second).any()
    np.testing.assert_allclose(log_p, p.log_prob(t(first)))
    assert abs(first.mean() - p.mean.item()) < 0.1 * p.variance.sqrt().item()
