import argparse
import collections
import contextlib
import functools
import io
import os
import pickle
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sampan as paddle

NAMES = "StructuredToParameterName@@"


def saved(obj, **options):
    file = io.BytesIO()
    paddle.save(obj, file, **options)
    return file.getvalue()


def loaded(data, **options):
    return paddle.load(io.BytesIO(data), **options)


def test_the_formats_are_paddles(exec_mode):
    layer = paddle.nn.Linear(2, 3)
    raw = pickle.loads(saved(layer.state_dict()))
    assert raw[NAMES] == {"weight": layer.weight.name, "bias": layer.bias.name}
    assert_array_equal(raw["weight"], layer.weight.numpy())
    name, array = pickle.loads(saved(paddle.ones([2], "bfloat16")))
    assert isinstance(name, str) and array.dtype == "uint16" and array.tolist() == [0x3F80] * 2


@pytest.mark.parametrize("protocol", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["bool", "int64", "bfloat16", "float64", "complex64"])
def test_containers_come_back(dtype, protocol):
    x = paddle.arange(6).reshape([2, 3]).astype(dtype).T
    extras = {"n": np.float32(2), "set": {1}, "args": argparse.Namespace(a=b"1"), "shape": x.shape}
    obj = collections.OrderedDict(deep=[(x, x[1, 1])], array=np.ones(2), **extras)
    back = loaded(saved(obj, protocol=protocol))
    [(matrix, scalar)] = back.pop("deep")
    assert (matrix.dtype, matrix.name, scalar.shape) == (x.dtype, x.name, [])
    assert_array_equal(matrix.numpy(), x.numpy())
    assert type(back.pop("array")) is np.ndarray and back == extras


def test_options_and_several_objects_in_one_stream():
    x = paddle.ones([2])
    assert type(loaded(saved({"x": x}), return_numpy=True)["x"]) is np.ndarray
    assert loaded(saved({"x": x}), keep_name_table=True)[NAMES] == {"x": x.name}
    stream = io.BytesIO(saved(x) + saved(x + 1))
    assert [paddle.load(stream).tolist() for _ in range(2)] == [[1, 1], [2, 2]]


def test_a_plain_pickle_of_arrays_gives_tensors():
    back = loaded(pickle.dumps({"w": np.arange(3, dtype=">f4"), "words": np.array(["ab"])}, 5))
    assert back["w"].dtype == paddle.float32 and back["w"].tolist() == [0, 1, 2]
    assert back["words"].tolist() == ["ab"]


def test_a_file_from_version_0_1_opens():
    state = paddle.load(Path(__file__).with_name("checkpoint-0.1.pdparams"))
    layer = paddle.nn.Linear(2, 2)
    opt = paddle.optimizer.Momentum(
        paddle.optimizer.lr.StepDecay(0.5, 1, 0.5), 0.9, layer.parameters()
    )
    layer.set_state_dict(state["model"])
    opt.set_state_dict(state["optimizer"])
    assert layer.weight.tolist() == [[0.5, 1.5], [2.5, 3.5]] and opt.get_lr() == 0.25
    assert opt.state_dict()[f"{layer.bias.name}_velocity_0"].tolist() == [1, 1]
    assert state["half"].dtype == paddle.bfloat16 and float(state["half"]) == 1.5


def test_a_failed_save_keeps_the_old_file(tmp_path):
    path = tmp_path / "new" / "folder" / "model"
    paddle.save(paddle.ones([1]), path)
    with pytest.raises(ValueError, match="state_dict"):
        paddle.save([paddle.zeros([1 << 16]), paddle.nn.Linear(1, 1)], path)
    assert paddle.load(path).tolist() == [1] and os.listdir(path.parent) == ["model"]


def test_saving_again_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    paddle.save([1], link)
    assert link.is_symlink() and paddle.load(target) == [1]
    assert target.stat().st_mode & 0o777 == 0o600


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def test_code_runs_only_on_request(tmp_path, monkeypatch):
    marker = tmp_path / "ran"
    data = pickle.dumps(Call(os.mkdir, (str(marker),)))
    for refused in (data, pickle.dumps(Call(eval, ("1", {}))), pickle.dumps(np.array([None]))):
        with pytest.raises(ValueError, match="SAMPAN_TRUST_PICKLE=1"):
            loaded(refused)
    assert not marker.exists()
    monkeypatch.setenv("SAMPAN_TRUST_PICKLE", "1")
    loaded(data)
    assert marker.exists()


def test_bad_files_are_named_with_the_cause(tmp_path):
    path, whole = tmp_path / "model", saved({"w": paddle.ones([20000])})
    cases = [(b"", "empty"), (b"PK\x03\x04 an archive", "did not write it; it is a zip")]
    cases += [(b"<!DOCTYPE html>", "failed download"), (pickle.dumps({NAMES: 3}), "damaged")]
    cases += [(saved(paddle.ones([9]), use_binary_format=True)[:-1], "cut short")]
    cases += [(saved(paddle.ones([9]), use_binary_format=True) * 2, "several tensors")]
    cases += [(saved({"w": paddle.ones([9])}, safetensors=True)[:-1], "cut short")]
    cases += [(whole[:size], "cut short") for size in (2, 7, 60, 40000, len(whole) - 1)]
    for content, cause in cases:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"{re.escape(str(path))}.*{cause}"):
            paddle.load(path)
    with pytest.raises(ValueError, match=r"no file .*absent"):
        paddle.load(tmp_path / "absent")


