"""Datasets of the files under a folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.framework import get_default_dtype
from sampan.io import Dataset
from sampan.vision.datasets._labelled import Transform
from sampan.vision.image import get_image_backend, image_load

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")

Loader = Callable[[str], Any] | None
Filter = Callable[[str], bool] | None


def has_valid_extension(filename: str, extensions: Sequence[str]) -> bool:
    """Whether a name ends in one of these, in any case."""
    endings = [extensions] if isinstance(extensions, str) else extensions
    return filename.lower().endswith(tuple(ending.lower() for ending in endings))


def pil_loader(path: str) -> Any:
    """An image file as Pillow's, in RGB."""
    with image_load(path, "pil") as image:
        return image.convert("RGB")


def cv2_loader(path: str) -> np.ndarray:
    """An image file as an array, in RGB."""
    return image_load(path, "cv2")[..., ::-1].copy()


def default_loader(path: str) -> Any:
    """An image file in RGB, in the form that `set_image_backend` chose."""
    return cv2_loader(path) if get_image_backend() == "cv2" else pil_loader(path)


class _Folder(Dataset[Any]):
    samples: list[Any]

    def __init__(
        self,
        root: str,
        loader: Loader = None,
        extensions: Sequence[str] | None = None,
        transform: Transform = None,
        is_valid_file: Filter = None,
    ) -> None:
        self.root, self.loader, self.transform = root, loader or default_loader, transform
        self.extensions = IMG_EXTENSIONS if extensions is None else extensions
        self.dtype = get_default_dtype()

        def files_under(folder: str) -> list[str]:
            walked = sorted(os.walk(folder, followlinks=True))
            paths = [os.path.join(top, name) for top, _, names in walked for name in sorted(names)]
            if extensions is not None or is_valid_file is None:
                paths = [path for path in paths if has_valid_extension(path, self.extensions)]
            return list(filter(is_valid_file, paths))

        self.samples = self._listed(os.path.expanduser(root), files_under)
        if not self.samples:
            kinds = "passes is_valid_file" if is_valid_file else f"ends in {self.extensions}"
            raise RuntimeError(f"{type(self).__name__}: found no file under '{root}' that {kinds}")

    def _listed(self, root: str, files_under: Callable[[str], list[str]]) -> list[Any]:
        return files_under(root)

    def _loaded(self, path: str) -> Any:
        sample = self.loader(path)
        return sample if self.transform is None else self.transform(sample)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(_Folder):
    """The images at any depth under a folder, in order of path. A sample is `[image]`."""

    def __getitem__(self, index: int) -> list[Any]:
        return [self._loaded(self.samples[index])]


class DatasetFolder(_Folder):
    """The images in a folder that has a subfolder for each class. A sample is (image, class)."""

    def _listed(self, root: str, files_under: Callable[[str], list[str]]) -> list[Any]:
        self.classes = sorted(entry.name for entry in os.scandir(root) if entry.is_dir())
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        folders = (os.path.join(root, name) for name in self.classes)
        samples = [(path, n) for n, folder in enumerate(folders) for path in files_under(folder)]
        self.targets = [number for _, number in samples]
        return samples

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, target = self.samples[index]
        return self._loaded(path), target
