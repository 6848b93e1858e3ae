import numpy as np
import pytest

import sampan as paddle
from sampan import static


def by_pairs(batches):
    chances, labels = (np.concatenate(x) for x in zip(*batches, strict=True))
    bins = (chances * 16).astype("int64")
    return (np.sign(bins[labels == 1, None] - bins[labels == 0]).mean() + 1) / 2


@pytest.fixture
def program():
    paddle.enable_static()
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
        paddle.utils.unique_name.guard(),
    ):
        yield static.data("p", [None, 2]), static.data("label", [None, 1], "int64")
    paddle.disable_static()


def feed(chances, labels):
    return {"p": np.stack([1 - chances, chances], 1), "label": labels[:, None]}


@pytest.mark.parametrize("slide_steps", [0, 1, 2])
def test_auc_of_all_batches_and_of_the_last(program, slide_steps):
    overall, recent, state = static.auc(*program, num_thresholds=16, slide_steps=slide_steps)
    assert [x.name for x in state] == [f"_generated_var_{i}" for i in range(4)]
    executor, rng, seen = static.Executor(), np.random.default_rng(0), []
    executor.run(static.default_startup_program())
    metric = paddle.metric.Auc(num_thresholds=16)
    for size in (20, 30, 20, 20):
        seen.append((rng.random(size, "float32"), rng.integers(0, 2, size)))
        found = executor.run(feed=feed(*seen[-1]), fetch_list=[overall, recent])
        np.testing.assert_allclose(found, [by_pairs(seen), by_pairs(seen[-slide_steps:])])
        metric.update(*feed(*seen[-1]).values())
    assert metric.accumulate() == pytest.approx(by_pairs(seen))

    for variable in state:
        tensor = static.global_scope().find_var(variable.name).get_tensor()
        tensor.set(np.zeros(variable.shape, "int64"), paddle.CPUPlace())
    found = executor.run(feed=feed(*seen[0]), fetch_list=[overall, recent])
    np.testing.assert_allclose(found, by_pairs(seen[:1]))


def test_a_bad_probability_is_not_counted(program):
    overall, _, state = static.auc(*program)
    executor = static.Executor()
    executor.run(static.default_startup_program())
    with pytest.raises(ValueError, match=r"probability 1\.5"):
        executor.run(feed=feed(np.float32([0.5, 1.5]), np.array([0, 1])), fetch_list=[overall])
    area, positives = executor.run(
        feed=feed(np.float32([1]), np.array([1])), fetch_list=[overall, state[2]]
    )
    assert area == 0 and positives.sum() == positives[0, -1] == 1


def test_a_model_is_exported_without_its_metric_and_by_its_output_s_old_name(program, tmp_path):
    x, label = program
    chance = paddle.nn.functional.sigmoid(static.nn.fc(x, 1))
    static.auc(paddle.concat([1 - chance, chance], 1), label)
    paddle.optimizer.SGD(0.0).minimize(chance.mean())
    executor, batch = static.Executor(), feed(np.float32([0.2, 0.9]), np.array([0, 1]))
    executor.run(static.default_startup_program())
    [expected] = executor.run(feed=batch, fetch_list=[chance])
    names = static.default_main_program().global_block().vars
    assert "sigmoid_0.tmp_0" in names and "sigmoid_1.tmp_0" not in names
    static.save_inference_model(tmp_path / "m", [names["p"]], [names["sigmoid_0.tmp_0"]], executor)
    loaded, feeds, fetches = static.load_inference_model(tmp_path / "m", executor)
    assert feeds == ["p"]
    np.testing.assert_allclose(executor.run(loaded, {"p": batch["p"]}, fetches)[0], expected, 1e-6)
