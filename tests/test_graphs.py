"""Sampling and renumbering graphs, and the best path through a chain."""

import itertools

import numpy as np
import pytest

import sampan as paddle
from sampan import geometric, to_tensor


def lists(tensors):
    return [x.tolist() for x in tensors]


def test_reindexing_goes_by_first_appearance():
    x, neighbors, count = to_tensor([5, 1]), to_tensor([9, 8, 5]), to_tensor([2, 1])
    assert lists(geometric.reindex_graph(x, neighbors, count)) == [
        [2, 3, 0],
        [0, 0, 1],
        [5, 1, 9, 8],
    ]
    found = geometric.reindex_heter_graph(
        x, [neighbors, to_tensor([3, 8])], [count, to_tensor([0, 2])]
    )
    assert lists(found) == [[2, 3, 0, 4, 3], [0, 0, 1, 1, 1], [5, 1, 9, 8, 3]]


def test_sampling():
    row, colptr = to_tensor([3, 7, 0, 9, 1]), to_tensor([0, 2, 2, 5])
    found = geometric.sample_neighbors(row, colptr, to_tensor([2, 1, 0]), -1, row + 10, True)
    assert lists(found) == [[0, 9, 1, 3, 7], [3, 0, 2], [10, 19, 11, 13, 17]]
    paddle.seed(0)
    nodes, weights = paddle.full([3000], 2, "int64"), to_tensor([1.0, 1, 1, 3, 0])
    pairs, counts = geometric.sample_neighbors(row, colptr, nodes, 2)
    assert (counts == 2).all() and (pairs[::2] != pairs[1::2]).all()
    assert (pairs == 9).astype("float32").mean().item() == pytest.approx(1 / 3, abs=0.02)
    drawn = geometric.weighted_sample_neighbors(row, colptr, weights, nodes, 1)[0].numpy()
    assert (drawn == 9).mean() == pytest.approx(0.75, abs=0.03) and 1 not in drawn
    with pytest.raises(ValueError, match="no node 3"):
        geometric.sample_neighbors(row, colptr, to_tensor([3]))


def test_integer_means_round_towards_zero_and_ties_share_nothing(exec_mode):
    ids = to_tensor([0, 0, 2])
    assert geometric.segment_mean(to_tensor([-2, -3, 5]), ids).tolist() == [-2, 0, 5]
    x = to_tensor([1.0, 1.0, -4.0], stop_gradient=False)
    geometric.segment_max(x, ids).backward()
    assert x.grad.tolist() == [1, 1, 1]


def test_an_edge_to_a_missing_node(exec_mode):
    with pytest.raises(ValueError, match="send_u_recv: index 2"):
        geometric.send_u_recv(paddle.ones([2, 3]), to_tensor([0]), to_tensor([2]), "max").numpy()


@pytest.mark.parametrize("ends", [False, True])
def test_viterbi_finds_the_best_of_all_paths(ends):
    rng = np.random.default_rng(0)
    emissions, transitions, lengths = rng.normal(size=(3, 5, 4)), rng.normal(size=(4, 4)), [4, 1, 3]

    def score(i, tags):
        extra = transitions[-1, tags[0]] + transitions[-2, tags[-1]] if ends else 0
        steps = sum(transitions[pair] for pair in itertools.pairwise(tags))
        return emissions[i, range(len(tags)), tags].sum() + steps + extra

    decoder = paddle.text.ViterbiDecoder(to_tensor(transitions), ends)
    scores, paths = decoder(to_tensor(emissions), to_tensor(lengths))
    for i, length in enumerate(lengths):
        best, tags = max((score(i, t), t) for t in itertools.product(range(4), repeat=length))
        assert paths[i].tolist() == [*tags, *[0] * (4 - length)]
        assert scores[i].item() == pytest.approx(best)
