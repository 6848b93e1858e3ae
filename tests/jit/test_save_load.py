import copy

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.base.layer_helper import LayerHelper
from sampan.static import InputSpec

ROWS = [InputSpec([None, 3], name="rows")]


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.Dropout(), nn.Tanh())
        self.head = nn.Linear(4, 2)

    def forward(self, x, scale=2):
        hidden = self.body(x)
        return {"scores": self.head(hidden + hidden.detach()) * scale, "hidden": hidden}

    @paddle.jit.to_static(input_spec=[InputSpec([None, 4])])
    def classify(self, hidden):
        return self.head(hidden)


def same(x, y):
    np.testing.assert_allclose(x.numpy(), y.numpy(), rtol=1e-5, atol=1e-6, strict=True)


def through_a_file(function, specs, folder, **options):
    paddle.jit.save(function, folder / "model", specs, **options)
    return paddle.jit.load(folder / "model")


def test_a_loaded_layer_infers_and_learns_as_the_original_does(tmp_path):
    net = Net()
    loaded = through_a_file(net, ROWS, tmp_path)
    assert net.training and not loaded.training and isinstance(loaded, paddle.jit.TranslatedLayer)
    assert list(loaded.state_dict()) == [f"param_{i}" for i in range(8)]
    net.eval(), loaded.train()
    optimizers = [paddle.optimizer.SGD(0.1, parameters=x.parameters()) for x in (net, loaded)]
    for batch in (2, 7, 1):
        x = paddle.randn([batch, 3])
        (hidden, scores), wanted = loaded(x), net(x)
        same(hidden, wanted["hidden"])
        same(scores, wanted["scores"])
        for optimizer, y in zip(optimizers, (wanted["scores"], scores), strict=True):
            y.square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
    same(loaded.classify(paddle.ones([1, 4])), net.classify(paddle.ones([1, 4])))


def test_a_loaded_layer_inside_another_is_copied_traced_and_saved(tmp_path):
    inner = through_a_file(nn.Linear(3, 4), ROWS, tmp_path)
    net, x = nn.Sequential(copy.deepcopy(inner), nn.Linear(4, 2)), paddle.randn([5, 3])
    inner.param_1.set_value(paddle.zeros([3, 4]))
    assert net[0](x).abs().sum() > 0
    same(through_a_file(net, ROWS, tmp_path)(x), net(x))
    paddle.jit.to_static(net, full_graph=True)(x).sum().backward()
    assert all(parameter.grad is not None for parameter in net.parameters())


def test_where_the_inputs_are_learned_from(tmp_path):
    net, x = Net(), paddle.randn([2, 3])
    with pytest.raises(ValueError, match="needs to know the inputs"):
        paddle.jit.save(net, tmp_path / "model")
    assert through_a_file(net, [x], tmp_path)._input_spec() == [InputSpec([2, 3], name="x")]
    paddle.jit.to_static(net).eval()
    wanted = net(x, scale=5)["scores"]
    same(through_a_file(net, None, tmp_path, output_spec=[1])(x), wanted)
    assert through_a_file(paddle.jit.to_static(net, ROWS), None, tmp_path)._input_spec() == ROWS


def test_hooks(tmp_path):
    net, x = nn.Linear(3, 2), paddle.randn([2, 3])
    bare = net(x)
    net.register_forward_post_hook(lambda layer, inputs, y: y + 1)
    same(through_a_file(net, ROWS, tmp_path)(x), bare)
    same(through_a_file(net, ROWS, tmp_path, with_hook=True)(x), bare + 1)


def test_an_extent_that_most_sizes_agree_on_is_still_not_taken_as_known(tmp_path):
    table = paddle.randn([32])

    def positions(x):
        cut = table[: x.shape[0]]
        return cut.sum() / cut.shape[0] if x.shape[0] != 1 else cut.sum() * 0

    loaded = through_a_file(positions, ROWS, tmp_path)
    for batch in (1, 5, 40):
        same(loaded(paddle.ones([batch, 3])), positions(paddle.ones([batch, 3])))


def test_what_python_assumes_about_extents_the_model_asserts(tmp_path):
    def pairs(x):
        assert x.shape[0] % 2 == 0 and x.shape[0] < 100
        return x.reshape([-1, 6])

    def usually(x):
        return x * 2 if x.shape[0] == 333 else x

    with pytest.warns(UserWarning, match="will refuse inputs unless"):
        loaded = through_a_file(pairs, ROWS, tmp_path)
    assert loaded(paddle.ones([4, 3])).shape == [2, 6]
    with pytest.raises(ValueError, match=r"an assertion of the model fails.*\[102, 3\]"):
        loaded(paddle.ones([102, 3]))
    loaded = through_a_file(usually, ROWS, tmp_path)
    assert loaded(paddle.ones([333, 3])).max() == 2 and loaded(paddle.ones([3, 3])).max() == 1


def test_an_assertion_about_values_is_checked_at_each_run(tmp_path):
    def root(x):
        assert x.max() < 10
        if x.min() < 0:
            raise ValueError("negative")
        return x.sqrt()

    ones = paddle.ones([2, 3])
    for call in (through_a_file(root, ROWS, tmp_path), paddle.jit.to_static(root, full_graph=True)):
        for _ in range(3):
            same(call(ones * 4), ones * 2)
        for bad in (-ones, ones * 16):
            with pytest.raises(ValueError, match="an assertion of the model fails"):
                call(bad)


