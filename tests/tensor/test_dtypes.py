"""Every dtype, and how dtypes mix. The tables hold what Paddle 3.3.1 answers."""

import pickle

import numpy as np
import pytest

import sampan as paddle

LONG_NAMES = {
    "b": "bool", "u8": "uint8", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64",
    "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "c64": "complex64",
    "c128": "complex128",
}  # fmt: skip
EVERY_DTYPE = [*LONG_NAMES.values(), "uint32", "uint64", "float8_e4m3fn", "float8_e5m2"]

# The dtype of a product. "-" is a TypeError; for "?" Paddle has no CPU kernel.
TWO_VECTORS = """
     b    u8   i8   i16  i32  i64  f16  bf16 f32  f64  c64  c128
b    b    -    -    -    -    -    -    -    -    -    c64  c128
u8   -    ?    -    -    -    -    -    -    -    -    c64  c128
i8   -    -    ?    -    -    -    -    -    -    -    c64  c128
i16  -    -    -    ?    -    -    -    -    -    -    c64  c128
i32  -    -    -    -    i32  -    -    -    -    -    c64  c128
i64  -    -    -    -    -    i64  -    -    -    -    c64  c128
f16  -    -    -    -    -    -    ?    f32  f32  f64  c64  c128
bf16 -    -    -    -    -    -    f32  bf16 f32  f64  c64  c128
f32  -    -    -    -    -    -    f32  f32  f32  f64  c64  c128
f64  -    -    -    -    -    -    f64  f64  f64  f64  c128 c128
c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c128 c64  c128
c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128
"""
VECTOR_AND_0D = """
     b    u8   i8   i16  i32  i64  f16  bf16 f32  f64  c64  c128
b    b    ?    ?    ?    i32  i64  ?    bf16 f32  f64  c64  c128
u8   ?    ?    ?    ?    ?    ?    ?    bf16 f32  f64  c64  c128
i8   ?    ?    ?    ?    ?    ?    ?    bf16 f32  f64  c64  c128
i16  ?    ?    ?    ?    ?    ?    ?    bf16 f32  f64  c64  c128
i32  i32  i32  i32  i32  i32  i32  ?    bf16 f32  f64  c64  c128
i64  i64  i64  i64  i64  i64  i64  ?    bf16 f32  f64  c64  c128
f16  ?    ?    ?    ?    ?    ?    ?    ?    ?    ?    c64  c128
bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 c64  c128
f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  c64  c128
f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  c128 c128
c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c128 c64  c64
c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128
"""
BOTH_0D = """
     b    u8   i8   i16  i32  i64  f16  bf16 f32  f64  c64  c128
b    b    ?    ?    ?    i32  i64  ?    bf16 f32  f64  c64  c128
u8   ?    ?    ?    ?    i32  i64  ?    bf16 f32  f64  c64  c128
i8   ?    ?    ?    ?    i32  i64  ?    bf16 f32  f64  c64  c128
i16  ?    ?    ?    ?    i32  i64  ?    bf16 f32  f64  c64  c128
i32  i32  i32  i32  i32  i32  i64  ?    bf16 f32  f64  c64  c128
i64  i64  i64  i64  i64  i64  i64  ?    bf16 f32  f64  c64  c128
f16  ?    ?    ?    ?    ?    ?    ?    f32  f32  f64  c64  c128
bf16 bf16 bf16 bf16 bf16 bf16 bf16 f32  bf16 f32  f64  c64  c128
f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f64  c64  c128
f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  c128 c128
c64  c64  c64  c64  c64  c64  c64  c64  c64  c64  c128 c64  c128
c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128
"""
VECTOR_AND_NUMBER = """
     True 2    2.5  1j
b    b    i64  f32  c64
u8   ?    u8   f32  c64
i8   ?    i8   f32  c64
i16  ?    i16  f32  c64
i32  i32  i32  f32  c64
i64  i64  i64  f32  c64
f16  ?    f16  f16  c64
bf16 bf16 bf16 bf16 c64
f32  f32  f32  f32  c64
f64  f64  f64  f64  c128
c64  c64  c64  c64  c64
c128 c128 c128 c128 c128
"""


def cells(table):
    columns, *rows = (line.split() for line in table.strip().splitlines())
    for row, *answers in rows:
        yield from ((row, c, a) for c, a in zip(columns, answers, strict=True) if a != "?")


def product_dtype(x, y):
    try:
        return str((x * y).dtype).removeprefix("paddle.")
    except TypeError:
        return None


@pytest.mark.parametrize(
    ("table", "left", "right"),
    [(TWO_VECTORS, [2], [2]), (VECTOR_AND_0D, [2], []), (BOTH_0D, [], [])],
    ids=["vectors", "vector and 0-d", "0-d"],
)
def test_promotion_of_tensors(table, left, right):
    for a, b, answer in cells(table):
        x, y = paddle.ones(left, LONG_NAMES[a]), paddle.ones(right, LONG_NAMES[b])
        assert product_dtype(x, y) == product_dtype(y, x) == LONG_NAMES.get(answer), (a, b)


