"""What the table cannot say about tensor functions: dtypes, odd inputs, views and errors."""

import inspect

import numpy as np
import pytest

import sampan as paddle
from sampan import linalg
from sampan import to_tensor as tensor

pytestmark = pytest.mark.usefixtures("exec_mode")

NAN, INF = float("nan"), float("inf")


@pytest.fixture
def x():
    return tensor([[0.0, 1, 2], [3, 4, 5]])


def gradient(function, values):
    leaf = tensor(values, stop_gradient=False)
    function(leaf).sum().backward()
    return leaf.grad.tolist()


def same(found, expected):
    np.testing.assert_allclose(found.numpy(), np.array(expected), rtol=1e-6, strict=False)
    assert found.shape == list(np.shape(expected))


@pytest.mark.parametrize(
    ("function", "given", "expected"),
    [
        (paddle.sum, "bool", "int64"),
        (paddle.sum, "int32", "int64"),
        (paddle.sum, "uint8", "uint8"),
        (lambda x: paddle.sum(x, dtype="int32"), "int32", "int32"),
        (paddle.cumsum, "int32", "int64"),
        (paddle.prod, "int32", "int32"),
        (paddle.trace, "int32", "int32"),
        (paddle.sqrt, "int64", "float32"),
        (paddle.median, "int32", "float32"),
        (lambda x: paddle.pow(x, 2.0), "int32", "int32"),
        (lambda x: paddle.scale(x, 0.5), "int64", "int64"),
        (lambda x: paddle.clip(x, 0.5), "int32", "float32"),
        (lambda x: paddle.masked_fill(x, x > 0, 1.5), "int32", "int32"),
        (lambda x: paddle.argmax(x, dtype="int32"), "float32", "int32"),
        *((f, "float16", "float16") for f in (paddle.var, paddle.norm, paddle.logsumexp)),
        *((f, "bfloat16", "bfloat16") for f in (paddle.sort, paddle.nanmean, paddle.erfinv)),
    ],
)
def test_result_dtypes(function, given, expected):
    result = function(paddle.ones([2, 2], given))
    assert result.dtype == getattr(paddle, expected)
    assert result.numpy().shape == tuple(result.shape)


def test_integers_stay_exact():
    assert paddle.sum(tensor([2**31 - 1] * 2, "int32")).item() == 2**32 - 2
    assert paddle.scale(tensor([2**60]), 2.0, 1.0).tolist() == [2**61 + 1]
    assert paddle.clip(tensor([2**60 + 1]), min=0).tolist() == [2**60 + 1]
    assert paddle.clip(tensor([0, 200], "uint8"), -5, 300).tolist() == [0, 200]
    assert paddle.bitwise_right_shift(tensor([-8]), tensor([1]), False).tolist() == [2**63 - 4]
    assert paddle.round(tensor([149, 151]), -2).tolist() == [100, 200]


def test_half_precision_norm_does_not_overflow_on_the_way():
    assert paddle.norm(tensor([300, 400], "float16")).item() == 500


def test_nan_and_infinity():
    values = tensor([1, NAN, 2, -INF])
    same(paddle.topk(values, 2).values, [NAN, 2])
    same(paddle.topk(values, 2, largest=False).values, [-INF, 1])
    same(paddle.argsort(values, descending=True), [1, 2, 0, 3])
    same(paddle.clip(values, 0, 1.5), [1, NAN, 1.5, 0])
    same(paddle.cummax(values)[0], [1, NAN, NAN, NAN])
    same(paddle.logsumexp(tensor([[-INF, -INF], [INF, 0], [999, 0]]), 1), [-INF, INF, 999])
    same(paddle.logaddexp(tensor([-INF, INF]), tensor([-INF, INF])), [-INF, INF])
    same(paddle.logcumsumexp(tensor([-999.0, 999])), [-999, 999])
    same(paddle.nan_to_num(tensor([INF])), [np.finfo("float32").max])
    assert not paddle.allclose(values, values)
    assert paddle.allclose(values, values, equal_nan=True)


@pytest.mark.parametrize("p", [2, 1, 3, 0.5, INF])
def test_a_zero_vector_has_a_finite_gradient(p):
    assert gradient(lambda v: paddle.norm(v, p), [0.0, 0.0]) == [0, 0]


