import weakref

import pytest

import sampan as paddle

pytestmark = pytest.mark.usefixtures("exec_mode")


def test_gradients_accumulate_in_place(w):
    (w * w).sum().backward()
    held = w.grad
    (w * 2).backward(paddle.to_tensor([1.0, 0, -1]))
    assert held.tolist() == w.grad.tolist() == [4, 4, 4]


def test_leaves_do_not_share_a_gradient_with_each_other_or_the_seed(w):
    v, seed = paddle.ones([3], requires_grad=True), paddle.ones([3])
    (w + v).backward(seed)
    w.backward(seed)
    assert (w.grad.tolist(), v.grad.tolist(), seed.tolist()) == ([2] * 3, [1] * 3, [1] * 3)


def test_clearing(w):
    w.clear_grad()
    assert w.grad is None
    w.sum().backward()
    assert w.grad.tolist() == [1, 1, 1]
    paddle.device.synchronize()
    w.clear_grad()
    assert w._grad is None, "nobody holds the gradient, so no memory is filled"
    assert w.gradient().tolist() == [0, 0, 0]
    w.clear_gradient(False)
    assert w.grad is None


def test_clearing_zeroes_a_gradient_that_is_held(w):
    w.sum().backward()
    held = w.grad[1:]
    w.clear_grad()
    assert held.tolist() == [0, 0]
    (w * 3).sum().backward()
    assert held.tolist() == [3, 3]


@pytest.mark.parametrize("look", [False, True])
def test_a_failed_gradient_can_be_cleared(w, look):
    with pytest.raises(IndexError, match="7"):
        w[paddle.to_tensor([6]) + 1].sum().backward()
        held = w.grad if look else None
        paddle.device.synchronize()
        del held
    w.clear_grad()
    w.sum().backward()
    assert w.grad.tolist() == [1, 1, 1]


def test_setting_a_gradient(w):
    w.grad = paddle.full([3], 5)
    w.sum().backward()
    assert w.grad.tolist() == [6, 6, 6]
    with pytest.raises(ValueError, match=r"\[2\]"):
        w.grad = paddle.ones([2])


def test_retain_graph(w):
    y = (w * w).sum()
    y.backward(retain_graph=True)
    y.backward()
    assert w.grad.tolist() == [4, 8, 12]
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        y.backward()


def test_backward_from_several_tensors(w):
    paddle.autograd.backward([w * 2, w * w], [None, paddle.full([3], 10)])
    assert w.grad.tolist() == [22, 42, 62]
    with pytest.raises(AssertionError, match="2 entries for 1"):
        paddle.autograd.backward(w, [None, None])


def test_an_overwritten_saved_tensor_is_named(w):
    hidden = w * 2
    hidden.name = "hidden"
    y = hidden * hidden
    hidden[0] = 0
    with pytest.raises(RuntimeError, match="'hidden'"):
        y.backward()


def test_gradients_through_writes_to_views(w):
    y = w * 1
    early = y[:2]
    y[1:].multiply_(w[:2])  # y = w0, w0 w1, w1 w2
    (early.sum() + y[2]).backward()
    assert w.grad.tolist() == [3, 4, 2]


def test_a_constant_buffer_filled_from_tracked_values(w):
    buffer = paddle.zeros([2, 3])
    buffer[0] = w * w
    buffer[1][1:] = w[0]
    buffer.sum().backward()
    assert w.grad.tolist() == [4, 4, 6]


def test_filling_gives_the_old_values_zeros(w):
    (w * 2).fill_(1).backward()
    assert w.grad.tolist() == [0, 0, 0]


def test_hooks_run_in_order_on_the_summed_gradient_until_removed(w):
    y, seen = w * 1, []
    y.retain_grads()
    handle = y.register_hook(lambda g: g * 10)
    y.register_hook(lambda g: seen.append(g.tolist()))
    w.register_hook(lambda g: g + 1)
    (y + y).backward()
    assert (seen, y.grad.tolist(), w.grad.tolist()) == ([[20] * 3], [20] * 3, [21] * 3)
    assert (handle.remove(), handle.remove()) == (True, False)
    with pytest.raises(RuntimeError, match="stops gradients"):
        w.detach().register_hook(print)


def test_a_removed_hook_does_not_run(w):
    w.register_hook(lambda g: g * 10).remove()
    w.backward()
    assert w.grad.tolist() == [1, 1, 1]


def test_grad_to_the_fourth_order(w):
    y = w**4
    for expected in ([4, 32, 108], [12, 48, 108], [24, 48, 72], [24, 24, 24]):
        (y,) = paddle.grad(y, w, create_graph=True)
        assert y.tolist() == pytest.approx(expected)
    assert w.grad is None


def test_a_gradient_penalty(w):
    (g,) = paddle.grad((w * w).sum(), w, create_graph=True)
    (g * g).sum().backward()
    assert w.grad.tolist() == [8, 16, 24]


def test_the_options_of_grad(w):
    a, unused = w * 2, paddle.ones([1], requires_grad=True)
    y = a * w
    found = paddle.grad([y], [a, w, unused], [w.detach()], retain_graph=True, allow_unused=True)
    assert (found[0].tolist(), found[1].tolist(), found[2]) == ([1, 4, 9], [4, 16, 36], None)
    assert paddle.grad(y, w, retain_graph=True, no_grad_vars=a)[0].tolist() == [2, 4, 6]
    with pytest.raises(ValueError, match="input 1"):
        paddle.grad(y, [w, unused])
    with pytest.raises(RuntimeError, match="twice"):
        paddle.grad(y, [w, w])


@pytest.mark.parametrize("run_backward", [False, True])
def test_a_graph_is_freed_without_the_collector(w, run_backward, no_collector):
    y = (w * 2).exp() * 1
    y[1:] = y[:2] * 2
    y.retain_grads()
    y.register_hook(lambda g: g)
    loss = (y * y).sum()
    watched = [weakref.ref(x) for x in (y, y.grad_fn, y._storage, loss.grad_fn)]
    if run_backward:
        paddle.grad(loss, w, create_graph=True)
    del y, loss
    paddle.device.synchronize()
    assert [ref() for ref in watched] == [None] * 4
