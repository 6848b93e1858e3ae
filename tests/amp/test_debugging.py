import pytest

import sampan as paddle
from sampan.amp import debugging
from sampan.amp.auto_cast import amp_state
from sampan.amp.debugging import DebugMode, TensorCheckerConfig


@pytest.fixture(autouse=True)
def unchecked(monkeypatch):
    monkeypatch.setattr(TensorCheckerConfig, "current_step_id", 0)
    yield
    debugging.disable_tensor_checker()


def test_check_numerics_counts_and_reports(capsys):
    x = paddle.to_tensor([0, 1, paddle.nan, 3], "bfloat16")
    counts, values = debugging.check_numerics(x, "mine", "x", DebugMode.CHECK_NAN_INF)
    assert counts.tolist() == [1, 0, 1] and values.tolist()[:2] == [3, 0]
    assert "op=mine, tensor=x, dtype=bf16], numel=4, num_nan=1" in capsys.readouterr().out
    for value, said in ((6e4, False), (7e4, True)):
        debugging.check_numerics(paddle.to_tensor(value), "", "", DebugMode.CHECK_ALL_FOR_OVERFLOW)
        assert bool(capsys.readouterr().out) is said


def test_the_checker_names_the_operation_and_the_line(exec_mode):
    x = paddle.zeros([3], requires_grad=True)
    debugging.enable_tensor_checker(TensorCheckerConfig(True))
    with pytest.raises(RuntimeError, match=r"op=log.*test_debugging.py:\d+"):
        x.log()
    root = x.sqrt()
    with pytest.raises(RuntimeError, match="num_inf=3"):
        root.backward()
    debugging.disable_tensor_checker()
    assert x.log().isinf().all()


def test_the_checker_keeps_to_its_steps_and_operators(tmp_path):
    config = TensorCheckerConfig(
        True, DebugMode.CHECK_NAN_INF, tmp_path, None, ["elementwise_div"], [2, 4]
    )
    for step in range(1, 6):
        debugging.enable_tensor_checker(config)
        paddle.zeros([step]).log(), paddle.ones([step]) / 0
    [log] = tmp_path.iterdir()
    assert [line.split("numel=")[1][0] for line in log.read_text().splitlines()] == ["2", "3"]


def test_a_checked_layer():
    class Root(paddle.nn.Layer):
        @debugging.check_layer_numerics
        def forward(self, x):
            return x.sqrt()

    assert float(Root()(paddle.to_tensor(4.0))) == 2
    with pytest.raises(RuntimeError, match="op=Root, tensor=output"):
        Root()(paddle.to_tensor(-4.0))


def test_operations_are_counted_in_the_precision_that_they_ran_in(capsys):
    x = paddle.ones([2, 2])
    with debugging.collect_operator_stats():
        x @ x
        with paddle.amp.auto_cast(dtype="bfloat16"):
            x @ x @ x
            assert amp_state()["dtype"] == "bfloat16"
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["matmul", "0", "2", "1", "0"] in rows and amp_state() is None