def test_gradients_at_awkward_points():
    assert gradient(paddle.max, [1.0, 2, 2]) == [0, 0.5, 0.5]
    assert gradient(paddle.std, [1.0, 1]) == [0, 0]
    assert gradient(paddle.logsumexp, [-INF, 0]) == [0, 1]
    np.testing.assert_allclose(gradient(linalg.det, [[1.0, 2], [2, 4]]), [[4, -2], [-2, 1]], 1e-5)


def test_empty_tensors(x):
    empty, nowhere = paddle.zeros([0, 3]), paddle.zeros([0], "int64")
    same(empty.sum(0), [0, 0, 0])
    same(empty.prod(), 1)
    same(empty.mean(), NAN)
    same(paddle.logsumexp(empty, 0), [-INF] * 3)
    same(empty.T @ empty, np.zeros((3, 3)))
    same(paddle.concat([empty, x]), x.numpy())
    same(paddle.scatter(x, nowhere, empty), x.numpy())
    for result in (
        paddle.gather(x, nowhere),
        paddle.tile(x, [0, 1]),
        paddle.einsum("ij,kjl->il", empty, paddle.ones([2, 3, 3])),
        empty.roll(1, 0).flip(0).sort(0).cumsum(0),
    ):
        same(result, np.zeros((0, 3)))
    assert paddle.nonzero(x > 9).shape == [0, 2]
    assert paddle.unique(empty).shape == paddle.masked_select(x, x > 9).shape == [0]
    assert gradient(lambda v: paddle.masked_select(v, v > 9), [1.0]) == [0]


def test_zero_dimensional_tensors():
    one = tensor(2.0)
    for function in (paddle.sum, paddle.max, paddle.median, paddle.sort, paddle.logsumexp):
        same(function(one), 2)
    for result in (paddle.topk(one, 1)[0], one.norm(), one.roll(1), one.tile([]), one.sum(-1)):
        same(result, 2)
    for result in (one.flatten(), one.cumsum(), paddle.stack([one]), one.unique()):
        same(result, [2])
    same(one.argmax(), 0)
    same(paddle.clip(one, tensor([3.0])), 3)


@pytest.mark.parametrize(
    ("function", "is_view"),
    [
        (lambda x: x.reshape([-1]), True),
        (lambda x: x.unsqueeze(0).squeeze(), True),
        (paddle.t, True),
        (paddle.diagonal, True),
        (lambda x: paddle.slice(x, [1], [1], [3]), True),
        (lambda x: paddle.unbind(x)[1], True),
        (lambda x: paddle.unstack(x)[1], False),
        (lambda x: paddle.split(x, 1)[0], False),
        (lambda x: paddle.cast(x, "float32"), False),
        (lambda x: paddle.tile(x, [1, 1, 1]), False),
        (lambda x: paddle.expand(x, [2, 3]), False),
        (lambda x: paddle.flip(x, 0), False),
        (paddle.add_n, False),
    ],
)
def test_views_and_copies(x, function, is_view):
    function(x).add_(tensor(1.0))
    assert (x.sum().item() != 15) == is_view


def test_in_place_variants(x):
    row = x[1]
    assert x.scale_(2).clip_(max=8).subtract_(x[0]) is x
    same(row, [6, 6, 4])
    assert paddle.where_(x > 5, x, -x) is x
    same(row, [6, 6, -4])
    assert list(inspect.signature(paddle.Tensor.clip_).parameters) == ["x", "min", "max", "name"]
    assert gradient(lambda v: (v * 2).square_().scale_(3), [1.0, 2]) == [24, 48]


def test_changing_shape_in_place(x):
    row = x[0]
    assert x.transpose_([1, 0]).unsqueeze_(0) is x
    x.scale_(2)
    same(x, [[[0, 6], [2, 8], [4, 10]]])
    same(row, [0, 2, 4])
    assert x.cast_("int32").dtype == paddle.int32

    def reshaped(v):
        y = (v * v).reshape_([2, 1])
        y[0].scale_(5)
        return y.cast_("float64")

    assert gradient(reshaped, [1.0, 2]) == [10, 4]
    with pytest.raises(ValueError, match="leaf"):
        tensor([1.0], stop_gradient=False).reshape_([1, 1])


@pytest.mark.parametrize("change", [paddle.Tensor.t_, lambda y: y.cast_("float64")])
def test_an_older_view_is_written_after_its_base_has_changed(change):
    leaf = tensor([[1.0, 2, 3], [4, 5, 6]], stop_gradient=False)
    y = leaf * 1
    row = y[0]
    change(y)
    row.scale_(10)
    same(row, [10, 20, 30])
    factor = 10 if y.shape == [3, 2] else 1
    assert y.sum().item() == 6 * factor + 15
    y.sum().backward()
    same(leaf.grad, [[factor] * 3, [1] * 3])


