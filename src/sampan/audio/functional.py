"""Windows, the mel scale, decibels and the cosine transform."""

from __future__ import annotations

import math
from typing import Any

from sampan import tensor as T
from sampan.engine.eager.tensor import Tensor

__all__ = [
    "compute_fbank_matrix", "create_dct", "fft_frequencies", "get_window", "hz_to_mel",
    "mel_frequencies", "mel_to_hz", "power_to_db",
]  # fmt: skip

# Slaney's scale is linear up to a knee, and then gains 27 mels for each factor of 6.4.
_KNEE_HZ, _KNEE_MEL, _MELS_PER_NEPER = 1000.0, 15.0, 27 / math.log(6.4)
_HTK_HZ, _HTK_MELS_PER_NEPER = 700.0, 2595 / math.log(10)


def hz_to_mel(freq: Any, htk: bool = False) -> Any:
    """A number or a tensor of frequencies on Slaney's mel scale, or on HTK's."""
    if not isinstance(freq, Tensor):
        return hz_to_mel(T.to_tensor(freq, "float64"), htk).item()
    if htk:
        return (freq / _HTK_HZ).log1p() * _HTK_MELS_PER_NEPER
    ratio = freq / _KNEE_HZ
    return T.where(ratio < 1, ratio * _KNEE_MEL, _KNEE_MEL + ratio.clip(1).log() * _MELS_PER_NEPER)


def mel_to_hz(mel: Any, htk: bool = False) -> Any:
    """The inverse of `hz_to_mel`."""
    if not isinstance(mel, Tensor):
        return mel_to_hz(T.to_tensor(mel, "float64"), htk).item()
    if htk:
        return (mel / _HTK_MELS_PER_NEPER).expm1() * _HTK_HZ
    above = ((mel - _KNEE_MEL) / _MELS_PER_NEPER).exp()
    return T.where(mel < _KNEE_MEL, mel / _KNEE_MEL, above) * _KNEE_HZ


def mel_frequencies(
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float = 11025.0,
    htk: bool = False,
    dtype: Any = "float32",
) -> Tensor:
    """Frequencies from `f_min` to `f_max` that are evenly spaced in mels."""
    low, high = hz_to_mel(T.to_tensor([f_min, f_max], "float64"), htk)
    return mel_to_hz(low + (high - low) * T.linspace(0, 1, n_mels, "float64"), htk).astype(dtype)


def fft_frequencies(sr: int, n_fft: int, dtype: Any = "float32") -> Tensor:
    """One frequency for each bin of a half spectrum, from 0 to half the sampling rate."""
    return T.linspace(0, sr / 2, n_fft // 2 + 1, dtype)


def compute_fbank_matrix(
    sr: int,
    n_fft: int,
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float | None = None,
    htk: bool = False,
    norm: str | float | None = "slaney",
    dtype: Any = "float32",
) -> Tensor:
    """Triangular filters as [n_mels, bins], each of area 1 for "slaney", or of `norm`-norm 1."""
    bins = fft_frequencies(sr, n_fft, "float64")
    corners = mel_frequencies(n_mels + 2, f_min, sr / 2 if f_max is None else f_max, htk, "float64")
    left, peak, right = (corners[i : i + n_mels].unsqueeze(1) for i in range(3))
    filters = T.minimum((bins - left) / (peak - left), (right - bins) / (right - peak)).clip(0)
    if norm == "slaney":
        filters = filters * 2 / (right - left)
    elif isinstance(norm, int | float):
        filters = filters / T.vector_norm(filters, norm, -1, keepdim=True).clip(1e-12)
    elif norm is not None:
        raise ValueError(f"compute_fbank_matrix: norm must be 'slaney' or a number, not {norm!r}")
    return filters.astype(dtype)


def power_to_db(
    spect: Tensor, ref_value: float = 1.0, amin: float = 1e-10, top_db: float | None = 80.0
) -> Tensor:
    """Powers of at least `amin` in decibels over `ref_value`, at most `top_db` below the peak."""
    if amin <= 0 or ref_value <= 0 or (top_db or 0) < 0:
        raise ValueError(
            "power_to_db: amin and ref_value must be positive and top_db not negative, but they "
            f"are {amin}, {ref_value} and {top_db}"
        )
    decibels = 10 * (spect.clip(amin).log10() - math.log10(max(ref_value, amin)))
    return decibels if top_db is None else T.maximum(decibels, decibels.max() - top_db)


def create_dct(
    n_mfcc: int, n_mels: int, norm: str | None = "ortho", dtype: Any = "float32"
) -> Tensor:
    """The cosine transform of type II, as [n_mels, n_mfcc]."""
    if norm not in (None, "ortho"):
        raise ValueError(f"create_dct: norm must be 'ortho' or None, not {norm!r}")
    orders, centres = T.arange(n_mfcc, dtype="float64"), T.arange(n_mels, dtype="float64") + 0.5
    scale = 2 if norm is None else ((1 + orders.sign()) / n_mels).sqrt()
    return (scale * (math.pi / n_mels * centres.unsqueeze(1) * orders).cos()).astype(dtype)


def get_window(
    window: str | tuple[Any, ...], win_length: int, fftbins: bool = True, dtype: Any = "float64"
) -> Tensor:
    """SciPy's window of a name, or of a name and its parameters; periodic if `fftbins`."""
    from scipy.signal import windows

    if not isinstance(window, str | tuple):
        raise ValueError(f"get_window: expected a name or a tuple, but got {window!r}")
    return T.to_tensor(windows.get_window(window, win_length, fftbins), dtype)
