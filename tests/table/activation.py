import numpy as np
from scipy import special

import sampan.nn.functional as F
from table import Case


def spread(d):
    return [d.normal() * 3]


def softplus(x):
    return np.logaddexp(0, x)


def elu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(x))


def gelu_tanh(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def images(d):
    return d.distinct(2, 6, d.pick(2, 53), d.pick(3, 55))


# name: (arguments after the input, the same in NumPy)
ELEMENTWISE = {
    "relu": ((), lambda x: np.maximum(x, 0)),
    "relu6": ((), lambda x: x.clip(0, 6)),
    "leaky_relu": ((0.2,), lambda x: np.maximum(x, x / 5)),
    "rrelu": ((0.1, 0.3, False), lambda x: np.maximum(x, x / 5)),
    "elu": ((0.7,), lambda x: elu(x, 0.7)),
    "celu": ((2.0,), lambda x: 2 * elu(x / 2, 1)),
    "selu": ((1.5, 0.5), lambda x: 1.5 * elu(x, 0.5)),
    "gelu": ((), lambda x: x * special.ndtr(x)),
    "sigmoid": ((), special.expit),
    "silu": ((), lambda x: x * special.expit(x)),
    "mish": ((), lambda x: x * np.tanh(softplus(x))),
    "softplus": ((2, 40), lambda x: softplus(2 * x) / 2),
    "log_sigmoid": ((), special.log_expit),
    "softsign": ((), lambda x: x / (1 + abs(x))),
    "hardsigmoid": ((0.2, 0.4), lambda x: (x / 5 + 0.4).clip(0, 1)),
    "hardswish": ((), lambda x: x * (x + 3).clip(0, 6) / 6),
    "hardtanh": ((-1, 2.5), lambda x: x.clip(-1, 2.5)),
    "hardshrink": ((), lambda x: x * (abs(x) > 0.5)),
    "softshrink": ((), lambda x: np.sign(x) * np.maximum(abs(x) - 0.5, 0)),
    "tanhshrink": ((), lambda x: x - np.tanh(x)),
    "thresholded_relu": ((1.0, 0.25), lambda x: np.where(x > 1, x, 0.25)),
    "softmax": ((), lambda x: special.softmax(x, -1)),
    "log_softmax": ((0,), lambda x: special.log_softmax(x, 0)),
}

CASES = [
    *(
        Case(name, lambda x, name=name, args=args: getattr(F, name)(x, *args), expected, spread)
        for name, (args, expected) in ELEMENTWISE.items()
    ),
    Case("gelu_tanh", lambda x: F.gelu(x, "tanh"), gelu_tanh, spread),
    Case(
        "softplus_threshold",
        lambda x: F.softplus(x, threshold=1),
        lambda x: np.where(x > 1, x, softplus(x)),
        spread,
    ),
    Case("softmax_first_axis", lambda x: F.softmax(x, 0), lambda x: special.softmax(x, 0), spread),
    Case("relu_in_place", lambda x: F.relu_(x * 2), lambda x: np.maximum(2 * x, 0), spread),
    Case(
        "prelu",
        F.prelu,
        lambda x, w: np.where(x > 0, x, x * w[:, None, None]),
        lambda d: [images(d), d.normal(6)],
    ),
    Case(
        "prelu_channels_last",
        lambda x, w: F.prelu(x, w, "NHWC"),
        lambda x, w: np.where(x > 0, x, x * w),
        lambda d: [images(d), d.normal(d.pick(3, 55))],
    ),
    Case(
        "glu",
        lambda x: F.glu(x, 1),
        lambda x: x[:, :3] * special.expit(x[:, 3:]),
        lambda d: [images(d)],
    ),
    Case(
        "swiglu",
        F.swiglu,
        lambda x: x[:, :9] * special.expit(x[:, :9]) * x[:, 9:],
        lambda d: [d.normal(d.rows, 18)],
    ),
    Case(
        "maxout",
        lambda x: F.maxout(x, 3),
        lambda x: x.reshape(2, 2, 3, *x.shape[2:]).max(2),
        lambda d: [images(d)],
    ),
    Case("swish", F.swish, lambda x: x * special.expit(x), spread, 1),
    Case(
        "gumbel_softmax",  # so hot that the noise is lost in rounding
        lambda x: F.gumbel_softmax(x * 1e15, 2e15, axis=0),
        lambda x: special.softmax(x / 2, 0),
        spread,
        1,
    ),
]
