"""Kills, full disks, shared caches, threads, forks and exits, each in a process of its own."""

import os

import pytest

from sampan.engine.runtime import disk_cache

SAVERS = """
import os, paddle
layer = paddle.nn.Linear(40, 40)
def save(value):
    for p in layer.parameters():
        p.set_value(paddle.full_like(p, value))
    paddle.device.synchronize()
    return lambda: paddle.save({what}, "{path}", {options})
def saved():
    state = paddle.load("{path}")
    tensors = state.values() if isinstance(state, dict) else [state]
    (value,) = {{x for tensor in tensors for x in tensor.numpy().ravel()}}
    return value
"""


@pytest.fixture(params=["pickle", "safetensors", "use_binary_format"])
def savers(request, tmp_path):
    what = "layer.weight" if request.param == "use_binary_format" else "layer.state_dict()"
    options = "" if request.param == "pickle" else f"{request.param}=True"
    return SAVERS.format(what=what, path=tmp_path / "model", options=options)


def test_a_kill_at_any_call_of_a_save_leaves_the_old_file_or_the_new(savers, run_code):
    code = """
import itertools, sys
save(1)()
write = save(2)
for moment in itertools.count(1):
    if os.fork() == 0:
        calls = itertools.count(1)
        def watch(frame, event, function):
            if event == "c_return" and function.__module__ in ("posix", "io", "_io", None):
                if function.__qualname__[:4] not in ("str.", "list") and next(calls) == moment:
                    os.kill(os.getpid(), 9)
        sys.setprofile(watch)
        write()
        os._exit(0)
    killed = os.wait()[1]
    print(int(saved()), end="", flush=True)
    if not killed:
        break
"""
    seen = run_code(savers + code, OMP_NUM_THREADS="1").stdout
    assert seen.startswith("1" * 10) and set(seen.lstrip("1")) == {"2"} and seen.endswith("22")


def test_a_full_disk_is_an_error_that_keeps_the_old_file(savers, run_code, tmp_path):
    code = """
import resource
save(1)()
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
try:
    save(2)()
except OSError:
    print(saved(), float(layer.weight.exp().log().mean().round()))
"""
    cache = tmp_path / "cache"  # to which the last line's kernel cannot be written either
    assert run_code(savers + code, SAMPAN_CACHE_DIR=str(cache)).stdout.split() == ["1.0", "2.0"]
    assert sorted(os.listdir(tmp_path)) == ["cache", "model"]
    assert not list(cache.glob("*/new-*"))


def test_processes_fill_one_cache_while_it_is_being_emptied(run_code, tmp_path):
    code = """
import os, pathlib, paddle
for _ in range(3):
    if os.fork() == 0:
        x = paddle.ones([3000])
        os._exit([float(f(x).sum()) for f in (paddle.abs, paddle.sqrt, paddle.ceil)] != [3000] * 3)
ends = []
while len(ends) < 3:
    for path in pathlib.Path(os.environ["SAMPAN_CACHE_DIR"]).glob("*/*"):
        path.unlink(missing_ok=True)
    ends += [status for child, status in [os.waitpid(-1, os.WNOHANG)] if child]
print(*ends)
"""
    assert run_code(code, SAMPAN_CACHE_DIR=str(tmp_path)).stdout.split() == ["0"] * 3


