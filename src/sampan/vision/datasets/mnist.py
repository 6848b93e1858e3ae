"""MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando)."""

from __future__ import annotations

import gzip
import math
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sampan.vision.datasets import _files
from sampan.vision.datasets._labelled import LabelledImages

_GZIP = b"\x1f\x8b"


def _read_idx(path: str | os.PathLike[str], ndim: int) -> np.ndarray:
    """The bytes in an IDX file, compressed or not: a type, a rank, the extents, the data."""
    data = Path(path).read_bytes()
    try:
        data = gzip.decompress(data) if data.startswith(_GZIP) else data
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"'{path}' is damaged: {error}") from None
    start = 4 + 4 * ndim
    if data[:4] != bytes((0, 0, 8, ndim)) or len(data) < start:
        raise ValueError(f"'{path}' is not an IDX file of {'labels' if ndim == 1 else 'images'}")
    shape = np.frombuffer(data, ">u4", ndim, 4).tolist()
    if len(data) - start != math.prod(shape):
        raise ValueError(f"'{path}' is damaged: {len(data) - start} bytes for shape {shape}")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


class MNIST(LabelledImages):
    """Handwritten digits. A sample is a 28 x 28 image and an int64 label of shape [1].

    The image is Pillow's, or with `backend='cv2'` an array of floats from 0 to 255.
    """

    NAME = "mnist"
    URL_PREFIX = "https://dataset.bj.bcebos.com/mnist/"
    TRAIN_IMAGE_MD5 = "f68b3c2dcbeaaa9fbdd348bbdeb94873"
    TRAIN_LABEL_MD5 = "d53e105ee54ea40749a09fcbcd1e9432"
    TEST_IMAGE_MD5 = "9fb629c4189551a2d022fa330f9573f3"
    TEST_LABEL_MD5 = "ec29112dd5afa0611ce80d1b7f02629c"
    _SYSTEM_FOLDERS: tuple[str, ...] = ()

    def __init__(
        self,
        image_path: str | None = None,
        label_path: str | None = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, ("train", "test"), transform, backend)
        self.image_path = image_path or self._find("image", 3, download)
        self.label_path = label_path or self._find("label", 1, download)
        pixels, labels = _read_idx(self.image_path, 3), _read_idx(self.label_path, 1)
        if len(pixels) != len(labels):
            raise ValueError(
                f"'{self.image_path}' has {len(pixels)} images, but '{self.label_path}' "
                f"has {len(labels)} labels"
            )
        self._shape = pixels.shape[1:]
        self.images = list(pixels.reshape(-1, math.prod(self._shape)).astype("float32"))
        self.labels = list(labels.astype("int64").reshape(-1, 1))

    def _find(self, part: str, ndim: int, download: bool) -> str:
        name = f"{'train' if self.mode == 'train' else 't10k'}-{part}s-idx{ndim}-ubyte.gz"
        md5 = getattr(self, f"{self.mode}_{part}_md5".upper())
        url = self.URL_PREFIX + name
        return _files.find(self.NAME, url, md5, download, f"{part}_path", self._SYSTEM_FOLDERS)

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        image = self._finished(np.reshape(self.images[idx], self._shape))
        return image, np.array(self.labels[idx], "int64")

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Ten kinds of clothing, in the form of `MNIST`. Debian's package of it is found too."""

    NAME = "fashion-mnist"
    URL_PREFIX = "https://dataset.bj.bcebos.com/fashion_mnist/"
    TRAIN_IMAGE_MD5 = "8d4fb7e6c68d591d4c3dfef9ec88bf0d"
    TRAIN_LABEL_MD5 = "25c81989df183df01b3e8a0aad5dffbe"
    TEST_IMAGE_MD5 = "bef4ecab320f06d8554ea6380940ec79"
    TEST_LABEL_MD5 = "bb300cfdad3c16e7a12a480ee83cd310"
    _SYSTEM_FOLDERS = ("/usr/share/datasets/fashion-mnist",)