def test_a_squeezed_axis_of_unknown_extent_must_have_one_element(tmp_path):
    def first(x):
        return x.squeeze(0) * x.squeeze(0).ndim

    with pytest.warns(UserWarning, match="the axis to squeeze at"):
        loaded = through_a_file(first, ROWS, tmp_path)
    same(loaded(paddle.ones([1, 3])), paddle.ones([3]))
    with pytest.raises(ValueError, match=r"an assertion of the model fails.*\[2, 3\]"):
        loaded(paddle.ones([2, 3]))
    traced = paddle.jit.to_static(first, ROWS, full_graph=True)
    for batch in (2, 1, 3):
        same(traced(paddle.ones([batch, 3])), first(paddle.ones([batch, 3])))


def test_a_bound_that_all_sample_sizes_reach_is_not_taken_as_the_extent(tmp_path):
    def mean(x):
        head = paddle.arange(min(x.shape[0] * 3, 2 + x.shape[0] % 101, 3), dtype="float32")
        return head.sum() / head.shape[0]

    loaded = through_a_file(mean, ROWS, tmp_path)
    for batch in (4, 101):
        same(loaded(paddle.ones([batch, 3])), mean(paddle.ones([batch, 3])))


def test_extents_are_followed_through_shape_tensors_and_loops(tmp_path):
    def halved(x):
        y = x.reshape([paddle.shape(x)[0], 3])
        while paddle.shape(y)[0] > 4:
            y = y[::2]
        mask = None
        if paddle.shape(y)[0] > 1:  # no branch can give a tensor or None
            mask = y.sign()
        assert y.shape == (y * 2).shape
        return y * mask

    with pytest.warns(UserWarning, match=r"unless the condition at .*py:\d+ is True"):
        loaded = through_a_file(halved, ROWS, tmp_path)
    for batch in (2, 9):
        same(loaded(x := paddle.randn([batch, 3])), halved(x))
    with pytest.raises(ValueError, match="an assertion of the model fails"):
        loaded(paddle.ones([1, 3]))


def test_operators_that_a_layer_helper_appends(tmp_path):
    def priors(x):
        sizes = {"min_sizes": [2.0], "max_sizes": [3.0], "aspect_ratios": [2.0], "flip": True}
        if paddle.in_dynamic_mode():
            return paddle.vision.ops.prior_box(x, x, **sizes, clip=True)[0]
        helper = LayerHelper("prior_box")
        boxes, spreads = (helper.create_variable_for_type_inference("float32") for _ in "ab")
        outputs = {"Boxes": boxes, "Variances": spreads}
        attrs = sizes | {"variances": [0.1] * 4}
        helper.append_op("prior_box", {"Input": x, "Image": x}, outputs, attrs)
        return boxes

    loaded = through_a_file(priors, [InputSpec([None, 1, None, None])], tmp_path)
    for shape in ([1, 1, 3, 4], [2, 1, 5, 2]):
        same(loaded(paddle.ones(shape)), priors(paddle.ones(shape)))


def test_what_only_the_small_sample_sizes_agree_on_is_not_taken_as_known(tmp_path):
    def cells(x):
        coarse = x[:, ::32]
        wide = x.unsqueeze(2).expand([-1, -1, 512])
        rows = wide.reshape([coarse.shape[1], paddle.shape(x)[0], -1])
        return x[0, 0] * rows.shape[0]

    loaded = through_a_file(cells, [InputSpec([None, None])], tmp_path)
    assert [loaded(paddle.ones([2, n])).item() for n in (8, 64, 96)] == [1, 2, 3]


def test_saving_warns_if_the_model_will_refuse_a_size_that_its_code_names(tmp_path):
    def gated(x):
        return x if x.shape == [333, 3] else x.abs()

    with pytest.warns(UserWarning, match=r"unless eq\(rows.shape\[0\], 333\) is False"):
        through_a_file(gated, ROWS, tmp_path)


def test_a_condition_that_cannot_be_a_branch_leaves_the_others_so(tmp_path):
    def masked(x):
        mask = x.sign() if x.shape[0] > 1 else None
        return x * mask if x.shape[0] != 5 else x

    with pytest.warns(UserWarning, match=r"unless the condition at \S+ is True$"):
        loaded = through_a_file(masked, ROWS, tmp_path)
    for batch in (2, 5):
        same(loaded(x := paddle.randn([batch, 3])), masked(x))


def test_masks_of_images_are_not_tried_at_the_largest_sizes(tmp_path):
    loaded = through_a_file(lambda x: x[x > 0], [InputSpec([None, 3, None, None])], tmp_path)
    assert loaded(paddle.to_tensor([1.0, -1.0, 2.0]).reshape([1, 3, 1, 1])).tolist() == [1, 2]


def test_refusals(tmp_path):
    counter = paddle.zeros([])

    def counting(x):
        return x + counter.add_(paddle.ones([]))

    with pytest.raises(RuntimeError, match=r"test_save_load.py:\d+ needs in Python"):
        paddle.jit.save(lambda x: x * np.log(x.shape[0]), tmp_path / "model", ROWS)
    with pytest.raises(NotImplementedError, match="writes the weight"):
        paddle.jit.save(counting, tmp_path / "model", ROWS)
    with pytest.raises(NotImplementedError, match="combine_params"):
        paddle.jit.save(Net(), tmp_path / "model", ROWS, combine_params=True)
    with pytest.raises(ValueError, match="no option 'format'"):
        paddle.jit.save(Net(), tmp_path / "model", ROWS, format="onnx")
    with pytest.raises(ValueError, match="such as 'folder/model'"):
        paddle.jit.save(Net(), f"{tmp_path}/", ROWS)
    assert not list(tmp_path.iterdir()) and counter == 0
    with pytest.raises(ValueError, match=r"'rows' must be float32\[-1, 3\], not int64"):
        through_a_file(Net(), ROWS, tmp_path)(paddle.ones([1, 3], "int64"))
