"""What has been handed over, in either direction, does not change behind its holder's back."""

import copy

import numpy as np
import pytest

import sampan as paddle
from sampan import nn

pytestmark = pytest.mark.parametrize("size", [4, 1 << 15])


def written(how):
    def write(array):
        x = paddle.zeros(array.shape)
        how(x, array)
        return x

    return write


def loaded_layer(array):
    layer = nn.PReLU(len(array))
    layer.set_state_dict(dict.fromkeys(layer.state_dict(), array))
    return layer.parameters()[0]


TAKERS = {
    "constructor": paddle.Tensor,
    "assign": paddle.assign,
    "operand": lambda array: paddle.zeros([1]) + array,
    "set_value": written(lambda x, array: x.set_value(array)),
    "setitem": written(lambda x, array: x.__setitem__(slice(None), array)),
    "dense tensor": written(lambda x, array: x.get_tensor().set(array, paddle.CPUPlace())),
    "state dict": loaded_layer,
    "initializer": lambda array: paddle.create_parameter(
        array.shape, "float32", default_initializer=nn.initializer.Assign(array)
    ),
    "loader": lambda array: next(iter(paddle.io.DataLoader([array], batch_size=None))),
    "shared memory": lambda array: paddle.from_dlpack(array) * 1,
}


@pytest.mark.parametrize("taker", TAKERS)
def test_an_array_may_change_once_it_has_been_taken(taker, size):
    array = np.ones(size, "float32")
    x = TAKERS[taker](array)
    array[:] = 9
    assert set(x.numpy().ravel()) == {1}


COPIES = {
    "numpy": lambda x: x.numpy(),
    "array": np.array,
    "clone": paddle.clone,
    "to_tensor": paddle.to_tensor,
    "assign": paddle.assign,
    "deepcopy": copy.deepcopy,
    "concat": lambda x: paddle.concat([x]),
    "stack": lambda x: paddle.stack([x]),
    "add_n": lambda x: paddle.add_n([x]),
    "tile": lambda x: x.tile([1]),
    "roll": lambda x: x.roll(0),
    "pad": lambda x: nn.functional.pad(x, [0, 0]),
    "sum": lambda x: x[None].sum(0),
    "scale": lambda x: x.scale(1.0),
    "power": lambda x: x**1,
    "repeat": lambda x: x.repeat_interleave(1),
    "traced": paddle.jit.to_static(lambda x: x * 1),
    "set_value": written(lambda y, x: y.set_value(x)),
    "copy_": written(lambda y, x: y.copy_(x)),
}


@pytest.mark.parametrize("how", COPIES)
@pytest.mark.parametrize("settled", [False, True])
def test_a_copy_and_its_source_go_their_own_ways(how, settled, size):
    x = paddle.ones([size])
    y = COPIES[how](x)
    if settled:
        paddle.device.synchronize()
    x.add_(x)
    assert set(x.tolist()) == {2} and set(np.array(y).ravel()) == {1}
    y[...] = 5
    assert set(x.tolist()) == {2}


def test_gradients_share_nothing_with_each_other_or_their_seed(size):
    a, b = (paddle.ones([size]).requires_grad_() for _ in range(2))
    seed = paddle.ones([size])
    (a + b).backward(seed)
    a.grad.detach().scale_(3.0)
    seed.zero_()
    assert (set(a.grad.tolist()), set(b.grad.tolist())) == ({3}, {1})


def test_a_loaded_optimizer_state_can_be_loaded_again(size):
    weight = paddle.create_parameter([size], "float32")
    optimizer = paddle.optimizer.Adam(0.1, parameters=[weight])

    def step_from(state, start):
        optimizer.set_state_dict(state)
        weight.set_value(start)
        weight.square().sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        return weight.numpy()

    weight.sum().backward()
    optimizer.step()
    optimizer.clear_grad()
    kept = copy.deepcopy(optimizer.state_dict()), weight.clone()
    np.testing.assert_array_equal(step_from(*kept), step_from(*kept))


def test_a_dataset_may_reuse_one_array_for_all_batches(size):
    class Reusing(paddle.io.IterableDataset):
        def __iter__(self):
            batch = np.zeros(size, "float32")
            for batch[:] in range(4):
                yield batch

    batches = list(paddle.io.DataLoader(Reusing(), batch_size=None))
    assert [set(np.array(x).ravel()) for x in batches] == [{0}, {1}, {2}, {3}]


def test_feeds_and_fetches_are_copies(size, programs):
    x = paddle.static.data("x", [size])
    total = paddle.static.create_global_var([size], 0.0, "float32", True)
    paddle.assign(total + x, total)
    executor, feed, kept = paddle.static.Executor(), np.ones(size, "float32"), []
    executor.run(programs[1])
    for as_numpy in (True, False, True, False):
        kept.append(executor.run(programs[0], {"x": feed}, [x, total], return_numpy=as_numpy))
        feed += 1
    assert [[np.array(z)[-1] for z in pair] for pair in kept] == [[1, 1], [2, 3], [3, 6], [4, 10]]


@pytest.mark.parametrize("full_graph", [False, True])
def test_results_of_a_traced_function_keep_their_values(full_graph, size):
    function = paddle.jit.to_static(lambda x: (x * 2, paddle.ones([size])), full_graph=full_graph)
    kept = [function(paddle.full([size], float(i))) for i in range(5)]
    for i, (_, ones) in enumerate(kept):
        ones.scale_(i)
    assert [[float(z[-1]) for z in pair] for pair in kept] == [[2 * i, i] for i in range(5)]
    assert float(function(kept[0][0])[1].min()) == 1
