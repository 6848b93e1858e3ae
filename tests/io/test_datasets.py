import numpy as np
import pytest

import sampan as paddle
from sampan import io


def test_datasets_combine():
    joined = io.ConcatDataset([[1, 2], [], [3]])
    assert list(joined) == [1, 2, 3] and joined[-1] == 3
    assert io.ComposeDataset([[(1, 2)], [3]])[0] == (1, 2, 3)
    assert list(io.Subset("abc", [2, 0])) == ["c", "a"]
    with pytest.raises(AssertionError, match=r"lengths \[2, 3\]"):
        io.TensorDataset([paddle.ones([2]), paddle.ones([3])])


def test_a_split_is_disjoint_and_seeded():
    def split():
        paddle.seed(1)
        return [list(part) for part in io.random_split(range(10), [0.35, 0.35, 0.3])]

    parts = split()
    flat = [index for part in parts for index in part]
    assert list(map(len, parts)) == [4, 3, 3] and parts == split()
    assert sorted(flat) == list(range(10)) != flat
    with pytest.raises(ValueError, match="10 samples"):
        io.random_split(range(10), [3, 3])


def test_random_samplers():
    np.random.seed(0)
    assert list(io.RandomSampler(range(7))) == [6, 2, 1, 3, 0, 5, 4]
    assert set(io.RandomSampler(range(2), True, 50)) == {0, 1}
    assert sorted(io.SubsetRandomSampler([9, 4, 6])) == [4, 6, 9]
    shares = np.bincount(list(io.WeightedRandomSampler([1, 0, 3], 4000))) / 4000
    assert shares == pytest.approx([0.25, 0, 0.75], abs=0.03)


@pytest.mark.parametrize(("drop_last", "rest"), [(False, [[4]]), (True, [])])
def test_batches(drop_last, rest):
    sampler = io.BatchSampler(range(5), batch_size=2, drop_last=drop_last)
    assert list(sampler) == [[0, 1], [2, 3], *rest] and len(sampler) == 2 + len(rest)


def test_ranks_share_the_samples_evenly():
    shares = [list(io.DistributedBatchSampler(range(7), 3, 2, rank)) for rank in range(2)]
    assert shares == [[[0, 1, 2], [6]], [[3, 4, 5], [0]]]
    sampler = io.DistributedBatchSampler(range(7), 2, 2, 0, shuffle=True)
    assert [list(sampler), list(sampler)] == [[[6, 2], [3, 0]], [[0, 2], [0, 4]]]
    sampler.set_epoch(0)
    assert list(sampler) == [[6, 2], [3, 0]] and len(sampler) == 2
