"""Random programs with views, in-place writes and flushes give the reference's values."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sampan as paddle
import sampan.nn.functional as F
from sampan.engine import settings as engine
from sampan.engine.eager import recorder

EXTENTS = (1, 2, 3, 5, 8, 9, 19, 40, 131)
LARGEST = 60_000
STEPS = {}


def step(function):
    STEPS[function.__name__] = function
    return function


def fresh(rng, shape):
    # Small whole numbers keep all arithmetic exact, so that any difference is a fault.
    return paddle.to_tensor(rng.integers(-4, 5, shape).astype("float32"))


def any_shape(rng):
    shape = [int(rng.choice(EXTENTS)) for _ in range(rng.integers(0, 5))]
    return shape if np.prod(shape) <= LARGEST else shape[:2]


def partner(rng, pool, shape):
    """A tensor of the pool that broadcasts to `shape`, or else a new one."""
    fitting = [
        y
        for y in pool
        if y.ndim <= len(shape)
        and all(a in (1, b) for a, b in zip(y.shape[::-1], shape[::-1], strict=False))
    ]
    if fitting and rng.random() < 0.8:
        return fitting[rng.integers(len(fitting))]
    return fresh(rng, [n if rng.random() < 0.7 else 1 for n in shape])


def any_index(rng, x):
    def entry(n):
        if n and rng.random() < 0.2:
            return int(rng.integers(-n, n))
        if rng.random() < 0.4:
            return slice(None, None, int(rng.choice([1, 1, 2, -1])))
        start = int(rng.integers(0, n // 2 + 1))
        return slice(start, int(rng.integers(start, n + 1)) + 1, int(rng.choice([1, 1, 3])))

    return tuple(entry(n) for n in x.shape)


def bounded(x):
    return paddle.clip(x, -9, 9)


@step
def new(rng, pool, x):
    return fresh(rng, any_shape(rng)) if rng.random() < 0.7 else paddle.full(x.shape, 2.0)


@step
def arithmetic(rng, pool, x):
    function = [paddle.add, paddle.subtract, paddle.multiply, paddle.maximum][rng.integers(4)]
    return bounded(function(x, partner(rng, pool, x.shape)))


@step
def unary(rng, pool, x):
    return [F.relu, paddle.abs, paddle.clone, lambda x: 1 - x][rng.integers(4)](x)


@step
def choose(rng, pool, x):
    return paddle.where(x > partner(rng, pool, x.shape), x, partner(rng, pool, x.shape))


@step
def convert(rng, pool, x):
    return x.astype(str(rng.choice(["int8", "int64", "bfloat16", "float16"]))).astype("float32")


@step
def reduce(rng, pool, x):
    axes = [a for a in range(x.ndim) if rng.random() < 0.5]
    function = paddle.sum if 0 in x.shape or rng.random() < 0.6 else paddle.max
    keepdim = bool(rng.integers(2))
    y = function(x, axes, keepdim=keepdim)
    return bounded(x - y if keepdim and rng.random() < 0.5 else y)


@step
def running_sum(rng, pool, x):
    return bounded(x.cumsum(int(rng.integers(x.ndim)))) if x.ndim else None


@step
def transpose(rng, pool, x):
    return x.transpose(rng.permutation(x.ndim).tolist())


@step
def reshape(rng, pool, x):
    # A clone, since whether a reshape of a view is itself a view is not the point here.
    return x.clone().reshape(rng.permutation(x.shape).tolist() if x.ndim else [1])


@step
def index(rng, pool, x):
    return x[any_index(rng, x)]


@step
def join(rng, pool, x):
    if x.ndim and x.size <= LARGEST:
        other = partner(rng, pool, x.shape).expand_as(x)
        return paddle.concat([x, other], int(rng.integers(x.ndim)))


@step
def look_up(rng, pool, x):
    if x.ndim and x.size:
        axis = int(rng.integers(x.ndim))
        picks = paddle.to_tensor(rng.integers(0, x.shape[axis], rng.integers(1, 12)))
        if rng.random() < 0.5:
            return paddle.index_select(x, picks, axis)
        return bounded(paddle.index_add(x, picks, axis, paddle.index_select(x, picks, axis)))


@step
def product(rng, pool, x):
    if x.ndim >= 2 and x.size:
        y = fresh(rng, [int(rng.choice(EXTENTS[:-1])), x.shape[-1]])
        y = y.T if rng.random() < 0.5 else y.T.clone()
        return bounded(x @ y) if x.size // x.shape[-1] * y.shape[1] <= LARGEST else None


@step
def slide(rng, pool, x):
    if x.ndim == 4 and x.size:
        stride, channels = int(rng.integers(1, 3)), x.shape[1]
        if rng.random() < 0.3:
            return F.max_pool2d(x, 3, stride, 1)
        groups = channels if rng.random() < 0.3 else 1
        outputs = channels if groups > 1 else int(rng.choice(EXTENTS[:7]))
        weight = fresh(rng, [outputs, channels // groups, 3, 3])
        return bounded(F.conv2d(x, weight, None, stride, 1, groups=groups))


@step
def assign(rng, pool, x):
    where = any_index(rng, x)
    x[where] = 3.0 if rng.random() < 0.3 else partner(rng, pool, x[where].shape)


@step
def shift(rng, pool, x):
    if x.ndim:
        x[1:] = x[:-1]


@step
def accumulate(rng, pool, x):
    x.add_(partner(rng, pool, x.shape)).clip_(-9, 9)


@step
def forget(rng, pool, x):
    if len(pool) > 1:
        pool.pop(rng.integers(len(pool)))


@step
def flush(rng, pool, x):
    recorder.flush()


def run(program, seed, mode, monkeypatch):
    monkeypatch.setattr(engine, "exec_mode", mode)
    rng = np.random.default_rng(seed)
    pool = [fresh(rng, any_shape(rng)), fresh(rng, [2, *rng.choice(EXTENTS[:7], 3).tolist()])]
    for name, age, replaces in program:
        at = -1 - age % len(pool)
        result = STEPS[name](rng, pool, pool[at])
        if result is not None:
            if replaces:
                pool.pop(at)
            pool.append(result)
    return [x.numpy() for x in pool]


@settings(
    max_examples=int(os.environ.get("SAMPAN_TEST_PROGRAMS", "120")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    program=st.lists(
        st.tuples(st.sampled_from(sorted(STEPS)), st.integers(0, 3), st.booleans()),
        min_size=6,
        max_size=30,
    ),
    seed=st.integers(0, 1 << 20),
)
def test_compiled_programs_match_the_reference(program, seed):
    with pytest.MonkeyPatch.context() as monkeypatch:
        expected = run(program, seed, "reference", monkeypatch)
        for mode in ("compiled", "auto"):
            for found, right in zip(run(program, seed, mode, monkeypatch), expected, strict=True):
                np.testing.assert_array_equal(found, right, strict=True)
