"""Generated code stays inside its buffers, and reads nothing that was not written."""

import signal
import zlib

import guard_pages
import numpy as np
import pytest
from table import Draw, all_cases

import sampan as paddle
from sampan.engine import settings
from sampan.engine.eager.tensor import host_array
from sampan.engine.ops.recurrence import unfilled
from sampan.testing import check_operation
from sampan.testing._modes import is_float, several, tensors_of, weighted_gradients

CASES = all_cases()
EDGES = [(0, 5), (3, 0), (1, 1), (1, 19), (19, 1)]

# A plan whose first step has its extent or its input's offset changed by an element.
STRAY = """
import guard_pages, numpy, paddle, pytest
from sampan.engine.compiler import pipeline
launch = pipeline.loop_launch
def moved(*arguments):
    pipeline.loop_launch = launch
    step = launch(*arguments)
    assert (step.args[0], *step.args[5:7]) == (1027, pipeline.FIRST_BUFFER, 0)
    step.args[{word}] += {distance}
    return step
pipeline.loop_launch = moved
guard_pages.switch_on(pytest.MonkeyPatch(), "{side}")
print(paddle.to_tensor(numpy.ones(1027, "float32")).exp().cumsum().numpy()[0])
"""


@pytest.mark.parametrize(
    "side, word, distance", [("end", 6, 4), ("start", 6, -4), ("end", 0, 1), ("end", 0, 0)]
)
def test_a_stray_access_crashes(side, word, distance, run_code):
    code = STRAY.format(side=side, word=word, distance=distance)
    done = run_code(code, check=False, PYTHONPATH=guard_pages.search_path())
    assert done.returncode == (-signal.SIGSEGV if distance else 0), done.stderr


def test_fresh_memory_is_poisoned(guarded, compiled):
    x = unfilled(paddle.ones([4, 3])._type)
    x[1] = 1.0
    assert np.isnan(x.numpy()).all(1).tolist() == [True, False, True, True]


def rows(*left_out):
    """Every row in `make soak`, and one in 24 otherwise."""
    marks = {name: pytest.mark.soak if zlib.crc32(name.encode()) % 24 else () for name in CASES}
    chosen = [pytest.param(CASES[n], id=n, marks=marks[n]) for n in CASES if n not in left_out]
    return pytest.mark.parametrize("case", chosen)


def check(case, function, draw):
    options = {"dtypes": ["float32"], "modes": ["dynamic"], "gradients": case.gradients > 0}
    check_operation(function, case.expected, case.inputs(draw), **options)


@rows()
def test_operations_on_large_odd_shapes(case, guarded, compiled):
    check(case, case.function, Draw(True))


def scattered(x):
    """The same values in a view that starts late, and runs backwards across its memory."""
    if not x.ndim:
        return x
    axes = list(range(x.ndim))[::-1]
    spread = paddle.stack([x, x], -1).flip([0]).transpose([*axes, x.ndim]).clone()
    return spread[..., ::-1, 1].transpose(axes)


@rows("movement.as_strided")  # which is about the memory itself
def test_operations_on_views(case, guarded, compiled):
    check(case, lambda *xs: case.function(*map(scattered, xs)), Draw(False))


def outcome(case, arrays):
    tensors = tensors_of(arrays, case.gradients > 0)
    results = several(case.function(*tensors))
    if case.gradients:
        weights = [np.ones(tuple(y.shape)) for y in results]
        results += weighted_gradients(results, tensors, weights, False)
    return [host_array(y).copy() for y in results if y is not None]


def edge_inputs(case):
    """The row's inputs with no rows, one column and so on, and as single numbers."""
    usual = [np.asarray(x) for x in case.inputs(Draw(False))]
    for shape in EDGES:
        draw = Draw(False)
        (draw.rows, draw.columns), draw.rng = shape, np.random.default_rng(shape)
        try:
            arrays = [np.asarray(x) for x in case.inputs(draw)]
        except (ValueError, IndexError):  # such as a label among no classes
            continue
        if [x.shape for x in arrays] != [x.shape for x in usual]:
            yield arrays
    if all(x.shape == (3, 5) for x in usual):
        yield [x[1, 1, ...] for x in usual]


@rows()
def test_operations_on_edge_shapes(case, guarded, monkeypatch):
    for arrays in edge_inputs(case):
        arrays = [x.astype("float32") if is_float(x) else x for x in arrays]
        monkeypatch.setattr(settings, "exec_mode", "reference")
        try:
            expected = outcome(case, arrays)
        except (ValueError, IndexError):  # the row's own arguments do not fit these shapes
            continue
        monkeypatch.setattr(settings, "exec_mode", "compiled")
        for found, right in zip(outcome(case, arrays), expected, strict=True):
            found, right = (x.astype("float32") if is_float(x) else x for x in (found, right))
            np.testing.assert_allclose(found, right, rtol=2e-3, atol=1e-4, strict=True)
