"""Programs built by `to_static(full_graph=True)`: their cache, unknown extents and branches."""

from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.jit import cache, to_static
from sampan.static import InputSpec

ROWS = [InputSpec([None, None])]


def sample(*shape, sign=1):
    values = sign * np.random.default_rng(0).uniform(0.5, 1, shape)
    return paddle.to_tensor(values, "float32", stop_gradient=False)


def assert_same(function, inputs, spec=None):
    """The converted function, once its values and gradients have matched the plain one's."""
    converted = to_static(function, spec, full_graph=True)
    for x in inputs:
        results = []
        for y in (function(x), converted(x)):
            grads = [] if y.stop_gradient else paddle.grad(y.square().sum(), x)
            results.append([y, *grads])
        for expected, actual in zip(*results, strict=True):
            np.testing.assert_allclose(actual.numpy(), expected.numpy(), 1e-5, 1e-6, strict=True)
    return converted


def test_later_calls_skip_the_python():
    runs = []
    f = to_static(lambda x, k=2: runs.append(k) or paddle.tanh(x) * k, full_graph=True)
    with pytest.raises(ValueError, match="input_spec"):
        _ = f.concrete_program
    for arguments in [(), (2,), (3,), (), (3,)]:
        f(sample(2), *arguments)
    assert runs == [2, 3] and f.get_traced_count() == 2
    assert "tanh" in str(f.main_program) and f.concrete_program.inputs[1] == 3
    assert f(np.zeros(3)).dtype == paddle.float64


def test_a_program_from_the_specification_alone():
    net = to_static(nn.Linear(3, 2), [InputSpec([None, 3], name="rows")], full_graph=True)
    assert net.forward.inputs[0].name == "rows"
    assert list(net.forward.outputs[0].shape) == [-1, 2]
    assert {p.name for p in net.forward.concrete_program.parameters} == {
        net.weight.name,
        net.bias.name,
    }
    assert net(sample(5, 3)).shape == [5, 2] and net.forward.get_traced_count() == 1


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(cache, "PROGRAMS_KEPT", 3)
    f = to_static(lambda x, k: x + k, full_graph=True)
    assert [float(f(paddle.zeros([]), k)) for k in range(6)] == list(range(6))
    assert f.get_traced_count() == 3


