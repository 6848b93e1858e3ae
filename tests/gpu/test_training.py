"""Whole models on the GPU, against NumPy's kernels after several steps."""

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn
from sampan.device.cuda.graphs import CUDAGraph
from sampan.engine import settings

STEPS = 4


def convolutional():
    first = nn.Conv2D(3, 8, 3, padding=1, bias_attr=False), nn.BatchNorm2D(8), nn.ReLU()
    second = nn.MaxPool2D(2), nn.Conv2D(8, 8, 3, groups=8), nn.Conv2D(8, 12, 2, stride=2)
    model = nn.Sequential(*first, *second, nn.Flatten(), nn.Dropout(0.2), nn.Linear(48, 5))
    optimizer = paddle.optimizer.Momentum(0.02, parameters=model.parameters())
    return model, optimizer, lambda rng: rng.random((8, 3, 12, 12), "float32")


def transformer():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1, activation="gelu")
    model = nn.Sequential(nn.Embedding(30, 16), layer, nn.Flatten(), nn.Linear(96, 5))
    clip = nn.ClipGradByGlobalNorm(1.0)
    optimizer = paddle.optimizer.AdamW(
        0.01, epsilon=1e-4, parameters=model.parameters(), grad_clip=clip
    )
    return model, optimizer, lambda rng: rng.integers(0, 30, (8, 6))


def sparse():
    model = nn.Sequential(nn.Embedding(1000, 4, 0, sparse=True), nn.Flatten(), nn.Linear(24, 5))
    optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters(), lazy_mode=True)
    return model, optimizer, lambda rng: rng.integers(0, 20, (8, 6))


def trained(make, captured=False, precision=None):
    """The losses, and then the weights."""
    paddle.seed(2)
    (model, optimizer, draw), rng = make(), np.random.default_rng(0)
    scaler = paddle.amp.GradScaler(precision == "float16", 1024)
    x, label = paddle.to_tensor(draw(rng)), paddle.zeros([8], "int64")

    def step():
        with paddle.amp.auto_cast(precision is not None, dtype=precision or "float16"):
            loss = F.cross_entropy(model(x), label)
        scaler.scale(loss).backward()
        scaler.minimize(optimizer, loss)
        optimizer.clear_grad()
        return loss

    graph, losses = CUDAGraph(), []
    if captured:
        graph.capture_begin()
        loss = step()
        graph.capture_end()
    for _ in range(STEPS):
        x.set_value(draw(rng))
        label.set_value(rng.integers(0, 5, 8))
        if captured:
            graph.replay()
        losses.append((loss if captured else step()).item())
    assert all(p.place == x.place for p in model.parameters())
    return [np.array(losses), *(p.numpy() for p in model.parameters())]


def reference(make):
    with pytest.MonkeyPatch.context() as patch, paddle.device_guard("cpu"):
        patch.setattr(settings, "exec_mode", "reference")
        return trained(make)


@pytest.mark.parametrize("make", [convolutional, transformer, sparse])
def test_a_model_trains_as_the_reference_does_and_so_does_its_graph(make):
    right = reference(make)
    for captured in (False, True):
        for found, expected in zip(trained(make, captured), right, strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_mixed_precision_stays_near_it(precision):
    losses, right = trained(convolutional, precision=precision)[0], reference(convolutional)[0]
    np.testing.assert_allclose(losses, right, rtol=0.05)
    assert not np.allclose(losses, right, rtol=1e-6)