def test_promotion_with_numbers():
    numbers = {"True": True, "2": 2, "2.5": 2.5, "1j": 1j}
    for a, b, answer in cells(VECTOR_AND_NUMBER):
        x, y = paddle.ones([2], LONG_NAMES[a]), numbers[b]
        assert product_dtype(x, y) == product_dtype(y, x) == LONG_NAMES[answer], (a, b)


@pytest.mark.parametrize("name", EVERY_DTYPE)
def test_creation_casting_and_round_trips(name, exec_mode):
    dtype, values = getattr(paddle, name), [0, 1, 1] if name == "bool" else [0, 1, 6]
    x = paddle.to_tensor(values, name)
    cast = paddle.to_tensor(values, "float32").astype(dtype)
    for y in (x, cast, paddle.to_tensor(x.numpy()), pickle.loads(pickle.dumps(x)), x.clone()):
        assert (y.dtype, y.tolist()) == (dtype, values)
    assert x.astype("float64").tolist() == values
    assert paddle.ones([2], dtype).tolist() == [1, 1]
    assert x.element_size() == x.numpy().itemsize
    assert f"dtype={name}," in repr(x)


def test_bfloat16_reaches_numpy_as_its_bits():
    x = paddle.to_tensor([1.5], "bfloat16")
    np.testing.assert_array_equal(x.numpy(), np.array([0x3FC0], "uint16"), strict=True)
    assert paddle.to_tensor([x[0], x[0]]).tolist() == [1.5, 1.5]


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (1, "int64"),
        (1.5, "float32"),
        (True, "bool"),
        (1j, "complex64"),
        ([], "float32"),
        ([1, 2.5], "float32"),
        (np.float64(1), "float64"),
        (np.ones(2), "float64"),
        (np.ones(2, ">i4"), "int32"),
        ([np.ones(2)], "float32"),
        ([np.int32(1)], "int64"),
    ],
)
def test_inferred_dtypes(data, name):
    assert paddle.to_tensor(data).dtype is getattr(paddle, name)


def test_a_list_of_tensors_keeps_their_dtype():
    assert paddle.to_tensor([paddle.ones([], "float64")] * 2).dtype is paddle.float64


def test_the_default_dtype():
    paddle.set_default_dtype(paddle.float64)
    try:
        made = [paddle.to_tensor(0.1), paddle.zeros([1]), paddle.rand([1]), paddle.arange(2.0)]
        assert {x.dtype for x in made} == {paddle.float64}
        assert made[0].item() == 0.1
        assert paddle.to_tensor(1j).dtype is paddle.complex128
        with pytest.raises(TypeError, match="int32"):
            paddle.set_default_dtype("int32")
        assert paddle.get_default_dtype() == "float64"
    finally:
        paddle.set_default_dtype("float32")


def test_limits():
    assert repr(paddle.iinfo("int8")) == "paddle.iinfo(min=-128, max=127, bits=8, dtype=int8)"
    assert (paddle.finfo(paddle.bfloat16).eps, paddle.finfo("float16").max) == (2**-7, 65504)
    with pytest.raises(ValueError, match="int32"):
        paddle.finfo("int32")


@pytest.mark.parametrize(
    ("dtype", "other", "expected"),
    [
        ("float32", np.full(2, 0.1), "float64"),
        ("float32", np.array(0.1), "float32"),
        ("float32", [0.1, 0.1], "float32"),
        ("float32", np.ones(2, "int64"), "float32"),
        ("float16", np.ones(2, "float32"), "float32"),
        ("float64", np.ones(2, "float32"), "float64"),
        ("complex64", np.ones(2), "complex128"),
    ],
)
def test_a_numpy_array_of_floats_mixes_as_a_tensor_does(dtype, other, expected):
    x = paddle.ones([2], dtype)
    assert (x + other).dtype == (other / x).dtype == getattr(paddle, expected)
    x[:] = other
    assert x.dtype == x.add_(other).dtype == getattr(paddle, dtype)


def test_a_float64_array_is_not_rounded_first():
    assert (paddle.ones([1]) + np.array([1e-12])).item() == 1 + 1e-12
    assert (paddle.to_tensor([0.1]) > np.array([0.1])).item()


def test_no_tensor_has_a_string_dtype():
    assert paddle.pstring is paddle.dtype.PSTRING and paddle.ones([1]).dtype != paddle.raw
    with pytest.raises(ValueError, match=r"PSTRING.* is not a supported dtype"):
        paddle.zeros([1], paddle.pstring)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: paddle.logit(x, 0.25),
        paddle.logit,
        paddle.nn.functional.softshrink,
        lambda x: paddle.dist(x, x.T),
        lambda x: paddle.cdist(x, x),
        paddle.pdist,
        lambda x: paddle.nn.functional.pairwise_distance(x, x.T),
        paddle.trapezoid,
        lambda x: paddle.histogramdd(x, 3)[1][0],
    ],
)
def test_fractional_results_of_bytes_neither_wrap_nor_truncate(function):
    x = paddle.to_tensor([[0, 2], [200, 101]], "uint8")
    np.testing.assert_array_equal(function(x).numpy(), function(x.float()).numpy(), strict=True)
