"""What each release's `save` wrote, in each format, still opens. Never regenerate these files."""

from pathlib import Path

import pytest

import sampan as paddle

pytestmark = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("stored/sampan-*"))
)

VALUES = [[0, 1, 2], [3, 4, 5]]


def test_safetensors(folder):
    tensors = paddle.load(folder / "tensors.safetensors")
    assert sorted(tensors) == ["bfloat16", "bool", "float32", "int64"]
    for dtype, x in tensors.items():
        assert x.dtype.label == dtype and x.equal_all(paddle.to_tensor(VALUES).astype(dtype))


def test_a_binary_tensor(folder):
    x = paddle.load(folder / "tensor.pdtensor")
    assert x.dtype == paddle.bfloat16 and x.astype("float32").tolist() == VALUES


def test_plain_data_and_the_random_state(folder):
    state = paddle.load(folder / "plain.pickle")
    assert state["tensors"][0].tolist() == VALUES and state["dtype"] == paddle.float16
    assert state["scaler"]["scale"].tolist() == [8]
    paddle.set_rng_state(state["random"])
    assert paddle.get_rng_state() == [(7, 1)]
