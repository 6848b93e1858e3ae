"""Training that goes on from a checkpoint has the bits of a run that was never broken."""

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn
from sampan.engine import settings
from sampan.optimizer import lr


class Images(nn.Sequential):
    def __init__(self):
        stem = nn.Conv2D(3, 24, 3), nn.BatchNorm2D(24), nn.Silu(), nn.Conv2D(24, 24, 3, groups=24)
        head = nn.Conv2D(24, 40, 3), nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Dropout()
        super().__init__(*stem, *head, nn.Linear(40, 5))

    def batch(self):
        return paddle.randn([6, 3, 12, 12])


class Words(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.recurrent = nn.Embedding(50, 16, sparse=True), nn.GRU(16, 16)
        self.attention, self.head = nn.TransformerEncoderLayer(16, 2, 32), nn.Linear(16, 5)

    def forward(self, ids):
        return self.head(self.attention(self.recurrent(self.table(ids))[0]).mean(1))

    def batch(self):
        return paddle.randint(0, 50, [6, 4])


class Tiny(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 5))

    def batch(self):
        return paddle.to_tensor(np.random.rand(6, 4).astype("float32"))


class Widening(Tiny):
    """Its first operations are small enough for NumPy, unless other work is waiting."""

    def __init__(self):
        super().__init__()
        self.extend([nn.Linear(5, 300), nn.Linear(300, 5)])


class Patches(nn.Sequential):
    def __init__(self):
        layers = nn.Conv2D(3, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(16, 300), nn.Linear(300, 5)
        super().__init__(*layers)

    def batch(self):
        return paddle.randn([6, 3, 4, 4])


class Run:
    def __init__(self, seed, network, kind, mode):
        paddle.seed(seed)
        np.random.seed(seed)
        self.net, self.rate = network(), lr.LinearWarmup(lr.ExponentialDecay(0.01, 0.9), 2, 0, 0.01)
        options = {"parameters": self.net.parameters(), "grad_clip": nn.ClipGradByGlobalNorm(0.1)}
        self.optimizer = getattr(paddle.optimizer, kind)(learning_rate=self.rate, **options)
        self.half = {"O1": "bfloat16", "O2": "float16" if settings.virtual else "bfloat16"}.get(
            mode
        )
        self.mode = mode
        if mode == "O2":
            paddle.amp.decorate(self.net, self.optimizer, "O2", self.half)
        elif mode == "traced":
            paddle.jit.to_static(self.net)
        self.scaler = paddle.amp.GradScaler(self.half == "float16", 2.0**19, 2.0, 0.5, 2, 1)

    def train(self, steps):
        for _ in range(steps):
            level = self.mode if self.half else "O1"
            with paddle.amp.auto_cast(bool(self.half), level=level, dtype=self.half or "bfloat16"):
                loss = F.cross_entropy(self.net(self.net.batch()), paddle.randint(0, 5, [6]))
            self.scaler.scale(loss).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.clear_grad()
            self.rate.step()
        return [p.numpy().tobytes() for p in self.net.parameters()], self.scaler.state_dict()

    def save(self, path):
        states = [x.state_dict() for x in (self.net, self.optimizer, self.scaler)]
        paddle.save([*states, paddle.get_rng_state(), np.random.get_state()], path)

    def load(self, path):
        net, optimizer, scaler, ours, numpys = paddle.load(path)
        self.optimizer.set_state_dict(optimizer)
        self.net.set_state_dict(net)
        self.scaler.load_state_dict(scaler)
        paddle.set_rng_state(ours)
        np.random.set_state(numpys)


KINDS = "SGD Momentum Adam AdamW Adamax Adagrad Adadelta RMSProp Lamb NAdam RAdam".split()  # noqa: SIM905


@pytest.mark.parametrize(
    "options",
    [(Images, kind, "plain") for kind in KINDS]
    + [(network, "AdamW", mode) for network in (Words, Tiny) for mode in ("plain", "traced")]
    + [(network, "Adam", mode) for network in (Widening, Patches) for mode in ("plain", "O2")]
    + [(Images, "Adam", mode) for mode in ("traced", "O1", "O2")],
    ids=lambda x: f"{x[0].__name__}-{x[1]}-{x[2]}",
)
def test_the_same_bits(options, tmp_path):
    unbroken = Run(0, *options).train(7)
    for steps in (1, 4):
        first = Run(0, *options)
        first.train(steps)
        first.save(tmp_path / "state")
        second = Run(1, *options)
        second.load(tmp_path / "state")
        assert second.train(7 - steps) == unbroken, steps


@pytest.mark.parametrize("steps", [0, 2])
def test_work_that_is_waiting_at_the_save_makes_no_difference(steps, tmp_path):
    first = Run(0, Widening, "Adam", "plain")
    first.train(steps)
    unrelated = paddle.ones([5000])
    first.save(tmp_path / "state")
    carried_on = first.train(2)
    second = Run(1, Widening, "Adam", "plain")
    second.load(tmp_path / "state")
    assert second.train(2) == carried_on and unrelated.all()


def test_with_loss_scaling_on_a_virtual_gpu(run_code):
    options = ["-q", "-p", "no:cacheprovider", __file__, "-k", "Images and O2"]
    run_code(f"import pytest; exit(pytest.main({options}))", SAMPAN_VIRTUAL="gpu:1")