def test_a_view_of_everything_follows_a_write_to_its_base():
    def aliased(v):
        y = v * 1
        view = y.reshape([2])
        y.scale_(3)
        return view

    assert gradient(aliased, [1.0, 2]) == [3, 3]


def test_other_spellings(x):
    same(paddle.sum(input=x, dim=0, keepdim=True), [[3, 5, 7]])
    same(x.sum(0, True), [[3, 5, 7]])
    same(paddle.index_select(x, 1, tensor([2])), [[2], [5]])
    same(paddle.gather(x, dim=1, index=tensor([[2], [0]])), [[2], [3]])
    same(x.scatter(1, tensor([[2], [0]]), 9.0), [[0, 1, 9], [9, 4, 5]])
    assert x.reshape(3, 2).shape == x.transpose(dim0=0, dim1=1).shape == [3, 2]
    assert x.reshape([tensor(3), -1]).shape == x.reshape(tensor([3, 2])).shape == [3, 2]
    assert paddle.tolist(x) == [[0, 1, 2], [3, 4, 5]]
    out = paddle.empty([0])
    assert paddle.add(x, x, out=out) is out
    same(out, x.numpy() * 2)
    assert paddle.tensor.math.sum is paddle.sum
    assert paddle.tensor.manipulation.concat is paddle.concat


def test_runs_modes_and_counts():
    values = tensor([1, 1, 3, 3, 3, 1, 2])
    runs = paddle.unique_consecutive(values, True, True)
    assert [z.tolist() for z in runs] == [[1, 3, 1, 2], [0, 0, 1, 1, 1, 2, 3], [2, 3, 1, 1]]
    assert [z.item() for z in paddle.mode(values)] == [1, 5]
    assert [z.item() for z in paddle.median(tensor([4.0, 1, 3, 2]), 0, mode="min")] == [2, 3]
    same(paddle.cummax(values)[1], [0, 1, 2, 3, 4, 4, 4])
    same(paddle.histogram(values, 2), [3, 4])
    same(paddle.isin(values, tensor([2, 3]), invert=True), [1, 1, 0, 0, 0, 1, 0])
    same(paddle.shard_index(values, 4, 2, 1), [-1, -1, 1, 1, 1, -1, 0])


def test_small_constructions(x):
    same(paddle.block_diag([x[:1, 1:], x[1, :1]]), [[1, 2, 0], [0, 0, 3]])
    same(paddle.multiplex([x, -x], tensor([[1], [0]])), [[0, -1, -2], [3, 4, 5]])
    same(paddle.scatter_nd(tensor([[1], [1]]), tensor([2.0, 3]), [3]), [0, 5, 0])
    same(paddle.vander(x[0]), np.vander([0, 1, 2]))
    same(paddle.combinations(x[1]), [[3, 4], [3, 5], [4, 5]])
    same(paddle.cartesian_prod([x[0, :2], x[1, :2]]), [[0, 3], [0, 4], [1, 3], [1, 4]])
    same(paddle.stack(paddle.frexp(tensor([-3, 2.0**127]))), [[-0.75, 0.5], [2, 128]])
    same(paddle.as_strided(x[1], [2, 2], [1, 2], 4), [[1, 3], [2, 4]])
    same(paddle.increment(tensor([1])), [2])
    same(linalg.matrix_rank(paddle.stack([x, x[:1].tile([2, 1])])), [2, 1])


