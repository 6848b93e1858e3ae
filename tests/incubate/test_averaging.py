import numpy as np
from numpy.testing import assert_allclose

import sampan as paddle

LOOKING_AHEAD = [0.9, 0.8, 0.85, 0.75, 0.65, 0.775, 0.675]


def weight():
    return paddle.create_parameter(
        [], "float32", None, None, False, paddle.nn.initializer.Constant(1)
    )


def test_lookahead_pulls_back_every_k_steps(exec_mode):
    p, seen = weight(), []
    opt = paddle.incubate.LookAhead(paddle.optimizer.SGD(0.1, [p]), 0.25, 3)
    for _ in LOOKING_AHEAD:
        (p * 1).backward()
        opt.step()
        opt.clear_grad()
        seen.append(float(p))
    assert_allclose(seen, LOOKING_AHEAD, 1e-6)


def test_lookahead_in_a_static_program():
    main, startup = paddle.static.Program(), paddle.static.Program()
    paddle.enable_static()
    try:
        with paddle.static.program_guard(main, startup):
            loss = weight() * 1
            paddle.incubate.LookAhead(paddle.optimizer.SGD(0.1), 0.25, 3).minimize(loss)
        executor = paddle.static.Executor()
        executor.run(startup)
        seen = [executor.run(main, fetch_list=[loss])[0] for _ in range(8)]
    finally:
        paddle.disable_static()
    assert_allclose(np.ravel(seen), [1, *LOOKING_AHEAD], 1e-6)


def test_the_average_is_over_a_window_that_grows(exec_mode):
    p, seen = weight(), []
    average = paddle.incubate.ModelAverage(0.5, [p], 2, 4)
    for step in range(1, 12):
        p.set_value(np.array(step, "float32"))
        (p * 1).backward()
        average.step()
        with average.apply():
            seen.append(float(p))
        assert float(p) == step
    assert seen == [1, 1.5, 2, 3.5, 4, 4.5, 6, 6.5, 7, 7.5, 9.5]
    with average.apply(need_restore=False):
        pass
    assert float(p) == 9.5
    average.restore()
    assert float(p) == 11
