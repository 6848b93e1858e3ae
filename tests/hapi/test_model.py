import os
import sys
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sampan as paddle
from sampan import callbacks, nn
from sampan.engine.eager.tensor import read_guards
from sampan.static import InputSpec

X = np.cos(np.arange(40, dtype="float32")).reshape(10, 4)
Y = np.arange(10).reshape(10, 1) % 3
SPECS = InputSpec([None, 4], "float32", "x"), InputSpec([None, 1], "int64", "y")


class Rows(paddle.io.Dataset):
    def __getitem__(self, index):
        return X[index], Y[index]

    def __len__(self):
        return len(X)


def network():
    start = nn.initializer.Assign(np.sin(np.arange(12, dtype="float32")).reshape(4, 3))
    return nn.Sequential(nn.Linear(4, 3, paddle.ParamAttr(initializer=start)))


def prepared(*specs, rate=0.1, kind=paddle.Model, **options):
    model = kind(network(), *specs)
    optimizer = paddle.optimizer.Momentum(rate, parameters=model.parameters())
    model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy(), **options)
    return model


def by_hand(groups, rate=0.1):
    """The scores after a step for each group of batches, which start at these rows."""
    net = network()
    optimizer = paddle.optimizer.Momentum(rate, parameters=net.parameters())
    for group in groups:
        for start in group:
            x, y = (paddle.to_tensor(rows[start : start + 4]) for rows in (X, Y))
            nn.functional.cross_entropy(net(x), y).backward()
        optimizer.step()
        optimizer.clear_grad()
    return net(paddle.to_tensor(X)).numpy()


def fitted(model, **options):
    model.fit(Rows(), **{"batch_size": 4, "shuffle": False, "verbose": 0} | options)
    return model.predict(Rows(), 3, stack_outputs=True, verbose=0)[0]


@pytest.mark.parametrize(
    ("options", "groups"),
    [
        ({"epochs": 2}, [[0], [4], [8]] * 2),
        ({"num_iters": 4, "num_workers": 1}, [[0], [4], [8], [0]]),
        ({"accumulate_grad_batches": 2}, [[0, 4], [8]]),
        ({"drop_last": True}, [[0], [4]]),
    ],
)
def test_fit_is_the_plain_loop(options, groups):
    model, expected = prepared(), by_hand(groups)
    assert_allclose(fitted(model, **options), expected, atol=1e-6)
    assert model.evaluate(Rows(), 3, verbose=0)["acc"] == np.mean(expected.argmax(1) == Y[:, 0])


def test_static_mode(tmp_path):
    expected, later = by_hand([[0], [4], [8]]), by_hand([[0], [4], [8]] * 2)
    paddle.enable_static()
    try:
        static = paddle.static
        with static.program_guard(static.Program(), static.Program()):
            model = prepared(*SPECS)
            assert_allclose(fitted(model), expected, atol=1e-6)
            assert model.eval_batch([X], [Y])[1] == [np.mean(expected.argmax(1) == Y[:, 0])]
            model.save(tmp_path / "m")
        with static.program_guard(static.Program(), static.Program()):
            model = prepared(*SPECS)
            model.load(tmp_path / "m")
            assert_allclose(fitted(model), later, atol=1e-6)
    finally:
        paddle.disable_static()


def test_values_are_read_only_for_the_logs(capsys):
    events = []

    class Steps(paddle.optimizer.lr.LRScheduler):
        def get_lr(self):
            events.append("step")
            return 0.1

    model = prepared(rate=Steps())
    events.clear()
    read_guards.append(lambda tensor: events.append("read"))
    try:
        model.fit(Rows(), log_freq=4)
    finally:
        read_guards.pop()
    assert {events[:n].count("step") for n, event in enumerate(events) if event == "read"} == {
        3,
        7,
        10,
    }
    lines = capsys.readouterr().out.splitlines()
    assert [line[:18] for line in lines[2:]] == [f"step {n:2}/10 - loss:" for n in (4, 8, 10)]


def test_a_users_callback_sees_every_batch_and_can_stop():
    seen = []

    class Stop(callbacks.Callback):
        def on_train_batch_end(self, step, logs):
            seen.append(dict(logs))
            self.model.stop_training = step == 1

    assert_allclose(fitted(prepared(), epochs=3, callbacks=Stop()), by_hand([[0], [4]]), atol=1e-6)
    (loss,), (share,) = prepared().train_batch([X[:4]], [Y[:4]])
    assert seen[0] == {"loss": [loss], "acc": share, "step": 0, "batch_size": 4}


