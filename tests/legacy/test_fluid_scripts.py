"""Whole scripts in the style of Paddle 1, on synthetic images."""

from pathlib import Path

import numpy as np
import pytest
from sampan.fluid.dygraph import BatchNorm, Conv2D, Dropout, Linear, Pool2D, Sequential

import sampan as paddle
from sampan import fluid

L = fluid.layers


def images():
    rng = np.random.default_rng(0)
    patterns = rng.normal(size=(4, 64))
    for label in rng.integers(4, size=128):
        yield (patterns[label] + rng.normal(scale=0.3, size=64)).astype("float32"), int(label)


@pytest.mark.parametrize("filename", [None, "all"])
def test_a_static_classifier_learns_and_is_restored(tmp_path, filename):
    image, label = L.data("image", [1, 8, 8]), L.data("label", [1], dtype="int64")
    hidden = fluid.nets.simple_img_conv_pool(image, 8, 3, 2, 2, act="relu")
    scores = L.fc(L.dropout(L.batch_norm(hidden), 0.1), size=4, act="softmax")
    loss, accuracy = L.mean(L.cross_entropy(scores, label)), L.accuracy(scores, label)
    testing = fluid.default_main_program().clone(for_test=True)
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByGlobalNorm(5.0))
    fluid.optimizer.AdamOptimizer(L.piecewise_decay([20], [0.02, 0.01])).minimize(loss)
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    loader = fluid.io.DataLoader.from_generator([image, label], capacity=4)
    loader.set_sample_generator(images, 16, places=fluid.cpu_places(1))
    program = fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel(loss.name)
    for _ in range(4):
        for feed in loader():
            executor.run(program, feed)
    feed = fluid.DataFeeder([image, "label"], fluid.CPUPlace()).feed(images())
    trained = executor.run(testing, feed, [loss, accuracy])
    assert trained[1][0] > 0.95
    fluid.io.save_persistables(executor, tmp_path / "a", filename=filename)
    fluid.save(fluid.default_main_program(), tmp_path / "b")
    with fluid.scope_guard(fluid.Scope()):
        fluid.io.load_persistables(executor, tmp_path / "a", filename=filename)
        assert executor.run(testing, feed, [loss, accuracy]) == trained
    with fluid.scope_guard(fluid.Scope()):
        fluid.load(testing, tmp_path / "b")
        assert executor.run(testing, feed, [loss, accuracy]) == trained
        damaged = tmp_path / "a" / (filename or "fc_0.w_0")
        damaged.write_bytes(damaged.read_bytes()[:-1])
        with pytest.raises(ValueError, match="cut short"):
            fluid.io.load_persistables(executor, tmp_path / "a", filename=filename)


class Classifier(fluid.dygraph.Layer):
    def __init__(self):
        super().__init__()
        self.features = Sequential(
            Conv2D(1, 8, 3), BatchNorm(8, act="relu"), Pool2D(2, "max", 2), Dropout(0.1)
        )
        self.head = Linear(72, 4, act="softmax")

    def forward(self, x):
        x = self.features(L.reshape(x, [-1, 1, 8, 8]))
        return self.head(L.dropout(L.flatten(x), 0.1))


def test_a_dygraph_classifier_learns_and_is_restored(tmp_path):
    with fluid.dygraph.guard(fluid.CPUPlace()):
        model, twin = Classifier(), Classifier()
        rate = fluid.dygraph.ExponentialDecay(0.02, 20, 0.5)
        optimizer = fluid.optimizer.Adam(rate, parameter_list=model.parameters())
        loader = fluid.io.DataLoader.from_generator(capacity=4)
        loader.set_sample_list_generator(paddle.batch(images, 16))
        for _ in range(4):
            for x, label in loader():
                loss = L.mean(L.cross_entropy(model(x), L.unsqueeze(label, [1])))
                loss.backward()
                optimizer.minimize(loss)
                model.clear_gradients()
        for owner in (model, optimizer):
            fluid.dygraph.save_dygraph(owner.state_dict(), tmp_path / "model")
        weights, state = fluid.dygraph.load_dygraph(tmp_path / "model")
        twin.set_dict(weights)
        optimizer.set_dict(state)
        assert optimizer.current_step_lr() == pytest.approx(0.02 * 0.5 ** (32 / 20))
        model.eval(), twin.eval()
        assert L.accuracy(model(x), label.unsqueeze(1)).numpy()[0] > 0.9
        np.testing.assert_array_equal(model(x).numpy(), twin(x).numpy())


def test_the_other_dygraph_layers():
    with fluid.dygraph.guard():
        table = fluid.dygraph.Embedding([5, 6], padding_idx=0)
        rows = table(fluid.dygraph.to_variable([0, 3]))
        np.testing.assert_array_equal(rows.numpy(), [np.zeros(6), table.weight.numpy()[3]])
        expected = paddle.nn.LayerNorm(6)(rows).tanh().numpy()
        np.testing.assert_allclose(fluid.dygraph.LayerNorm(6, act="tanh")(rows).numpy(), expected)
        larger = fluid.dygraph.Conv2DTranspose(1, 2, 2, stride=2)(rows.reshape([1, 1, 2, 6]))
        assert larger.shape == [1, 2, 4, 12]
    assert isinstance(paddle.nn.ReLU(), fluid.dygraph.Layer)
    assert not isinstance(paddle.nn.ReLU(), Linear)


def test_readers():
    reader = paddle.reader
    five = reader.cache(reader.firstn(lambda: range(9), 5))
    assert list(paddle.batch(five, 2, drop_last=True)()) == [[0, 1], [2, 3]]
    assert sorted(reader.buffered(reader.shuffle(five, 3), 2)()) == [0, 1, 2, 3, 4]
    assert list(reader.xmap_readers(lambda n: -n, five, 2, 2)()) == [0, -1, -2, -3, -4]
    assert next(reader.compose(five, reader.map_readers(lambda n: (n, 7), five))()) == (0, 0, 7)
    with pytest.raises(reader.ComposeNotAligned):
        list(reader.compose(five, reader.chain(five, five))())


def test_old_module_paths_and_the_example(run_code):
    imports = """
import paddle.fluid.core, paddle.fluid.layers.tensor, paddle.fluid.backward
from paddle.fluid.dygraph.base import to_variable
from paddle.fluid.dygraph.nn import Linear
from paddle.fluid.executor import Executor, global_scope
from paddle.fluid.param_attr import ParamAttr
from paddle.fluid.initializer import MSRA
from paddle.fluid import unique_name
from paddle.fluid.dygraph import *
assert guard and Conv2D
assert Linear is paddle.fluid.dygraph.Linear and ParamAttr is paddle.ParamAttr
assert paddle.fluid.core.VarDesc.VarType.FP32 == paddle.float32 and paddle.in_dynamic_mode()
"""
    example = Path(__file__).parents[2] / "examples" / "fluid_regression.py"
    assert float(run_code(imports + example.read_text()).stdout.split()[-1]) < 0.03
