import sys

import numpy as np
import pytest
import scipy.signal
import scipy.special

import sampan as paddle
from sampan import compat

X = [[3.0, 1.0, 2.0, 4.0], [0.0, 6.0, 5.0, 7.0]]


def listed(result):
    return result.tolist() if isinstance(result, paddle.Tensor) else [listed(x) for x in result]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: compat.max(x), 7),
        (lambda x: compat.min(x, dim=1, keepdim=True), [[[1], [0]], [[1], [0]]]),
        (lambda x: compat.max(x[0], x[1]), [3, 6, 5, 7]),
        (lambda x: compat.median(x, 1), [[2, 5], [2, 2]]),
        (lambda x: compat.sort(x[0], descending=True), [[4, 3, 2, 1], [3, 0, 2, 1]]),
        (lambda x: compat.split(x[0], 3), [[3, 1, 2], [4]]),
        (lambda x: compat.slogdet(x[:1, :1] - 4), [-1, 0]),
        (lambda x: compat.nn.functional.pad(x[:, :1], [1, 0]), [[0, 3], [0, 0]]),
        (lambda x: compat.nn.functional.linear(x, x[:1]), [[30], [44]]),
        (lambda x: compat.nn.AvgPool2d(2, 4, 1)(x[None, None])[0, 0], [[0.75, 1]]),
        (lambda x: paddle.median(input=x, dim=1), [[2, 5], [2, 2]]),
        (lambda x: paddle.eye(n=1, m=2), [[1, 0]]),
        (lambda x: paddle.linspace(0, end=1, steps=3), [0, 0.5, 1]),
        (lambda x: paddle.bucketize(input=x[0], boundaries=x[0, 2:]), [1, 0, 0, 1]),
        (lambda x: paddle.searchsorted(x[0, 2:], input=x[0]), [1, 0, 0, 1]),
        (lambda x: paddle.tensor_split(x[0], sections=2), [[3, 1], [2, 4]]),
        (lambda x: paddle.linalg.solve(A=x[:1, :1], B=x[1:, 1:2]), [[2]]),
        (lambda x: paddle.subtract_(input=x[0], other=x[1]), [3, -5, -3, -3]),
        (lambda x: paddle.addmm_(x[:1, :1], x=x[:1], y=x[:1].T), [[33]]),
        (lambda x: x.view(size=[8])[4], 0),
        (lambda x: paddle.LongTensor([1.5, 2]), [1, 2]),
    ],
)
def test_pytorchs_spellings(call, expected):
    assert listed(call(paddle.to_tensor(X))) == expected


def test_attention_with_packed_weights():
    layer = compat.nn.MultiheadAttention(4, 2)
    x = np.random.default_rng(0).normal(size=(3, 4)).astype("float32")
    ignored = np.array([False, False, True])
    result, weights = layer(*[paddle.to_tensor(x[:, None])] * 3, paddle.to_tensor(ignored[None]))
    q, k, v = (x @ layer.in_proj_weight.numpy().T).reshape(3, 3, 2, 2).transpose(1, 2, 0, 3)
    shares = scipy.special.softmax(np.where(ignored, -np.inf, q @ k.mT / np.sqrt(2)), -1)
    expected = (shares @ v).swapaxes(0, 1).reshape(3, 4) @ layer.out_proj.weight.numpy().T
    np.testing.assert_allclose(result[:, 0], expected, atol=1e-5)
    np.testing.assert_allclose(weights[0], shares.mean(0), atol=1e-5)


def test_torch_is_served_only_while_and_where_that_is_asked(tmp_path, monkeypatch):
    (tmp_path / "ported.py").write_text("import torch.nn.functional as F\nfrom torch import max")
    (tmp_path / "torch.py").write_text("real = True")
    monkeypatch.syspath_prepend(tmp_path)
    before = sys.modules.get("torch")
    with paddle.use_compat_guard(scope="ported"):
        assert __import__("torch").real
        del sys.modules["torch"]
        import ported
    assert (ported.max, ported.F.relu) == (compat.max, paddle.nn.functional.relu)
    assert sys.modules.get("torch") is before
    del sys.modules["ported"]


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("name", ["bartlett", "blackman", "hamming", "hann", "kaiser"])
def test_windows(name, periodic):
    expected = scipy.signal.get_window((name, 12) if name == "kaiser" else name, 7, periodic)
    window = getattr(paddle, f"{name}_window")(7, periodic, dtype="float64")
    np.testing.assert_allclose(window, expected, atol=1e-12)