def test_the_cache_is_private_and_may_be_read_only(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMPAN_CACHE_DIR", str(tmp_path))
    disk_cache.store("kept", b"code")
    (path,) = disk_cache.folder().iterdir()
    assert [x.stat().st_mode & 0o077 for x in (path, path.parent)] == [0, 0]

    def refuse(*_):  # as a read-only file system does, even to root
        raise OSError("read-only")

    monkeypatch.setattr("tempfile.mkstemp", refuse)
    disk_cache.store("new", b"code")
    assert (disk_cache.load("kept"), disk_cache.load("new")) == (b"code", None)
    path.chmod(0o666)
    assert disk_cache.load("kept") is None


WORK = """
import os, threading, numpy as np, paddle
from paddle import nn

def network():
    net = nn.Sequential(nn.Conv2D(3, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(1600, 4))
    for p in net.parameters():
        p.set_value(np.random.default_rng(0).normal(0, 0.1, p.shape).astype("float32"))
    return net

def images(count):
    return paddle.to_tensor(np.random.default_rng(0).random((count, 3, 12, 12), "float32"))

def train(steps=12, wrap=lambda net: net):
    net = wrap(network())
    optimizer = paddle.optimizer.Adam(parameters=net.parameters())
    for step in range(steps):
        loss = net(images(4 + step % 3)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
    return float(loss)
"""


def test_threads_train_and_serve_at_once_and_each_gets_its_own_bits(run_code):
    code = """
import sys
from concurrent.futures import ThreadPoolExecutor
shared = network()
traced = paddle.jit.to_static(network())

def serve(net):
    with paddle.no_grad():
        return [net(images(2 + i % 3)).numpy().tobytes() for i in range(30)]

def in_bfloat16():
    with paddle.amp.auto_cast(dtype="bfloat16"):
        return train()

def on_a_stream():
    with paddle.device.stream_guard(paddle.device.Stream()):
        return train()

jobs = [train, in_bfloat16, on_a_stream, lambda: train(wrap=paddle.jit.to_static)]
jobs += [lambda: serve(shared), lambda: serve(traced)] * 2
sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(len(jobs)) as threads:
    together = list(threads.map(lambda job: job(), jobs))
assert together == [job() for job in jobs]
"""
    run_code(WORK + code, OMP_NUM_THREADS="2")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_train_while_the_parents_threads_do(method, run_code, tmp_path):
    code = f"""
import itertools, multiprocessing

def busy():
    traced = paddle.jit.to_static(network())
    with paddle.device.stream_guard(paddle.device.Stream()):
        for count in itertools.cycle(range(2, 50)):
            traced(images(count)).numpy()

def child(expected):
    assert train(3) == expected

if __name__ == "__main__":
    threading.Thread(target=busy, daemon=True).start()
    expected = train(3)
    for _ in range({8 if method == "fork" else 1}):
        process = multiprocessing.get_context("{method}").Process(target=child, args=[expected])
        process.start()
        process.join(20)
        process.kill()
        assert process.exitcode == 0
"""
    (script := tmp_path / "script.py").write_text(WORK + code)
    run_code(f"import runpy; runpy.run_path('{script}', run_name='__main__')", OMP_NUM_THREADS="2")


@pytest.mark.parametrize("ending, status", [("pass", 0), ("raise SystemExit(3)", 3)])
def test_exit_is_clean_with_a_thread_inside_a_kernel(ending, status, run_code):
    code = f"""
import threading, paddle
began, x = threading.Event(), paddle.ones([700, 700])
def busy():
    while True:
        (x @ x @ x).exp().sum(0).numpy()
        began.set()
threading.Thread(target=busy, daemon=True).start()
began.wait()
with paddle.device.stream_guard(paddle.device.Stream()):
    launched = x @ x
unread = launched @ x
{ending}
"""
    done = run_code(code, check=False, OMP_NUM_THREADS="2")
    assert (done.returncode, done.stderr) == (status, "")


def test_ctrl_c_ends_a_step_of_64_trillion_multiplications(run_code):
    code = """
import os, signal, sys, threading, numpy, paddle
x = paddle.to_tensor(numpy.eye(2000, dtype="float32"))
def press():
    while not any(frame.f_code.co_name == "finish" for frame in sys._current_frames().values()):
        pass
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=press, daemon=True).start()
for _ in range(8000):
    x = x @ x
x.numpy()
"""
    done = run_code(code, check=False, OMP_NUM_THREADS="1")
    assert done.stderr.endswith("KeyboardInterrupt\n")


def test_two_threads_load_modules_that_need_each_other(run_code):
    run_code("""
import sys, threading, paddle
loaded = []
other = threading.Thread(target=lambda: loaded.append(paddle.amp))

def half_way(event, arguments):
    if event == "import" and arguments[0] == "sampan.optimizer.adadelta" and not other.ident:
        other.start()
        other.join(1)

sys.addaudithook(half_way)
paddle.optimizer
other.join()
assert loaded
""")
