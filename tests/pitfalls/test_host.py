"""Exceptions arrive, deferred work is bounded, and the rest of the process is left alone."""

import tracemalloc

import numpy as np
import pytest

import sampan as paddle
from sampan import io, nn


def fail(*_):
    raise KeyError("the user's own")


class Failing(paddle.autograd.PyLayer):
    forward = staticmethod(lambda context, x: x * 2)
    backward = staticmethod(fail)


class Stream(io.IterableDataset):
    def __iter__(self):
        yield np.zeros(2)
        fail()


class Order(io.BatchSampler):
    def __iter__(self):
        yield [0]
        fail()


def hooked(x):
    x.register_hook(fail)
    return x


ROWS = [np.zeros(2)] * 4
CALLS = {
    "backward": lambda x: Failing.apply(x).sum().backward(),
    "hook": lambda x: hooked(x * 2).sum().backward(),
    "traced": paddle.jit.to_static(lambda x: fail(x * 2)),
    "traced backward": lambda x: paddle.jit.to_static(lambda x: Failing.apply(x))(x).backward(),
    "collate": lambda x: list(io.DataLoader(ROWS, collate_fn=fail)),
    "collate in a worker": lambda x: list(io.DataLoader(ROWS, collate_fn=fail, num_workers=1)),
    "worker's start": lambda x: list(io.DataLoader(ROWS, worker_init_fn=fail, num_workers=1)),
    "iterable": lambda x: list(io.DataLoader(Stream())),
    "iterable in a worker": lambda x: list(io.DataLoader(Stream(), num_workers=1)),
    "sampler": lambda x: list(io.DataLoader(ROWS, batch_sampler=Order(ROWS), num_workers=1)),
    "buffered reader": lambda x: list(paddle.reader.buffered(Stream, 2)()),
    "mapped reader": lambda x: list(paddle.reader.xmap_readers(fail, lambda: ROWS, 2, 2)()),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_users_exception_arrives_as_it_is_and_leaves_no_mode_behind(name):
    x = paddle.to_tensor([1.0], stop_gradient=False)
    with pytest.raises(KeyError, match="the user's own"):
        CALLS[name](x)
    assert paddle.in_dynamic_mode() and paddle.grad(x * 3, x)[0].tolist() == [3]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stop_iteration_in_a_dataset_does_not_end_the_epoch_quietly(workers):
    class Rows(io.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return next(iter(ROWS[index:2]))

    with pytest.raises(RuntimeError):
        list(io.DataLoader(Rows(), num_workers=workers))


def test_a_bad_index_is_reported_even_if_its_result_is_dropped(compiled):
    nn.functional.embedding(paddle.to_tensor([3]) * 2, paddle.ones([4, 2]))
    with pytest.raises(ValueError, match="index 6"):
        paddle.ones([3]).numpy()


MEGABYTE = np.ones((512, 512), "float32")


def accumulate_gradient(total, weight):
    (weight * paddle.rand([512, 512])).sum().backward()
    total.set_value(weight.grad)


def read_once(total, weight):
    batch = paddle.ones([512, 512])
    float(batch[0, 0])
    total.add_(batch)


LOOPS = {
    "array operands": lambda total, weight: total.add_(total * 0 + MEGABYTE),
    "set_value": lambda total, weight: total.set_value(MEGABYTE),
    "random numbers": lambda total, weight: total.add_(paddle.rand([512, 512])),
    "scans": lambda total, weight: total.add_((total * 0).cumsum(0)),
    "sorting": lambda total, weight: total.add_((total * 0).sort()),
    "slices": lambda total, weight: total[0].add_(paddle.to_tensor(MEGABYTE)[0]),
    "shared memory": lambda total, weight: total.add_(paddle.from_dlpack(MEGABYTE.copy())),
    "gradients": accumulate_gradient,
    "computed batches": read_once,
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_over_150_megabytes_holds_few_of_them(name):
    total, weight = paddle.zeros([512, 512]), paddle.create_parameter([512, 512], "float32")
    paddle.device.empty_cache()
    tracemalloc.start()
    try:
        for _ in range(150):
            LOOPS[name](total, weight)
        total.numpy()
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def test_a_long_chain_is_differentiated_and_freed_without_recursion():
    x = y = paddle.to_tensor([1.0], stop_gradient=False)
    for _ in range(20_000):
        y = y + 1
    y.backward(retain_graph=True)
    del y
    assert x.grad.tolist() == [1]


def test_training_leaves_the_process_as_it_was(run_code):
    run_code("""
import gc, locale, logging, os, random, signal, sys, threading, warnings, numpy as np

def state():
    return {
        "signals": [signal.getsignal(number) for number in range(1, 32)],
        "hooks": (sys.excepthook, threading.excepthook, sys.gettrace(), sys.stdout, sys.stderr),
        "logging": (logging.root.level, logging.root.handlers[:], logging.getLoggerClass()),
        "warnings": (warnings.filters[:], warnings.showwarning),
        "numpy": (np.geterr(), np.get_printoptions(), np.random.get_state()[1].tolist()),
        "python": (random.getstate(), sys.getrecursionlimit(), gc.isenabled(), sys.path[:]),
        "system": (dict(os.environ), os.getcwd(), locale.setlocale(locale.LC_ALL)),
        "subnormals": float(np.float32(1e-38) / np.float32(100)),
    }

before = state()
import paddle
paddle.seed(1)
layer = paddle.nn.Linear(300, 300)
optimizer = paddle.optimizer.Adam(parameters=layer.parameters())
for batch in paddle.io.DataLoader(np.ones((8, 300), "float32"), batch_size=4, num_workers=1):
    (paddle.jit.to_static(layer)(batch) / 0).sum().backward()
    optimizer.step()
assert state() == before, [key for key, value in state().items() if value != before[key]]
""")
