"""Reading and writing WAV files of 16-bit samples."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import wave
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan import tensor as T
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.framework._atomic import replacing

__all__ = ["get_current_backend", "list_available_backends", "set_backend"]

_BACKEND, _FULL_SCALE, _SAMPLE = "wave_backend", 1 << 15, np.dtype("int16")


def list_available_backends() -> list[str]:
    """The one backend that there is."""
    return [_BACKEND]


def get_current_backend() -> str:
    """The name of the backend."""
    return _BACKEND


def set_backend(backend_name: str) -> None:
    """Refuse any backend but the current one."""
    if backend_name != _BACKEND:
        raise NotImplementedError(f"set_backend: there is {_BACKEND!r}, but no {backend_name!r}")


@dataclasses.dataclass
class AudioInfo:
    """What a file's header says."""

    sample_rate: int
    num_samples: int
    num_channels: int
    bits_per_sample: int
    encoding: str


@contextlib.contextmanager
def _reading(source: Any) -> Iterator[wave.Wave_read]:
    try:
        with wave.open(source if hasattr(source, "read") else os.fsdecode(source), "rb") as file:
            yield file
    except (wave.Error, EOFError, RuntimeError) as error:
        cause = str(error) or "its header is damaged"
        raise NotImplementedError(f"{source} is no PCM WAV file: {cause}") from None  # as in Paddle


def info(filepath: Any) -> AudioInfo:
    """The header of a file, given by its path or open."""
    with _reading(filepath) as file:
        channels, width, rate, count, *_ = file.getparams()
    return AudioInfo(rate, count, channels, 8 * width, "PCM_S")


def load(
    filepath: Any,
    frame_offset: int = 0,
    num_frames: int = -1,
    normalize: bool = True,
    channels_first: bool = True,
) -> tuple[Tensor, int]:
    """The samples in float32, within [-1, 1) if `normalize`, and the sampling rate."""
    with _reading(filepath) as file:
        channels, width, rate, count, *_ = file.getparams()
        wanted = range(count)[frame_offset : None if num_frames < 0 else frame_offset + num_frames]
        file.setpos(wanted.start)
        data = file.readframes(len(wanted))
    if width != _SAMPLE.itemsize:
        raise NotImplementedError(f"{filepath} has samples of {8 * width} bits, not of 16")
    if len(data) != len(wanted) * channels * width:
        raise ValueError(f"{filepath} ends before the {count} frames that its header promises")
    samples = np.frombuffer(data, _SAMPLE).reshape(-1, channels) / (_FULL_SCALE if normalize else 1)
    return T.to_tensor(samples.T if channels_first else samples, "float32"), rate


def save(
    filepath: Any,
    src: Tensor,
    sample_rate: int,
    channels_first: bool = True,
    encoding: str | None = None,
    bits_per_sample: int | None = 16,
) -> None:
    """Write samples that are int16, or floats whose full scale is 1; louder ones are clipped."""
    if src.ndim != 2:
        raise AssertionError(f"audio.save: expected channels and frames, not {list(src.shape)}")
    if bits_per_sample not in (None, 16):
        raise ValueError(f"audio.save: bits_per_sample must be 16, not {bits_per_sample}")
    if encoding not in (None, "PCM_S", "PCM_16"):
        raise NotImplementedError(f"audio.save: the encoding {encoding!r} is not supported")
    scaled = src.astype("float32") * (_FULL_SCALE if src.dtype.is_float else 1)
    samples = host_array(scaled.clip(-_FULL_SCALE, _FULL_SCALE - 1)).astype(_SAMPLE)
    frames = samples.T if channels_first else samples
    with replacing(filepath) as target, wave.open(target, "wb") as file:
        file.setparams((frames.shape[1], _SAMPLE.itemsize, sample_rate, len(frames), "NONE", ""))
        file.writeframes(frames.tobytes())
