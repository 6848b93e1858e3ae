"""The tests of two virtual GPUs, on two real ones."""

import numpy as np
import pytest
from device.on_two_gpus import *

import sampan as paddle

del test_the_probes_answer_for_a_gpu_that_says_it_is_virtual
del test_dlpack_offers_host_memory
del test_a_loader_delivers_to_its_place

pytestmark = pytest.mark.two_gpus


class Computed(paddle.io.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return paddle.to_tensor(np.full(3, index, "float32")) * 2


def test_a_loaders_workers_compute_on_the_cpu_and_cannot_read_the_gpu():
    *_, last = paddle.io.DataLoader(Computed(), places="gpu:1", batch_size=2, num_workers=1)
    assert (last.place, last[:, 0].tolist()) == (paddle.CUDAPlace(1), [4, 6])
    with pytest.raises(RuntimeError, match="forked process cannot use its parent's GPU"):
        list(paddle.io.DataLoader([paddle.ones([1 << 15])], num_workers=1))
