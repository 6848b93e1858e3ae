import re
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "fashion_mnist.py"

# Synthetic images, whose class is the row that is lit, stand in for the data set.
CODE = """
import runpy, sys
import numpy as np, paddle

def stripes(mode, transform, backend):
    images = np.zeros((10, 28, 28, 1), "float32")
    images[range(10), range(0, 20, 2)] = 255
    return paddle.io.TensorDataset([np.stack([transform(x) for x in images]), np.arange(10)])

paddle.vision.datasets.FashionMNIST = stripes
sys.argv[1:] = ["--epochs", "40", "--amp", {dtype!r}]
runpy.run_path({path!r})
"""


@pytest.mark.parametrize(("dtype", "virtual"), [("bfloat16", ""), ("float16", "gpu:1")])
def test_the_example_learns_in_half_precision(dtype, virtual, run_code):
    done = run_code(CODE.format(dtype=dtype, path=str(EXAMPLE)), SAMPAN_VIRTUAL=virtual)
    assert "no effect" not in done.stderr
    assert float(re.match(r"test accuracy: ([\d.]+)%", done.stdout)[1]) >= 90
