import numpy as np
import pytest

import sampan as paddle


@pytest.mark.parametrize("k", [1, 3])
def test_accuracy_equals_a_stable_sort(k, exec_mode):
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(0, 4, (300, 7)).astype("float32"), rng.integers(-1, 8, (300, 1))
    expected = (np.argsort(-scores, kind="stable")[:, :k] == labels).any(1).mean()
    found = paddle.metric.accuracy(paddle.to_tensor(scores), paddle.to_tensor(labels), k)
    assert found.item() == pytest.approx(expected)


def test_scores_of_nan_are_not_all_right(exec_mode):
    labels = paddle.to_tensor([[0], [1], [2], [1]])
    assert paddle.metric.accuracy(paddle.full([4, 3], np.nan), labels).item() == 0.25


def test_accuracy_accumulates(exec_mode):
    metric = paddle.metric.Accuracy((1, 2))
    scores = paddle.to_tensor([[3.0, 2, 1], [1, 2, 3]])
    assert metric.update(metric.compute(scores, paddle.to_tensor([0, 1]))) == [0.5, 1]
    assert metric.update(metric.compute(scores, paddle.to_tensor([[0, 0, 1], [1, 0, 0]]))) == [0, 0]
    assert (metric.accumulate(), metric.name()) == ([0.25, 0.5], ["acc_top1", "acc_top2"])
    metric.reset()
    assert metric.accumulate() == [0, 0]


def test_binary_metrics():
    chances, labels = np.array([0.9, 0.8, 0.7, 0.2, 0.1]), np.array([[1], [0], [0], [1], [0]])
    precision, recall, auc = paddle.metric.Precision(), paddle.metric.Recall(), paddle.metric.Auc()
    precision.update(chances, labels)
    recall.update(paddle.to_tensor(chances), paddle.to_tensor(labels))
    auc.update(np.stack([1 - chances, chances], 1), labels)
    assert [m.accumulate() for m in (precision, recall, auc)] == [1 / 3, 1 / 2, 4 / 6]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_auc_of_half_precision_that_has_saturated(dtype):
    auc = paddle.metric.Auc()
    chances = paddle.to_tensor([[0, 1.0], [0, 0.9], [0, 0.5], [0, 0.1]]).astype(dtype)
    auc.update(chances, np.array([1, 0, 1, 0]))
    assert auc.accumulate() == 0.75
