"""What only generated code can get wrong: its functions, conversions, vector widths and sums."""

import re

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import sampan as paddle
import sampan.nn.functional as F
from sampan.engine import settings
from sampan.engine.backends import cpu
from sampan.engine.codegen.target import target_for
from sampan.engine.eager.tensor import host_array, upload
from sampan.engine.runtime.lru import Cache

pytestmark = pytest.mark.usefixtures("compiled")

SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e-45, 1e-39, 3.4e38, 88.72, -103.9]
SPECIAL += [89.41, -89.42]  # on either side of where cosh overflows


@pytest.fixture(params=["native", "sse"])
def any_isa(request, monkeypatch, require_isa):
    require_isa(request.param)
    monkeypatch.setattr(settings, "isa", request.param)


def all_over_float32():
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 1 << 32, 200_000, dtype="uint32").view("float32")
    usual = rng.standard_normal(200_000) * rng.choice([0.1, 1, 5, 100, 1e5], 200_000)
    return np.concatenate([bits, usual.astype("float32"), np.array(SPECIAL, "float32")])


def assert_within_four_units(name, *operands):
    found = getattr(paddle, name)(*map(paddle.to_tensor, operands)).numpy()
    with np.errstate(all="ignore"):
        function = getattr(scipy.special if name == "erf" else np, re.sub("^a", "arc", name))
        exact = function(*[x.astype("float64") for x in operands])
        rounded = exact.astype("float32")
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    unit = np.spacing(np.minimum(np.abs(rounded[finite]), np.float32(3e38)))
    assert (np.abs(found[finite] - exact[finite]) / unit).max() <= 4
    return found, rounded


@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "expm1",
        "log",
        "log1p",
        "erf",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
    ],
)
def test_functions_are_within_four_units_in_the_last_place(name, any_isa):
    assert_within_four_units(name, all_over_float32())


@pytest.mark.parametrize("name", ["expm1", "log1p", "erf", "sin", "tan", "asin", "atan", "sinh"])
def test_a_zero_keeps_its_sign(name):
    found = getattr(paddle, name)(paddle.to_tensor([0.0, -0.0])).numpy()
    assert np.signbit(found).tolist() == [False, True]


def test_atan2_is_as_close_in_every_quadrant_and_on_the_axes(any_isa):
    x = all_over_float32()
    assert_within_four_units("atan2", x, np.roll(x, 1))
    edges = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan], "float32")
    found, rounded = assert_within_four_units("atan2", *np.meshgrid(edges, edges))
    np.testing.assert_array_equal(np.signbit(found[:-1, :-1]), np.signbit(rounded[:-1, :-1]))


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_converts_exactly(half, any_isa):
    every = np.arange(1 << 16, dtype="uint16").view(half)
    with np.errstate(all="ignore"):
        widened = every.astype("float32")
        np.testing.assert_array_equal(upload(every).astype("float32").numpy(), widened)
        ties = (widened[:-1] + widened[1:]) / 2
        x = np.concatenate([all_over_float32(), ties])
        narrowed = host_array(paddle.to_tensor(x).astype(np.dtype(half).name)).astype("float32")
        np.testing.assert_array_equal(narrowed, x.astype(half).astype("float32"))


