"""Threads, forks, the kernel cache and the environment variables, mostly in fresh processes."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sampan as paddle
from sampan.engine.runtime import disk_cache

TRAIN = """
import hashlib, paddle
from paddle import nn
paddle.seed(1)
layers = nn.Conv2D(3, 24, 3), nn.BatchNorm2D(24), nn.ReLU(), nn.Dropout(), nn.Flatten()
model = nn.Sequential(*layers, nn.Linear(24 * 18 * 18, 10))
optimizer = paddle.optimizer.SGD(0.01, parameters=model.parameters())
for _ in range(2):
    model(paddle.randn([33, 3, 20, 20])).square().mean().backward()
    optimizer.step()
print(hashlib.sha256(b"".join(p.numpy().tobytes() for p in model.parameters())).hexdigest())
"""

COUNT = """
import paddle
from sampan.engine.runtime import loader
print(int((paddle.ones([3000]) * 2).sum()), loader.counts["compiled"], loader.counts["read"])
"""


def test_results_have_the_same_bits_for_any_number_of_threads(run_code):
    assert len({run_code(TRAIN, OMP_NUM_THREADS=n).stdout for n in ("1", "2", "7")}) == 1


def test_kernels_are_kept_on_disk_and_damaged_ones_are_made_again(run_code, tmp_path):
    def counts():
        return run_code(COUNT, SAMPAN_CACHE_DIR=str(tmp_path)).stdout.split()

    assert counts() == ["6000", "2", "0"]
    assert counts() == ["6000", "0", "2"]
    cut, flipped = (tmp_path / "kernels").iterdir()
    cut.write_bytes(cut.read_bytes()[:100])
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"!")
    assert counts() == ["6000", "2", "0"]


@pytest.mark.parametrize("fault", ["is a file", "is open to others"])
def test_an_unusable_cache_is_passed_over(run_code, tmp_path, fault):
    folder = tmp_path / "kernels"
    if fault == "is a file":
        folder.touch()
    else:
        folder.mkdir()
        folder.chmod(0o777)
    assert run_code(COUNT, SAMPAN_CACHE_DIR=str(tmp_path)).stdout.split() == ["6000", "2", "0"]
    assert folder.is_file() or not list(folder.iterdir())


def test_the_disk_cache_drops_its_oldest_kernels(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "LIMIT_BYTES", 250)
    for age in range(4):
        path = tmp_path / f"{age}.kernel"
        path.write_bytes(bytes(100))
        os.utime(path, (1000 - age, 1000 - age))
    disk_cache.prune(tmp_path)
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["0", "1"]


@pytest.mark.parametrize("level", ["1", "2", "3"])
def test_debug_levels_show_more_and_more(run_code, level):
    code = "import paddle\nfor n in 2000, 3000: paddle.ones([n]).exp().numpy()"
    shown = run_code(code, SAMPAN_DEBUG=level).stderr
    assert " us " in shown and "3000" in shown and "where the closest has" in shown
    assert ("= exp(%" in shown, "define void @kernel" in shown) == (level >= "2", level >= "3")


@pytest.mark.parametrize("name", ["SAMPAN_EXEC", "SAMPAN_ISA", "SAMPAN_DEBUG", "OMP_NUM_THREADS"])
def test_a_bad_setting_is_refused_by_name(run_code, name):
    assert f"{name} must be" in run_code(COUNT, check=False, **{name: "many"}).stderr


def test_a_forked_child_computes_with_threads_of_its_own(run_code):
    code = """
import os, paddle
x = paddle.ones([400, 400])
print(int((x @ x).sum()), flush=True)
pending = x @ x
if os.fork() == 0:
    print(int((pending + x @ x).sum()), flush=True)
    os._exit(0)
print(os.wait()[1], int(pending.sum()))
"""
    assert run_code(code, OMP_NUM_THREADS="2").stdout.split() == [
        *("64000000", "128000000", "0", "64000000")
    ]


def test_threads_share_weights_and_hand_over_unfinished_results(compiled):
    weight = paddle.to_tensor(np.eye(200, dtype="float32") * 2)

    def work(i):
        x = paddle.full([200, 200], float(i))
        for _ in range(5):
            x = x @ weight
            assert float(x[0, 0]) >= i
        return x + 1

    with ThreadPoolExecutor(12) as threads:
        results = list(threads.map(work, range(24)))
    assert [float((x - 1).mean()) for x in results] == [32 * i for i in range(24)]


def test_a_write_does_not_reach_what_another_thread_recorded_before_it(compiled):
    x, results = paddle.to_tensor(np.ones(5000, "float32")), []
    reader = threading.Thread(target=lambda: results.append(x * 10))
    reader.start()
    reader.join()
    assert set(x.add_(x).tolist()) == {2}
    assert set(results[0].tolist()) == {10}
