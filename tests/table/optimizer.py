"""One update of each kind from a state part way through training, and gradient clipping."""

import numpy as np

import sampan as paddle
from sampan.engine.ops import optimizer as ops
from table import Case


def _inputs(signed, positive=0, powers=0):
    return lambda d: [
        *(d.normal() for _ in range(signed)),
        *(d.uniform(0.5, 2) for _ in range(positive)),
        *(d.uniform(0.3, 0.7, 1) for _ in range(powers)),
    ]


def _nesterov(w, g, v):
    g = 0.5 * g + 0.01 * w
    v = 0.9 * v + g
    return w - 0.1 * (g + 0.9 * v), v


def _adam(w, g, m, v, p1, p2, largest=None, decay=0):
    m, v = 0.8 * m + 0.2 * g, 0.9 * v + 0.1 * g**2
    extra = [] if largest is None else [np.maximum(largest, v)]
    step = m / (1 - p1) / (np.sqrt([v, *extra][-1] / (1 - p2)) + 0.01)
    return w - 0.1 * (step + decay * w), m, v, *extra, p1 * 0.8, p2 * 0.9


def _adamax(w, g, m, u, p1):
    m, u = 0.8 * m + 0.2 * g, np.maximum(abs(g), 0.9 * u + 0.01)
    return w - 0.1 * m / (1 - p1) / u, m, u, p1 * 0.8


def _adadelta(w, g, squares, moves):
    squares = 0.9 * squares + 0.1 * g**2
    move = g * np.sqrt(moves + 0.01) / np.sqrt(squares + 0.01)
    return w - 0.5 * move, squares, 0.9 * moves + 0.1 * move**2


def _centered_rmsprop(w, g, v, squares, mean):
    squares, mean = 0.9 * (squares + 4) + 0.1 * g**2, 0.9 * mean + 0.1 * g
    v = 0.5 * v + 0.1 * g / np.sqrt(squares - mean**2 + 0.01)
    return w - v, v, squares, mean


def _lamb(w, g, m, v, p1, p2):
    stepped, *state = _adam(w, g, m, v, p1, p2, decay=0.3)
    move = w - stepped
    return w - 0.1 * np.linalg.norm(w) * move / np.linalg.norm(move), *state


def _nadam(w, g, m, v, product):
    m, v = 0.8 * m + 0.2 * g, 0.9 * v + 0.1 * g**2
    now, then = (0.8 * (1 - 0.96 ** (t * 0.5) / 2) for t in (4, 5))
    ahead = then * m / (1 - product * now * then) + (1 - now) * g / (1 - product * now)
    return w - 0.1 * ahead / (np.sqrt(v / (1 - 0.9**4)) + 0.01), m, v, product * now


def _radam(t):
    def expected(w, g, m, v):
        m, v = 0.8 * m + 0.2 * g, 0.9 * v + 0.1 * g**2
        move, span = m / (1 - 0.8**t), 19 - 2 * t * 0.9**t / (1 - 0.9**t)
        if span > 5:
            trust = (span - 4) * (span - 2) * 19 / (15 * 17 * span)
            move = move * np.sqrt(trust * (1 - 0.9**t)) / (np.sqrt(v) + 0.01)
        return w - 0.1 * move, m, v

    def update(*x):
        return ops.radam(*x, _steps(t - 1), 0.1, None, 0.8, 0.9, 0.01)[:3]

    return _case(f"radam_at_{t}", update, expected, _inputs(3, 1))


def _asgd(w, g, total, ring):
    total = total - ring[1] + g
    return w - 0.1 * total / 3, total, np.stack([ring[0], g, ring[2]])


def _asgd_update(w, g, total, ring):
    w, total, _, ring = ops.asgd(w, g, total, _steps(4), ring, 0.1, None)
    return w, total, ring


