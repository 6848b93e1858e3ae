"""The Python examples of each page run, in order, in a process of the page's own."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {
    path.name: examples
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    if (examples := EXAMPLE.findall(path.read_text("utf-8")))
}

# What an example leaves to its reader.
USUAL = """
import numpy as np, paddle, paddle.nn.functional as F
from paddle.static import InputSpec
Net = lambda: paddle.nn.Linear(256, 4)
net = model = Net()
scheduler = paddle.optimizer.lr.StepDecay(0.1, 10)
optimizer = paddle.optimizer.Adam(scheduler, parameters=model.parameters())
x = images = paddle.rand([8, 256])
y = label = labels = paddle.arange(8) % 4
loss_fn = loss_function = F.cross_entropy
loader = batches = [(x.clone(), y.clone())] * 6
"""
NEW_OPERATION = """
from sampan.engine.ir import build
from sampan.engine.ir.graph import Node
from sampan.engine.ops import rules
from sampan.engine.ops.operation import OPERATIONS, operation
del OPERATIONS["sigmoid"]
"""
NO_DOWNLOAD = """
pictures = paddle.io.TensorDataset([paddle.zeros([4, 1, 28, 28]), paddle.ones([4, 1], "int64")])
paddle.vision.datasets.FashionMNIST = lambda **_: pictures
"""
PROGRAM = """
paddle.enable_static()
loss = paddle.nn.Linear(2, 1)(paddle.static.data("x", [None, 2])).mean()
optimizer = paddle.optimizer.Adam()
"""
EXPORTED = """
net = paddle.nn.Sequential(paddle.nn.Conv2D(3, 2, 3), paddle.nn.AdaptiveAvgPool2D(1))
spec = InputSpec([None, 3, None, None], name="x")
paddle.jit.save(net, "ch_ppocr_mobile_v2_cls_infer/inference", [spec])
batches = [np.ones((2, 3, 8, width), "float32") for width in (8, 12)]
"""
# What comes before a page's example of some number.
BEFORE = {
    ("architecture.md", 0): NEW_OPERATION,
    ("inference.md", 0): EXPORTED,
    ("mixed_precision.md", 1): PROGRAM,
    ("static.md", 0): "batch = np.ones((4, 2), 'float32')",
    ("to_static.md", 0): "Net, x = lambda: paddle.nn.Linear(3, 4), paddle.ones([5, 2, 3])",
    ("training.md", 0): NO_DOWNLOAD,
}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_the_examples_run(page, run_code, tmp_path):
    parts = [f"import os; os.chdir({str(tmp_path)!r})", USUAL]
    for number, example in enumerate(PAGES[page]):
        parts += [BEFORE.get((page, number), ""), example]
    run_code("\n".join(parts))
