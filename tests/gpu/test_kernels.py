"""The ways in which loops and products are scheduled, at sizes that choose each of them."""

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan.engine.backends.cuda import planner, products, schedule
from sampan.engine.backends.registry import backend_of
from sampan.engine.runtime.lru import Cache

rng = np.random.default_rng(0)


@pytest.fixture
def steps(monkeypatch):
    """Those of the plans that are made from now on."""
    made, plan_for = [], planner.plan_for

    def noted(*arguments):
        made.extend((plan := plan_for(*arguments)).steps)
        return plan

    monkeypatch.setattr(planner, "plan_for", noted)
    monkeypatch.setattr(backend_of(paddle.CUDAPlace(0)), "_plans", Cache(1 << 20))
    return made


def kernels(steps):
    return [step.kernel for step in steps if isinstance(step, schedule.KernelStep)]


def calls(steps):
    return [step for step in steps if isinstance(step, products.ProductStep)]


def assert_as_on_the_cpu(function, *arrays, tolerance=2e-6, place="gpu:0"):
    results = []
    for where in (place, "cpu"):
        with paddle.device_guard(where):
            found = function(*map(paddle.to_tensor, arrays))
            found = found if isinstance(found, tuple | list) else [found]
            results.append([x.astype("float64").numpy() for x in found])
    for found, right in zip(*results, strict=True):
        room = tolerance * np.abs(right[np.isfinite(right)]).max(initial=0)
        np.testing.assert_allclose(found, right, rtol=0, atol=room)


def normal(*shape):
    return rng.standard_normal(shape).astype("float32")


WIDE = {
    "broadcast": lambda x: x * x[0] + x[:, :1],
    "shifted": lambda x: x[1:, 1:-3] + x[:-1, 4:],
    "transposed": lambda x: x[:, :256] + x[:256].T[:256].tile([2, 1])[:264],
    "mask": lambda x: paddle.where(x > 0, x, x.astype("int64").astype("float32")),
    "halves": lambda x: (x.astype("float16") * 3 + 1, x.astype("bfloat16") * 3 + 1),
    "positions": lambda x: x + paddle.arange(x.shape[1]).astype("float32"),
    "rows": lambda x: x[paddle.arange(263, -1, -1)] * 2,
    "elements": lambda x: paddle.take_along_axis(x, (x.abs() * 9).astype("int64"), 1) + x,
    "softmax": lambda x: (F.softmax(x), F.log_softmax(x, 0)),
    "norm": lambda x: F.layer_norm(x, x.shape[1], x[0], x[1]),
    "sums": lambda x: (x.sum(), x.sum(0), x.max(1), x.argmax(1), (x > 3).any(0), (x > -3).all(1)),
    "running": lambda x: x.cumsum(0),
    "windows": lambda x: F.max_pool2d(x.reshape([2, 33, 4, 272]), 2, 1, data_format="NHWC"),
}


@pytest.mark.parametrize("name", WIDE)
def test_large_work_takes_vectors(name, steps):
    assert_as_on_the_cpu(WIDE[name], normal(264, 272))
    assert any(kernel.lanes and any(kernel.aligned) for kernel in kernels(steps))


@pytest.mark.parametrize("shape", [(1, 1000), (3, 2), (70, 33), (2, 40000), (300, 5), (5, 7, 90)])
def test_teams_of_any_size_reduce_and_scan(shape):
    def function(x):
        each = [f(x, axis) for axis in range(x.ndim) for f in (paddle.sum, paddle.min)]
        return [*each, x[..., :1000].cumsum(-1), (x > 0).astype("int32").sum(-1)]

    assert_as_on_the_cpu(function, normal(*shape))


def test_a_long_sum_is_accurate_and_the_same_every_time():
    x = paddle.full([100_000], 0.1) + paddle.zeros([100_000])
    assert {x.sum().item() for _ in range(2)} == {np.float32(100_000 * float(np.float32(0.1)))}


def test_positions_beyond_32_bits_have_kernels_of_their_own(steps, monkeypatch):
    monkeypatch.setattr(schedule, "NARROW_INDICES", 0)
    assert_as_on_the_cpu(lambda x: (x * x[0], x.sum((0, 2)), x.cumsum(2)), normal(5, 7, 90))
    assert all(kernel.wide for kernel in kernels(steps))


