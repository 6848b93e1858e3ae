import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn


@pytest.mark.parametrize(("wanted", "count"), [(2, 3), (7, 7)])
def test_a_sample_of_classes_starts_with_those_that_occur(wanted, count, exec_mode):
    positions, sample = F.class_center_sample(paddle.to_tensor([3, 1, 9, 1]), 12, wanted)
    assert positions.tolist() == [1, 0, 2, 0]
    assert sample.tolist()[:3] == [1, 3, 9]
    assert len(set(sample.tolist())) == len(sample) == count


def test_the_adaptive_softmax_is_a_distribution():
    layer, x = nn.AdaptiveLogSoftmaxWithLoss(16, 10, [3, 6], div_value=2), paddle.randn([10, 16])
    every = layer.log_prob(x).numpy()
    np.testing.assert_allclose(np.exp(every).sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose(layer(x, paddle.arange(10))[0], every.diagonal(), rtol=1e-5)
    assert layer.predict(x).tolist() == every.argmax(1).tolist()
    with pytest.raises(ValueError, match="10 is outside"):
        layer(x, paddle.arange(10) + 1)[1].item()


def test_a_tree_of_ones_own_ends_each_path_at_a_negative_node():
    layer, x = nn.HSigmoidLoss(3, 4, is_custom=True), paddle.randn([1, 3])
    table, code = paddle.to_tensor([[2, -1, 1]]), paddle.to_tensor([[1, 0, 1]])
    right = np.log(4) - F.log_sigmoid(x @ layer.weight[2]).item()
    assert layer(x, paddle.to_tensor([0]), table, code).item() == pytest.approx(right, rel=1e-5)


def test_tokens_go_to_their_experts_and_back(exec_mode):
    x = paddle.to_tensor([[1.0], [2], [3]], stop_gradient=False)
    routes = paddle.to_tensor([[1, 0], [-1, 1], [1, -1]], "int32")
    probs = paddle.to_tensor([[0.25, 0.75], [0, 1], [0.5, 0]])
    grouped, rowmap, shares, _ = F.moe_permute(x, None, routes, probs, 2, [1, 3], 2)
    assert grouped[:, 0].tolist() == [1, 0, 1, 2, 3, 0]
    assert rowmap.tolist() == [[0, 2], [-1, 3], [-1, 4]]
    assert shares.tolist() == [0.75, 0, 0.25, 1, 0.5, 0]
    y, back = F.moe_unpermute(grouped, rowmap, routes, shares, 3, 2, using_weighted_combine=True)
    assert (y[:, 0].tolist(), back.tolist()) == ([1, 2, 1.5], probs.tolist())
    assert paddle.grad(y.sum(), x)[0][:, 0].tolist() == [1, 1, 0.5]
    with pytest.raises(ValueError, match="tokens_per_expert"):
        F.moe_permute(x, None, routes, probs, 2, [1, 2], 2)[1].numpy()
