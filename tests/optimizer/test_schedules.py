import math

import pytest

import sampan as paddle
from sampan.optimizer import lr

SCHEDULES = {
    "noam": (lambda: lr.NoamDecay(4, 4), [0, 1 / 16, 1 / 8, 3 / 16, 1 / 4, 0.5 / 5**0.5]),
    "piecewise": (lambda: lr.PiecewiseDecay([1, 3], [3, 2, 1]), [3, 2, 2, 1, 1]),
    "natural": (lambda: lr.NaturalExpDecay(8, math.log(2)), [8, 4, 2, 1]),
    "inverse": (lambda: lr.InverseTimeDecay(6, 1), [6, 3, 2, 1.5]),
    "exponential": (lambda: lr.ExponentialDecay(8, 0.5), [8, 4, 2, 1]),
    "polynomial": (lambda: lr.PolynomialDecay(5, 2, 1, 2), [5, 2, 1, 1]),
    "polynomial cycle": (lambda: lr.PolynomialDecay(5, 2, 1, cycle=True), [5, 3, 1, 2, 1]),
    "warmup": (lambda: lr.LinearWarmup(lr.StepDecay(8, 1, 0.5), 2, 0, 8), [0, 4, 8, 4, 2]),
    "multistep": (lambda: lr.MultiStepDecay(8, [1, 3], 0.5), [8, 4, 4, 2, 2]),
    "step": (lambda: lr.StepDecay(8, 2, 0.5, last_epoch=0), [8, 4, 4, 2]),
    "lambda": (lambda: lr.LambdaDecay(2, lambda epoch: epoch + 1), [2, 4, 6, 8]),
    "multiplicative": (lambda: lr.MultiplicativeDecay(1, lambda epoch: epoch), [1, 1, 2, 6]),
    "cosine": (lambda: lr.CosineAnnealingDecay(5, 3, 1), [5, 4, 2, 1, 2]),
    "restarts": (lambda: lr.CosineAnnealingWarmRestarts(4, 1, 3), [4, 4, 3, 1, 4]),
    "linear": (lambda: lr.LinearLR(4, 2, 0.5), [2, 3, 4, 4]),
    "one cycle": (lambda: lr.OneCycleLR(4, 6, 2, 1, 0.5, "linear"), [2, 3, 4, 3, 2, 1]),
    "cyclic": (lambda: lr.CyclicLR(1, 5, 2, 1, "triangular2"), [1, 3, 5, 1, 2, 3, 1]),
}


def rates(schedule, count):
    found = []
    for _ in range(count):
        found.append(schedule())
        schedule.step()
    return found


@pytest.mark.parametrize("name", SCHEDULES)
def test_values_also_after_resuming(name):
    make, expected = SCHEDULES[name]
    first, second = make(), make()
    start = rates(first, 2)
    second.set_state_dict(first.state_dict())
    assert start + rates(second, len(expected) - 2) == pytest.approx(expected)


def test_a_plateau_lowers_the_rate_down_to_the_least():
    schedule, found = lr.ReduceOnPlateau(8, factor=0.5, patience=1, cooldown=1, min_lr=3), []
    for loss in [2, 1, 1, 1, 1, 1, 1, 1, 1, 1]:
        schedule.step(paddle.to_tensor(float(loss)))
        found.append(schedule())
    assert found == [8, 8, 8, 4, 4, 4, 3, 3, 3, 3]
    assert schedule.state_dict()["best"] == 1


def test_a_subclass_and_an_explicit_epoch(capsys):
    class Halving(lr.LRScheduler):
        def get_lr(self):
            return self.base_lr / 2**self.last_epoch

    schedule = Halving(8, verbose=True)
    schedule.step(3)
    assert schedule() == 1
    assert "Epoch 3: Halving set learning rate to 1.0." in capsys.readouterr().out


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="MultiStepDecay: milestones must be increasing"):
        lr.MultiStepDecay(0.1, [3, 2])
    with pytest.raises(TypeError, match="step_size must be an integer"):
        lr.StepDecay(0.1, 1.5)
    with pytest.raises(RuntimeError, match="no 'last_lr'"):
        lr.StepDecay(0.1, 1).set_state_dict({"last_epoch": 3})
