import math
import pickle

import numpy as np
import pytest

import sampan as paddle

N = 20_000


def filled(value):
    return paddle.full([N], value)


MOMENTS = {  # mean and variance
    "rand": (lambda: paddle.rand([N]), 1 / 2, 1 / 12),
    "uniform": (lambda: paddle.uniform([N], "float64", -1, 3), 1, 16 / 12),
    "uniform_": (lambda: filled(9).uniform_(), 1 / 2, 1 / 12),
    "randn": (lambda: paddle.randn([N]), 0, 1),
    "complex": (lambda: paddle.randn([N], "complex64").imag(), 0, 1 / 2),
    "normal": (lambda: paddle.normal(2, 3, [N]), 2, 9),
    "normal_of_tensors": (lambda: paddle.normal(filled(2), filled(3)), 2, 9),
    "normal_": (lambda: filled(0).normal_(-1, 2), -1, 4),
    "log_normal": (lambda: paddle.log_normal(1, 2, [N]).log(), 1, 4),
    "randint": (lambda: paddle.randint(-2, 4, [N]), 1 / 2, 35 / 12),
    "random_": (lambda: filled(0).random_(6), 5 / 2, 35 / 12),
    "bernoulli": (lambda: paddle.bernoulli(filled(0.2)), 0.2, 0.16),
    "bernoulli_": (lambda: filled(7).bernoulli_(0.2), 0.2, 0.16),
    "exponential_": (lambda: filled(0).exponential_(2), 1 / 2, 1 / 4),
    "geometric_": (lambda: filled(0).geometric_(0.25), 4, 12),
    "cauchy_": (lambda: ((filled(0).cauchy_(1, 2) - 1) / 2).atan(), 0, math.pi**2 / 12),
    "poisson": (lambda: paddle.poisson(filled(3)), 3, 3),
    "standard_gamma": (lambda: paddle.standard_gamma(filled(3)), 3, 3),
    "binomial": (lambda: paddle.binomial(filled(10), filled(0.3)), 3, 2.1),
    "multinomial": (lambda: paddle.multinomial(paddle.to_tensor([1.0, 0, 3]), N, True), 1.5, 0.75),
    "first_of_two": (lambda: (filled(1)[:, None] * [1, 0, 3]).multinomial(2)[:, 0], 1.5, 0.75),
}


@pytest.mark.parametrize(("draw", "mean", "variance"), MOMENTS.values(), ids=MOMENTS)
def test_moments(draw, mean, variance, exec_mode):
    paddle.seed(3)
    values = draw().numpy()
    assert values.shape == (N,)
    assert abs(values.mean() - mean) < 4 * math.sqrt(variance / N)
    assert values.var() == pytest.approx(variance, rel=0.08)


def draws():
    return paddle.rand([3]).tolist(), paddle.randperm(9).tolist()


def test_a_seed_or_a_saved_state_repeats_the_numbers(exec_mode):
    paddle.seed(1)
    first, state, second = draws(), pickle.dumps(paddle.get_rng_state()), draws()
    assert first != second
    paddle.set_rng_state(pickle.loads(state))
    assert draws() == second
    paddle.seed(1)
    assert paddle.uniform([3], seed=5).tolist() == paddle.uniform([3], seed=5).tolist()
    assert draws() == first


def test_draws_without_replacement_do_not_repeat():
    assert sorted(paddle.randperm(50).tolist()) == list(range(50))
    assert sorted(paddle.multinomial(paddle.to_tensor([1e-30, 0, 5, 1]), 3).tolist()) == [0, 2, 3]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_stays_below_one(dtype):
    assert np.max(paddle.rand([N], dtype).tolist()) < 1


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: paddle.randint(3, 3), ValueError, r"\[3, 3\)"),
        (lambda: paddle.bernoulli(filled(2)), IndexError, "probability 2"),
        (lambda: paddle.multinomial(paddle.ones([2]), 3), ValueError, "3 samples"),
        (lambda: paddle.multinomial(paddle.zeros([2]), 1, True), ValueError, "0 weights"),
        (lambda: paddle.multinomial(-paddle.ones([2])), ValueError, "weight -1"),
    ],
)
def test_bad_arguments(call, error, words, exec_mode):
    with pytest.raises(error, match=words):
        call().numpy()


def test_the_generator_is_the_one_that_seed_restarts():
    generator = paddle.seed(11)
    state, first = generator.get_state(), paddle.rand([3]).tolist()
    paddle.Generator().set_state(state)
    assert paddle.rand([3]).tolist() == first
    assert paddle.random.initial_seed() == 11


def test_top_p_sampling_draws_only_from_the_likeliest():
    x = paddle.to_tensor([[0.15, 0.5, 0.05, 0.3]]).tile([400, 1])
    scores, places = paddle.tensor.top_p_sampling(x, paddle.full([400], 0.7))
    assert places.unique().tolist() == [1, 3]
    assert scores.equal_all(x.take_along_axis(places, 1))