def test_complex_parts_and_bytes():
    pairs = tensor([[3.0, 4], [1, INF]])
    z = paddle.as_complex(pairs)
    same(paddle.as_real(paddle.conj(z)), [[3, -4], [1, -INF]])
    same(paddle.angle(z[0]), np.arctan2(4, 3))
    assert gradient(lambda v: paddle.as_complex(v).abs(), [3.0, 4]) == pytest.approx([0.6, 0.8])
    same(pairs.view("int32"), pairs.numpy().view("int32"))
    same(pairs.view("uint8"), pairs.numpy().view("uint8"))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x.sum(2), ValueError, "sum: axis 2"),
        (lambda x: x[:0].max(), ValueError, "max: .* no elements"),
        (lambda x: x.max(dim=0), TypeError, "dim"),
        (lambda x: x.sum(axis=0, dim=1), ValueError, "twice"),
        (lambda x: x.reshape([4, -1]), ValueError, r"reshape: .*\[2, 3\]"),
        (lambda x: x.split(2, 1), ValueError, "split: .* 3 has no 2"),
        (lambda x: x.split([1, 1], 1), ValueError, "split: .* add up to 3"),
        (lambda x: x.tile([-1]), ValueError, "tile"),
        (lambda x: x.as_strided([4], [2]), ValueError, "as_strided: .* within 6"),
        (lambda x: x.clip(3, 1), ValueError, "clip: min 3"),
        (lambda x: x.topk(4), ValueError, "topk: .* is 4"),
        (lambda x: x @ x, ValueError, "matmul: .* 3 is not 2"),
        (lambda x: paddle.bmm(x, x.T), ValueError, "bmm"),
        (lambda x: paddle.concat([]), ValueError, "concat"),
        (lambda x: paddle.concat([x, x.T]), ValueError, "concat"),
        (lambda x: paddle.stack([x, x[:1]]), ValueError, "stack"),
        (lambda x: paddle.add_n([x, x[0]]), ValueError, "add_n"),
        (lambda x: paddle.where(x, x, x), ValueError, "where"),
        (lambda x: paddle.einsum("ij,jk", x, x), ValueError, "'j' have sizes 3 and 2"),
        (lambda x: paddle.einsum("ij->k", x), ValueError, "einsum"),
        (lambda x: paddle.einsum("i", x), ValueError, "2 dimensions"),
        (lambda x: x.gather(tensor([0.0])), ValueError, "gather: .* float32"),
        (lambda x: x.gather(tensor([2])), IndexError, "gather: index 2"),
        (lambda x: x.gather_nd(tensor([[0, 3]])), ValueError, "gather_nd: index 3"),
        (lambda x: x.index_select(tensor([-3])), ValueError, "index_select: index -3"),
        (lambda x: x.index_sample(tensor([[0], [-1]])), ValueError, "index_sample: index -1"),
        (lambda x: x.take_along_axis(tensor([[3]]), 1), IndexError, "take_along_axis: index 3"),
        (lambda x: x.scatter(tensor([2]), x[:1]), IndexError, "scatter: index 2"),
        (lambda x: x.add_(x.unsqueeze(0)), ValueError, "does not fit"),
        (lambda x: linalg.inv(x), ValueError, "inverse: expected square"),
        (lambda x: linalg.inv(x[:, :2] * 0), ValueError, "inverse: singular"),
        (lambda x: linalg.cholesky(-x[:, :2]), ValueError, "cholesky: .* positive definite"),
    ],
)
def test_errors(x, function, error, message):
    with pytest.raises(error, match=message):
        function(x).numpy()


def test_lu_reports_a_zero_pivot_and_can_leave_rows_in_place():
    x = paddle.to_tensor([[[1.0, 2.0], [2.0, 4.0]], [[1.0, 2.0], [4.0, 2.0]]])
    assert paddle.linalg.lu(x, get_infos=True)[2].tolist() == [2, 0]
    packed, pivots = paddle.linalg.lu(x[1], pivot=False)
    assert (packed.tolist(), pivots.tolist()) == ([[1, 2], [4, -6]], [1, 2])
    with pytest.raises(ValueError, match="pivots must be between 1 and 2"):
        paddle.linalg.lu_unpack(packed, pivots + 1)[0].numpy()


def test_histogramdd_counts_points_in_a_grid():
    points = paddle.to_tensor([[0.0, 0.5], [0.5, 3.0], [2.0, 3.5]])
    counts, edges = paddle.histogramdd(points, [2, 1], [0, 2, 0, 4])
    assert counts.tolist() == [[2], [1]]
    assert [each.tolist() for each in edges] == [[0, 1, 2], [0, 4]]


def test_a_product_of_8_bit_floats_is_in_half_precision():
    x = paddle.to_tensor([[1.0, -2.0], [0.5, 4.0]]).astype("float8_e4m3fn")
    result = paddle.linalg.fp8_fp8_half_gemm_fused(x, x, transpose_y=True, scale=2, act="relu")
    assert (result.dtype, result.tolist()) == (paddle.float16, [[10, 0], [0, 32.5]])


