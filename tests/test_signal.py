"""What the table cannot say of `fft`, `signal` and `audio`."""

import numpy as np
import pytest
import scipy

import sampan as paddle
from sampan import fft, signal
from sampan.audio import features, functional

RNG = np.random.default_rng(0)
KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")


@pytest.mark.parametrize("name", [kind + suffix for kind in KINDS for suffix in ("", "2", "n")])
@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_defaults(name, dtype):
    x = RNG.integers(-9, 9, (3, 4, 5)).astype(dtype)
    found = getattr(paddle.fft, name)(input=paddle.to_tensor(x)).numpy()
    assert found.real.dtype == ("float64" if dtype == "float64" else "float32")
    np.testing.assert_allclose(found, getattr(scipy.fft, name)(x), atol=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: fft.fft(x, 0),
        lambda x: fft.fft(x, 1.5),
        lambda x: fft.fft(x, norm=None),
        lambda x: fft.fft(x, axis=2),
        lambda x: fft.fft2(x[0]),
        lambda x: fft.fftn(x, [1, 2], [0]),
        lambda x: fft.fftn(x, axes=[0, -2]),
        lambda x: fft.irfft(x[:, :1]),
        lambda x: fft.fftfreq(0),
        lambda x: signal.frame(x, 9, 1),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(ValueError):
        call(paddle.ones([3, 4]))


@pytest.mark.parametrize("n", [4, 5])
def test_frequencies(n):
    np.testing.assert_allclose(fft.fftfreq(n, 0.3), np.fft.fftfreq(n, 0.3), 1e-6)
    np.testing.assert_allclose(fft.rfftfreq(n, 0.3), np.fft.rfftfreq(n, 0.3), 1e-6)


@pytest.mark.parametrize("is_complex", [False, True])
def test_istft_undoes_stft(is_complex, exec_mode):
    x = RNG.standard_normal(50) + (1j * RNG.standard_normal(50) if is_complex else 0)
    window = functional.get_window("hann", 12)
    spectra = paddle.to_tensor(x).stft(15, 4, 12, window)
    options = {"length": 50, "onesided": not is_complex, "return_complex": is_complex}
    np.testing.assert_allclose(spectra.istft(15, 4, 12, window, **options), x, atol=1e-12)


def test_istft_refuses_windows_that_leave_gaps(exec_mode):
    spectra, window = signal.stft(paddle.ones([32]), 8, 8), functional.get_window("hann", 8)
    with pytest.raises(ValueError, match="do not overlap"):
        signal.istft(spectra, 8, 8, window=window).numpy()


def test_frames_along_the_first_axis():
    x = paddle.arange(12.0).reshape([6, 2])
    frames = signal.frame(x, 2, 2, axis=0)
    np.testing.assert_array_equal(frames, x.reshape([3, 2, 2]))
    np.testing.assert_array_equal(signal.overlap_add(frames, 2, axis=0), x)


def test_wav_files(tmp_path):
    path, sound = tmp_path / "a.wav", paddle.to_tensor([[0.5, -0.25, 1.5], [0, -1, 0.125]])
    paddle.audio.save(path, sound, 8000)
    rate, frames = scipy.io.wavfile.read(path)
    assert (rate, frames.tolist()) == (8000, [[16384, 0], [-8192, -32768], [32767, 4096]])
    assert paddle.audio.info(path).num_samples == 3
    assert paddle.audio.load(path, 0, 2)[0].tolist() == sound[:, :2].tolist()
    assert paddle.audio.load(path, 1, -1, False, False)[0].tolist() == frames[1:].tolist()
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises((NotImplementedError, ValueError), match=r"a\.wav"):
            paddle.audio.load(path)


def test_mel_scales():
    assert functional.hz_to_mel(500) == 7.5
    assert functional.hz_to_mel(6400) == pytest.approx(42)
    assert functional.hz_to_mel(6300, htk=True) == pytest.approx(2595)
    hz = paddle.to_tensor([0.0, 440, 5000])
    for htk in (False, True):
        np.testing.assert_allclose(
            functional.mel_to_hz(functional.hz_to_mel(hz, htk), htk), hz, 1e-5
        )


def test_mfcc():
    x = RNG.standard_normal((2, 400))
    layer = features.MFCC(8000, 5, 64, n_mels=9, center=False, top_db=12.0, dtype="float64")
    frames = np.lib.stride_tricks.sliding_window_view(x, 64, 1)[:, ::16]
    power = np.abs(np.fft.rfft(frames * np.hanning(65)[:-1])) ** 2
    corners = functional.mel_frequencies(11, 50, 4000, dtype="float64").numpy()
    triangles = np.lib.stride_tricks.sliding_window_view(corners, 3)
    filters = [np.interp(np.arange(33) * 125, t, [0, 2 / (t[2] - t[0]), 0]) for t in triangles]
    decibels = 10 * np.log10(power @ np.transpose(filters))
    expected = scipy.fft.dct(np.maximum(decibels, decibels.max() - 12), norm="ortho")[..., :5]
    np.testing.assert_allclose(layer(paddle.to_tensor(x)), expected.swapaxes(1, 2), atol=1e-9)
