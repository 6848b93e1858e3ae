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


def test_a_started_loader_feeds_each_run_until_its_end():
    loader = L.py_reader(capacity=4, shapes=[[-1, 2], [-1, 1]], dtypes=["float32", "int64"])
    x, label = L.read_file(L.double_buffer(loader))
    total = L.reduce_sum(x * L.cast(label, "float32"))
    loader.decorate_paddle_reader(paddle.batch(lambda: (([n, 1], n) for n in range(3)), 2))
    executor, testing = fluid.Executor(), fluid.default_main_program().clone(for_test=True)
    executor.run(fluid.default_startup_program())
    with pytest.raises(RuntimeError, match="start"):
        executor.run(fetch_list=[total])
    parallel = fluid.ParallelExecutor(use_cuda=False, main_program=testing)
    for run in (executor.run, parallel.run):
        loader.start()
        assert [float(run(fetch_list={total})[0]) for _ in range(2)] == [2, 6]
        with pytest.raises(fluid.core.EOFException):
            run(fetch_list=[total])
        loader.reset()


def test_a_fetched_number_formats_averages_and_is_saved(tmp_path):
    scores, label = L.data("scores", [2]), L.data("label", [1], dtype="int64")
    count = L.create_tensor("int64")
    fetches, mean = [L.accuracy(scores, label, total=count), count], fluid.metrics.Accuracy()
    for labels in ([0], [0, 1, 1]):
        fed = fluid.LoDTensor()
        fed.set(np.float32([[1, 0]] * len(labels)), fluid.CPUPlace())
        feed = {"scores": fed, "label": np.array(labels)[:, None]}
        share, size = fluid.Executor().run(feed=feed, fetch_list=fetches)
        mean.update(value=share, weight=size)
    assert "%.2f %d" % (mean.eval(), share * 4) == "0.50 1"  # noqa: UP031
    assert isinstance(share.mean(), np.float32) and repr(share).startswith("array(")
    paddle.save({"share": share}, tmp_path / "log")
    assert paddle.load(tmp_path / "log", return_numpy=True)["share"] == share
    auc = fluid.metrics.Auc("auc")
    auc.update(preds=np.array([[0.8, 0.2], [0.1, 0.9]]), labels=np.array([[0], [1]]))
    assert auc.eval() == 1


@pytest.mark.parametrize("kind", ["QueueDataset", "InMemoryDataset"])
def test_training_from_slots_and_saving_with_kept_results(kind, tmp_path):
    ids = L.data("ids", [1], dtype="int64")
    start = fluid.ParamAttr("table", fluid.initializer.Constant(0))
    rows = L.embedding(ids, [3, 1], is_sparse=True, param_attr=start)
    rows.persistable = True  # as scripts did for whatever they fetched
    fluid.optimizer.SGD(1.0).minimize(L.reduce_sum(rows))
    (tmp_path / "part").write_text("2\n0\n2\n2\n")
    dataset = fluid.DatasetFactory().create_dataset(kind)
    dataset.set_use_var([ids])
    dataset.set_batch_size(2)
    dataset.set_pipe_command("sed 's/^/1 /'")
    dataset.set_filelist([tmp_path / "part"])
    if kind == "InMemoryDataset":
        dataset.load_into_memory()
    executor, program = fluid.Executor(), fluid.default_main_program()
    executor.run(fluid.default_startup_program())
    executor.train_from_dataset(program, dataset)
    fluid.io.save_persistables(executor, tmp_path / "a")
    fluid.save(program, tmp_path / "b")
    for load in (
        lambda: fluid.io.load_persistables(executor, tmp_path / "a"),
        lambda: fluid.load(program, tmp_path / "b"),
    ):
        with fluid.scope_guard(scope := fluid.Scope()):
            load()
        assert np.array(scope.find_var("table").get_tensor()).tolist() == [[-1], [0], [-3]]
    (rows - L.data("label", [1])).persistable = True
    fluid.io.save_inference_model(tmp_path / "c", ["ids"], [rows], executor)
    with fluid.scope_guard(fluid.Scope()):
        model, _, outputs = fluid.io.load_inference_model(tmp_path / "c", executor)
        assert executor.run(model, {"ids": np.array([[2]])}, outputs)[0].tolist() == [[-3]]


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
        for norm in (fluid.GroupNorm(2, 2), fluid.InstanceNorm(2)):
            np.testing.assert_allclose(norm(larger * 99).numpy().std((2, 3)), 1, rtol=1e-3)
        half = fluid.ParamAttr(initializer=fluid.initializer.Constant(0.5))
        for mode in ("all", "channel", "element"):
            found = fluid.PRelu(mode, 2, larger.shape, half)(larger).numpy()
            np.testing.assert_array_equal(found, L.leaky_relu(larger, 0.5).numpy())
        strategy = fluid.dygraph.parallel.prepare_context()
        fluid.dygraph.DataParallel(table, strategy).eval()
        np.testing.assert_array_equal(L.dropout(rows, 0.5).numpy(), rows.numpy() / 2)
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
from paddle.fluid.contrib.mixed_precision import decorate
from paddle.fluid.dygraph.parallel import Env
from paddle.fluid.data_feeder import check_variable_and_dtype
from paddle.fluid.layer_helper import LayerHelper
from paddle.fluid.layers.learning_rate_scheduler import _decay_step_counter
from paddle.fluid.layers.utils import map_structure
from paddle.fluid.dygraph import *
assert guard and Conv2D
assert Linear is paddle.fluid.dygraph.Linear and ParamAttr is paddle.ParamAttr
assert paddle.fluid.core.VarDesc.VarType.FP32 == paddle.float32 and paddle.in_dynamic_mode()
"""
    example = Path(__file__).parents[2] / "examples" / "fluid_regression.py"
    assert float(run_code(imports + example.read_text()).stdout.split()[-1]) < 0.03
