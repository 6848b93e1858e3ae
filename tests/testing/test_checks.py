import numpy as np
import pytest

import sampan as paddle
from sampan.testing import check_modes_agree, check_operation, check_second_order

X = np.random.default_rng(0).standard_normal((4, 6))


def test_a_right_function_passes_in_every_dtype(exec_mode):
    dtypes = ["bfloat16", "float16", "float32", "float64"]
    check_operation(lambda x: (x @ x.T).tanh(), lambda x: np.tanh(x @ x.T), [X / 3], dtypes=dtypes)


@pytest.mark.parametrize("mode", ["dynamic", "static"])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x * x * 1.001, "Not equal to tolerance"),
        (lambda x: x * x.detach(), "the gradient of input 0 gives a slope"),
        (lambda x: (x * x).astype("float64"), "a result is float64"),
        (lambda x: (x * x).flatten(), r"shapes \[\[24\]\], not \[\[4, 6\]\]"),
    ],
)
def test_a_wrong_function_fails(function, message, mode):
    with pytest.raises(AssertionError, match=message) as caught:
        check_operation(function, np.square, [X], modes=[mode])
    assert caught.value.__notes__ == [f"on cpu, in float32 and {mode} mode"]


def test_a_wrong_second_gradient_fails():
    check_second_order(lambda x: x * x, [X])
    with pytest.raises(AssertionError, match="second gradient"):
        check_second_order(lambda x: 2 * x * x.detach() - x.detach() ** 2, [X])


def test_modes_that_differ_fail():
    with pytest.raises(AssertionError):
        check_modes_agree(lambda x: x * (1 + paddle.in_dynamic_mode()), [X], shapes=[[None, 6]])


@pytest.mark.parametrize("option", [{"modes": []}, {"dtypes": ["int32"]}, {"places": []}])
def test_a_check_of_nothing_is_refused(option):
    with pytest.raises(ValueError, match="check_operation"):
        check_operation(paddle.square, np.square, [X], **option)


def test_each_kind_of_place_is_visited(run_code):
    code = """
import numpy as np, paddle
from sampan.testing import check_operation
def square(x):
    print(x.place if paddle.in_dynamic_mode() else paddle.get_device(), end=" ")
    return x * x
check_operation(square, np.square, [[1.0, 2.0]], dtypes=["float32"])
"""
    assert run_code(code, SAMPAN_VIRTUAL="npu:2").stdout == "Place(cpu) cpu Place(npu:0) npu:0 "
