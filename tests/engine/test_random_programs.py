"""Random programs with views, in-place writes and flushes give the reference's values."""

import os
import platform

import guard_pages
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sampan as paddle
import sampan.nn.functional as F
from sampan.engine import settings as engine
from sampan.engine.codegen.target import target_for
from sampan.engine.eager import recorder
from sampan.engine.eager.inplace import overwrite
from sampan.engine.ir import build, views
from sampan.engine.ops.operation import Operation
from sampan.engine.ops.recurrence import recurrence

EXTENTS = (1, 2, 3, 4, 5, 8, 9, 19, 24, 40, 67, 131)
FEW = EXTENTS[:8]
LARGEST = 60_000
STEPS = {}

# This processor's vectors, and each narrower kind that it can run.
WIDTH = target_for("native").vector_bytes if platform.machine() == "x86_64" else 0
ISAS = ["native", *(isa for isa, width in (("avx2", 32), ("sse", 16)) if width < WIDTH)]


def step(function):
    STEPS[function.__name__] = function
    return function


def fresh(rng, shape):
    # Small whole numbers keep all arithmetic exact, so that any difference is a fault.
    return paddle.to_tensor(rng.integers(-4, 5, shape).astype("float32"))


def any_shape(rng):
    shape = [int(rng.choice(EXTENTS)) for _ in range(rng.integers(0, 5))]
    if shape and rng.random() < 0.05:
        shape[rng.integers(len(shape))] = 0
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


def one_of(rng, *choices):
    return choices[rng.integers(len(choices))]


