"""Oxford's 102 kinds of flower (Nilsback and Zisserman)."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.vision.datasets import _files
from sampan.vision.datasets._labelled import LabelledImages, Transform

_HOME = "http://paddlemodels.bj.bcebos.com/flowers/"
_FILES = {
    "data_file": ("102flowers.tgz", "52808999861908f626f3c1f4e79d11fa"),
    "label_file": ("imagelabels.mat", "e0620be6f572b9609742df49c70aed4d"),
    "setid_file": ("setid.mat", "a5357ecc9cb78c4bef273ce3793fc85c"),
}
_SPLITS = {"train": "tstid", "test": "trnid", "valid": "valid"}  # Paddle trains on the largest


def _row(path: str, variable: str) -> np.ndarray:
    from scipy.io import loadmat, matlab

    with open(path, "rb") as file:
        try:
            return loadmat(file)[variable][0]
        except (matlab.MatReadError, LookupError, OSError, ValueError) as error:
            raise ValueError(f"'{path}' is no MATLAB file with '{variable}': {error}") from None


class Flowers(LabelledImages):
    """Photographs of flowers. A label is an int64 array of shape [1], from 1 to 102."""

    def __init__(
        self,
        data_file: str | None = None,
        label_file: str | None = None,
        setid_file: str | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, _SPLITS, transform, backend)
        given = zip((data_file, label_file, setid_file), _FILES.items(), strict=True)
        images, labels, splits = (
            path or _files.find("flowers", _HOME + name, md5, download, argument)
            for path, (argument, (name, md5)) in given
        )
        self.labels, self.indexes = _row(labels, "labels"), _row(splits, _SPLITS[self.mode])
        self._members = _files.Members(images)

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        number = int(self.indexes[idx])
        image = self._finished(self._members[f"jpg/image_{number:05}.jpg"])
        return image, np.array([self.labels[number - 1]], "int64")

    def __len__(self) -> int:
        return len(self.indexes)
