"""Operators that only early releases of Paddle write, in programs that are made here."""

import numpy as np
import pytest

from sampan import static
from sampan.formats import wire

X = np.arange(24, dtype="float32").reshape(1, 2, 3, 4)
KINDS = {int: (0, "int32"), float: (1, "float"), str: (2, "text"), list: (3, "int32s")}


def program_of(*operators, result_shape=(-1,)):
    """A protobuf program that feeds "x" and fetches "y". An operator is (type, inputs, attrs)."""
    program = wire.message("Program")()
    block = program.blocks.add(index=0, parent=-1)
    for name, shape in (("x", X.shape), ("y", result_shape), ("unset", [1])):
        variable = block.variables.add(name=name)
        variable.type.kind, variable.type.dense.tensor.dtype = wire.DENSE, 5
        variable.type.dense.tensor.extents.extend(shape)
    steps = [(kind, inputs, attrs, "y") for kind, inputs, attrs in operators]
    ends = ("feed", {}, {"col": 0}, "x"), ("fetch", {"X": "y"}, {"col": 0}, "unset")
    for kind, inputs, attrs, output in (ends[0], *steps, ends[1]):
        operator = block.operators.add(type=kind)
        operator.outputs.add(name="Out", variables=[output])
        for slot, name in inputs.items():
            operator.inputs.add(name=slot, variables=[name])
        for name, value in attrs.items():
            number, field = KINDS[type(value)]
            stored = value.encode() if type(value) is str else value
            operator.attributes.add(name=name, kind=number, **{field: stored})
    return program.SerializeToString()


def run(data, executor):
    program, _, fetches = static.load_inference_model(None, executor, model_filename=data)
    return executor.run(program, {"x": X}, fetches)[0]


@pytest.mark.parametrize(
    ("kind", "attrs", "wanted"),
    [
        ("flatten2", {"axis": 2}, X.reshape(2, 12)),
        ("expand", {"expand_times": [2, 1, 1, 1]}, np.tile(X, (2, 1, 1, 1))),
        (
            "pad2d",
            {"paddings": [1, 0, 0, 2], "mode": "edge"},
            np.pad(X, [(0, 0)] * 2 + [(1, 0), (0, 2)], "edge"),
        ),
        ("nearest_interp", {"out_h": 3, "out_w": 6}, X[..., [0, 1, 1, 2, 2, 3]]),
        ("nearest_interp", {"scale": 2.0, "align_corners": 0}, X.repeat(2, 2).repeat(2, 3)),
        ("reduce_max", {"reduce_all": 1}, X.max(keepdims=True).ravel()),
        (
            "strided_slice",
            {"axes": [3], "starts": [2], "ends": [-1], "strides": [-1]},
            X[..., 2::-1],
        ),
    ],
)
def test_one_operator(kind, attrs, wanted, executor):
    slot = "Input" if kind == "strided_slice" else "X"
    data = program_of((kind, {slot: "x"}, attrs), result_shape=wanted.shape)
    np.testing.assert_array_equal(run(data, executor), wanted, strict=True)


def test_one_error_lists_all_that_sampan_lacks(executor):
    data = program_of(
        ("warp_drive", {"X": "x"}, {}),
        ("warp_drive", {"X": "y"}, {}),
        ("swish", {"X": "y"}, {"beta": 2.0}),
        ("relu", {"X": "y", "Residual": "x"}, {}),
    )
    listed = r"relu with the input Residual \(1\), swish with beta=2.0 \(1\), warp_drive \(2\)$"
    with pytest.raises(NotImplementedError, match=listed):
        run(data, executor)


def test_an_operator_that_no_output_needs_may_be_unknown(executor):
    data = program_of(
        ("warp_drive", {"X": "x"}, {}), ("relu", {"X": "x"}, {}), result_shape=X.shape
    )
    np.testing.assert_array_equal(run(data, executor), X)


def test_a_variable_that_nothing_writes(executor):
    with pytest.raises(ValueError, match="'unset' is read before any operator writes it"):
        run(program_of(("relu", {"X": "unset"}, {})), executor)
