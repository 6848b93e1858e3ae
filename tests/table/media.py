"""Transforms of images and sounds that are tensors."""

import colorsys

import numpy as np
from scipy.fft import dct
from scipy.ndimage import map_coordinates

import sampan as paddle
from sampan.audio import features, functional
from sampan.vision.transforms import functional as F
from table import Case


def image(d):
    return [d.uniform(0.3, 0.7, 3, *d.pick((3, 3), (21, 21)))]


def colours(x):
    grey = np.tensordot([0.2989, 0.587, 0.114], x, 1)[None]
    return x * 1.2, x * 0.6 + grey.mean() * 0.4, x * 0.6 + grey * 0.4, grey


def other_hue(pixel):
    hue, saturation, value = colorsys.rgb_to_hsv(*pixel)
    return colorsys.hsv_to_rgb((hue + 0.2) % 1, saturation, value)


def moved_right(x):
    """A quarter of a pixel. At the edge, the fill is blended with what is already faded."""
    rows, columns = np.indices(x.shape[1:])
    planes = [*x, np.ones(x.shape[1:])]
    *read, inside = (
        map_coordinates(p, [rows, columns - 0.25], order=1, mode="grid-constant") for p in planes
    )
    return np.array(read) * inside


def warps(x):
    corners = np.array([[0, 0], [2, 0], [2, 2], [0, 2]])
    return (
        F.rotate(x, 90, "bilinear"),
        F.affine(x, 0, (0.25, 0), 1, 0, "bilinear"),
        F.perspective(x, corners, corners + np.array([0.25, 0]), "bilinear"),
    )


def spectra(x):
    options = {"n_fft": 8, "hop_length": 4, "center": False, "dtype": x.dtype.name.lower()}
    return (
        features.Spectrogram(power=2.0, **options)(x),
        features.MFCC(800, 2, n_mels=3, f_min=0.0, **options)(x),
    )


def spectra_reference(x):
    frames = np.lib.stride_tricks.sliding_window_view(x, 8, 1)[:, ::4]
    power = abs(np.fft.rfft(frames * np.hanning(9)[:8])).mT ** 2
    bank = functional.compute_fbank_matrix(800, 8, 3, dtype="float64").numpy()
    return power, dct(10 * np.log10(bank @ power), axis=1, norm="ortho")[:, :2]


CASES = [
    Case(
        "colours",
        lambda x: (
            F.adjust_brightness(x, 1.2),
            F.adjust_contrast(x, 0.6),
            F.adjust_saturation(x, 0.6),
            F.to_grayscale(x),
        ),
        colours,
        image,
        gradients=1,
    ),
    Case(
        "hue",
        lambda x: F.adjust_hue(x, 0.2),
        lambda x: np.apply_along_axis(other_hue, 0, x),
        image,
        gradients=1,
    ),
    Case(
        "warps",
        warps,
        lambda x: (np.rot90(x, 1, (1, 2)), moved_right(x), moved_right(x)),
        image,
        gradients=1,
    ),
    Case(
        "erase",
        lambda x: F.erase(x, 0, 0, 1, 99, paddle.zeros([], x.dtype)),
        lambda x: x * (np.arange(x.shape[1]) > 0)[:, None],
        image,
        gradients=1,
    ),
    Case("spectra", spectra, spectra_reference, lambda d: [d.normal(2, d.pick(12, 600))], 1),
    Case(
        "scales",
        lambda x: (
            functional.hz_to_mel(x * 1000, True) / 1000,
            functional.mel_to_hz(x, True),
            functional.power_to_db(x, 2.0),
        ),
        lambda x: (
            2.595 * np.log10(1 + x / 0.7),
            700 * np.expm1(x / 2595 * np.log(10)),
            10 * np.log10(x / 2),
        ),
        lambda d: [d.uniform(50, 900)],
        gradients=1,
    ),
]