@pytest.mark.parametrize(
    ("call", "dtype", "expected"),
    [
        (lambda t: paddle.round(t([1.6 - 2.5j])), "complex64", [2 - 2j]),
        (lambda t: paddle.nan_to_num(t([complex(np.nan, 1)])), "complex64", [1j]),
        (lambda t: paddle.angle(t([-0.0, 2.0, -1.0])), "float32", [0, 0, np.pi]),
        (lambda t: paddle.atan2(t([1]), t([0])), "float64", [np.pi / 2]),
        (lambda t: paddle.copysign(t([2, -3]), t([-0.0, 1.0])), "int64", [-2, 3]),
        (lambda t: paddle.linspace(0.7, 10.7, 4, "int32"), "int32", [0, 3, 6, 10]),
        (lambda t: paddle.einsum("iJ,j", t([[1, 2]]), t([3, 4])), "int64", [11]),
        (lambda t: paddle.median(paddle.ones([0, 2]), 0), "float32", [np.nan, np.nan]),
        (lambda t: paddle.linalg.matrix_rank(paddle.ones([0, 2])), "int64", 0),
        (lambda t: t([1.0, 2.0]).equal_(t([2.0])), "bool", [False, True]),
        (lambda t: t([1, 3]).divide_(t([2])), "float32", [0.5, 1.5]),
        (lambda t: t([[1], [3]]).cumsum_(), "int64", [1, 4]),
        (lambda t: paddle.hstack(t([[1], [3]])), "int64", [1, 3]),
        (lambda t: paddle.argmax(t([1, 3]), out=paddle.empty([0])), "int64", 1),
        (lambda t: paddle.tensor.creation.cauchy_(t([1.0]), 2, 0), "float32", [2]),
    ],
)
def test_corners_where_paddle_decides(call, dtype, expected):
    result = call(paddle.to_tensor).numpy()
    np.testing.assert_array_equal(result, np.array(expected, dtype), strict=True)


@pytest.mark.parametrize(
    "old, asked, new",
    [
        ([0, 2, 3], [0, -1], [0, 6]),
        ([2, 0, 4], [-1, 0], [8, 0]),
        ([0, 4], [2, 0, -1], [2, 0, 2]),
        ([0, 0, 6], [0, -1, 0], [0, 6, 0]),
        ([0, 4], [-1, 2], [0, 2]),
        ([0, 4], [0, 3, -1], None),
        ([0, 0, 6], [0, -1], None),
    ],
)
def test_an_empty_batch_is_reshaped_as_in_paddle(old, asked, new):
    if new is None:
        with pytest.raises(ValueError, match="cannot take the shape"):
            paddle.zeros(old).reshape(asked)
    else:
        assert paddle.zeros(old).reshape(asked).shape == new


@pytest.mark.parametrize(
    "change, expected",
    [
        (lambda x, v: x.__setitem__(0, v * 4), [432, 432]),
        (lambda x, v: x.add_(v * 4), [588, 532]),
        (lambda x, v: x.unsqueeze_(0), [12, 4]),
    ],
)
def test_a_programs_input_can_change_in_place(change, expected):
    static, main = paddle.static, paddle.static.Program()
    with paddle.pir_utils.IrGuard(), static.program_guard(main):
        x, v = static.data("x", [1]), static.data("v", [1])
        x.stop_gradient = v.stop_gradient = False
        change(x, v)
        y = (x * x * v).sum()
        feed = {"x": np.float32([2]), "v": np.float32([3])}
        found = static.Executor().run(main, feed, [y, *static.gradients(y, [v])])
    assert [z.item() for z in found] == expected


def test_other_keywords_reach_through_a_decorator():
    x, out = paddle.ones([1, 2, 2]), paddle.empty([2])
    assert paddle.bmm(input=x, mat2=x).tolist() == [[[2, 2], [2, 2]]]
    assert paddle.dot(x[0, 0], tensor=x[0, 0]).item() == 2
    assert paddle.roll(tensor([1.0, 2.0]), 1, out=out) is out and out.tolist() == [2, 1]


@pytest.mark.parametrize("descending", [False, True])
def test_long_float32_rows_sort_like_float64_ones(descending):
    values = [0.0, -0.0, 1e-45, -1e-45, 1.5, -1.5, 2, -2, np.inf, -np.inf, np.nan, -np.nan]
    x = np.random.default_rng(0).choice(values, (700, 3)).astype("float32")
    found, expected = (
        paddle.argsort(paddle.to_tensor(x, dtype), 0, descending, stable=True).numpy()
        for dtype in ("float32", "float64")
    )
    np.testing.assert_array_equal(found, expected)
