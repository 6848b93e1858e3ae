import weakref

import pytest

import sampan as paddle
from sampan.autograd import PyLayer

pytestmark = pytest.mark.usefixtures("exec_mode")


def layer(forward, backward):
    return type("Custom", (PyLayer,), {"forward": forward, "backward": backward}).apply


class Reciprocal(PyLayer):
    @staticmethod
    def forward(ctx, x, top=1):
        ctx.y = y = top / x
        ctx.save_for_backward(x, y)
        return y

    @staticmethod
    def backward(ctx, g):
        x, y = ctx.saved_tensor()
        return -g * y / x


def test_saved_inputs_and_results_can_be_differentiated_again(w):
    (first,) = paddle.grad(Reciprocal.apply(w, top=6), w, create_graph=True)
    assert first.tolist() == pytest.approx([-6, -6 / 4, -6 / 9])
    assert paddle.grad(first, w)[0].tolist() == pytest.approx([12, 12 / 8, 12 / 27])


def test_nothing_is_tracked_without_need(w):
    assert Reciprocal.apply(w.detach()).stop_gradient
    with paddle.no_grad():
        assert Reciprocal.apply(w).stop_gradient


def test_saved_tensors_are_checked_and_freed(w):
    y = Reciprocal.apply(w)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    y = Reciprocal.apply(w)
    y.name = "result"
    y[0] = 1
    with pytest.raises(RuntimeError, match=r"Reciprocal.*'result'"):
        y.backward()


def test_no_cycles(w, no_collector):
    y = Reciprocal.apply(w * 2)
    node = weakref.ref(y.grad_fn)
    del y
    assert node() is None


def test_an_input_returned_as_it_is(w):
    y = layer(lambda ctx, x: x, lambda ctx, g: -g)(w)
    y.backward()
    assert (w.is_leaf, w.grad.tolist()) == (True, [-1, -1, -1])


def test_an_input_changed_in_place(w):
    double = layer(lambda ctx, x: x.add_(x), lambda ctx, g: g * 5)
    y = w * 1
    double(y[1:])
    y.backward()
    assert (y.tolist(), w.grad.tolist()) == ([1, 4, 6], [1, 5, 5])


@pytest.mark.parametrize(("materialize", "unused"), [(True, [0, 0, 0]), (False, None)])
def test_several_results(w, materialize, unused):
    seen = []

    def forward(ctx, x, label, y):
        ctx.set_materialize_grads(materialize)
        constant = x + 1
        ctx.mark_non_differentiable(constant)
        return x * y, label, constant

    def backward(ctx, g, g_constant):
        seen.append(None if g_constant is None else g_constant.tolist())
        return g * 2, None

    product, label, constant = layer(forward, backward)(w, "text", y=paddle.ones([3]))
    product.backward()
    assert (label, constant.stop_gradient, seen) == ("text", True, [unused])
    assert w.grad.tolist() == [2, 2, 2]


def test_lists_of_tensors(w):
    swap = layer(lambda ctx, xs: ([xs[1] * 1, xs[0] * 1],), lambda ctx, gs: ([gs[1], gs[0]],))
    ((a, b),) = swap([w, w * 10])
    (a + b * 2).backward()
    assert w.grad.tolist() == [12, 12, 12]


def test_backward_may_write_to_its_gradient(w):
    (layer(lambda ctx, x: x * 1, lambda ctx, g: g.zero_())(w) + w).backward()
    assert w.grad.tolist() == [1, 1, 1]


def test_backward_may_run_a_pass_of_its_own(w):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    def backward(ctx, g):
        x = ctx.saved_tensor()[0].detach().requires_grad_()
        with paddle.enable_grad():
            (x * x).backward(g)
        return x.grad

    (layer(forward, backward)(w * 2) * 3).backward()
    assert w.grad.tolist() == [24, 48, 72]


@pytest.mark.parametrize(
    ("backward", "words"),
    [
        (lambda ctx, g: (g, g), "2 gradients"),
        (lambda ctx, g: 1.0, "float"),
        (lambda ctx, g: g[:2], "does not fit"),
    ],
)
def test_wrong_gradients_are_refused(w, backward, words):
    with pytest.raises(ValueError, match=f"Custom.backward.*{words}"):
        layer(lambda ctx, x: x * 1, backward)(w).backward()
