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


CORNERS = np.array([[0, 0], [5, 0], [5, 3], [0, 3]])
MOVED = np.pad(PIXELS[:-1, :-2], [(1, 0), (2, 0), (0, 0)], constant_values=7)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_warps(form, interpolation):
    image = FORMS[form](PIXELS)
    middle = (2.5, 1.5) if form == "array" else None  # whose pixels are at whole numbers
    for result, expected in [
        (T.affine(image, 0, [2, 1], 1, 0, interpolation, 7), MOVED),
        (T.affine(image, 180, [0, 0], 1, 0, interpolation), PIXELS[::-1, ::-1]),
        (T.affine(T.crop(image, 0, 0, 4, 4), 90, [0, 0], 1, 0), np.rot90(PIXELS[:, :4], -1)),
        (T.perspective(image, CORNERS, CORNERS + np.array([2, 1]), "nearest", 7), MOVED),
        (T.rotate(image, 180, interpolation, center=middle), PIXELS[::-1, ::-1]),
    ]:
        assert_allclose(as_array(result), expected, atol=1e-3)
    if form != "array":
        turned = T.rotate(image, 90, interpolation, expand=True)
        assert_allclose(as_array(turned), np.rot90(PIXELS), atol=1e-3)


def test_arrays_resize_as_tensors_do():
    image = np.random.default_rng(0).random((6, 8, 3), "float32")
    for mode, size in [("bilinear", (9, 5)), ("bicubic", (4, 13)), ("area", (3, 2))]:
        assert_allclose(
            T.resize(image, size, mode),
            as_array(T.resize(T.to_tensor(image), size, mode)),
            atol=1e-5,
        )
    assert_allclose(T.resize(image, (6, 8), "lanczos"), image, atol=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_colours(form):
    colours = np.random.default_rng(0).integers(0, 256, (4, 6, 3), "uint8")
    unit = 255 if form == "tensor" else 1
    image = FORMS[form](colours / unit if form == "tensor" else colours)
    grey = (colours @ [0.299, 0.587, 0.114])[..., None]
    pivot = 74.0 if form == "array" else grey.mean()
    for result, expected, slack in [
        (T.adjust_brightness(image, 1.5), (colours * 1.5).clip(0, 255), 1),
        (T.adjust_contrast(image, 0.5), (colours + pivot) / 2, 1.5),
        (T.adjust_saturation(image, 0.5), (colours + grey) / 2, 1.5),
        (T.Grayscale(3)(image), grey.repeat(3, -1), 1),
        # A third of a turn makes red green. Pillow has only 256 hues.
        (T.adjust_hue(image, 1 / 3), np.roll(colours, -1 if form == "array" else 1, -1), 8),
        (T.ColorJitter()(image), colours, 1e-3),
    ]:
        assert_allclose(as_array(result) * float(unit), expected, atol=slack)


@pytest.mark.parametrize("form", FORMS)
def test_erasing(form):
    image = FORMS[form](PIXELS)
    erased = as_array(T.RandomErasing(1, (0.25, 0.25), (2 / 3, 2 / 3), [200, 201, 202])(image))
    assert erased[(erased != PIXELS).any(-1)].tolist() == [[200, 201, 202]] * 6
    assert_array_equal(as_array(image), PIXELS)
    T.erase(image, 1, 2, 1, 1, 255, inplace=True)
    assert as_array(image)[1, 2].tolist() == [255] * 3


@pytest.mark.parametrize("form", FORMS)
def test_random_warps_follow_the_seed(form):
    steps = [T.RandomRotation(20), T.RandomAffine(9, (0.2, 0.2), (1, 2), 5), T.RandomPerspective(1)]

    def drawn(seed):
        random.seed(seed)
        return as_array(T.Compose(steps)(FORMS[form](PIXELS))).tolist()

    assert drawn(0) == drawn(0) != drawn(1)
