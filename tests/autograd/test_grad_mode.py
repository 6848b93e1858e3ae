from concurrent.futures import ThreadPoolExecutor

import pytest

import sampan as paddle


def test_blocks_nest_and_survive_errors(w):
    off = paddle.no_grad()
    with pytest.raises(KeyError), off:
        with off, paddle.enable_grad():
            assert not (w * 2).stop_gradient
        assert (w * 2).stop_gradient
        raise KeyError
    assert paddle.is_grad_enabled()


@pytest.mark.parametrize(
    "decorator", [lambda: paddle.no_grad, paddle.no_grad, lambda: paddle.set_grad_enabled(False)]
)
def test_decorators(decorator):
    class Model:
        @decorator()
        def tracks(self):
            return paddle.is_grad_enabled()

    assert (Model().tracks(), paddle.is_grad_enabled()) == (False, True)
    assert Model.tracks.__name__ == "tracks"


def test_a_generator_has_its_mode_only_while_it_runs():
    closed = []

    @paddle.no_grad()
    def modes():
        try:
            sent = yield paddle.is_grad_enabled()
            yield sent, paddle.is_grad_enabled()
        finally:
            closed.append(paddle.is_grad_enabled())

    running = modes()
    assert (next(running), paddle.is_grad_enabled(), running.send(1)) == (False, True, (1, False))
    running.close()
    assert closed == [False]


def test_set_grad_enabled_acts_at_once():
    switch = paddle.set_grad_enabled(False)
    before = paddle.is_grad_enabled()
    with switch:
        inside = paddle.is_grad_enabled()
    assert (before, inside, paddle.is_grad_enabled()) == (False, False, True)


def test_each_thread_has_its_own_mode():
    with paddle.no_grad(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(paddle.is_grad_enabled).result()


def test_a_decorated_function_knows_its_switch():
    for switch in (paddle.no_grad(), paddle.enable_grad(), paddle.set_grad_enabled(True)):
        assert getattr(switch(lambda: None), switch.DECORATED_BY_MARKER_ATTR) is switch
