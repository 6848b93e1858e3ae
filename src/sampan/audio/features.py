"""Layers that turn signals of [batch, samples] into features of [batch, bins, frames]."""

from __future__ import annotations

from typing import Any

from sampan.audio.functional import compute_fbank_matrix, create_dct, get_window, power_to_db
from sampan.engine.eager.tensor import Tensor
from sampan.nn.layer.layers import Layer
from sampan.signal import stft

__all__ = ["MFCC", "LogMelSpectrogram", "MelSpectrogram", "Spectrogram"]


class Spectrogram(Layer):
    """The magnitude of the short-time Fourier transform, to a power."""

    def __init__(
        self,
        n_fft: int = 512,
        hop_length: int | None = 512,
        win_length: int | None = None,
        window: Any = "hann",
        power: float = 1.0,
        center: bool = True,
        pad_mode: str = "reflect",
        dtype: Any = "float32",
    ) -> None:
        super().__init__()
        if power <= 0:
            raise AssertionError(f"Spectrogram: power must be positive, but is {power}")
        self.power, self._framing = power, (n_fft, hop_length, win_length)
        self._center, self._pad_mode = center, pad_mode
        self.register_buffer("fft_window", get_window(window, win_length or n_fft, dtype=dtype))

    def forward(self, x: Tensor) -> Tensor:
        spectra = stft(x, *self._framing, self.fft_window, self._center, self._pad_mode)
        return spectra.abs() ** self.power


class MelSpectrogram(Layer):
    """A spectrogram, gathered into mel bands."""

    def __init__(
        self,
        sr: int = 22050,
        n_fft: int = 2048,
        hop_length: int | None = 512,
        win_length: int | None = None,
        window: Any = "hann",
        power: float = 2.0,
        center: bool = True,
        pad_mode: str = "reflect",
        n_mels: int = 64,
        f_min: float = 50.0,
        f_max: float | None = None,
        htk: bool = False,
        norm: str | float = "slaney",
        dtype: Any = "float32",
    ) -> None:
        super().__init__()
        framing = n_fft, hop_length, win_length, window, power, center, pad_mode
        self._spectrogram = Spectrogram(*framing, dtype)
        self.n_mels, self.f_min, self.f_max, self.htk, self.norm = n_mels, f_min, f_max, htk, norm
        bands = n_mels, f_min, sr // 2 if f_max is None else f_max, htk, norm
        self.register_buffer("fbank_matrix", compute_fbank_matrix(sr, n_fft, *bands, dtype))

    def forward(self, x: Tensor) -> Tensor:
        return self.fbank_matrix @ self._spectrogram(x)


class LogMelSpectrogram(Layer):
    """A mel spectrogram in decibels."""

    def __init__(
        self,
        sr: int = 22050,
        n_fft: int = 512,
        hop_length: int | None = None,
        win_length: int | None = None,
        window: Any = "hann",
        power: float = 2.0,
        center: bool = True,
        pad_mode: str = "reflect",
        n_mels: int = 64,
        f_min: float = 50.0,
        f_max: float | None = None,
        htk: bool = False,
        norm: str | float = "slaney",
        ref_value: float = 1.0,
        amin: float = 1e-10,
        top_db: float | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__()
        framing = n_fft, hop_length, win_length, window, power, center, pad_mode
        self._melspectrogram = MelSpectrogram(sr, *framing, n_mels, f_min, f_max, htk, norm, dtype)
        self.ref_value, self.amin, self.top_db = ref_value, amin, top_db

    def forward(self, x: Tensor) -> Tensor:
        return power_to_db(self._melspectrogram(x), self.ref_value, self.amin, self.top_db)


class MFCC(Layer):
    """The first `n_mfcc` terms of the cosine transform of a log-mel spectrogram."""

    def __init__(
        self,
        sr: int = 22050,
        n_mfcc: int = 40,
        n_fft: int = 512,
        hop_length: int | None = None,
        win_length: int | None = None,
        window: Any = "hann",
        power: float = 2.0,
        center: bool = True,
        pad_mode: str = "reflect",
        n_mels: int = 64,
        f_min: float = 50.0,
        f_max: float | None = None,
        htk: bool = False,
        norm: str | float = "slaney",
        ref_value: float = 1.0,
        amin: float = 1e-10,
        top_db: float | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__()
        if n_mfcc > n_mels:
            raise AssertionError(f"MFCC: n_mfcc {n_mfcc} cannot exceed n_mels {n_mels}")
        framing = n_fft, hop_length, win_length, window, power, center, pad_mode
        bands, levels = (n_mels, f_min, f_max, htk, norm), (ref_value, amin, top_db)
        self._log_melspectrogram = LogMelSpectrogram(sr, *framing, *bands, *levels, dtype)
        self.register_buffer("dct_matrix", create_dct(n_mfcc, n_mels, dtype=dtype))

    def forward(self, x: Tensor) -> Tensor:
        return self.dct_matrix.T @ self._log_melspectrogram(x)
