"""Framing a signal, and the short-time Fourier transform."""

from __future__ import annotations

from typing import Any

from sampan import fft
from sampan import tensor as T
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import creation, movement, rearrangement, rules
from sampan.engine.ops.requirements import required
from sampan.nn.functional.padding import pad
from sampan.tensor.postponing import known, postponable

__all__ = ["istft", "stft"]

_LEAST_ENVELOPE = 1e-11


def _check_framing(caller: str, axis: int, **lengths: Any) -> None:
    if axis not in (0, -1):
        raise ValueError(f"{caller}: axis must be 0 or -1, but is {axis}")
    for what, length in lengths.items():
        if not isinstance(length, int) or length < 1:
            raise ValueError(f"{caller}: {what} must be a positive integer, but is {length!r}")


def frame(
    x: Tensor, frame_length: int, hop_length: int, axis: int = -1, name: str | None = None
) -> Tensor:
    """Overlapping frames: [..., frame_length, frames], or [frames, frame_length, ...] at axis 0."""
    _check_framing("frame", axis, frame_length=frame_length, hop_length=hop_length)
    frames = rearrangement.sliding_windows(x, axis=axis, size=frame_length, step=hop_length)
    return T.moveaxis(frames, -1, 1 if axis == 0 else -2).clone()


@postponable
def overlap_add(x: Tensor, hop_length: int, axis: int = -1, name: str | None = None) -> Tensor:
    """The sum of frames that are laid out as `frame` gives them, each moved to its place."""
    _check_framing("overlap_add", axis, hop_length=hop_length)
    if x.ndim < 2:
        raise ValueError(f"overlap_add: expected 2 or more dimensions, not {list(x.shape)}")
    frames = T.moveaxis(x, [1, 0], [-1, -2]) if axis == 0 else x.mT
    *others, count, length = known(frames.shape)
    places = creation.coordinates(frames, axis=-2) * hop_length + creation.coordinates(
        frames, axis=-1
    )
    total = creation.full(0, shape=(*others, (count - 1) * hop_length + length), dtype=x.dtype)
    total = T.index_add(total, places.flatten(), -1, frames.flatten(-2))
    return T.moveaxis(total, -1, axis)


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise AssertionError(message)  # as in Paddle


def _hop_and_window(
    caller: str, n_fft: int, hop: int | None, length: int | None, window: Tensor | None, dtype: Any
) -> tuple[int, Tensor]:
    """The hop, and the window centred in a frame; by default a quarter frame, and all ones."""
    hop, length = n_fft // 4 if hop is None else hop, n_fft if length is None else length
    _require(hop > 0, f"{caller}: hop_length must be positive, but is {hop}")
    _require(0 < length <= n_fft, f"{caller}: win_length {length} must be in (0, {n_fft}]")
    if window is None:
        window = creation.full(1, shape=(length,), dtype=dtype)
    fits = window.ndim == 1 and rules.agree(window.shape[0], length)
    _require(fits, f"{caller}: the window has the shape {list(window.shape)}, not [{length}]")
    before = (n_fft - length) // 2
    return hop, movement.pad(
        window.reshape([length]), 0, widths=((before, n_fft - length - before),)
    )


@postponable
def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """The spectra of a signal's frames, as [..., bins, frames]; by default half ones if real."""
    _require(x.ndim in (1, 2), f"stft: expected 1 or 2 dimensions, not {list(x.shape)}")
    _require(not 0 <= x.shape[-1] < n_fft, f"stft: n_fft {n_fft} exceeds {x.shape[-1]} samples")
    hop, window = _hop_and_window("stft", n_fft, hop_length, win_length, window, x.dtype)
    if center:
        _require(pad_mode in ("constant", "reflect"), f"stft: pad_mode cannot be {pad_mode!r}")
        lifted = x.unsqueeze(list(range(3 - x.ndim)))
        x = pad(lifted, [n_fft // 2] * 2, pad_mode, data_format="NCL")[(0,) * (3 - x.ndim)]
    frames = rearrangement.sliding_windows(x, axis=-1, size=n_fft, step=hop) * window
    is_real = not frames.dtype.is_complex
    _require(is_real or not onesided, "stft: a complex signal or window cannot be onesided")
    transform = fft.rfft if (is_real if onesided is None else onesided) else fft.fft
    return transform(frames, norm="ortho" if normalized else "backward").mT


@postponable
def istft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: int | None = None,
    return_complex: bool = False,
    name: str | None = None,
) -> Tensor:
    """The signal whose `stft` is closest to `x`, cut off at `length` if that is given."""
    if not x.dtype.is_complex:
        raise TypeError(f"istft: the input must be complex, but is {x.dtype.label}")
    _require(x.ndim in (2, 3), f"istft: expected 2 or 3 dimensions, not {list(x.shape)}")
    bins, wanted = x.shape[-2], n_fft // 2 + 1 if onesided else n_fft
    _require(
        rules.agree(bins, wanted), f"istft: n_fft {n_fft} needs {wanted} bins, but there are {bins}"
    )
    hop, window = _hop_and_window("istft", n_fft, hop_length, win_length, window, x.real().dtype)
    _require(hop <= (win_length or n_fft), f"istft: a hop of {hop} leaves gaps between windows")
    _require(not (return_complex and onesided), "istft: a onesided spectrum has a real signal")
    _require(return_complex or not window.dtype.is_complex, "istft: the window must be real")

    transform = fft.ifft if return_complex else fft.irfft
    frames = transform(x.mT, n_fft, norm="ortho" if normalized else "backward") * window
    start = n_fft // 2 if center else 0
    kept = slice(start, (-start or None) if length is None else start + length)
    squares = movement.expand_like(window * window, frames[0] if x.ndim == 3 else frames)
    envelope = overlap_add(squares.mT, hop)[kept]
    gaps = "istft: the windows do not overlap enough to cover the signal; their squares sum to {}"
    envelope = required(envelope, envelope.abs() > _LEAST_ENVELOPE, message=gaps)
    return overlap_add(frames.mT, hop)[..., kept] / envelope
