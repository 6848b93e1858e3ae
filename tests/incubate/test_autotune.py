import json
import math
import random
import types
import warnings
from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn
from sampan.engine import settings
from sampan.engine.backends import cpu
from sampan.engine.codegen.kernels import STRIDED, LoopKernel, ProductKernel
from sampan.engine.runtime import disk_cache, threads, tuning
from sampan.engine.runtime.lru import Cache
from sampan.incubate import autotune
from sampan.incubate.autotune import set_config
from sampan.io.dataloader import _tuning as loader_tuning


@pytest.fixture(autouse=True)
def choices(monkeypatch, compiled):
    """Each test starts from the defaults. This is the disk, as far as choices go."""
    monkeypatch.setattr(settings, "tunes_layout", True)
    monkeypatch.setattr(settings, "tiles", settings.ESTIMATED)
    monkeypatch.setattr(loader_tuning, "steps", 0)
    monkeypatch.setattr(autotune, "_amounts", dict(autotune._amounts))
    forget(monkeypatch)

    class Disk(dict):
        load, store = dict.get, dict.__setitem__

    monkeypatch.setattr(tuning, "disk_cache", Disk())
    return tuning.disk_cache


def forget(monkeypatch):
    monkeypatch.setattr(tuning, "_choices", {})
    monkeypatch.setattr(cpu, "plans", Cache(1 << 26))


def steps_planned():
    """Those of the latest training step."""
    plans = [code.plan for code in map(cpu.plans.get, cpu.plans.keys())]
    trained = [x for x in plans if any(isinstance(s.kernel, ProductKernel) for s in x.steps)]
    return trained[-1].steps


def resnet_steps(count=1):
    paddle.seed(0)
    convs = [nn.Conv2D(16, 16, 3, padding=1, bias_attr=False) for _ in range(3)]
    a, b, c = (nn.Sequential(conv, nn.BatchNorm2D(16)) for conv in convs)
    head = nn.Linear(16, 4)
    parameters = nn.LayerList([a, b, c, head]).parameters()
    optimizer = paddle.optimizer.SGD(0.1, parameters=parameters)
    images = paddle.to_tensor(np.random.default_rng(0).random((8, 16, 20, 20), "float32"))
    for _ in range(count):
        x = F.max_pool2d(F.relu(a(images)), 2)
        x = F.relu(c(F.relu(b(x))) + x)
        head(F.adaptive_avg_pool2d(x, 1).flatten(1)).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
    return np.concatenate([p.numpy().ravel() for p in parameters])


def transposes():
    """The kernels that read or write an operand across its order in memory."""
    kernels = [kernel for step in steps_planned() for kernel in (step.kernel, step.epilogue)]
    return sum(
        any(x.kind == "memory" and x.moves[-1:] == STRIDED for x in kernel.operands)
        for kernel in kernels
        if isinstance(kernel, LoopKernel)
    )


