import ml_dtypes
import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn

HALF, FULL = paddle.bfloat16, paddle.float32


def mixed(**options):
    return paddle.amp.auto_cast(dtype="bfloat16", **options)


def rounded(x):
    return np.asarray(x).astype(ml_dtypes.bfloat16).astype("float32")


def values(x):
    return x.astype("float32").numpy()


def test_a_white_operator_rounds_its_operands_and_gradients_stay_float32(exec_mode):
    layer, x = nn.Linear(8, 4), paddle.randn([3, 8])
    with mixed():
        y = layer(x)
        y.sum().backward()
    expected = rounded(rounded(x.numpy()) @ rounded(layer.weight.numpy()))
    assert (y.dtype, layer.weight.grad.dtype) == (HALF, FULL)
    np.testing.assert_array_equal(values(y), expected)
    np.testing.assert_array_equal(layer.weight.grad[:, 0], rounded(rounded(x.numpy()).sum(0)))


@pytest.mark.parametrize(
    ("options", "expected"),  # matmul, exp of half, half + half, half + float32, relu of float32
    [
        ({"level": "O0"}, "fhhff"),
        ({"level": "OD"}, "hffff"),
        ({"level": "O1"}, "hfhff"),
        ({"level": "O2"}, "hhhff"),
        ({"level": "O2", "use_promote": False}, "hhhhh"),
        ({"custom_white_list": ["exp", "elementwise_add"]}, "hhhhf"),
        ({"custom_black_list": {"matmul_v2", "elementwise_add"}}, "fffff"),
        ({"enable": False}, "fhhff"),
    ],
)
def test_levels_and_lists(options, expected):
    x = paddle.ones([2, 2])
    h = x.astype(HALF)
    with mixed(**options):
        results = x @ x, h.exp(), h + h, h + x, F.relu(x)
    assert "".join("h" if y.dtype == HALF else "f" for y in results) == expected


def test_layers_give_the_dtypes_of_their_operators():
    image, ids = paddle.randn([2, 2, 4, 4]), paddle.to_tensor([0, 1])
    with mixed():
        y = nn.Conv2D(2, 2, 1)(image)
        halves = [
            y,
            nn.BatchNorm2D(2)(y),
            F.max_pool2d(y, 2),
            F.dropout(y),
            y.transpose([1, 0, 2, 3]),
        ]
        halves += [
            F.scaled_dot_product_attention(image, image, image),
            nn.Linear(2, 2)(image[0, 0, 0, :2]),
        ]
        halves += [paddle.einsum("ij->ji", image[0, 0])]
        wholes = [nn.LayerNorm(4)(y), nn.GroupNorm(1, 2)(y), F.softmax(y), y.mean(), y.norm()]
        wholes += [F.cross_entropy(y.flatten(1), ids), F.interpolate(y, [3, 3], mode="bilinear")]
        wholes += [paddle.concat([y, image]), paddle.linalg.pinv(y[0, 0]), y.flatten(1).cumsum()]
    assert [x.dtype for x in halves] == [HALF] * len(halves)
    assert [x.dtype for x in wholes] == [FULL] * len(wholes)


def test_blocks_nest_decorate_and_end_on_errors():
    x = paddle.ones([2, 2])
    square = mixed()(lambda: x @ x)
    assert square().dtype == square().dtype == HALF
    with mixed():
        with paddle.amp.auto_cast(False):
            assert (x @ x).dtype == FULL
        with pytest.raises(ValueError, match="do not fit"):
            x @ paddle.ones([3, 3])
        assert (x @ x).dtype == HALF
        assert paddle.is_autocast_enabled()
        assert paddle.get_autocast_dtype() == "bfloat16"
    assert (x @ x).dtype == FULL


def test_updates_writes_and_initializers_are_never_cast():
    def run():
        paddle.seed(1)
        layer = nn.Linear(3, 3, weight_attr=nn.initializer.TruncatedNormal())
        layer.weight.grad = paddle.randn([3, 3])
        clip = nn.ClipGradByGlobalNorm(0.1)
        paddle.optimizer.SGD(0.1, layer.parameters(), grad_clip=clip).step()
        return layer.weight.detach().add_(paddle.full([3], 1e-4)).numpy()

    with mixed(level="O2", use_promote=False):
        inside = run()
    np.testing.assert_array_equal(inside, run())


def test_a_pass_without_gradients_does_not_cut_later_ones():
    layer, x = nn.Linear(2, 2), paddle.ones([3, 2])
    with mixed():
        with paddle.no_grad():
            layer(x)
        layer(x).sum().backward()
    np.testing.assert_array_equal(layer.weight.grad, np.full((2, 2), 3))


def test_float16_and_the_scaler_are_off_on_the_cpu():
    x = paddle.ones([2, 2])
    with pytest.warns(UserWarning, match="no effect on the CPU"), paddle.amp.auto_cast():
        assert (x @ x).dtype == FULL
    with pytest.warns(UserWarning, match="no effect on the CPU"):
        scaler = paddle.amp.GradScaler()
    assert scaler.scale(x) is x
    assert scaler.state_dict() == {}
    assert paddle.amp.is_bfloat16_supported()
    assert not paddle.amp.is_float16_supported()


@pytest.mark.parametrize(
    "options",
    [{"level": "O3"}, {"dtype": "int8"}, {"custom_white_list": ["a"], "custom_black_list": ["a"]}],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=r"level|dtype|both"), paddle.amp.auto_cast(**options):
        pass


