"""Boston's house prices (Harrison and Rubinfeld) as readers.

A sample is 13 features, each less its mean and over its range, and a price of shape [1].
"""

from __future__ import annotations

import numpy as np

from sampan.dataset import common
from sampan.legacy.reader import Reader

__all__ = ["test", "train"]

URL = "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data"
MD5 = "d4accdce7a25600298819f8e28e8d593"


def _reader(training: bool) -> Reader:
    rows = np.loadtxt(common.download(URL, "uci_housing", MD5))
    features, prices = rows[:, :-1], rows[:, -1:]
    features = (features - features.mean(0)) / np.ptp(features, axis=0)
    cut = len(rows) * 4 // 5
    part = slice(cut) if training else slice(cut, None)
    return lambda: zip(features[part], prices[part], strict=True)


def train() -> Reader:
    """A reader of the first four fifths of the rows."""
    return _reader(training=True)


def test() -> Reader:
    """A reader of the last fifth."""
    return _reader(training=False)