def test_a_position_is_divided_exactly_by_any_extent():
    for extent in [*range(1, 70), *rng.integers(1, 1 << 31, 200).tolist(), (1 << 31) - 1]:
        _, multiplier, shift = schedule._divisor(extent)
        last = ((1 << 31) - 1) // extent * extent
        for position in (0, extent - 1, extent, last - 1, last, (1 << 31) - 1):
            assert position * multiplier >> shift == position // extent and multiplier < 1 << 32


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint8"])
@pytest.mark.parametrize("combine", ["assign", "add", "mul", "amax"])
def test_repeated_indices_combine_and_the_last_one_wins(dtype, combine):
    base, values = (rng.integers(1, 3, shape).astype(dtype) for shape in ((40, 3), (300, 3)))

    def put(base, index, values):
        return paddle.put_along_axis(base, index, values, 0, combine, broadcast=False)

    assert_as_on_the_cpu(put, base, rng.integers(0, 40, (300, 3)), values, tolerance=0)


def test_the_last_of_repeated_rows_wins():
    arrays = normal(9, 4), rng.integers(0, 9, 700), normal(700, 4)
    assert_as_on_the_cpu(paddle.scatter, *arrays, tolerance=0)


def test_random_numbers_are_those_of_the_cpu():
    def draw():
        paddle.seed(5)
        return paddle.rand([300]), paddle.randn([300]), F.dropout(paddle.ones([300]))

    assert_as_on_the_cpu(draw)


def test_the_first_bad_value_is_named_and_nothing_is_written():
    table, index = paddle.ones([5, 2]), paddle.arange(3000) % 5
    index[700], index[2900] = -(1 << 40), 9
    with pytest.raises((IndexError, ValueError), match=f"{-(1 << 40)}.*test_kernels.py"):
        table.add_(F.embedding(index, table).sum())
        table.numpy()
    assert table.tolist() == [[1, 1]] * 5


def convolved(x, w, **options):
    x.stop_gradient = w.stop_gradient = False
    y = F.conv2d(x, w, **options)
    return [y, *paddle.grad((y * y).sum(), [x, w])]


@pytest.mark.parametrize("options", [{"padding": 1}, {"stride": 2, "groups": 2}])
def test_a_convolution_is_unfolded_in_pieces_that_fit_the_workspace(options, steps, monkeypatch):
    monkeypatch.setattr(products, "WORKSPACE_BYTES", 6000)
    arrays = normal(3, 8, 9, 9), normal(6, 8 // options.get("groups", 1), 3, 3)
    assert_as_on_the_cpu(lambda x, w: convolved(x, w, **options), *arrays, tolerance=1e-5)
    assert len(calls(steps)) > 6 and any(call.accumulates for call in calls(steps))
    assert all(4 * b * m * k <= 6000 for b, m, _, k in (call.sizes for call in calls(steps)))


@pytest.mark.parametrize("tx", [False, True])
@pytest.mark.parametrize("ty", [False, True])
def test_strided_matrices_go_to_cublas_where_they_are(tx, ty, steps):
    def product(x, y):
        return paddle.matmul(x[:, :7, :7], y[:, :7, :7], tx, ty)

    assert_as_on_the_cpu(product, normal(3, 9, 8), normal(3, 7, 11))
    assert len(calls(steps)) == 1 and steps[0] in calls(steps)


def test_many_small_products_are_done_in_several_calls(steps, monkeypatch):
    monkeypatch.setattr(products, "_MAX_BATCHES", 4)
    assert_as_on_the_cpu(paddle.matmul, normal(2, 5, 3, 4), normal(2, 5, 4, 2))
    assert max(call.sizes[0] for call in calls(steps)) <= 4


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_reaches_cublas_as_it_is(dtype, steps):
    def function(x, w):
        x, w = x.astype(dtype), w.astype(dtype)
        return [*convolved(x, w, padding=1), x.flatten(1) @ x.flatten(1).T]

    assert_as_on_the_cpu(function, normal(2, 4, 6, 6), normal(8, 4, 3, 3), tolerance=1e-2)
    expected = dtype if paddle.device.is_bf16_supported(False) or dtype == "float16" else "float32"
    assert {call.operand_type.label for call in calls(steps)} == {expected}


def test_host_operations_copy_out_and_back():
    def function(x):
        return paddle.sort(x.T * 2)[::-1] + 1, paddle.linalg.inv(x[:4, :4]), (x * 1j).abs()

    assert_as_on_the_cpu(function, normal(6, 5))