def test_a_resnet_step_transposes_its_input_and_nothing_else(monkeypatch):
    tuned, few = resnet_steps(2), transposes()
    forget(monkeypatch)
    set_config({"layout": {"enable": False}})
    declared, many = resnet_steps(2), transposes()
    assert few == 1 and many >= 10
    np.testing.assert_allclose(tuned, declared, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("enable", [True, False])
def test_shapes_and_values_stay_logical(enable):
    set_config({"layout": {"enable": enable}})
    x = paddle.randn([2, 8, 5, 7])
    x.stop_gradient = False
    y = F.conv2d(x, paddle.eye(8).reshape([8, 8, 1, 1]))
    joined = F.pad(paddle.concat([y, 2 * y], 1), [1, 0, 1, 2])
    weights = paddle.randn(joined.shape)
    (joined * weights).sum().backward()
    right = np.pad(np.concatenate([x.numpy(), 2 * x.numpy()], 1), [(0, 0), (0, 0), (1, 2), (1, 0)])
    np.testing.assert_array_equal(joined.numpy(), right)
    np.testing.assert_array_equal(joined.argmax(1).numpy(), right.argmax(1))
    inner = weights.numpy()[:, :, 1:-2, 1:]
    np.testing.assert_allclose(x.grad.numpy(), inner[:, :8] + 2 * inner[:, 8:], atol=1e-5)
    assert y._storage.order == joined._storage.order == ((0, 2, 3, 1) if enable else None)


def test_a_program_follows_the_layout_switch():
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(paddle.static.Program()):
        y = paddle.static.data("x", [3]) * 2
        executor = paddle.static.Executor()
        for switch in ("enable", "disable"):
            getattr(paddle.base.core, f"{switch}_layout_autotune")()
            assert paddle.base.core.use_layout_autotune() is (switch == "enable")
            executor.run(feed={"x": np.ones(3, "float32")}, fetch_list=[y])
            assert cpu.plans.keys()[-1].tunes_layout is (switch == "enable")


def test_no_candidate_changes_a_bit(monkeypatch, choices):
    right, tasks = resnet_steps(), {tuple(step.tasks for step in steps_planned())}
    set_config({"kernel": {"enable": True}})
    for rank in range(1, tuning.CANDIDATES):
        forget(monkeypatch)
        choices.clear()
        monkeypatch.setattr(tuning, "_fastest", lambda *_, rank=rank: rank)
        np.testing.assert_array_equal(resnet_steps(), right)
        tasks.add(tuple(step.tasks for step in steps_planned()))
    assert len(tasks) == tuning.CANDIDATES


def test_products_are_timed_in_the_range_and_once_only(monkeypatch, choices):
    right = resnet_steps(2)
    set_config({"kernel": {"enable": True, "tuning_range": [3, 4]}})
    resnet_steps(2)
    assert not choices
    np.testing.assert_array_equal(resnet_steps(2), right)
    assert choices and settings.tiles == settings.KEPT
    forget(monkeypatch)
    monkeypatch.setattr(tuning, "_fastest", None)
    set_config({"kernel": {"tuning_range": [1, 2]}})
    resnet_steps(2)
    assert tuning._choices == {key: kept[0] for key, kept in choices.items()}


def test_executor_runs_are_steps_and_choices_reach_the_disk(monkeypatch, tmp_path):
    monkeypatch.setenv("SAMPAN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tuning, "disk_cache", disk_cache)
    set_config({"kernel": {"enable": True, "tuning_range": [2, 2]}})
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(paddle.static.Program()):
        x = paddle.static.data("x", [200, 200])
        y, executor, counts = x.flip(0) @ x, paddle.static.Executor(), []
        for _ in range(3):
            executor.run(feed={"x": np.ones((200, 200), "float32")}, fetch_list=[y])
            counts.append(len(tuning._choices))
    assert counts == [0, 1, 1]
    assert all(disk_cache.load(key) == bytes([rank]) for key, rank in tuning._choices.items())


class Noisy(paddle.io.Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, index):
        return np.array([index, np.random.rand(), random.random(), paddle.rand([]).item()])


@pytest.mark.parametrize(
    ("seconds", "chosen"), [({0: 1, 2: 0.9}, 0), ({0: 8, 2: 4, 4: 2, 8: 1.9}, 4)]
)
def test_a_loader_takes_workers_while_they_pay(monkeypatch, seconds, chosen):
    def pretend(loader, batches, total, workers, limit):
        assert (batches, total) == ([[0, 1, 2], [3, 4, 5]], 7)
        return seconds[workers]

    monkeypatch.setattr(loader_tuning, "_epoch_seconds", pretend)
    monkeypatch.setattr(threads, "thread_count", lambda: 16)
    set_config({"dataloader": {"enable": True, "tuning_steps": 2}})
    assert paddle.io.DataLoader(Noisy(), batch_size=3).num_workers == chosen
    assert paddle.io.DataLoader(Noisy(), num_workers=1).num_workers == 1


def test_timing_a_loader_draws_no_random_numbers():
    samples = []
    for enable in (False, True):
        set_config({"dataloader": {"enable": enable}})
        paddle.seed(1), np.random.seed(1), random.seed(1)
        paddle.io.DataLoader(Noisy(), batch_size=4, shuffle=True)
        samples.append(Noisy()[0])
    np.testing.assert_array_equal(*samples)


def test_a_stream_says_that_it_is_not_tuned():
    set_config()
    with pytest.warns(UserWarning, match="dataloader tuning is not applied"):
        assert paddle.io.DataLoader(paddle.io.IterableDataset()).num_workers == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_read_alike(tmp_path, encoding):
    config = {"layout": {"enable": False}, "dataloader": {"enable": True, "tuning_steps": 7}}
    (path := tmp_path / "x.json").write_text(json.dumps(config, indent=1), encoding, newline="\r\n")
    set_config(str(path))
    assert (settings.tunes_layout, loader_tuning.steps, settings.tiles) == (False, 7, 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{\r\n"layout":\r\n {"enable": False}}', "line 3, column 13: Expecting value"),
        (b'{\n"\xe9": 1}', "line 2: the text is not utf-8"),
        (b"[]", "holds a list"),
        (None, "No such file"),
        (b'{"layout": {"enable": 0}}', "layout.enable is not applied: .* true or false, but is 0"),
        (b'{"layout": {"enabled": false}}', "layout.enabled is not applied"),
        (b'{"layout": false}', "must be a dict"),
        (b'{"kernels": {}}', "'kernels' is not applied"),
        (b'{"kernel": {"tuning_range": [5, 1]}}', "kernel.tuning_range is not applied"),
        (b'{"dataloader": {"tuning_steps": true}}', "dataloader.tuning_steps is not applied"),
    ],
)
def test_each_fault_is_one_warning(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "x.json").write_bytes(text)
    with pytest.warns(UserWarning, match=cause) as caught:
        set_config(tmp_path / "x.json")
    assert len(caught) == 1
    assert (settings.tunes_layout, loader_tuning.steps, settings.tiles) == (True, 0, 0)


def test_none_turns_everything_on():
    paddle.base.core.disable_layout_autotune()
    with warnings.catch_warnings(action="error"):
        set_config(None)
    assert settings.tunes_layout and loader_tuning.steps == 500 and settings.tiles == settings.TIMED


def test_the_example_runs(run_code):
    path = Path(__file__).parents[2] / "examples" / "tuning.py"
    shown = run_code(f"import runpy; runpy.run_path({str(path)!r})").stdout
    assert float(shown.split()[-1]) < 0.5


def test_deferred_work_is_done_before_a_loader_is_timed(monkeypatch):
    from sampan.io.dataloader import _tuning

    waiting, owners = paddle.rand([5000]).exp(), []
    monkeypatch.setattr(_tuning, "steps", 1)
    monkeypatch.setattr(
        _tuning, "_epoch_seconds", lambda *_: owners.append(waiting._storage.trace) or 1
    )
    paddle.io.DataLoader([np.zeros(1)])
    assert owners == [None, None]


@pytest.mark.parametrize(("limit", "expected"), [(math.inf, 10 + 99), (20, 10 + 49.5)])
def test_the_wait_for_the_first_batch_counts_once_in_an_epoch(monkeypatch, limit, expected):
    clock = types.SimpleNamespace(perf_counter=iter([0, 10, 11, 12]).__next__)
    monkeypatch.setattr(loader_tuning, "time", clock)
    loader = paddle.io.DataLoader(Noisy())
    assert loader_tuning._epoch_seconds(loader, [[0], [1], [2]], 100, 0, limit) == expected
