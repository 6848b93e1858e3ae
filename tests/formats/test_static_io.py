import numpy as np
import pytest

import sampan as paddle
from sampan import fluid, static

X = np.random.default_rng(0).standard_normal((5, 3), "float32")


@pytest.fixture
def trained(executor):
    """The input, a hidden variable, the output and the loss of a program that has made a step."""
    x = static.data("x", [None, 3])
    hidden = paddle.nn.BatchNorm1D(4)(static.nn.fc(x, 4))
    y = static.nn.fc(paddle.nn.functional.dropout(hidden), 2)
    loss = y.square().mean()
    paddle.optimizer.Adam(0.1).minimize(loss)
    executor.run(static.default_startup_program())
    executor.run(feed={"x": X})
    return x, hidden, y, loss


def inferred(executor, *fetches):
    return executor.run(static.default_main_program().clone(for_test=True), {"x": X}, fetches)


def test_a_training_program_is_saved_as_for_inference(executor, trained, tmp_path):
    x, hidden, y, _ = trained
    middle, wanted = inferred(executor, hidden, y)
    static.save_inference_model(tmp_path / "whole", x, y, executor)
    static.save_inference_model(tmp_path / "head", hidden, y, executor)
    for name, given, weights in (("whole", X, 8), ("head", middle, 2)):
        with static.scope_guard(static.Scope()):
            program, names, fetches = static.load_inference_model(tmp_path / name, executor)
            found = executor.run(program, {names[0]: given}, fetches)[0]
            np.testing.assert_allclose(found, wanted, 1e-5)
            assert len(program.state_dict()) == weights


def test_a_loaded_program_can_be_trained(executor, trained, tmp_path):
    static.save_inference_model(tmp_path / "model", trained[0], trained[2], executor)
    program, _, (y,) = static.load_inference_model(tmp_path / "model", executor)
    with static.program_guard(program, startup := static.Program()):
        loss = y.square().mean()
        paddle.optimizer.SGD(0.02).minimize(loss)
    executor.run(startup)
    losses = [executor.run(program, {"x": X}, loss)[0] for _ in range(10)]
    assert len(program.all_parameters()) == 6 and losses[-1] < 0.7 * losses[0]


def test_models_as_bytes(executor, trained, tmp_path):
    x, _, y, _ = trained
    (wanted,) = inferred(executor, y)
    normalized = static.normalize_program(static.default_main_program(), [x], [y])
    np.testing.assert_allclose(executor.run(normalized, {"x": X}, y)[0], wanted)
    static.save_to_file(tmp_path / "program", static.serialize_program(x, y))
    weights = static.serialize_persistables(x, y, executor)
    with static.scope_guard(static.Scope()):
        program = static.deserialize_program(static.load_from_file(tmp_path / "program"))
        static.deserialize_persistables(program, weights, executor)
        np.testing.assert_allclose(executor.run(program, {"x": X}, "fetch_name_0")[0], wanted, 1e-5)


def test_training_state(executor, trained, tmp_path):
    program, loss = static.default_main_program(), trained[3]

    def steps():
        paddle.seed(3)
        return [executor.run(feed={"x": X}, fetch_list=loss)[0] for _ in range(3)]

    static.save(program, tmp_path / "state")
    wanted = steps()
    with static.scope_guard(static.Scope()):
        static.load(program, tmp_path / "state", executor)
        assert steps() == wanted
    state = static.load_program_state(tmp_path / "state.pdparams")
    with pytest.warns(UserWarning, match="'stray'"):
        static.set_program_state(program, state | {"stray": X})
    assert steps() == wanted
    with pytest.raises(ValueError, match="of shape"):
        static.set_program_state(program, dict.fromkeys(state, X))


@pytest.mark.parametrize("names", [{}, {"model_filename": "m", "params_filename": "p"}])
def test_fluids_folders(executor, trained, tmp_path, names):
    (wanted,) = inferred(executor, trained[2])
    fluid.io.save_inference_model(tmp_path, ["x"], [trained[2]], executor, **names)
    with static.scope_guard(static.Scope()):
        program, _, fetches = fluid.io.load_inference_model(tmp_path, executor, **names)
        np.testing.assert_allclose(executor.run(program, {"x": X}, fetches)[0], wanted, 1e-5)


def test_switches_and_writes_in_branches(executor, tmp_path):
    which, total = static.data("which", [], "int32"), paddle.zeros([2])

    def add():
        paddle.assign(total + 5, total)
        return total * 2

    y = static.nn.switch_case(which, {1: add, 4: lambda: total - 1}, lambda: total + 7)
    static.save_inference_model(tmp_path / "model", which, [y, total], executor)
    program, _, fetches = static.load_inference_model(tmp_path / "model", executor)
    runs = [executor.run(program, {"which": key}, fetches) for key in (1, 4, 9)]
    assert [[x[0] for x in run] for run in runs] == [[10, 5], [-1, 0], [7, 0]]


def test_refusals_name_their_cause_and_keep_the_old_files(executor, tmp_path):
    x, other = static.data("x", [3, 3]), static.data("other", [3])
    static.save_inference_model(tmp_path / "model", x, x * 2, executor)
    before = (tmp_path / "model.json").read_bytes()
    with pytest.raises(NotImplementedError, match=r"det \(.*test_static_io.py:\d+\); cholesky"):
        fetches = [paddle.linalg.det(x), paddle.linalg.cholesky(x)]
        static.save_inference_model(tmp_path / "model", x, fetches, executor)
    with pytest.raises(ValueError, match="'other' is read"):
        static.save_inference_model(tmp_path / "model", x, x + other, executor)
    with pytest.raises(RuntimeError, match="run the startup program"):
        static.save_inference_model(tmp_path / "model", x, static.nn.fc(x, 2), executor)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
