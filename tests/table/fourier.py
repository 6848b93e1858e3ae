"""Fourier transforms, framing, and features of sound."""

import numpy as np
import scipy

import sampan as paddle
from sampan import fft, signal
from table import Case


def parts(z):
    return [z.real(), z.imag()] if z.is_complex() else [z]


def array_parts(z):
    return [z.real, z.imag] if np.iscomplexobj(z) else [z]


def transform(name, *args):
    def given(x, y, join):
        return x + y if name.startswith(("rfft", "ihfft")) else join(x, y)

    return Case(
        name,
        lambda x, y: parts(getattr(fft, name)(given(x, y, paddle.complex), *args)),
        lambda x, y: array_parts(
            getattr(scipy.fft, name)(given(x, y, lambda a, b: a + 1j * b), *args)
        ),
        lambda d: [d.normal(*d.pick((3, 4, 5), (7, 16, 21))) for _ in "xy"],
    )


def frames_of(x, length, hop):
    return np.lib.stride_tricks.sliding_window_view(x, length, -1)[..., ::hop, :].swapaxes(-1, -2)


def added(frames, hop):
    length, count = frames.shape[-2:]
    total = np.zeros((*frames.shape[:-2], (count - 1) * hop + length))
    for i in range(count):
        total[..., i * hop : i * hop + length] += frames[..., i]
    return total


def short_time(x, window):
    frames = frames_of(np.pad(x, [(0, 0), (4, 4)], "reflect"), 8, 3)
    return array_parts(np.fft.rfft(frames * np.pad(window, 1)[:, None], axis=1, norm="ortho"))


def inverse_short_time(x, y, window):
    frames = np.fft.irfft(x + 1j * y, axis=1) * window[:, None]
    envelope = added(np.broadcast_to(window[:, None] ** 2, frames.shape), 2)
    return (added(frames, 2) / envelope)[:, 4:-4]


OTHERS = {
    "fft2": [(2, 6)],
    "fftn": [None, (0, 2), "ortho"],
    "hfft": [6, 1],
    "hfftn": [(4, 7), None, "forward"],
    "ifft": [3, 0],
    "ifft2": [None, (1, 0)],
    "ihfft": [7, -1, "ortho"],
    "ihfft2": [],
    "irfftn": [(2, 5), (2, 0)],
    "rfft2": [(5, 3)],
}


CASES = [
    transform("fft", 7, 1, "ortho"),
    transform("ifftn", (3, 6), None, "forward"),
    transform("rfft"),
    transform("rfftn", None, (2, 1), "forward"),
    transform("irfft", 7),
    transform("irfft2", None, (0, 1), "ortho"),
    transform("hfft2", (5, 4)),
    transform("ihfftn", (2, 6), (0, 2)),
    Case(
        "shifts",
        lambda x: (fft.fftshift(x), fft.ifftshift(x, 1)),
        lambda x: (np.fft.fftshift(x), np.fft.ifftshift(x, 1)),
        lambda d: [d.normal()],
    ),
    Case(
        "frames",
        lambda x: (signal.frame(x, 3, 2), signal.overlap_add(x, 2)),
        lambda x: (frames_of(x, 3, 2), added(x, 2)),
        lambda d: [d.normal()],
    ),
    Case(
        "stft",
        lambda x, window: parts(signal.stft(x, 8, 3, 6, window, normalized=True)),
        short_time,
        lambda d: [d.normal(2, d.pick(17, 700)), d.normal(6)],
    ),
    Case(
        "istft",
        lambda x, y, window: signal.istft(paddle.complex(x, y), 8, window=window),
        inverse_short_time,
        lambda d: [*(d.normal(2, 5, d.pick(4, 130)) for _ in "xy"), d.uniform(0.5, 1, 8)],
    ),
    Case(
        "the_other_transforms",
        lambda x, y: [
            z for name, args in OTHERS.items() for z in transform(name, *args).function(x, y)
        ],
        lambda x, y: [
            z for name, args in OTHERS.items() for z in transform(name, *args).expected(x, y)
        ],
        lambda d: [d.normal(3, 4, d.pick(5, 21)) for _ in "xy"],
        1,
    ),
]
