import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sampan as paddle


def rosenbrock(start=(-1.2, 1.0), **options):
    x, y = (paddle.to_tensor(value, "float64", stop_gradient=False) for value in start)
    unused = paddle.ones([2], "float64", requires_grad=True)
    opt = paddle.optimizer.LBFGS(parameters=[x, unused, y], **options)

    def closure():
        opt.clear_grad()
        loss = (1 - x) ** 2 + 100 * (y - x**2) ** 2
        loss.backward()
        return loss

    return opt, closure, lambda: [float(x), float(y)]


@pytest.mark.parametrize(
    ("options", "losses"),
    [
        ({"learning_rate": 0.5}, [24.2, 4.276534, 4.103832, 4.032944, 2.88276]),
        ({"line_search_fn": "strong_wolfe"}, [24.2, 4.121127, 3.886577, 2.369612, 1.423726]),
    ],
)
def test_the_losses_are_those_that_paddle_reaches(options, losses, exec_mode):
    opt, closure, _ = rosenbrock(max_iter=4, history_size=3, **options)
    assert_allclose([float(opt.step(closure)) for _ in losses], losses, 1e-6)


def test_it_finds_the_minimum_and_stops_there():
    opt, closure, position = rosenbrock(max_iter=1000, line_search_fn="strong_wolfe")
    opt.step(closure)
    assert_allclose(position(), [1, 1], 1e-4)
    assert opt.state_dict()["state"]["func_evals"] < 100


def test_the_line_search_backs_away_from_nan():
    x = paddle.to_tensor([0.9], "float64", stop_gradient=False)
    opt = paddle.optimizer.LBFGS(50.0, 20, 200, line_search_fn="strong_wolfe", parameters=[x])

    def closure():
        opt.clear_grad()
        loss = -(x.log() + (1 - x).log()).sum()
        loss.backward()
        return loss

    opt.step(closure)
    assert np.isclose(float(x), 0.5, atol=1e-3)


def test_it_resumes_exactly():
    first, closure, position = rosenbrock(max_iter=5, line_search_fn="strong_wolfe")
    first.step(closure)
    paddle.save(first.state_dict(), file := io.BytesIO())
    second, again, other = rosenbrock(position(), max_iter=5, line_search_fn="strong_wolfe")
    second.set_state_dict(paddle.load(io.BytesIO(file.getvalue())))
    first.step(closure)
    second.step(again)
    assert position() == other()
