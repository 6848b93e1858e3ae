"""Layers that are made in static mode compute what their twins in dynamic mode do."""

import numpy as np
import pytest

import sampan as paddle
from sampan import nn, static

SEQUENCES, IMAGES = (3, 5, 8), (3, 4, 6, 6)


class Decoding(nn.Layer):
    def __init__(self):
        super().__init__()
        self.model = nn.Transformer(8, 2, 1, 1, 16, dropout=0.0)

    def forward(self, x):
        memory, decoder = self.model.encoder(x), self.model.decoder
        return decoder(x[:, :1], memory, cache=decoder.gen_cache(memory))[0]


LAYERS = {
    "attention": (lambda: nn.MultiHeadAttention(8, 2), SEQUENCES),
    "decoding": (Decoding, SEQUENCES),
    "batch_norm_1d": (lambda: nn.BatchNorm1D(5), SEQUENCES),
    "layer_norm": (lambda: nn.LayerNorm(8), SEQUENCES),
    "unflatten": (lambda: nn.Unflatten(-1, [2, -1]), SEQUENCES),
    "conv_1d": (lambda: nn.Conv1D(5, 2, 3, padding=1, padding_mode="reflect"), SEQUENCES),
    "convolutions": (
        lambda: nn.Sequential(nn.Conv2D(4, 4, 3, padding="SAME"), nn.Conv2DTranspose(4, 2, 2, 2)),
        IMAGES,
    ),
    "norms": (
        lambda: nn.Sequential(nn.GroupNorm(2, 4), nn.PReLU(4), nn.InstanceNorm2D(4)),
        IMAGES,
    ),
    "pools": (
        lambda: nn.Sequential(nn.MaxPool2D(2, 1), nn.AdaptiveAvgPool2D(3), nn.Flatten()),
        IMAGES,
    ),
    "resizing": (
        lambda: nn.Sequential(nn.PixelShuffle(2), nn.Upsample(scale_factor=1.5), nn.Unfold(2)),
        IMAGES,
    ),
    "spectral_norm": (lambda: nn.utils.spectral_norm(nn.Linear(8, 2)), SEQUENCES),
    "weight_norm": (lambda: nn.utils.weight_norm(nn.Linear(8, 2)), SEQUENCES),
}


@pytest.mark.parametrize(("make", "shape"), LAYERS.values(), ids=LAYERS)
def test_a_layer_agrees_with_itself(run, make, shape):
    layer, x = (
        make(),
        static.data("x", [None, shape[1], *(None if shape[3:] else n for n in shape[2:])]),
    )
    x.stop_gradient = False
    state = {name: paddle.assign(value) for name, value in layer.state_dict().items()}
    y, array = layer(x), np.random.default_rng(0).standard_normal(shape, "float32")
    found, slope, *values = run([y, *static.gradients(y.sin().sum(), x), *state.values()], x=array)
    with paddle.base.dygraph.guard():
        twin, x = make(), paddle.to_tensor(array, stop_gradient=False)
        twin.set_state_dict(dict(zip(state, values, strict=True)))
        y = twin(x)
        np.testing.assert_allclose(found, y.numpy(), atol=1e-4, strict=True)
        np.testing.assert_allclose(slope, paddle.grad(y.sin().sum(), x)[0].numpy(), atol=1e-3)
