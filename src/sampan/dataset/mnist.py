"""`vision.datasets.MNIST` as readers. A sample is 784 floats from -1 to 1, and an int."""

from __future__ import annotations

from sampan.legacy.reader import Reader
from sampan.vision.datasets import MNIST

__all__ = ["test", "train"]


def _reader(mode: str) -> Reader:
    data = MNIST(mode=mode)
    return lambda: (
        (pixels / 255 * 2 - 1, label.item())
        for pixels, label in zip(data.images, data.labels, strict=True)
    )


def train() -> Reader:
    """A reader of the training digits."""
    return _reader("train")


def test() -> Reader:
    """A reader of the test digits."""
    return _reader("test")
