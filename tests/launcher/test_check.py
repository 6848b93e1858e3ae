import abc
import json
import subprocess
import sys

import pytest

from sampan.incubate.nn import FusedMultiTransformer
from sampan.launcher.check import check

SOURCE = """\
import paddle, paddle.nn.functional as F
import paddle.levitation.tricks
from paddle.nn import Linear, Warp as W
from paddle.incubate.nn import FusedMultiTransformer
from paddle.amp.auto_cast import amp_state
open("ran", "w")
init = paddle.nn.initializer
F.relu(F.hover(init.Floating())).anything
paddle.Tensor.mine = paddle.Tensor.glide
paddle.Tensor.mine(paddle.fluid.layers.fc, paddle._C_ops.matmul)
def shadowed(F):
    return F.other, [paddle.other for paddle in F], "paddle.text_only"
try:
    from paddle import optional
except ImportError:
    optional = paddle.fallback
if hasattr(paddle, "probed"):
    paddle.probed(optional.use)
"""
FOUND = """\
2: paddle.levitation
3: paddle.nn.Warp
4: paddle.incubate.nn.FusedMultiTransformer
8: paddle.nn.functional.hover
8: paddle.nn.initializer.Floating
9: paddle.Tensor.glide
14: paddle.optional (guarded)
16: paddle.fallback
18: paddle.probed (guarded)
18: paddle.optional (guarded)
"""


def test_the_command_lists_missing_names_and_runs_nothing(tmp_path):
    (tmp_path / "train.py").write_text(SOURCE)
    for skipped in (".git/x.py", "env/x.py", "env/pyvenv.cfg"):
        (tmp_path / skipped).parent.mkdir(exist_ok=True)
        (tmp_path / skipped).write_text("import paddle.skipped")
    command = [sys.executable, "-m", "sampan", "check", "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    *lines, summary = done.stdout.splitlines()
    assert lines == [f"./train.py:{line}" for line in FOUND.splitlines()]
    assert "Missing: 7, and 2 more" in summary and done.returncode == 1
    assert not (tmp_path / "ran").exists()


def test_notebooks_are_read_cell_by_cell(tmp_path, capsys):
    cells = [["!pip install x\n", "import paddle as p"], ["%matplotlib inline\n", "p.hover()"]]
    path = tmp_path / "a\nb.ipynb"
    path.write_text(json.dumps({"cells": [{"cell_type": "code", "source": x} for x in cells]}))
    assert check([str(path)]) == 1
    assert "a\\nb.ipynb:cell 2:2: paddle.hover\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "content", "status"),
    [
        ("bom.py", b"\xef\xbb\xbfimport paddle\r\npaddle.ones\r\n", 0),
        ("gbk.py", "# coding: gbk\nimport paddle  # 飞桨".encode("gbk"), 0),
        ("old.py", b"print paddle", 2),
        ("binary.py", b"\xff\x00", 2),
        ("cut.ipynb", b'{"cells": [', 2),
        ("deep.py", b"paddle" + b".a()" * 5000, 2),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_code_that_cannot_be_read_is_never_passed(name, content, status, tmp_path, capsys):
    (tmp_path / name).write_bytes(content)
    assert check([str(tmp_path)]) == status
    assert (name in capsys.readouterr().err) == bool(status)
    assert check([str(tmp_path / "absent")]) == 2


def test_a_stand_in_raises_when_it_or_a_subclass_is_called():
    class Mine(abc.ABC, FusedMultiTransformer):  # another base may have a metaclass
        pass

    assert not isinstance(1, FusedMultiTransformer)
    for kind in (FusedMultiTransformer, Mine):
        with pytest.raises(NotImplementedError, match=r"no paddle\.incubate\.nn\.FusedMulti"):
            kind()
