import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn


@pytest.mark.parametrize("bad", [3, -1])
@pytest.mark.parametrize(
    ("loss", "error"),
    [
        (nn.CrossEntropyLoss(), IndexError),
        (nn.CrossEntropyLoss(use_softmax=False), IndexError),
        (nn.CrossEntropyLoss(label_smoothing=0.1), IndexError),
        (nn.NLLLoss(), ValueError),
    ],
)
def test_a_label_out_of_range_is_named(loss, error, bad, exec_mode):
    with pytest.raises(error, match=f" {bad} is outside"):
        loss(paddle.ones([2, 3]), paddle.to_tensor([0, bad])).item()


@pytest.mark.parametrize("weighted", [False, True])
def test_ignoring_every_label_gives_zero(weighted, exec_mode):
    x = paddle.ones([2, 3])
    x.stop_gradient = False
    loss = F.cross_entropy(
        x, paddle.to_tensor([-100, -100]), paddle.ones([3]) if weighted else None
    )
    loss.backward()
    assert loss.item() == 0
    assert not x.grad.numpy().any()


def test_the_unweighted_mean_counts_labels_with_a_negative_ignore_index(exec_mode):
    x, label = paddle.ones([2, 3]), paddle.to_tensor([1, -100])
    assert F.cross_entropy(x, label).item() == pytest.approx(np.log(3) / 2)
    assert F.cross_entropy(x, label, paddle.ones([3])).item() == pytest.approx(np.log(3))


@pytest.mark.parametrize("shape", [[2], [2, 1]])
def test_an_unreduced_loss_has_the_labels_shape(shape):
    assert (
        F.cross_entropy(paddle.ones([2, 3]), paddle.ones(shape, "int64"), reduction="none").shape
        == shape
    )


def test_soft_labels_allow_masked_classes(exec_mode):
    x, label = paddle.to_tensor([[0, 0, -np.inf]]), paddle.to_tensor([[0.5, 0.5, 0]])
    assert F.cross_entropy(x, label, soft_label=True).item() == pytest.approx(np.log(2))


def test_binary_losses_are_finite_at_the_extremes(exec_mode):
    label = paddle.to_tensor([0.0, 1, 1, 0])
    x = paddle.to_tensor([-np.inf, np.inf, -1e4, 1e4], stop_gradient=False)
    loss = F.binary_cross_entropy_with_logits(x, label, reduction="none")
    loss.backward()
    assert (loss.tolist(), x.grad.tolist()) == ([0, 0, 1e4, 1e4], [0, 0, -1, 1])
    chances = paddle.to_tensor([0.0, 1, 0, 1])
    assert F.binary_cross_entropy(chances, label, reduction="none").tolist() == [0, 0, 100, 100]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: F.binary_cross_entropy(x * 2, x), "probability 2"),
        (lambda x: F.gaussian_nll_loss(x, x, -x), "variance -1"),
        (lambda x: F.mse_loss(x, x, "average"), "average"),
        (lambda x: F.smooth_l1_loss(x, x[:, :1]), r"\[2, 3\] and \[2, 1\]"),
        (lambda x: F.cross_entropy(x, paddle.zeros([3], "int64")), r"shape \[3\]"),
        (lambda x: F.nll_loss(x, paddle.zeros([2], "int64"), x[:, 0]), "3 classes"),
    ],
)
def test_bad_input(call, words, exec_mode):
    with pytest.raises(ValueError, match=words):
        call(paddle.ones([2, 3])).item()


@pytest.mark.parametrize(
    "loss",
    [
        nn.KLDivLoss(),
        nn.BCELoss(),
        nn.BCEWithLogitsLoss(),
        nn.CrossEntropyLoss(soft_label=True),
        F.log_loss,
    ],
)
def test_no_gradient_reaches_a_teacher(loss):
    student, teacher = (paddle.to_tensor([[p, 1 - p]], stop_gradient=False) for p in (0.3, 0.6))
    loss(student, teacher).sum().backward()
    assert student.grad.numpy().all()
    assert teacher.grad is None
