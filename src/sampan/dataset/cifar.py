"""CIFAR as readers. A sample is 3,072 floats from 0 to 1, a colour at a time, and an int."""

from __future__ import annotations

import itertools

from sampan.legacy.reader import Reader
from sampan.vision.datasets import Cifar10, Cifar100

__all__ = ["test10", "test100", "train10", "train100"]


def _reader(images: Cifar10, cycle: bool = False) -> Reader:
    return lambda: (
        ((pixels / 255).astype("float32"), int(label))
        for pixels, label in (itertools.cycle(images.data) if cycle else images.data)
    )


def train10(cycle: bool = False) -> Reader:
    """A reader of CIFAR-10's training images, which with `cycle` never ends."""
    return _reader(Cifar10(mode="train"), cycle)


def test10(cycle: bool = False) -> Reader:
    """A reader of CIFAR-10's test images, which with `cycle` never ends."""
    return _reader(Cifar10(mode="test"), cycle)


def train100() -> Reader:
    """A reader of CIFAR-100's training images."""
    return _reader(Cifar100(mode="train"))


def test100() -> Reader:
    """A reader of CIFAR-100's test images."""
    return _reader(Cifar100(mode="test"))