def test_decorate_casts_all_but_norms_and_excluded_layers():
    model = nn.Sequential(
        nn.Linear(2, 2), nn.LayerNorm(2), nn.BatchNorm1D(2), nn.Linear(2, 2), nn.PReLU()
    )
    excluded = [model[3], nn.PReLU]
    options = {"level": "O2", "dtype": "bfloat16", "save_dtype": "float32"}
    assert paddle.amp.decorate(model, excluded_layers=excluded, **options) is model
    assert [x.weight.dtype for x in model[:4]] == [HALF, FULL, FULL, FULL]
    assert model[4].parameters()[0].dtype == FULL
    assert {x.dtype for x in model.state_dict().values()} == {FULL}
    model.set_state_dict(model.state_dict())
    assert model[0].weight.dtype == HALF


@pytest.mark.parametrize(("master_weight", "expected"), [(None, 1 - 2**-6), (False, 1)])
def test_master_weights_gather_small_steps(master_weight, expected, exec_mode):
    layer = nn.Linear(1, 1, weight_attr=nn.initializer.Constant(1))
    sgd = paddle.optimizer.SGD(2**-10, layer.parameters())
    paddle.amp.decorate(layer, sgd, "O2", "bfloat16", master_weight)
    for _ in range(16):
        with mixed(level="O2"):
            layer(paddle.ones([1, 1])).backward()
        sgd.step()
        sgd.clear_grad()
    assert values(layer.weight).item() == expected


def test_master_gradients_add_up_in_float32():
    layer = paddle.amp.decorate(nn.Linear(1, 1), level="O2", dtype="bfloat16", master_grad=True)
    for _ in range(2):
        for x in (1, 2**-12):
            layer(paddle.full([1, 1], x, HALF)).backward()
        assert layer.weight.grad.item() == 1 + 2**-12
        layer.clear_gradients()
        assert layer.weight.grad.dtype == FULL


def test_a_sparse_table_keeps_its_row_gradient():
    table = nn.Embedding(9, 2, sparse=True)
    with mixed(level="O2", use_promote=False):
        table(paddle.to_tensor([1, 1])).sum().backward()
    assert table.weight.grad.is_selected_rows()


def test_to_static_keeps_a_program_for_each_policy():
    layer, x = nn.Linear(4, 4), paddle.randn([2, 4])
    converted = paddle.jit.to_static(lambda x: F.relu(layer(x)), full_graph=True)
    assert converted(x).dtype == FULL
    with mixed():
        y, expected = converted(x), F.relu(layer(x))
    assert y.dtype == HALF
    np.testing.assert_array_equal(values(y), values(expected))
    y.sum().backward()
    assert layer.weight.grad.dtype == converted(x).dtype == FULL


def test_importing_the_module_auto_cast_keeps_the_function(run_code):
    code = "from paddle.amp.auto_cast import amp_guard; import paddle"
    run_code(f"{code}; assert paddle.amp.auto_cast is amp_guard")


PRODUCTS = {
    "bmm": lambda x: paddle.bmm(x[None], x[None]),
    "mv": lambda x: paddle.mv(x, x[0]),
    "addmm": lambda x: paddle.addmm(x, x, x),
    "baddbmm": lambda x: paddle.baddbmm(x[None], x[None], x[None]),
    "multi_dot": lambda x: paddle.linalg.multi_dot([x, x, x]),
    "bilinear": lambda x: F.bilinear(x, x, x[None]),
    "sparse_conv": lambda x: paddle.sparse.nn.functional.conv2d(
        x[None, None].to_sparse_coo(3), x[None, None]
    ).values(),
}


@pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
def test_a_product_that_is_on_no_list_is_not_rounded(product):
    x = paddle.randn([3, 3])
    with mixed():
        y = product(x)
    np.testing.assert_array_equal(y, product(x))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("bmm", PRODUCTS["bmm"]),
        ("mish", F.mish),
        ("swish", F.swish),
        ("tanh_shrink", F.tanhshrink),
        ("prelu", lambda x: F.prelu(x, x[0])),
    ],
)
def test_custom_lists_know_compositions_by_their_operators(name, function):
    x = paddle.ones([2, 2])
    with mixed(custom_white_list=[name]):
        assert function(x).dtype == HALF
    with mixed(custom_black_list=[name]):
        assert function(x.astype(HALF)).dtype == FULL


def test_box_coordinates_are_never_rounded():
    x, boxes = paddle.randn([1, 1, 4, 300]), paddle.to_tensor([[257.0, 0, 259, 3]])
    arguments = x, boxes, paddle.to_tensor([1], "int32"), 2
    with mixed(level="O2", use_promote=False):
        y = paddle.vision.ops.roi_align(*arguments)
    np.testing.assert_array_equal(y, paddle.vision.ops.roi_align(*arguments))


def test_master_weights_reach_a_wrapped_optimizer():
    layer = nn.Linear(1, 1, nn.initializer.Constant(1.0), False)
    inner = paddle.optimizer.SGD(2**-10, layer.parameters())  # a step too small for bfloat16
    optimizer = paddle.incubate.LookAhead(inner, alpha=1.0)
    paddle.amp.decorate(layer, optimizer, "O2", "bfloat16")
    for _ in range(8):
        layer.weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert float(layer.weight) == 1 - 2**-7