@pytest.mark.parametrize("dtype", ["bool", "int64", "bfloat16", "float32"])
def test_safetensors_and_binary_tensors(dtype, tmp_path):
    x, path = paddle.arange(6).reshape([2, 3]).astype(dtype).T, tmp_path / "model"
    paddle.save({"x": x, "tied": x, "one": x[1, 1]}, path, safetensors=True)
    back, alone = paddle.load(path), loaded(saved(x, use_binary_format=True))
    assert back["x"].dtype == alone.dtype == x.dtype and back["one"].shape == []
    assert back["x"].tolist() == back["tied"].tolist() == alone.tolist() == x.tolist()
    assert_array_equal(paddle.load(path, safetensors=True, return_numpy=True)["x"], x.numpy())
    with pytest.raises(ValueError, match="'epoch' is a int"):
        paddle.save({"x": x, "epoch": 3}, path, safetensors=True)
    assert set(paddle.load(path)) == set(back)


def test_paddles_own_shapes_and_dtypes():
    size, dtype = b"cpaddle.base.libpaddle\nSize\nK\x03\x85\x85R", b"cpaddle\ndtype\n)\x81q\x00K\nb"
    assert loaded(b"\x80\x02(" + size + dtype + b"h\x00l.") == [[3], paddle.float32, paddle.float32]


def doubled(times):
    nest = ()
    for _ in range(times):
        nest = nest, nest
    return nest


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x80\x02})" + b"\x85" * 500_000 + b"K\x01s.", "more than 200 deep"),
        (b"\x80\x02" + b"]" * 300 + b"a" * 299 + b".", "more than 200 deep"),
        (pickle.dumps(doubled(60)), "expands"),
        (pickle.dumps(Call(bytearray, (1 << 40,))), "expands"),
        (pickle.dumps(Call(bytearray, (np.int64(1 << 29),))), "expands"),
        (pickle.dumps(Call(list, (Call(bytes, (1 << 26,)),))), "expands"),
        (pickle.dumps(Call(list, (range(1 << 40),))), "expands"),
        (b"\x80\x02c__builtin__\nbytes\nJ\xff\xff\xff\x7f\x85\x81.", "new bytes"),
        (b"\x80\x05\x96" + (1 << 50).to_bytes(8, "little") + b"..", "cut short|damaged"),
        (pickle.dumps(Call(list, (), None, None, iter([(slice(0), range(1 << 22))]))), "cannot"),
        (pickle.dumps(Call(list, (np.empty((1 << 40, 0)),))), "expands"),
    ],
    ids=[
        "tuples",
        "lists",
        "shared",
        "bytes",
        "numpy",
        "items",
        "range",
        "new",
        "length",
        "slice",
        "rows",
    ],
)
def test_a_small_file_cannot_take_much(data, cause):
    with pytest.raises(ValueError, match=cause):
        loaded(data)


def test_trust_lifts_the_limits(monkeypatch):
    monkeypatch.setenv("SAMPAN_TRUST_PICKLE", "1")
    assert repr(loaded(b"\x80\x02" + b"]" * 250 + b"a" * 249 + b".")) == "[" * 250 + "]" * 250


@pytest.mark.parametrize("kind", ["Model", "static", "fluid"])
def test_a_disk_that_fills_keeps_every_file_of_the_old_checkpoint(kind, tmp_path, monkeypatch):
    static, batch = paddle.static, np.ones((1, 2), "float32")
    with contextlib.ExitStack() as stack:
        if kind != "Model":
            stack.enter_context(paddle.pir_utils.IrGuard())
            stack.enter_context(static.program_guard(main := static.Program(), static.Program()))
            stack.enter_context(static.scope_guard(static.Scope()))
        layer = paddle.nn.Linear(2, 2)
        adam = paddle.optimizer.Adam(parameters=layer.parameters())
        if kind == "Model":
            model = paddle.Model(layer)
            model.prepare(adam, paddle.nn.MSELoss())
            step, save = lambda: model.train_batch([batch], [batch]), model.save
        else:
            adam.minimize(layer(paddle.to_tensor(batch)).sum())
            executor = static.Executor()
            executor.run(static.default_startup_program())
            step, save = executor.run, functools.partial(static.save, main)
            if kind == "fluid":
                save = functools.partial(paddle.fluid.io.save_persistables, executor)

        def files():
            return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

        step()
        save(tmp_path / "run")
        before = files()
        step()
        monkeypatch.setattr("os.fsync", mock.Mock(side_effect=[None, OSError("No space left")]))
        with pytest.raises(OSError, match="No space"):
            save(tmp_path / "run")
    assert len(before) > 1 and files() == before
