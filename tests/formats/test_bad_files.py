"""A bad model gets one quick error, with the file's name and the cause."""

import json
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from sampan.formats import files
from sampan.formats.building import Applied
from sampan.formats.model import Op, Value, declared
from sampan.launcher import command

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def model(tmp_path):
    for suffix in ("json", "pdiparams"):
        shutil.copy(STORED / f"sampan-0.1/model.{suffix}", tmp_path)
    return tmp_path / "model"


def edit(model, change):
    stored = json.loads(model.with_suffix(".json").read_text())
    change(stored, stored["program"]["regions"][0]["blocks"][0]["ops"])
    model.with_suffix(".json").write_text(json.dumps(stored))


def named(ops, name):
    return next(op for op in ops if op["#"] == name)


@pytest.mark.parametrize("name", ["paddle-2.6/array.pdmodel", "paddle-3.3/array.json"])
def test_any_cut_or_changed_byte_loads_or_gives_a_plain_error(name):
    data, rng, refused = (STORED / name).read_bytes(), np.random.default_rng(0), 0
    for trial in range(400):
        at = int(rng.integers(len(data)))
        rest = bytes([rng.integers(128)]) + data[at + 1 :] if trial % 4 else b""
        try:
            files.parse_supported(data[:at] + rest)
        except (ValueError, NotImplementedError) as error:
            assert str(error).startswith("cannot load 'the program in memory': ")
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:-1], "at the weight 'weight', the file is cut short"),
        (lambda data: b"", "at the weight 'bias', the file is cut short"),
        (lambda data: data + b"\0", "more than the program's 2 weights"),
        (
            lambda data: data[32:] + data[:32],
            r"it has float32\[2, 2\], and the program float32\[2\]",
        ),
        (lambda data: data.replace(b"\x08\x05", b"\x08\x02", 1), r"it has int32\[2\]"),
        (lambda data: b"version https://git-lfs" + data, "holds no tensor"),
        (
            lambda data: (
                struct.pack("<IQIi", 0, 0, 0, 11) + b"\x08\x05\x10" + b"\xff" * 7 + b"\x01"
            ),
            "cut short",
        ),
    ],
)
def test_weights_that_do_not_fit(model, change, cause):
    weights = model.with_suffix(".pdiparams")
    weights.write_bytes(change(weights.read_bytes()))
    with pytest.raises(ValueError, match=f"model.pdiparams': .*{cause}"):
        paddle.jit.load(model)


def nested(stored, ops):
    body = {"args": [], "ops": []}
    for _ in range(40):
        branch = {"#": "1.if", "A": [], "I": [{"%": 1}], "O": [], "regions": [{"blocks": [body]}]}
        body = {"args": [], "ops": [branch]}
    ops.append(branch)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (nested, "nested more than 32 deep"),
        (lambda stored, ops: stored["base_code"].update(version=99), "its version is 99"),
        (lambda stored, ops: stored.pop("base_code"), "no program of Paddle's"),
        (lambda stored, ops: ops.pop(), "has no outputs"),
        (lambda stored, ops: named(ops, "1.matmul")["I"].pop(), "matmul needs the argument 'y'"),
        (
            lambda stored, ops: named(ops, "1.matmul")["A"][0]["AT"].update(D="x"),
            "'x' as transpose",
        ),
        (lambda stored, ops: ops[0]["O"]["TT"]["D"][1].extend([1] * 99), "at most 16 integers"),
    ],
)
def test_programs_that_are_wrong(model, change, cause):
    edit(model, change)
    with pytest.raises(ValueError, match=f"model.json': .*{cause}"):
        paddle.jit.load(model)


def test_an_empty_tensor_is_no_number():
    x, empty, y = (Value(declared(shape, paddle.float32)) for shape in ([2], [0], [2]))
    scale = Op("scale", {"x": x, "scale": empty, "bias": 0.0, "bias_after_scale": True}, [y])
    with pytest.raises(ValueError, match="takes a number, but is given an empty tensor"):
        Applied(scale)(paddle.ones([2]), paddle.ones([0]))


def test_limits_of_size_and_of_brackets(model):
    model.with_suffix(".json").write_text("[" * 200_000)
    with pytest.raises(ValueError, match="nested too deeply"):
        paddle.jit.load(model)
    with open(model.with_suffix(".json"), "r+b") as file:
        file.truncate(files.MAX_PROGRAM_BYTES + 1)
    with pytest.raises(ValueError, match="at most 256 MB"):
        paddle.jit.load(model)


def test_a_weights_name_cannot_leave_its_folder(tmp_path):
    folder = shutil.copytree(STORED / "sampan-0.1/folder", tmp_path / "folder")
    shutil.copy(folder / "bias", tmp_path)
    (folder / "__model__").write_text(
        (folder / "__model__").read_text().replace('"bias"]', '"../bias"]')
    )
    with pytest.raises(ValueError, match="names no file in it"):
        paddle.jit.load(folder)


def test_a_program_that_an_editor_has_saved(model):
    text = json.dumps(json.loads(model.with_suffix(".json").read_text()), indent=2)
    for start in ("\ufeff", "\n"):
        model.with_suffix(".json").write_bytes(f"{start}{text}".replace("\n", "\r\n").encode())
        assert paddle.jit.load(model)(paddle.zeros([1, 2])).tolist() == [[[0.5, -1]]]


def test_a_model_that_is_not_there(model):
    with pytest.raises(ValueError, match="there is no model at"):
        paddle.jit.load(model.with_name("other"))
    model.with_suffix(".pdiparams").unlink()
    with pytest.raises(FileNotFoundError, match=r"model\.pdiparams"):
        paddle.jit.load(model)


def test_inspect(model, monkeypatch, capsys):
    def inspect(path):
        monkeypatch.setattr(sys, "argv", ["sampan", "inspect", str(path)])
        with pytest.raises(SystemExit) as exit_:
            command.main()
        return exit_.value.code, " ".join("".join(capsys.readouterr()).split())

    status, text = inspect(model.parent)
    assert status == 0 and "inputs x float32[-1, 2] outputs fetch_name_0 float32[-1, 1, 2]" in text
    assert "matmul 1" in text and "2 weights with 6 numbers" in text
    edit(model, lambda stored, ops: named(ops, "1.matmul").update({"#": "1.\x1b[2Jwarp"}))
    status, text = inspect(model)
    assert status == 1 and r"unsupported '\x1b[2Jwarp' 1" in text and "\x1b" not in text
    model.with_suffix(".pdiparams").write_bytes(b"")
    status, text = inspect(model.with_suffix(".json"))
    assert status == 2 and "cut short" in text
