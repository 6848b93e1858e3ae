"""NaNs are not hidden, long sums stay accurate, and bad indices and axes are refused."""

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F


def named(text):
    """A test for each expression, which is also its name."""
    lines = [line.strip() for line in text.replace(";", "\n").splitlines() if line.strip()]
    return pytest.mark.parametrize("expression", lines)


def evaluated(expression, **names):
    return eval(expression, {"paddle": paddle, "F": F, **names})


@named("""
    F.relu6(x); F.leaky_relu(x); F.elu(x); F.selu(x); F.celu(x); F.gelu(x); F.gelu(x, True)
    F.silu(x); F.mish(x); F.hardtanh(x); F.hardswish(x); F.hardsigmoid(x); F.softplus(x)
    F.softsign(x); F.log_sigmoid(x); F.sigmoid(x); F.tanhshrink(x); F.rrelu(x, training=False)
    F.softshrink(x); F.hardshrink(x); F.thresholded_relu(x); F.prelu(x, paddle.ones([1]))
    x.clip(-1, 1); x.clip(min=0); x.maximum(0 * x[:1]); paddle.minimum(x[:1], x); x.abs(); x * 0
    x.sign(); x.round(); x.erf(); x.tanh(); x.astype('bfloat16'); x.astype('float16'); x ** 2
    F.dropout(x, 1e-9); F.relu_(x.clone()); F.smooth_l1_loss(x, x[:1].expand_as(x), 'none')
    F.binary_cross_entropy_with_logits(x, paddle.ones_like(x), reduction='none')
    F.margin_ranking_loss(x, x[:1], paddle.ones_like(x), reduction='none'); paddle.logit(x * 0, 0.1)
""")
def test_a_nan_stays_in_its_place(expression, exec_mode):
    values = np.tile(np.array([-3, np.nan, 0.25], "float32"), 11)
    found = evaluated(expression, x=paddle.to_tensor(values)).astype("float32").numpy()
    np.testing.assert_array_equal(np.isnan(found), np.isnan(values))


@named("""
    x.max(); x.min(); x.amax(-1).sum(); x.amin(-2).sum(); x.logsumexp(); x.median(); x.std()
    x.flatten().cummax()[0][-1]; x.flatten().cummin()[0][-1]; x.flatten()[x.argmax()]
    x.flatten()[x.argmin()]; x.flatten().topk(1)[0]; x.flatten().sort()[-1]; x.quantile(0.5)
    x.flatten().norm(float('inf')); F.max_pool2d(x, 2).sum(); F.max_pool2d(x, 3, 2, 1).sum()
    F.max_pool2d(x, 2, return_mask=True)[0].sum(); F.adaptive_max_pool2d(x, 1).sum()
    F.adaptive_max_pool2d(x, 4).sum(); F.maxout(x, 2).sum(); F.softmax(x.flatten())[1]
    F.normalize(x.flatten(), axis=0)[1]; F.layer_norm(x.flatten(), [72])[1]; (x @ (0 * x)).sum()
""")
@pytest.mark.parametrize("place", [0, 35, 71])
def test_a_nan_reaches_what_is_made_of_all_elements(expression, place, compiled):
    values = np.linspace(-1, 1, 72, dtype="float32")
    values[place] = np.nan
    assert np.isnan(evaluated(expression, x=paddle.to_tensor(values).reshape([1, 2, 6, 6])).item())


@pytest.mark.parametrize(
    "expression, right",
    [
        ("F.softmax(x)", [0, 0, 1]),
        ("F.log_softmax(x)[1:]", [-2e4, 0]),
        ("x.logsumexp()", 1e4),
        ("x[:1].logsumexp()", -np.inf),
        ("x.logcumsumexp()", [-np.inf, -1e4, 1e4]),
        ("paddle.logaddexp(x, x)[:1]", -np.inf),
        ("F.sigmoid(x)", [0, 0, 1]),
        ("F.softplus(x)", [0, 0, 1e4]),
        ("F.log_sigmoid(x[1:])", [-1e4, 0]),
        ("F.mish(x[1:])", [0, 1e4]),
        ("F.cross_entropy(x[None], paddle.to_tensor([1]))", 2e4),
        ("F.binary_cross_entropy_with_logits(x[1:], paddle.ones([2]))", 5e3),
        ("paddle.grad(F.softplus(x), x)[0]", [0, 0, 1]),
        ("paddle.grad(F.elu(x), x)[0]", [0, 0, 1]),
        ("paddle.grad(F.silu(x[1:]), x)[0]", [0, 0, 1]),
        ("paddle.grad(F.mish(x[1:]), x)[0]", [0, 0, 1]),
        ("paddle.grad(F.gelu(x[1:], True), x)[0]", [0, 0, 1]),
        ("paddle.grad(F.cross_entropy(x[None], paddle.to_tensor([1])), x)[0]", [0, -1, 1]),
        ("paddle.grad((x[1:] - x[1:].detach()).norm(), x)[0]", [0, 0, 0]),
    ],
)
def test_extreme_values_make_no_nan(expression, right, exec_mode):
    x = paddle.to_tensor([-np.inf, -1e4, 1e4], stop_gradient=False)
    np.testing.assert_allclose(evaluated(expression, x=x).numpy(), right, atol=1e-6)


