import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import sampan as paddle
from sampan.vision import transforms as T

PIXELS = np.arange(4 * 6 * 3, dtype="uint8").reshape(4, 6, 3)
FORMS = {
    "pillow": Image.fromarray,
    "array": np.array,
    "tensor": lambda array: paddle.to_tensor(array.transpose(2, 0, 1).astype("float32")),
}


def as_array(image):
    return image.numpy().transpose(1, 2, 0) if paddle.is_tensor(image) else np.asarray(image)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (T.RandomHorizontalFlip(1), PIXELS[:, ::-1]),
        (T.RandomVerticalFlip(1), PIXELS[::-1]),
        (T.RandomVerticalFlip(0), PIXELS),
        (T.CenterCrop(2), PIXELS[1:3, 2:4]),
        (T.Pad((1, 2), (9, 9, 9)), np.pad(PIXELS, [(2, 2), (1, 1), (0, 0)], constant_values=9)),
        (T.Pad((1, 2, 3, 0), 0, "reflect"), np.pad(PIXELS, [(2, 0), (1, 3), (0, 0)], "reflect")),
        (T.Resize(8, "nearest"), PIXELS.repeat(2, 0).repeat(2, 1)),
        (T.RandomResizedCrop((4, 6), (1, 1), (1.5, 1.5)), PIXELS),
    ],
)
def test_geometry(form, transform, expected):
    assert_array_equal(as_array(transform(FORMS[form](PIXELS))), expected)


def test_a_random_crop_reaches_every_place():
    random.seed(0)
    corners = {int(T.RandomCrop((3, 5))(PIXELS)[0, 0, 0]) for _ in range(60)}
    assert corners == set(PIXELS[:2, :2, 0].flat)
    assert T.RandomCrop(7, pad_if_needed=True)(PIXELS).shape == (7, 7, 3)
    with pytest.raises(ValueError, match=r"\[7, 7\] is more than"):
        T.RandomCrop(7)(PIXELS)


@pytest.mark.parametrize("form", ["pillow", "array"])
def test_scaling_and_normalizing(form):
    image, mean, std = FORMS[form](PIXELS), [0.1, 0.2, 0.3], [1, 2, 4]
    tensor = T.Compose([T.ToTensor(), T.Normalize(mean, std)])(image)
    assert tensor.dtype == paddle.float32
    assert_allclose(as_array(tensor), (PIXELS / 255 - mean) / std, atol=1e-6)
    array = T.Compose([T.Transpose(), T.Normalize(mean, std)])(image)
    assert_allclose(array.transpose(1, 2, 0), (PIXELS - np.array(mean)) / std, atol=1e-5)
    assert T.Normalize([1], [2])(Image.fromarray(PIXELS[..., 0])).shape == (1, 4, 6)


def test_keys_say_which_fields_change():
    class Shift(T.BaseTransform):
        def _get_params(self, inputs):
            return len(inputs)

        def _apply_mask(self, mask):
            return mask + self.params

    assert Shift(["mask"])((1, "kept")) == (3, "kept")
    with pytest.raises(NotImplementedError, match="_apply_boxes"):
        Shift(["boxes"])
    with pytest.raises(TypeError, match="but got str"):
        T.ToTensor()("cat.png")