def strided(rng, shape):
    """New values as they are, or as a view that is transposed, cut out or turned round."""
    axes = rng.permutation(len(shape))
    if not len(shape) or rng.random() < 0.4:
        return fresh(rng, shape)
    x = fresh(rng, [shape[a] + 1 for a in axes]).transpose(np.argsort(axes).tolist())
    return x[tuple(one_of(rng, slice(1, None), slice(-1), slice(None, 0, -1)) for _ in shape)]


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
        outputs = channels if groups > 1 else int(rng.choice(FEW))
        weight = fresh(rng, [outputs, channels // groups, 3, 3])
        return bounded(F.conv2d(x, weight, None, stride, 1, groups=groups))


@step
def recur(rng, pool, x):
    """A recurrent layer and its gradients. Few weights are not zero, so that sums stay exact."""
    steps, batch, width = int(rng.integers(1, 5)), one_of(rng, *FEW), one_of(rng, *EXTENTS[:-1])
    weight = paddle.to_tensor(np.eye(width, dtype="float32")[rng.permutation(width)])
    x, state = strided(rng, [steps, batch, width]).detach(), fresh(rng, [batch, width])
    x.stop_gradient = state.stop_gradient = weight.stop_gradient = False
    lengths = one_of(rng, None, paddle.to_tensor(rng.integers(0, steps + 1, batch)))
    options = {"cell": "RNN_RELU", "reverse": bool(rng.integers(2))}
    y, _, _ = recurrence(x, state, state, weight, None, None, lengths, **options)
    y.backward(fresh(rng, y.shape))
    pool.extend(z.detach() % 9 for z in (y, x.grad, state.grad, weight.grad))


@step
def half_product(rng, pool, x):
    """The edges of tiles and of blocks. The sums are exact in float32, and are then rounded."""
    m, n = (int(rng.integers(2, one_of(rng, 10, 30, 150))) for _ in range(2))
    k = int(rng.integers(2, one_of(rng, 10, 80, 80, 800, 2500)))
    dtype, stack = one_of(rng, "bfloat16", "bfloat16", "float16", "float64"), one_of(rng, [], [2])
    whole = [fresh(rng, [*stack, *shape]).astype(dtype) for shape in ([m + 1, k + 1], [k + 1, n])]
    a, b = (z.mT.clone().mT if rng.random() < 0.5 else z for z in whole)
    recorder.flush()
    cut = one_of(rng, slice(1, None), slice(-1), slice(None, None, 2), slice(None))
    return (a[..., 1:, cut] @ b[..., cut, :]).astype("float32") % 9


@step
def layer(rng, pool, x):
    """A convolution with its gradients, and the sums that a batch norm would take of it."""
    channels, outputs = (one_of(rng, 1, 2, 3, 4, 8, 17, 24, 33, 70) for _ in range(2))
    groups, outputs = (channels, channels) if rng.random() < 0.4 else (1, outputs)
    taps, stride, dilation = one_of(rng, [1, 1], [3, 3], [2, 5], [5, 5]), *rng.integers(1, 3, 2)
    size = [int(rng.integers(9, 12)), one_of(rng, 9, 10, 13, 70)]
    dtype, layout = one_of(rng, "float32", "float32", "bfloat16"), one_of(rng, "NCHW", "NHWC")
    x = strided(rng, [int(rng.integers(1, 3)), channels, *size])
    x = (x.transpose([0, 2, 3, 1]) if layout == "NHWC" else x).astype(dtype)
    weight = fresh(rng, [outputs, channels // groups, *taps]).astype(dtype)
    x.stop_gradient = weight.stop_gradient = False
    padding = int(rng.integers(3))
    y = F.conv2d(x, weight, None, int(stride), padding, int(dilation), groups, layout)
    found = [y, *paddle.grad(y, [x, weight], fresh(rng, y.shape).astype(dtype))]
    found = [z.detach().astype("float32") for z in found]
    found.append(found[0].sum([0, 2, 3] if layout == "NCHW" else [0, 1, 2]))
    pool.extend(z % 9 for z in found)


@step
def column_sums(rng, pool, x):
    shape = [one_of(rng, 3, 96, 97, 300), one_of(rng, 4, 24, 63, 64, 131, 1100)]
    x = strided(rng, shape) * partner(rng, pool, shape)
    pool.extend([x.sum(0) % 9, (x * x).sum(0) % 9])
    return bounded(x) if rng.random() < 0.5 else None


@step
def pad(rng, pool, x):
    if x.ndim and 0 < x.size <= LARGEST // 8:
        return F.pad(x, rng.integers(0, 3, 2 * x.ndim).tolist(), "constant", 1.0, "NCHW", True)


@step
def fill_in_pieces(rng, pool, x):
    """Writes in a row, each from pieces of the same tensor that it may or may not overlap."""
    if x.ndim and x.size:
        x = x.moveaxis(int(rng.integers(x.ndim)), 0)
        stride = int(rng.integers(1, 3))
        length = max(len(x) // int(rng.integers(2, 6)) // stride, 1)
        starts = range(0, len(x) - (length - 1) * stride, one_of(rng, 1, length, length))

        def piece():
            start = one_of(rng, *starts)
            return slice(start, start + (length - 1) * stride + 1, stride)

        before = [x[piece()] * 1 for _ in range(2)]
        for _ in range(rng.integers(2, 5)):
            at = piece()
            source = one_of(rng, *before, x[piece()], x[at])
            x[at] = bounded(source - one_of(rng, 1, x[piece()], source.sum(-1, keepdim=True)))


def rewritten(x, *, seed):
    """Updates at fixed places, from pieces of any earlier version, as a lowering may make them."""
    rng, versions = np.random.default_rng(seed), [x]
    axis, stride = int(rng.integers(x.ndim)), one_of(rng, 1, 1, 2)
    length = max(x.shape[axis] // int(rng.integers(2, 7)) // stride, 1)
    starts = range(0, x.shape[axis] - (length - 1) * stride, one_of(rng, 1, length, length))

    def place():
        return views.narrowed(views.whole(x.shape), axis, one_of(rng, *starts), length, stride)

    def piece(at):
        return build.view(versions[one_of(rng, 0, 0, 0, -1, rng.integers(len(versions)))], at)

    for _ in range(rng.integers(2, 6)):
        at = place()
        value, other = (piece(one_of(rng, at, place())) for _ in range(2))
        kind, last = rng.integers(5), x.ndim - 1
        if kind == 0:
            other = build.reduce("max", other, (int(rng.integers(x.ndim)),))
        elif kind == 1:
            ones = build.iota((*(1,) * last, *other.shape[-1:] * 2), (0,) * last + (1, 1)) < 3
            rows = build.reshape(other, (*other.shape, 1))
            other = build.contract(rows, ones.cast(x.dtype), "m" * last + "kn")
        value = build.minimum(build.maximum(value - other, -9), 9)
        versions.append(build.update(versions[-1], at, value))
    return versions[-1]


REWRITE = Operation("rewrite", lambda x, seed: x, rewritten, listed=False)


@step
def rewrite(rng, pool, x):
    """As a new value, as a temporary, or in place."""
    if x.ndim and x.size and x.shape[-1] <= 1100:
        seed, how = int(rng.integers(1 << 30)), rng.integers(3)
        if how == 2:
            overwrite(x, REWRITE(x, seed=seed))
            return None
        return REWRITE(x * 1, seed=seed) * 1 if how else REWRITE(x, seed=seed)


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
    pool = [fresh(rng, any_shape(rng)), fresh(rng, [2, *rng.choice(FEW, 3).tolist()])]
    for name, age, replaces in program:
        at = -1 - age % len(pool)
        result = STEPS[name](rng, pool, pool[at])
        if result is not None:
            if replaces:
                pool.pop(at)
            pool.append(result)
    return [x.numpy() for x in pool]


@pytest.mark.parametrize("side", guard_pages.SIDES)
@settings(
    max_examples=int(os.environ.get("SAMPAN_TEST_PROGRAMS", "50")),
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
    isa=st.sampled_from(ISAS),
)
def test_compiled_programs_match_the_reference(side, program, seed, isa):
    seed = seed, guard_pages.SIDES.index(side)  # other programs for each side
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(engine, "isa", isa)
        expected = run(program, seed, "reference", monkeypatch)
        for mode in ("auto", "compiled"):
            for found, right in zip(run(program, seed, mode, monkeypatch), expected, strict=True):
                np.testing.assert_array_equal(found, right, strict=True)
            guard_pages.switch_on(monkeypatch, side)