def _rprop(w, g, previous, sizes):
    turned = g * previous < 0
    sizes, g = np.clip(sizes * np.where(turned, 0.5, 1.2), 0.4, 2), g * ~turned
    return w - np.sign(g) * sizes, g, sizes


def _steps(count):
    return paddle.full([1], count, "int64")


def _clipped(clip):
    return lambda *grads: tuple(g for _, g in clip([(g, g) for g in grads]))


def _case(name, function, expected, inputs):
    return Case(name, function, expected, inputs, gradients=0)


CASES = [
    _case(
        "sgd",
        lambda w, g: ops.sgd(w, g, 0.1, 0.01)[0],
        lambda w, g: w - 0.1 * (g + 0.01 * w),
        _inputs(2),
    ),
    _case(
        "nesterov",
        lambda *x: ops.momentum(*x, 0.1, 0.01, 0.9, 0.5, nesterov=True),
        _nesterov,
        _inputs(3),
    ),
    _case(
        "adam",
        lambda *x: ops.adam(*x[:4], None, *x[4:], 0.1, None, 0.8, 0.9, 0.01, None),
        _adam,
        _inputs(3, 1, 2),
    ),
    _case(
        "adamw_amsgrad",
        lambda *x: ops.adam(*x, 0.1, None, 0.8, 0.9, 0.01, 0.3),
        lambda w, g, m, v, largest, p1, p2: _adam(w, g, m, v, p1, p2, largest, 0.3),
        _inputs(3, 2, 2),
    ),
    _case(
        "adamax", lambda *x: ops.adamax(*x, 0.1, None, 0.8, 0.9, 0.01), _adamax, _inputs(3, 1, 1)
    ),
    _case(
        "adagrad",
        lambda *x: ops.adagrad(*x, 0.1, None, 0.01),
        lambda w, g, s: (w - 0.1 * g / (np.sqrt(s + g**2) + 0.01), s + g**2),
        _inputs(2, 1),
    ),
    _case("adadelta", lambda *x: ops.adadelta(*x, 0.5, None, 0.9, 0.01), _adadelta, _inputs(2, 2)),
    _case(
        "centered_rmsprop",
        lambda w, g, v, s, m: ops.rmsprop(
            w, g, v, s + 4, m, 0.1, None, 0.9, 0.01, 0.5, centered=True
        ),
        _centered_rmsprop,
        _inputs(3, 2),
    ),
    _case(
        "lamb",
        lambda *x: ops.lamb(*x, 0.1, None, 0.8, 0.9, 0.01, 0.3, adapts=True),
        _lamb,
        _inputs(3, 1, 2),
    ),
    _case(
        "nadam",
        lambda *x: ops.nadam(*x, _steps(3), 0.1, None, 0.8, 0.9, 0.01, 0.5)[:4],
        _nadam,
        _inputs(3, 1, 1),
    ),
    _radam(5),
    _radam(6),
    _case("asgd", _asgd_update, _asgd, lambda d: [*_inputs(3)(d), d.normal(3, d.rows, d.columns)]),
    _case("rprop", lambda *x: ops.rprop(*x, None, 0.5, 1.2, 0.4, 2.0), _rprop, _inputs(3, 1)),
    _case(
        "clip_by_value",
        _clipped(paddle.nn.ClipGradByValue(0.5, -0.2)),
        lambda *gs: tuple(np.clip(g, -0.2, 0.5) for g in gs),
        _inputs(2),
    ),
    _case(
        "clip_by_norm",
        _clipped(paddle.nn.ClipGradByNorm(1.5)),
        lambda large, small: (large * 1.5 / np.linalg.norm(large), small),
        lambda d: [d.normal(), d.uniform(-0.1, 0.1, 4)],
    ),
    _case(
        "clip_by_global_norm",
        _clipped(paddle.nn.ClipGradByGlobalNorm(1.5)),
        lambda *gs: tuple(g * 1.5 / np.linalg.norm(gs) for g in gs),
        _inputs(2),
    ),
]
