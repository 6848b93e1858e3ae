"""The segmentation task of PASCAL VOC 2012 (Everingham and others)."""

from __future__ import annotations

from typing import Any

from sampan.vision.datasets import _files
from sampan.vision.datasets._labelled import LabelledImages, Transform

_URL = "https://dataset.bj.bcebos.com/voc/VOCtrainval_11-May-2012.tar"
_MD5 = "6cd6e144f989b92b3379bac3b3de84fd"
_ROOT = "VOCdevkit/VOC2012"
_SPLITS = {"train": "trainval", "test": "train", "valid": "val"}  # Paddle's, which overlap


class VOC2012(LabelledImages):
    """Photographs, each with an image of its pixels' classes. Only the first is transformed."""

    def __init__(
        self,
        data_file: str | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, _SPLITS, transform, backend)
        self.data_file = data_file or _files.find("voc2012", _URL, _MD5, download, "data_file")
        self._members = _files.Members(self.data_file)
        listing = self._members[f"{_ROOT}/ImageSets/Segmentation/{_SPLITS[self.mode]}.txt"]
        names = listing.decode("utf-8-sig").split()
        self.data = [f"{_ROOT}/JPEGImages/{name}.jpg" for name in names]
        self.labels = [f"{_ROOT}/SegmentationClass/{name}.png" for name in names]

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        label = self._in_form(self._members[self.labels[idx]])
        image = self._finished(self._members[self.data[idx]])
        return image, label if self.backend == "pil" else label.astype(self.dtype)

    def __len__(self) -> int:
        return len(self.data)