def test_fused_half_precision_rounds_after_each_operation():
    x = paddle.full([2000], 256.0, "bfloat16")
    assert ((x + 1) - x).astype("float32").numpy().max() == 0


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integer_arithmetic_never_traps(dtype, monkeypatch):
    info = np.iinfo(dtype)
    values = np.array([info.min, info.max, info.min // 2, 1, 2, 7, -1, -3, 70]).astype(dtype)
    x, y = paddle.to_tensor(values[:, None]), paddle.to_tensor(values[values != 0])

    def results():
        return [z.numpy() for z in (x // y, x % y, x**y, x << y, x >> y, -x, abs(x), x * y)]

    found = results()
    monkeypatch.setattr(settings, "exec_mode", "reference")
    np.testing.assert_equal(found, results())


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64", "bool"])
def test_floats_out_of_range_convert_as_in_the_reference(dtype, monkeypatch):
    x = paddle.to_tensor(np.array([*SPECIAL, 300.7, -1.5, 3e9, -3e9, 1e19], "float32"))
    found = x.astype(dtype).numpy()
    monkeypatch.setattr(settings, "exec_mode", "reference")
    np.testing.assert_array_equal(found, x.astype(dtype).numpy())


@pytest.mark.parametrize(
    "shape, axis", [([5_000_000], 0), ([2_000_000, 3], 0), ([2, 3_000_000], 1)]
)
def test_long_sums_stay_accurate(shape, axis):
    total = paddle.full(shape, 0.1).sum(axis).numpy()
    np.testing.assert_allclose(total, np.float64(np.float32(0.1)) * shape[axis], rtol=1e-7)


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "any", "all"])
def test_wide_columns_combine_row_by_row(name):
    x = np.random.default_rng(0).choice([-1, 1, 1, 1], (300, 147))
    x[np.arange(100), np.arange(100)] = np.arange(100) % 3
    for dtype in ["bool"] if name in ("any", "all") else ["float32", "int64", "float16"]:
        found = getattr(paddle, name)(paddle.to_tensor(x.astype(dtype)), axis=0).numpy()
        np.testing.assert_array_equal(found, getattr(np, name)(x.astype(dtype), axis=0))


def test_variance_survives_a_large_mean():
    x = np.random.default_rng(0).standard_normal((4, 4096)).astype("float32") + 10_000
    assert F.layer_norm(paddle.to_tensor(x), [4096]).numpy().std(1) == pytest.approx(1, rel=1e-4)
    for shape in [(4, 64, 64), (4, 4096)]:
        grouped = F.group_norm(paddle.to_tensor(x.reshape(shape)), 2).numpy().reshape(8, -1)
        assert grouped.std(1) == pytest.approx(1, rel=1e-3)


def small_network_gradients():
    paddle.seed(0)
    nn = paddle.nn
    model = nn.Sequential(
        *(nn.Conv2D(3, 70, 3, padding=1), nn.BatchNorm2D(70), nn.GELU(), nn.AvgPool2D(2)),
        *(nn.Conv2D(70, 70, 3, groups=70), nn.Conv2D(70, 35, 3, stride=2), nn.Flatten()),
        *(nn.Linear(35 * 9, 130), nn.LayerNorm(130), nn.Linear(130, 11)),
    )
    F.cross_entropy(model(paddle.randn([9, 3, 19, 19])), paddle.arange(9)).backward()
    return np.concatenate([p.grad.numpy().ravel() for p in model.parameters() if p.trainable])


@pytest.mark.parametrize("vector_bytes, masked_bytes", [(64, 1), (16, 0)], ids=["avx512", "neon"])
def test_the_shapes_of_other_processors_compute_the_same(vector_bytes, masked_bytes, monkeypatch):
    """Their vector widths and tiles, which LLVM splits into this processor's instructions."""
    expected = small_network_gradients()
    other = target_for("native")._replace(
        vector_bytes=vector_bytes, registers=32, masked_bytes=masked_bytes, dots_bfloat16=False
    )
    monkeypatch.setattr(cpu, "target_for", lambda isa: other)
    monkeypatch.setattr(cpu, "plans", Cache(1 << 20))
    np.testing.assert_allclose(small_network_gradients(), expected, atol=1e-5)


@pytest.mark.parametrize("columns", [256, 257, 287])
def test_several_vectors_at_a_time_end_with_the_row(columns, guarded, any_isa):
    x = np.random.default_rng(0).standard_normal((100, 300), "float32")
    y, expected = paddle.to_tensor(x)[:, :columns].tanh(), np.tanh(x[:, :columns])
    total = y.sum(0)
    np.testing.assert_allclose(total.numpy(), expected.sum(0, "float64"), atol=1e-5)
    np.testing.assert_allclose(y.numpy(), expected, rtol=1e-6)


@pytest.mark.parametrize("channels, size", [(33, 3), (70, 9), (3, 9)])
def test_wide_filters_and_large_windows(channels, size, guarded, any_isa, monkeypatch):
    rng = np.random.default_rng(0)
    shapes = (3, channels, 11, 12), (channels, 1, size, size)
    arrays = [rng.integers(-2, 3, shape).astype("float32") for shape in shapes]

    def results():
        x, w = (paddle.to_tensor(array, stop_gradient=False) for array in arrays)
        y = paddle.nn.functional.conv2d(x, w, padding=size // 2, groups=channels)
        z = paddle.nn.functional.max_pool2d(y, size, 1, size // 2)
        return [t.numpy() for t in (z, *paddle.grad(z.sum(), [x, w]))]

    found = results()
    monkeypatch.setattr(settings, "exec_mode", "reference")
    np.testing.assert_equal(found, results())
