import numpy as np
import pytest
from numpy.testing import assert_allclose

import sampan as paddle
from sampan.autograd import hessian, jacobian
from sampan.incubate import autograd as functional

A = np.arange(6.0).reshape(2, 3) - 2
X = np.array([0.5, -1.0, 2.0])


def variable(values):
    return paddle.to_tensor(values, "float64", stop_gradient=False)


def mapping(x):
    return (x * x) @ paddle.to_tensor(A.T)


@pytest.mark.parametrize("index", [slice(None), 1, (-1, 2), (slice(None, None, -1), 0), slice(0)])
def test_any_part_of_a_jacobian(index, exec_mode):
    x = variable(X)
    assert_allclose(jacobian(mapping(x), x)[index].numpy(), (2 * A * X)[index], strict=True)


def test_rows_are_computed_once_when_asked_for():
    x, passes = variable(X), []
    y = mapping(x)
    y.register_hook(lambda g: passes.append(g.tolist()))
    matrix = jacobian(y, x)
    assert matrix.shape == [2, 3] and not passes
    matrix[1], matrix[1, 0]
    assert passes == [[0, 1]]
    assert_allclose((matrix + matrix).numpy(), 2 * matrix.numpy())


def test_sequences_scalars_and_unused_inputs():
    x, s = variable(X), variable(3.0)
    (by_x, by_s), (_, unused) = jacobian([x * s, x.sum()], [x, s])
    assert_allclose(by_x[:].numpy(), 3 * np.eye(3))
    assert by_s[:].tolist() == X.tolist() and unused.shape == [] and unused.item() == 0


def test_batched_derivatives_can_be_trained_through(exec_mode):
    batch = np.stack([X, 2 * X])
    x, w = variable(batch), variable(1.5)
    assert_allclose(jacobian(mapping(x), x, 0)[:].numpy(), 2 * A * batch[:, None])
    second = hessian((w * x**3).sum(1), x, batch_axis=0)
    assert_allclose(second[:].numpy(), 9 * batch[:, None] * np.eye(3))
    second[:, 0, 0].sum().backward()
    assert_allclose(w.grad.numpy(), 6 * batch[:, 0].sum())


def test_shapes_that_have_no_matrix_are_refused():
    x = variable(A)
    for call in (lambda: jacobian(x, x), lambda: jacobian(x, x, 1), lambda: hessian(x, x, 0)):
        with pytest.raises(ValueError, match=r"axes|batch_axis|one number"):
            call()


def test_products_with_a_functions_jacobian(exec_mode):
    x, matrix = paddle.to_tensor(X), 2 * A * X
    y, pulled = functional.vjp(mapping, x, paddle.to_tensor(X[:2]))
    assert_allclose(y.numpy(), A @ X**2)
    assert_allclose(pulled.numpy(), X[:2] @ matrix)
    assert_allclose(functional.jvp(mapping, x, x)[1].numpy(), matrix @ X)
    assert x.stop_gradient
    _, (first, second) = functional.vjp(lambda a, b: a * a, [variable(X)] * 2)
    assert first.tolist() == (2 * X).tolist() and second.tolist() == [0, 0, 0]


def test_matrices_of_a_function_of_several_tensors():
    x = paddle.to_tensor(X)
    assert_allclose(functional.Jacobian(paddle.multiply, [x, x])[:].numpy(), np.tile(np.diag(X), 2))
    second = functional.Hessian(lambda a, b: (a * b).sum(), [x, x])
    assert second.shape == (6, 6) and second[:].tolist() == np.roll(np.eye(6), 3, 0).tolist()
