"""The product kernel: each way to read its operands, the edges of its blocks, and its tile.

Operands are small integers, so that every order of additions gives the same, exact result.
"""

import itertools
import re

import numpy as np
import pytest
from llvmlite import binding as llvm

import sampan as paddle
import sampan.nn.functional as F
from sampan.engine import settings
from sampan.engine.codegen import assemble
from sampan.engine.codegen.kernels import MULTIPLIES, PACKS, ProductKernel
from sampan.engine.codegen.target import Target
from sampan.engine.ir import dtypes

pytestmark = pytest.mark.usefixtures("compiled")

KINDS = [("float32", "native"), ("bfloat16", "native"), ("bfloat16", "avx2"), ("float16", "native")]
KINDS += [("float32", "sse")]


@pytest.fixture(params=KINDS, ids="-".join)
def dtype(request, guarded, monkeypatch, require_isa):
    name, isa = request.param
    require_isa(isa)
    monkeypatch.setattr(settings, "isa", isa)
    return name


def integers(dtype, *shape):
    values = np.random.default_rng(shape).integers(-2, 3, shape).astype("float32")
    return paddle.to_tensor(values).astype(dtype)


def values(x):
    return x.astype("float32").numpy()


@pytest.mark.parametrize("m, n, k", [(50, 83, 247), (26, 130, 1400), (7, 65, 3), (100, 64, 4097)])
def test_matrices_in_every_layout(m, n, k, dtype):
    x, y = integers(dtype, m, k), integers(dtype, k, n)
    expected = values(paddle.to_tensor(values(x) @ values(y)).astype(dtype))
    for tx, ty in itertools.product([False, True], repeat=2):
        a, b = (
            paddle.to_tensor(values(z).T.copy()).astype(dtype) if t else z
            for z, t in ((x, tx), (y, ty))
        )
        paddle.device.synchronize()
        np.testing.assert_array_equal(values(paddle.matmul(a, b, tx, ty)), expected)


def test_an_odd_depth_reads_nothing_past_its_end(dtype):
    x, y = integers(dtype, 12, 34), integers(dtype, 34, 64)
    x[:, 33], y[33] = np.nan, np.inf
    found = values(x[:, :33] @ y[:33])
    np.testing.assert_array_equal(found, values(x)[:, :33] @ values(y)[:33])


@pytest.mark.parametrize("inputs, outputs, stride", [(3, 64, 2), (64, 64, 1), (65, 70, 2)])
def test_convolutions_and_their_gradients(inputs, outputs, stride, dtype, monkeypatch):
    def results():
        x, w = integers(dtype, 2, inputs, 11, 13), integers(dtype, outputs, inputs, 3, 3)
        x.stop_gradient = w.stop_gradient = False
        y = F.conv2d(x, w, stride=stride, padding=1)
        y.backward(integers(dtype, *y.shape))
        return [values(z) for z in (y, x.grad, w.grad)]

    found = results()
    monkeypatch.setattr(settings, "exec_mode", "reference")
    np.testing.assert_equal(found, results())


@pytest.mark.parametrize("stack, n, k", [((), 83, 247), ((), 7, 2500), ((3,), 300, 33)])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_matrix_that_products_share_is_packed_once(stack, n, k, transposed, dtype, plans):
    y = integers(dtype, *stack, *((n, k) if transposed else (k, n)))
    xs = [integers(dtype, *stack, m, k) for m in (2, 7, 13, 100)]
    paddle.device.synchronize()
    products = [paddle.matmul(x, y, transpose_y=transposed) for x in xs]
    paddle.device.synchronize()
    stages = [step.stage for step in plans[-1].steps if step.stage is not None]
    assert stages == [PACKS, *[MULTIPLIES] * 4]
    for x, product in zip(xs, products, strict=True):
        expected = values(x) @ (values(y).swapaxes(-1, -2) if transposed else values(y))
        expected = values(paddle.to_tensor(expected).astype(dtype))
        np.testing.assert_array_equal(values(product), expected)


AVX512 = Target("x86_64-unknown-linux-gnu", "cooperlake", "", 64, 32, 1, True, True)
NEON = Target("aarch64-unknown-linux-gnu", "generic", "+neon", 16, 32, 0, True)


@pytest.mark.parametrize(
    "target, kernel, instruction",
    [
        (AVX512, ProductKernel(dtypes.float32, 6, 4, "k"), "vfmadd231ps"),
        (AVX512, ProductKernel(dtypes.bfloat16, 6, 4, "n", pairs=True), "vdpbf16ps"),
        (NEON, ProductKernel(dtypes.float32, 6, 4, "k"), "fmla"),
        (NEON, ProductKernel(dtypes.float32, 6, 4, "n", "m"), "fmla"),
    ],
    ids=["avx512", "avx512-bf16", "neon", "neon-weight-gradient"],
)
def test_the_tile_stays_in_registers_on_other_processors(target, kernel, instruction):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    code = assemble.machine(target).emit_assembly(assemble.optimised(kernel, target))
    blocks = code.split(".LBB")
    (inner,) = [block for block in blocks if block.count(instruction) == 24]
    loop = re.split(r"\n\s+(?:j[a-z]+|b\.[a-z]+|cbnz)\s", inner)[0]
    assert loop.count(instruction) == 24
    assert not re.search(r"mm.*%rsp|%rsp.*mm|\bq\d+, \[sp", loop)