def heads(x):
    rows, columns = x.shape
    return x.reshape([rows, columns // 2, 2]).transpose([1, 0, 2]).reshape([-1, rows * 2])


SYMBOLIC = {
    "reshape": heads,
    "expand": lambda x: x[:1].expand([x.shape[0] + 1, x.shape[1]]),
    "tile": lambda x: x.tile([x.shape[1], 1]),
    "zeros": lambda x: paddle.concat([x, paddle.zeros([2 * x.shape[0], x.shape[1]])]),
    "full": lambda x: x + paddle.full(x.shape, x.shape[0]),
    "arange": lambda x: x * paddle.arange(1, x.shape[1] + 1).astype("float32"),
    "slice": lambda x: x[: x.shape[0] - 1, x.shape[1] // 2 :],
    "index": lambda x: x[x.shape[0] - 1],
    "number": lambda x: x.shape[0] * x / x.shape[1] ** 0.5 - 1 / x.shape[0],
    "derived": lambda x: x / paddle.concat([x, x]).shape[0],
    "isinstance": lambda x: x * 2 if isinstance(x.shape[0] // 2, int) else x,
    "loose": lambda x: x + paddle.ones(x.shape[0], 1),
    "size": lambda x: x / x.size,
    "rank": lambda x: x * len(x.shape) if x.shape[0] > 0 else x,
    "shape tensor": lambda x: x.reshape([paddle.shape(x)[1], -1]),
}


@pytest.mark.parametrize("name", SYMBOLIC)
def test_one_program_serves_all_extents(name):
    inputs = [sample(3, 4), sample(5, 6), sample(2, 2)]
    assert assert_same(SYMBOLIC[name], inputs, ROWS).get_traced_count() == 1


CONCRETE = {
    "range": lambda x: sum(x[i] * i for i in range(x.shape[0])),
    "comparison": lambda x: x * 2 if x.shape[0] > 3 else x,
    "int": lambda x: x * int(x.shape[0]),
    "len": lambda x: x * len(x),
    "iteration": lambda x: sum(list(x)),
    "key": lambda x: x * {3: 1, 5: 2, 2: 3}[x.shape[0]],
    "numpy": lambda x: x * float(np.prod(x.shape)),
    "clipped": lambda x: x * x[: min(x.shape[1], 100)][:3].reshape([x.shape[1], -1]).shape[1],
}


@pytest.mark.parametrize("name", CONCRETE)
def test_an_extent_that_python_needs_is_never_frozen(name):
    assert_same(CONCRETE[name], [sample(3, 4), sample(5, 6), sample(2, 2), sample(3, 4)], ROWS)


def test_tracing_leaves_no_variable_in_the_cache_of_resampling_tables():
    resize, x = nn.Upsample(size=[7, 11], mode="bilinear"), sample(1, 1, 3, 5)
    traced = to_static(lambda x: resize(x), full_graph=True)(x)
    np.testing.assert_allclose(resize(x).numpy(), traced.numpy(), 1e-6)


def test_extents_are_returned_as_numbers():
    f = to_static(lambda x: (x.shape, x.shape[0] * 2), ROWS, full_graph=True)
    assert [f(sample(n, 2)) for n in (3, 4)] == [([3, 2], 6), ([4, 2], 8)]


def test_a_transformer_serves_all_batches_and_lengths():
    net = nn.TransformerEncoderLayer(8, 2, 16, dropout=0)
    f = assert_same(
        lambda x: net(x), [sample(2, 3, 8), sample(4, 5, 8)], [InputSpec([None, None, 8])]
    )
    assert f.get_traced_count() == 1


def assigns(x):
    scale = 1
    if x.mean() > 0:
        temporary = x[:1]
        y, scale = x * temporary, 3
    else:
        y = x - 1
    return y * scale


def returns_early(x):
    if x.mean() > 0 and not x.max() > 5:
        return x * 2
    if x.mean() < -5 or x.max() > 5:
        return x.square()
    return -x if x.sum() < 0 else x


def loops(x):
    steps = 0
    while x.abs().sum() < 50:
        x, steps = x * 2, steps + 1
        if steps > 2:
            x = x * 1.5
    return x * steps


def counts(x):
    total = 0
    for i in range(1, (x.sum() > 0).astype("int64") + 2):
        total = total + x[i].sum(keepdim=True) * (2 if x.max() > 5 else 0.5)
    for _ in range(2):
        x = x + 1
    return x * total


def writes_in_place(x):
    y = x * 1
    if x.sum() > 0:
        y[0] = x[1] * 9
    return y


class Gate(nn.Identity):
    __factor = 3

    def forward(self, x):
        if x.sum() > 0:
            x = super().forward(x) * self.__factor
        return x


@pytest.mark.parametrize(
    "function",
    [assigns, returns_early, loops, counts, writes_in_place, nn.Sequential(Gate()).forward],
)
def test_branches_on_tensors_become_part_of_the_program(function, exec_mode):
    code = function.__code__
    inputs = [sample(3, 2, sign=sign) for sign in (1, -1, 20, -20)]
    assert assert_same(function, inputs, [InputSpec([None, 2])]).get_traced_count() == 1
    assert function.__code__ is code


OUTER = paddle.ones([])


def reads_a_value(x):
    return x * x.sum().item()


def reads_an_outer_value(x):
    return x * float(OUTER)


def leaves(x):
    while x.sum() > 0:
        return x


def appends(x, seen=[]):
    if x.sum() > 0:
        seen.append(1)


def returns_text(x):
    return "yes" if x.sum() > 0 else "no"


@paddle.jit.not_to_static
def opts_out(x): return x if x.sum() > 0 else -x  # fmt: skip


@pytest.mark.parametrize(
    "function", [reads_a_value, reads_an_outer_value, leaves, appends, returns_text, opts_out]
)
def test_what_cannot_be_converted_is_refused_at_its_line(function):
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(RuntimeError, match=rf"test_full_graph.py:{line}\b.*full_graph=False"):
        to_static(function, full_graph=True)(sample(2))
    assert paddle.in_dynamic_mode() and float(OUTER + 1) == 2


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x, cache: nn.Linear(2, 2)(x), "create parameters"),
        (lambda x, cache: cache.append(x), "list or dict"),
        (lambda x, cache: (x * 2).register_hook(print), "register_hook"),
        (lambda x, cache: x.sum().backward(), "backward"),
    ],
)
def test_effects_that_a_program_would_lose_are_refused(function, named):
    with pytest.raises((NotImplementedError, AssertionError), match=named):
        to_static(function, full_graph=True)(sample(2), [])


def test_extents_that_depend_on_values():
    def mean_of_large(x):
        large = x[x > 0.7]
        return large.sum() / large.shape[0] if large.shape[0] > 0 else x.sum()

    inputs = [sample(3, 4), sample(3, 4, sign=2), sample(3, 4, sign=-1)]
    assert assert_same(mean_of_large, inputs).get_traced_count() == 1


def test_the_example(run_code):
    example = Path(__file__).parents[2] / "examples" / "to_static.py"
    assert (
        run_code(f"import runpy; runpy.run_path({str(example)!r})").stdout
        == "programs: 1, loss: 0.000\n"
    )


@pytest.mark.parametrize("spec", [None, [InputSpec([None, 4])]])
def test_random_numbers_of_an_unknown_extent_are_those_of_dynamic_mode(spec):
    def noisy(x):
        y = x * paddle.rand([x.shape[0], 4]) * x + paddle.randn([4])
        return y + paddle.grad(y, x, create_graph=True)[0]

    found = []
    for function in (noisy, to_static(noisy, spec, full_graph=True)):
        paddle.seed(1)
        found.append([function(sample(3, 4)).numpy() for _ in range(3)])
    np.testing.assert_allclose(*found, 1e-5, 1e-6)


@pytest.mark.parametrize("part", [lambda t: t, lambda t: t[:1]])
def test_a_gradient_never_repeats_a_write_to_an_outer_tensor(part):
    count = paddle.zeros([2])

    def slope(x):
        y = x
        if x.sum() > 0:
            part(count).add_(paddle.ones([1]))
            y = x * x
        return paddle.grad(y, x)[0]

    with pytest.raises(NotImplementedError, match=r"paddle\.grad cannot go through the cond"):
        to_static(slope, full_graph=True)(sample(2))
    assert count.tolist() == [0, 0]


def test_a_gradient_goes_through_a_branch_that_writes_its_own_tensors():
    def slope(x):
        y = x
        if x.sum() > 0:
            y = x * x
            y[0] = 0
        return paddle.grad(y, x, create_graph=True)[0]

    assert_same(slope, [sample(3)])
