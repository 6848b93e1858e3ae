import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import sampan as paddle
from sampan import io

any_workers = pytest.mark.parametrize("workers", [0, 2])


class Computed(io.Dataset):
    def __init__(self, function, count=7):
        self.function, self.count = function, count

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.count


class Shards(io.IterableDataset):
    def __iter__(self):
        info = io.get_worker_info()
        return iter(range(7) if info is None else range(info.id, 7, info.num_workers))


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


def lists(loader):
    return [batch.tolist() for batch in loader]


@any_workers
def test_fields_are_collated_in_order(workers, exec_mode):
    base = paddle.ones([2000]) * 2

    def sample(i):
        return np.full(2, i, "float32"), {"i": i, "x": i / 2, "name": str(i)}, base * i

    loader = io.DataLoader(Computed(sample), batch_size=3, num_workers=workers)
    batches = list(loader())
    array, fields, tensor = batches[1]
    assert len(loader) == len(batches) == 3 and batches[2][1]["name"] == ["6"]
    assert array.dtype == paddle.float32 and array.tolist() == [[3, 3], [4, 4], [5, 5]]
    assert (fields["i"].dtype, fields["x"].dtype) == (paddle.int64, paddle.float64)
    assert tensor.shape == [3, 2000] and tensor[:, -1].tolist() == [6, 8, 10]


@any_workers
def test_a_shuffled_tensor_dataset_keeps_rows_together(workers):
    rows = paddle.arange(7)
    dataset = io.TensorDataset([rows, rows.numpy() * 10])
    np.random.seed(0)
    loader = io.DataLoader(dataset, batch_size=3, shuffle=True, drop_last=True, num_workers=workers)
    assert list(map(lists, loader)) == [[[6, 2, 1], [60, 20, 10]], [[3, 0, 5], [30, 0, 50]]]


@any_workers
def test_own_collation_and_no_batching(workers):
    pairs = io.DataLoader(
        range(4),
        batch_sampler=[[3, 1]],
        collate_fn=lambda b: (np.array(b), sum(b)),
        num_workers=workers,
    )
    [(array, total)] = pairs
    assert (array.tolist(), total) == ([3, 1], 4)
    whole = io.DataLoader(Computed(np.arange, 3), batch_size=None, num_workers=workers)
    assert lists(whole) == [[], [0], [0, 1]]


def test_iterable_datasets():
    assert lists(io.DataLoader(Shards(), batch_size=3)) == [[0, 1, 2], [3, 4, 5], [6]]
    loader = io.DataLoader(Shards(), batch_size=3, num_workers=2)
    assert lists(list(loader)) == [[0, 2, 4], [1, 3, 5], [6]]
    assert list(io.ChainDataset([Shards(), Shards()])) == [*range(7)] * 2
    with pytest.raises(ValueError, match="no length"):
        len(loader)


@pytest.mark.parametrize("persistent", [False, True])
def test_each_worker_and_epoch_has_its_own_repeatable_seeds(persistent):
    def draws():
        np.random.seed(3)
        dataset = Computed(lambda i: (np.random.rand(), random.random(), paddle.rand([])), 2)
        loader = io.DataLoader(dataset, num_workers=2, persistent_workers=persistent)
        return [float(x) for _ in range(2) for batch in loader for x in batch]

    first = draws()
    assert len(set(first)) == 12 and draws() == first


def test_persistent_workers_stay_and_an_abandoned_epoch_leaves_no_batches():
    dataset = Computed(lambda i: np.array([i, os.getpid()]))
    loader = io.DataLoader(dataset, batch_size=None, num_workers=2, persistent_workers=True)
    assert lists(loader) == lists(loader)
    next(iter(loader))
    assert [index for index, _ in lists(loader)] == list(range(7))


def test_large_requests_and_replies_do_not_block_each_other():
    loader = io.DataLoader(range(400_000), batch_size=100_000, num_workers=1, timeout=60)
    assert [int(batch[-1]) for batch in loader] == [99_999, 199_999, 299_999, 399_999]


class Particular(KeyError):
    def __init__(self, file, line):
        super().__init__(f"{file}:{line}")


def test_a_datasets_error_arrives_in_its_turn_with_its_type():
    def sample(i):
        if i == 2:
            raise Particular("labels.txt", i)
        return i

    batches = iter(io.DataLoader(Computed(sample), num_workers=2))
    assert [int(next(batches)) for _ in range(2)] == [0, 1]
    with pytest.raises(Particular, match=r"labels\.txt:2") as caught:
        next(batches)
    assert "in sample" in caught.value.__notes__[0]
    with pytest.raises(RuntimeError, match="earlier error"):
        next(batches)


@pytest.mark.parametrize(
    ("sample", "options", "error", "words"),
    [
        (lambda i: os.kill(os.getpid(), signal.SIGKILL), {}, RuntimeError, "killed by signal 9"),
        (lambda i: threading.Event().wait(), {"timeout": 0.1}, RuntimeError, "no batch in"),
        (int, {"worker_init_fn": lambda worker: 1 / 0}, ZeroDivisionError, "division"),
        (np.ones, {}, ValueError, r"shapes \[0\] and \[1\]"),
        (lambda i: None, {}, TypeError, "NoneType"),
        (lambda i: next(iter(())), {}, RuntimeError, "StopIteration"),
    ],
)
def test_what_goes_wrong_in_a_worker_is_reported(sample, options, error, words):
    with pytest.raises(error, match=words):
        list(io.DataLoader(Computed(sample), batch_size=2, num_workers=2, **options))


@pytest.mark.parametrize("shared", [True, False])
def test_large_arrays_arrive_whole_and_leave_no_descriptors(shared):
    def sample(i):
        return np.full(40_001, i, "uint8"), np.arange(90_000.0).reshape(300, 300).T + i, i

    loader = io.DataLoader(Computed(sample), batch_size=4, num_workers=2, use_shared_memory=shared)
    list(loader)
    before = len(os.listdir("/dev/fd"))
    for field, parts in enumerate(zip(*loader, strict=True)):
        np.testing.assert_array_equal(paddle.concat(parts), [sample(i)[field] for i in range(7)])
    assert len(os.listdir("/dev/fd")) <= before


STUCK = """
import os, time, sampan
class Stuck(sampan.io.IterableDataset):
    def __iter__(self):
        os.write(1, b"busy\\n")
        yield time.sleep(600)
list(sampan.io.DataLoader(Stuck(), num_workers=2))
"""


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL])
def test_busy_workers_end_with_the_training_process(end):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STUCK], **pipes) as process:
        assert process.stdout.read(10) == b"busy\nbusy\n"
        process.send_signal(end)
        # The pipes close only when the workers, which hold them too, have gone.
        _, errors = process.communicate(timeout=60)
    assert (b"KeyboardInterrupt" in errors) == (end == signal.SIGINT)
