import gzip
import hashlib

import numpy as np
import pytest

import sampan as paddle
from sampan.vision import datasets, transforms

PIXELS = np.arange(3 * 28 * 28).reshape(3, 28, 28).astype("uint8")
IMAGES, LABELS = "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"


def idx(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return gzip.compress(header + array.tobytes())


@pytest.fixture
def files(tmp_path):
    (tmp_path / IMAGES).write_bytes(idx(PIXELS))
    (tmp_path / LABELS).write_bytes(idx(np.array([7, 0, 9], "uint8")))
    return tmp_path / IMAGES, tmp_path / LABELS


@pytest.fixture
def served(files, server):
    class Served(datasets.MNIST):
        URL_PREFIX = server
        TEST_IMAGE_MD5, TEST_LABEL_MD5 = (hashlib.md5(f.read_bytes()).hexdigest() for f in files)

    return Served


def test_samples_and_batches(files):
    image, label = datasets.MNIST(*files)[2]
    assert image.mode == "L" and np.array_equal(image, PIXELS[2]) and label.tolist() == [9]
    array, _ = datasets.FashionMNIST(*files, backend="cv2")[1]
    assert array.dtype == "float32" and np.array_equal(array, PIXELS[1])
    dataset = datasets.MNIST(*files, transform=transforms.ToTensor())
    [(images, labels)] = paddle.io.DataLoader(dataset, batch_size=3)
    np.testing.assert_allclose(images.numpy(), PIXELS[:, None] / 255, 1e-6)
    assert labels.dtype == paddle.int64 and labels.tolist() == [[7], [0], [9]]


@pytest.mark.parametrize(
    "content",
    [idx(PIXELS)[:-20], gzip.decompress(idx(PIXELS))[:-1], idx(PIXELS[:2]), b"<html>"],
    ids=["cut archive", "cut data", "too few", "foreign"],
)
def test_a_damaged_file_is_named(files, content):
    files[0].write_bytes(content)
    with pytest.raises(ValueError, match=IMAGES):
        datasets.MNIST(*files)


def test_a_download_is_cached_and_repaired(served, tmp_path):
    with pytest.raises(AssertionError, match="missing"):
        served(mode="test", download=False)
    assert len(served(mode="test")) == len(served(mode="test", download=False)) == 3
    (tmp_path / "home/.cache/paddle/dataset/mnist" / IMAGES).write_bytes(b"broken")
    with pytest.raises(AssertionError, match=f"{IMAGES}' is damaged"):
        served(mode="test", download=False)
    assert len(served(mode="test")) == 3


def test_the_old_reader(served, monkeypatch):
    monkeypatch.setattr(paddle.dataset.mnist, "MNIST", served)
    reader = paddle.dataset.mnist.test()
    images, labels = zip(*reader(), strict=True)
    assert labels == (7, 0, 9) and images[0].dtype == "float32" and len([*reader()]) == 3
    np.testing.assert_allclose(images, PIXELS.reshape(3, -1) / 127.5 - 1, atol=1e-6)


def test_a_wrong_download_is_not_kept(served, files, tmp_path):
    files[0].write_bytes(b"something else")
    with pytest.raises(RuntimeError, match=f"{IMAGES}.*checksum"):
        served(mode="test")
    with pytest.raises(RuntimeError, match="404"):
        served(mode="train")
    assert not list((tmp_path / "home/.cache/paddle/dataset/mnist").iterdir())


def test_files_that_the_system_has_are_used(served, tmp_path):
    served._SYSTEM_FOLDERS = (str(tmp_path),)
    assert served(mode="test", download=False).image_path == str(tmp_path / IMAGES)
