import numpy as np
import pytest

import sampan as paddle
from sampan.common_ops_import import LayerHelper


def doubled(input, name=None):
    helper = LayerHelper("doubled", **locals())
    out = helper.create_variable_for_type_inference(helper.input_dtype())
    helper.append_op(type="scale", inputs={"X": input}, outputs={"Out": out}, attrs={"scale": 2.0})
    return out


def test_a_helper_appends_operators_in_static_mode_only():
    with pytest.raises(NotImplementedError, match="static mode"):
        doubled(paddle.ones([2]))
    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program()):
            out = doubled(paddle.static.data("x", [2], "float64"))
            [found] = paddle.static.Executor().run(feed={"x": np.ones(2)}, fetch_list=[out])
    finally:
        paddle.disable_static()
    assert found.tolist() == [2, 2] and found.dtype == "float64"
