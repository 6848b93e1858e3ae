import numpy as np
import pytest
import scipy

import sampan as paddle
from sampan import distribution as D


def t(x):
    return paddle.to_tensor(x, "float64")


def affine():
    return D.AffineTransform(t(1), t(-2))


TRANSFORMS = {
    "affine": affine,
    "exp": D.ExpTransform,
    "power": lambda: D.PowerTransform(t(3)),
    "sigmoid": D.SigmoidTransform,
    "tanh": D.TanhTransform,
    "sticks": D.StickBreakingTransform,
    "reshape": lambda: D.ReshapeTransform([3], [3, 1]),
    "chain": lambda: D.ChainTransform([affine(), D.TanhTransform(), D.StickBreakingTransform()]),
    "stack": lambda: D.StackTransform([affine(), D.ExpTransform(), D.TanhTransform()]),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_inverse_and_jacobian(name):
    f, x = TRANSFORMS[name](), np.array([0.3, 0.9, 0.5])
    if not f._domain.event_rank:
        f = D.IndependentTransform(f, 1)
    y = f(t(x))
    assert list(f.forward_shape([3])) == y.shape and list(f.inverse_shape(y.shape)) == [3]
    np.testing.assert_allclose(f.inverse(y), x)
    slopes = [(f(t(x + h)) - f(t(x - h))).numpy().ravel()[:3] / 2e-6 for h in np.eye(3) * 1e-6]
    stretch = np.linalg.slogdet(slopes)[1]
    assert f.forward_log_det_jacobian(t(x)).item() == pytest.approx(stretch, abs=1e-7)
    assert f.inverse_log_det_jacobian(y).item() == pytest.approx(-stretch, abs=1e-7)


def test_a_transformed_event_is_stretched_along_each_axis():
    base, y = D.Independent(D.Normal(t(np.zeros((2, 3))), t(1)), 1), np.array([0.5, 1, 4])
    p = D.TransformedDistribution(base, [affine(), D.ExpTransform()])
    assert (p.batch_shape, p.event_shape, p.rsample([5]).shape) == ((2,), (3,), [5, 2, 3])
    expected = scipy.stats.lognorm.logpdf(y, 2, 0, np.e).sum()
    np.testing.assert_allclose(p.log_prob(t(y)), [expected] * 2, strict=True)


def test_a_transform_can_make_an_event_of_batch_axes():
    p = D.ReshapeTransform([4], [2, 2])(D.Normal(t(np.zeros((3, 4))), t(1)))
    assert (p.batch_shape, p.event_shape) == ((3,), (2, 2))
    np.testing.assert_allclose(p.log_prob(t(np.ones((2, 2)))), [4 * scipy.stats.norm.logpdf(1)] * 3)


def test_the_absolute_value_has_two_inverses():
    f = D.AbsTransform()
    assert [x.item() for x in (*f.inverse(t(2)), *f.inverse_log_det_jacobian(t(2)))] == [
        -2,
        2,
        0,
        0,
    ]


@pytest.mark.parametrize("kind", [D.AbsTransform, D.SoftmaxTransform])
def test_only_an_injection_has_a_jacobian(kind):
    with pytest.raises(NotImplementedError, match="not injective"):
        D.ChainTransform([kind()]).forward_log_det_jacobian(t([1]))
