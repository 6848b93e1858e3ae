import hashlib
import io
import os
import pickle
import tarfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.io import savemat

import sampan as paddle
from sampan.vision import datasets, ops, transforms

ROWS = np.random.default_rng(0).integers(0, 256, (3, 3072), "uint8")


def tar(path, files, mode="w:gz"):
    with tarfile.open(path, mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return str(path)


def encoded(colour, kind="PNG", mode="RGB"):
    file = io.BytesIO()
    Image.new(mode, (5, 4), colour).save(file, kind)
    return file.getvalue()


class AsPython2(pickle._Pickler):
    """The published files were written by Python 2, which had one type for text and bytes."""

    def save(self, x, *args):
        if not isinstance(x, str | bytes):
            return super().save(x, *args)
        self.write(pickle.BINSTRING + len(x).to_bytes(4, "little") + os.fsencode(x))


def batch(rows, labels, key="labels"):
    file = io.BytesIO()
    AsPython2(file, 2).dump({"data": ROWS[rows], key: labels})
    return file.getvalue()


def test_cifar(tmp_path, server, monkeypatch):
    files = {"c/data_batch_2": batch([1], [7]), "c/data_batch_1": batch([0], [4])}
    path = tar(tmp_path / "c.tgz", files | {"c/test_batch": batch([2], [9])})
    monkeypatch.setattr(datasets.Cifar10, "_URL", server + "c.tgz")
    monkeypatch.setattr(
        datasets.Cifar10, "_MD5", hashlib.md5((tmp_path / "c.tgz").read_bytes()).hexdigest()
    )
    train = datasets.Cifar10(transform=transforms.Transpose())
    [(images, labels)] = paddle.io.DataLoader(train, batch_size=2)
    assert_array_equal(images.numpy().reshape(2, -1), ROWS[:2])
    assert labels.tolist() == [4, 7]
    endless = paddle.dataset.cifar.train10(cycle=True)()
    rows, labels = zip(*(next(endless) for _ in range(3)), strict=True)
    assert labels == (4, 7, 4) and np.allclose(rows[1] * 255, ROWS[1])
    assert [label for _, label in paddle.dataset.cifar.test10()()] == [9]
    image, label = datasets.Cifar10(path, "test", backend="cv2")[0]
    assert (image.shape, image.dtype, label) == ((32, 32, 3), "float32", 9)
    path = tar(tmp_path / "d.tgz", {"d/train": batch([0], [99], b"fine_labels"), "d/meta": b""})
    assert [int(label) for _, label in datasets.Cifar100(path)] == [99]


@pytest.mark.parametrize("content", [pickle.dumps(print), b"", pickle.dumps([1]), None])
def test_a_foreign_or_cut_cifar_file_is_named(tmp_path, content):
    path = tar(tmp_path / "c.tgz", {"test_batch": batch([0], [1]) if content is None else content})
    if content is None:
        (tmp_path / "c.tgz").write_bytes((tmp_path / "c.tgz").read_bytes()[:900])
    with pytest.raises(ValueError, match=r"c\.tgz"):
        datasets.Cifar10(path, "test")


def test_flowers(tmp_path):
    images = tar(
        tmp_path / "f.tgz", {f"jpg/image_{n:05}.jpg": encoded((n, 0, 0)) for n in (1, 2, 3)}
    )
    savemat(tmp_path / "labels.mat", {"labels": [[11, 12, 13]]})
    savemat(tmp_path / "sets.mat", {"tstid": [[3, 1]], "trnid": [[2]]})
    paths = images, tmp_path / "labels.mat", tmp_path / "sets.mat"
    found = [(image.getpixel((0, 0))[0], *label) for image, label in datasets.Flowers(*paths)]
    assert found == [(3, 13), (1, 11)]
    with pytest.raises(ValueError, match=r"sets\.mat.*valid"):
        datasets.Flowers(*paths, "valid")


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_voc_in_workers(tmp_path, mode):
    files = {"ImageSets/Segmentation/val.txt": b"0\r\n1\n2\n"}
    files |= {f"JPEGImages/{n}.jpg": encoded((n, n, n)) for n in range(3)}
    files |= {f"SegmentationClass/{n}.png": encoded(9 + n, mode="L") for n in range(3)}
    path = tar(tmp_path / "v.tar", {f"VOCdevkit/VOC2012/{k}": v for k, v in files.items()}, mode)
    loader = paddle.io.DataLoader(datasets.VOC2012(path, "valid", backend="cv2"), num_workers=2)
    assert [(int(x.max()), int(y.max())) for x, y in loader] == [(0, 9), (1, 10), (2, 11)]


def test_folders(tmp_path):
    for n, name in enumerate(["cat/b.PNG", "cat/z/a.png", "dog/a.png", "dog/notes.txt"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encoded(n, mode="L"))
    labelled = datasets.DatasetFolder(tmp_path, transform=lambda image: image.getpixel((0, 0)))
    assert labelled.classes == ["cat", "dog"]
    assert list(labelled) == [((0, 0, 0), 0), ((1, 1, 1), 0), ((2, 2, 2), 1)]
    notes = datasets.ImageFolder(tmp_path, str, is_valid_file=lambda path: "notes" in path)
    assert list(notes) == [[str(tmp_path / "dog/notes.txt")]]
    with pytest.raises(RuntimeError, match="found no file"):
        datasets.ImageFolder(tmp_path, extensions=[".gif"])


def test_image_files(tmp_path):
    path = tmp_path / "red.jpg"
    path.write_bytes(encoded((254, 0, 0), "JPEG"))
    assert paddle.vision.image_load(path, "cv2")[0, 0].tolist() == [0, 0, 254]
    assert ops.decode_jpeg(ops.read_file(path))[:, 3, 4].tolist() == [254, 0, 0]
    assert ops.decode_jpeg(ops.read_file(path), "gray").shape == [1, 4, 5]
    with pytest.raises(ValueError, match="not a whole JPEG"):
        ops.decode_jpeg(ops.read_file(path)[:99])


def test_house_prices_are_downloaded_scaled_and_split(tmp_path, server, monkeypatch):
    housing, common = paddle.dataset.uci_housing, paddle.dataset.common
    np.savetxt(tmp_path / "h.data", np.arange(5)[:, None] * np.arange(1, 15))
    md5 = hashlib.md5((tmp_path / "h.data").read_bytes()).hexdigest()
    monkeypatch.setattr(common, "DATA_HOME", tmp_path / "cache")
    monkeypatch.setattr(housing, "URL", server + "h.data")
    monkeypatch.setattr(housing, "MD5", md5)
    assert [x[0] for x, _ in housing.train()()] == [-0.5, -0.25, 0, 0.25]
    [(features, price)] = housing.test()()
    assert features.tolist() == [0.5] * 13 and price.tolist() == [56]
    assert common.md5file(tmp_path / "cache/uci_housing/h.data") == md5
