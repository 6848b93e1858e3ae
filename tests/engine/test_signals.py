"""A signal at any point of a training step still lets the program save a checkpoint of one step."""

import io
import itertools
import sys

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.engine.eager import recorder

# A buffer whose constructor was interrupted complains as it goes.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

ROWS = np.random.default_rng(0).random((64, 41), "float32")


class Training:
    def __init__(self):
        paddle.seed(0)
        layers = nn.Linear(40, 64, bias_attr=False), nn.BatchNorm1D(64), nn.Tanh()
        self.net = nn.Sequential(*layers, nn.Linear(64, 5))
        self.optimizer = paddle.optimizer.Adam(0.1, parameters=self.net.parameters())
        self.step()

    def step(self):
        self.optimizer.clear_grad()
        scores = self.net(paddle.to_tensor(ROWS)[:, 1:] * 2)
        nn.functional.cross_entropy(scores, paddle.arange(64) % 5).backward()
        self.optimizer.step()

    def checkpoint(self):
        """Without the running statistics, which are of a forward pass and not of a step."""
        paddle.save([self.net.state_dict(), self.optimizer.state_dict()], file := io.BytesIO())
        net, optimizer = paddle.load(io.BytesIO(file.getvalue()), return_numpy=True)
        arrays = [x for name, x in net.items() if "._" not in name] + list(optimizer.values())
        return np.concatenate([x.ravel() for x in arrays])

    def step_with(self, handler, moment):
        """Python runs handlers where functions begin and C calls end. False if the step is over."""
        events = itertools.count()

        def watch(frame, event, _):
            if event in ("call", "c_return") and frame.f_code.co_name != "__del__":  # noqa: SIM102
                if next(events) == moment:
                    sys.setprofile(None)
                    handler()

        sys.setprofile(watch)
        try:
            self.step()
        finally:
            sys.setprofile(None)
        return next(events) > moment


@pytest.fixture
def which():
    """How many steps a checkpoint has had."""
    training = Training()
    states = {1: training.checkpoint()}
    training.step()
    states[2] = training.checkpoint()
    return lambda x: next((n for n in states if np.allclose(x, states[n], atol=1e-4)), "a mixture")


def press():
    raise KeyboardInterrupt


def test_a_handler_that_raises(which, soak):
    seen = set()
    for moment in itertools.count(0, 1 if soak else 13):
        training = Training()
        try:
            if not training.step_with(press, moment):
                break
        except KeyboardInterrupt:
            paddle.set_grad_enabled(True)
            seen.add(steps := which(training.checkpoint()))
            if steps == 1:
                training.step()
                assert which(training.checkpoint()) == 2, moment
    assert seen == {1, 2}


def test_a_handler_that_saves_and_returns(which, soak):
    saved = []
    for moment in itertools.count(0, 1 if soak else 13):
        training = Training()
        if not training.step_with(lambda: saved.append(which(training.checkpoint())), moment):  # noqa: B023
            break
        assert which(training.checkpoint()) == 2, moment
    assert set(saved) == {1, 2}


def test_a_handler_cannot_read_from_a_list_that_is_half_made(compiled, monkeypatch):
    x = paddle.to_tensor([1.0])
    y = x + 1
    monkeypatch.setattr(recorder.Trace, "read", lambda *_: y.numpy())
    with pytest.raises(RuntimeError, match="set a flag or raise"):
        x * 2
    monkeypatch.undo()
    assert (x * 2).tolist() == [2]
