"""CIFAR-10 and CIFAR-100 (Krizhevsky, Nair and Hinton)."""

from __future__ import annotations

import io
import os
from typing import Any

import numpy as np

from sampan.vision.datasets import _files
from sampan.vision.datasets._labelled import LabelledImages, Transform


class Cifar10(LabelledImages):
    """Colour images of 32 x 32 pixels in ten classes. A label is a 0-d int64 array."""

    _URL = "https://dataset.bj.bcebos.com/cifar/cifar-10-python.tar.gz"
    _MD5 = "c58f30108f718f92721af3b95e74349a"
    _BATCHES = ("data_batch", "test_batch")  # how the names of the two modes' files start

    def __init__(
        self,
        data_file: str | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, ("train", "test"), transform, backend)
        self.data_file = data_file or _files.find(
            "cifar", self._URL, self._MD5, download, "data_file"
        )
        wanted, batches = self._BATCHES[self.mode == "test"], {}
        with _files.archive(self.data_file) as archive:
            for member in archive:
                if os.path.basename(member.name).startswith(wanted) and member.isfile():
                    file: Any = archive.extractfile(member)
                    batches[member.name] = self._samples(member.name, file.read())
        if not batches:
            raise ValueError(f"'{self.data_file}' holds no file named {wanted}")
        self.data = [sample for name in sorted(batches) for sample in batches[name]]

    def _samples(self, name: str, content: bytes) -> list[tuple[np.ndarray, int]]:
        from sampan.framework.io import load

        try:
            stored = dict(load(io.BytesIO(content), return_numpy=True))
            batch = {os.fsdecode(key): value for key, value in stored.items()}
            labels = batch["labels" if "labels" in batch else "fine_labels"]
            return list(zip(batch["data"], labels, strict=True))
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"'{name}' in '{self.data_file}' is not CIFAR's: {error!r}") from None

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        pixels, label = self.data[idx]
        image = np.reshape(pixels, (3, 32, 32)).transpose(1, 2, 0)
        return self._finished(image), np.array(label, "int64")

    def __len__(self) -> int:
        return len(self.data)


class Cifar100(Cifar10):
    """The same in a hundred classes."""

    _URL = "https://dataset.bj.bcebos.com/cifar/cifar-100-python.tar.gz"
    _MD5 = "eb9058c3a382ffc7106e4002c42a8d85"
    _BATCHES = ("train", "test")