def test_a_subclass_may_replace_the_step():
    class Twice(paddle.Model):
        def train_batch(self, inputs, labels=None, update=True):
            super().train_batch(inputs, labels, update)
            return super().train_batch(inputs, labels, update)

    assert_allclose(fitted(prepared(kind=Twice), num_iters=1), by_hand([[0], [0]]), atol=1e-6)


def test_training_resumes_from_a_checkpoint(tmp_path):
    expected = fitted(prepared(), epochs=2, save_dir=str(tmp_path), save_freq=2)
    assert {name.split(".")[0] for name in os.listdir(tmp_path)} == {"0", "final"}
    resumed = prepared()
    resumed.load(tmp_path / "0")
    assert_allclose(fitted(resumed), expected, atol=1e-6)
    other = paddle.Model(nn.Sequential(nn.Linear(5, 3)))
    with pytest.raises(ValueError, match=r"0\.weight, of shape \[5, 3\]"):
        other.load(tmp_path / "final")
    with pytest.warns(UserWarning, match="skipped"):
        other.load(tmp_path / "final.pdparams", skip_mismatch=True)
    assert_allclose(other.parameters()[1].numpy(), resumed.parameters()[1].numpy(), atol=1e-6)


def test_a_model_is_saved_for_inference(tmp_path):
    model = prepared()
    with pytest.raises(RuntimeError, match="run a batch first"):
        model.save(tmp_path / "m", training=False)
    expected = fitted(model)
    model.save(tmp_path / "m", training=False)
    loaded = paddle.jit.load(str(tmp_path / "m"))
    assert_allclose(loaded(paddle.to_tensor(X)).numpy(), expected, atol=1e-6)


def test_early_stopping_and_a_plateau(tmp_path):
    stop = callbacks.EarlyStopping(patience=4, min_delta=9)
    plateau = callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=9, cooldown=2)
    model = prepared()
    fitted(model, eval_data=Rows(), epochs=9, save_dir=tmp_path, callbacks=[stop, plateau])
    assert stop.stopped_epoch == 5 and model._optimizer.get_lr() == 0.025
    first, best = (paddle.load(str(tmp_path / f"{name}.pdparams")) for name in ("0", "best_model"))
    assert first["0.bias"].tolist() == best["0.bias"].tolist()


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_mixed_precision(level):
    model, kinds = prepared(amp_configs={"level": level, "dtype": "bfloat16"}), set()
    model.network.register_forward_post_hook(lambda layer, x, y: kinds.add(y.dtype))
    assert_allclose(fitted(model), by_hand([[0], [4], [8]]), atol=0.05)
    assert kinds == {paddle.bfloat16}
    with pytest.raises(ValueError, match="levle"):
        prepared(amp_configs={"levle": level})


def test_dashboards(monkeypatch):
    visualdl, wandb = mock.Mock(), mock.Mock(run=None)
    monkeypatch.setitem(sys.modules, "visualdl", visualdl)
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    model, both = prepared(), [callbacks.VisualDL("logs"), callbacks.WandbCallback("project")]
    fitted(model, eval_data=Rows(), callbacks=both)
    share = model.evaluate(Rows(), verbose=0)["acc"]
    scalars, run = visualdl.LogWriter().add_scalar.mock_calls, wandb.init()
    assert len(scalars) == 8 and scalars[-1] == mock.call(tag="eval/acc", step=0, value=share)
    assert [call.args[0].get("train/step") for call in run.log.mock_calls] == [1, 2, 3, None]
    run.finish.assert_called_once()


def test_the_bar(capsys):
    prepared().fit(Rows(), batch_size=4, log_freq=1, verbose=1)
    *_, second, last = capsys.readouterr().out.split("\r")
    assert second.startswith(f"step 2/3 [{'=' * 19}>{'.' * 10}] - loss: ") and "ETA" in second
    assert last.startswith(f"step 3/3 [{'=' * 30}]") and last.endswith("\n")


def test_summary_and_flops(capsys):
    net = nn.Sequential(nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.Flatten(), nn.Linear(36, 5))
    net[1].eval()
    assert paddle.summary(net, (None, 2, 5, 5)) == {"total_params": 277, "trainable_params": 269}
    assert capsys.readouterr().out.splitlines()[6].split()[1:] == [
        "[[1,",
        "36]]",
        "[1,",
        "5]",
        "185",
    ]
    assert [layer.training for layer in net] == [True, False, True, True]

    def flattening(layer, inputs, output):
        layer.total_ops += 1000

    expected = 36 * 19 + 36 * 2 + 36 * 5
    assert paddle.flops(net, [1, 2, 5, 5], {nn.Flatten: flattening}) == expected + 1000
    assert paddle.flops(net, [2, 2, 5, 5], print_detail=True) == 2 * expected
