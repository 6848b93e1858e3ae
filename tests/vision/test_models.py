import hashlib
import zlib

import numpy as np
import pytest

import sampan as paddle
from sampan.vision import models
from sampan.vision.models import _pretrained

NOISE = np.random.RandomState(0).uniform(-1, 1, 65521).astype("float32")


def fingerprint(model):
    return zlib.crc32(str([(k, list(x.shape)) for k, x in model.state_dict().items()]).encode())


def scores(model, size):
    """The outputs with weights that depend only on their keys."""
    for key, x in model.state_dict().items():
        values = np.resize(np.roll(NOISE, zlib.crc32(key.encode()) % 9999), list(x.shape))
        if x.ndim > 1:
            x.set_value(values * float(np.sqrt(5 / values[0].size if x.ndim > 2 else 0.01)))
        else:
            x.set_value(values / 5 + key.endswith(("weight", "variance")))
    model.eval()
    channels = 1 if isinstance(model, models.LeNet) else 3
    with paddle.no_grad():
        return model(paddle.to_tensor(np.resize(NOISE, (1, channels, size, size)))).tolist()[0]


# What Paddle 3.3.1 gives: the fingerprint, and for some the scores on an image of one size.
RECORDED = [
    ("LeNet", {}, 1468958152, 28, [0.25308, -0.074932]),
    ("resnet18", {}, 4174369760, 33, [-1.578, -0.37098]),
    ("mobilenet_v1", {"scale": 0.25}, 2239769182, 33, [-0.25614, -0.14605]),
    ("mobilenet_v2", {"scale": 0.35}, 2077231195, 33, [1.9925, -0.70702]),
    ("mobilenet_v3_small", {"scale": 0.5}, 1760449386, 33, [0.095239, -0.11938]),
    ("shufflenet_v2_x0_25", {}, 4008550438, 33, [-0.38357, -0.054305]),
    ("squeezenet1_1", {}, 1643766983, 48, [0.25362, 0.0057924]),
    ("googlenet", {}, 2236337885, 0, None),
    ("inception_v3", {}, 454301207, 75, [-0.28993, -0.2287]),
    ("densenet121", {}, 4067732044, 0, None),
    ("resnext50_32x4d", {}, 2505254658, 0, None),
    ("mobilenet_v3_large", {}, 1849287116, 0, None),
    ("squeezenet1_0", {}, 1363610172, 0, None),
    ("alexnet", {"num_classes": 0}, 4170794222, 0, None),
    ("vgg13", {"num_classes": 0, "batch_norm": True}, 2611239837, 0, None),
]


@pytest.mark.parametrize(
    ("name", "options", "keys", "size", "expected"), RECORDED, ids=[r[0] for r in RECORDED]
)
def test_paddles_weights_fit(name, options, keys, size, expected, monkeypatch):
    monkeypatch.setattr("sampan.engine.settings.exec_mode", "reference")  # spares the compiler
    with paddle.LazyGuard():
        model = getattr(paddle.vision, name)(**{"num_classes": 2} | options)
    assert fingerprint(model) == keys
    if size:
        np.testing.assert_allclose(scores(model, size), expected, 1e-3)


def test_a_backbone_without_its_head():
    model = models.squeezenet1_1(num_classes=0, with_pool=False)
    assert model(paddle.ones([2, 3, 64, 64])).shape == [2, 512, 3, 3]


def test_pretrained_weights_are_downloaded_and_checked(server, tmp_path, monkeypatch):
    state, name = models.squeezenet1_1().state_dict(), "squeezenet1_1"
    paddle.save(state, str(tmp_path / "s.pdparams"))
    monkeypatch.setitem(_pretrained.WEIGHTS, name, (server + "s.pdparams", "0" * 32))
    with pytest.raises(RuntimeError, match="checksum"):
        models.squeezenet1_1(pretrained=True)
    md5 = hashlib.md5((tmp_path / "s.pdparams").read_bytes()).hexdigest()
    monkeypatch.setitem(_pretrained.WEIGHTS, name, (server + "s.pdparams", md5))
    assert models.squeezenet1_1(True)._conv9.weight.equal_all(state["_conv9.weight"])
    with pytest.raises(AssertionError, match="no pretrained weights"):
        models.mobilenet_v1(True, scale=0.25)