@named("""
    x.mean() / 0.1; x.cumsum()[-1] / (0.1 * n); x.dot(x) / (0.01 * n); x.norm(1) / (0.1 * n)
    x.norm(3) ** 3 / (0.001 * n); x.nansum() / (0.1 * n); x.logsumexp().exp() / (1.1051709 * n)
    F.softmax(x)[0] * n; F.mse_loss(x, 0 * x) / 0.01; paddle.dist(x, 0 * x) ** 2 / (0.01 * n)
    (x.reshape([2, -1]) @ x.reshape([-1, 2]))[0, 0] / (0.005 * n); x.trapezoid() / (0.1 * n)
    F.adaptive_avg_pool1d(x[None, None], 1) / 0.1; F.cosine_similarity(x, x, 0)
    paddle.einsum('i,i', x, x) / (0.01 * n); (x.reshape([-1, 2]) + one).sum(0)[0] / (0.55 * n)
    paddle.grad(x * one, one)[0] / (0.1 * n); (x > 0).sum() / n
    (x > 0).astype('bfloat16').mean(); (x > 0).astype('float16').mean()
    (x > 0).astype('bfloat16').cumsum()[-1].astype('float32') / n
    paddle.bincount(zeros, x) / (0.1 * n); paddle.histogram(x, 1) / n
    x.logcumsumexp()[-1].exp() / (1.1051709 * n)
    paddle.arange(n, dtype='float32')[-1] / (n - 1); (paddle.arange(n) % 2 + 1e4).std() * 2
""")
def test_millions_of_terms_add_up(expression):
    n = 1 << 22
    x, one = paddle.full([n], 0.1), paddle.to_tensor(1.0, stop_gradient=False)
    found = evaluated(expression, n=n, x=x, one=one, zeros=paddle.zeros([n], "int64"))
    assert float(found) == pytest.approx(1, rel=1e-3)


@named("""
    x[i]; x[:, i]; x[i, i]; x.gather(i); x.gather(i, 1); x.gather_nd(i[:, None]); x.index_select(i)
    x.take_along_axis(i[None], 1); x.index_sample(i[None].tile([4, 1])); x.take(i * 4)
    x.put_along_axis(i[None], 1.0, 1); x.put_along_axis(i[None], 1.0, 1, 'add')
    x.scatter(i, x[:2]); x.scatter(i, x[:2], False); x.scatter_nd_add(i[:, None], x[:2])
    x.index_add(i, 0, x[:2]); x.index_fill(i, 0, 1.0); x.index_put((i,), x[:2])
    F.embedding(i, x); F.embedding(i, x, 0); F.embedding(i, x, 1, sparse=True); F.one_hot(i, 4)
    F.cross_entropy(x[:2], i); F.cross_entropy(x[:2], i, x[0]); F.nll_loss(x[:2], i)
    F.cross_entropy(x[:2], i, label_smoothing=0.1); F.cross_entropy(x[:2], i, use_softmax=False)
    F.multi_margin_loss(x[:2], i); paddle.multiplex([x[:2]] * 4, i[:, None])
    F.max_unpool1d(x[None, :1, :2], i[None, None], 2); paddle.scatter_nd(i[:, None], x[:2], [4, 4])
    paddle.geometric.send_u_recv(x, i, i * 0); paddle.geometric.send_u_recv(x, i * 0, i)
""")
@pytest.mark.parametrize("bad", [4, -5, 1 << 32])
@pytest.mark.parametrize("computed", [False, True])
def test_an_index_out_of_range_is_an_error(expression, bad, computed, compiled):
    x, good, i = paddle.ones([4, 4]), paddle.to_tensor([1, 3]), paddle.to_tensor([1, bad])
    evaluated(expression, x=x, i=good).numpy()
    with pytest.raises((IndexError, ValueError)):
        evaluated(expression, x=x, i=i + 0 if computed else i).numpy()


@named("""
    x.sum(a); x.mean([0, a]); x.max(a); x.argmax(a); x.argsort(a); x.cumsum(a); x.cumprod(a)
    x.flip(a); x.roll(1, a); x.topk(1, a)[0]; x.median(a); x.var(a); x.norm(2, a); x.logsumexp(a)
    x.split(2, a)[1]; x.unbind(a)[1]; paddle.concat([x, x], a); x.flatten(0, a); x.moveaxis(a, 0)
    x.gather(i, a); x.index_select(i, a); x.repeat_interleave(2, a); x.diff(axis=a); (x > 0).all(a)
    F.softmax(x, a); F.log_softmax(x, a); F.normalize(x, axis=a); F.glu(x, a); x.mode(a)[1]
    x.kthvalue(1, a)[1]; x.cummax(a)[1]; x.unflatten(a, [2, -1]); x.diagonal(0, 0, a); x.prod(a)
    paddle.slice(x, [a], [0], [1]); x.unique(axis=a); x.quantile(0.5, a); x.count_nonzero(a)
""")
def test_axes_count_in_the_declared_order_and_must_exist(expression):
    rng = np.random.default_rng(0)
    image, weight = (
        rng.integers(-2, 3, s).astype("float32") for s in ([2, 3, 4, 40], [6, 3, 1, 1])
    )
    x = F.conv2d(paddle.to_tensor(image), paddle.to_tensor(weight))  # whose channels come last
    plain, i = paddle.to_tensor(x.numpy().copy()), paddle.to_tensor([1, 0])
    for axis in (1, 3):
        found, right = (
            evaluated(expression, x=z, i=i, a=a) for z, a in ((x, axis - 4), (plain, axis))
        )
        np.testing.assert_allclose(found.numpy(), right.numpy(), rtol=1e-5, atol=1e-6, strict=True)
    for axis in (4, -5):
        with pytest.raises((IndexError, ValueError)):
            evaluated(expression, x=x, i=i, a=axis)
