"""Needs SAMPAN_VIRTUAL=gpu:2, so test_virtual.py runs it in a process of its own."""

import copy
import pickle

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.device.cuda.graphs import CUDAGraph

CPU, FIRST, SECOND = paddle.CPUPlace(), paddle.CUDAPlace(0), paddle.CUDAPlace(1)
PINNED = paddle.CUDAPinnedPlace()

MAKERS = {
    "zeros": lambda **k: paddle.zeros([2], **k),
    "ones": lambda **k: paddle.ones(1, 2, **k),
    "full": lambda **k: paddle.full([2], paddle.to_tensor(1.0, place=CPU), **k),
    "arange": lambda **k: paddle.arange(2.0, **k),
    "linspace": lambda **k: paddle.linspace(0, 1, 2, **k),
    "eye": lambda **k: paddle.eye(2, **k),
    "rand": lambda **k: paddle.rand([2], **k),
    "randn": lambda **k: paddle.randn([2], **k),
    "randperm": lambda **k: paddle.randperm(2, "float32", **k),
    "ones_like": lambda **k: paddle.ones_like(paddle.ones([2]), **k),
    "rand_like": lambda **k: paddle.rand_like(paddle.ones([2]), **k),
    "as_tensor": lambda **k: paddle.as_tensor([1.0, 2.0], **k),
}


def test_the_probes_answer_for_a_gpu_that_says_it_is_virtual():
    assert paddle.is_compiled_with_cuda() and paddle.cuda.is_available()
    assert (paddle.get_device(), paddle.device.cuda.device_count()) == ("gpu:0", 2)
    assert float(paddle.version.cuda()) >= 12 and "virtual" in paddle.cuda.get_device_name(1)
    with paddle.cuda.device(1):
        assert (paddle.cuda.current_device(), paddle.ones([1]).cpu().cuda().device) == (1, "cuda:1")
    with pytest.raises(ValueError, match=r"'gpu:0', 'gpu:1'.*--virtual gpu:3"):
        paddle.set_device("gpu:2")
    state, drawn = paddle.get_cuda_rng_state(), paddle.rand([3]).tolist()
    paddle.set_cuda_rng_state(state)
    assert (len(state), paddle.rand([3]).tolist()) == (2, drawn)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_creation_honours_the_device(make):
    for device, place in ((None, FIRST), ("cpu", CPU), ("cuda:1", SECOND)):
        x = make(device=device, requires_grad=True)
        assert (x.place, x.is_leaf, x.stop_gradient) == (place, True, False)
        assert np.isfinite(x.numpy()).all()


@pytest.mark.parametrize(
    "make",
    [
        *MAKERS.values(),
        lambda: paddle.randint(0, 5, [2]),
        lambda: paddle.normal(shape=[2]),
        lambda: paddle.logspace(0, 1, 2),
        lambda: paddle.tril_indices(2, 2)[:, :2],
        lambda: paddle.assign(np.ones(2, "float32")),
        lambda: paddle.Tensor([1.0, 2.0]),
        lambda: paddle.create_parameter([2], "float32"),
        lambda: pickle.loads(pickle.dumps(paddle.ones([2]))),
    ],
)
def test_mixed_places_are_refused(make):
    for other in (CPU, SECOND):
        with pytest.raises(ValueError, match=r"Place\(gpu:0\) and Place\((cpu|gpu:1)\)"):
            make().astype("float32") + paddle.to_tensor([1.0, 2.0], place=other)


@pytest.mark.parametrize("size", [3, 3000])
def test_moving_copies_and_gradients_come_back(exec_mode, size):
    x = paddle.to_tensor(np.ones(size, "float32"), place=CPU, stop_gradient=False)
    there = x.abs().cuda().square()
    further = there.to("gpu:1", "float64") * 3
    back = further.cpu()
    assert [t.place for t in (there, further, back)] == [FIRST, SECOND, CPU]
    assert there.cuda(0) is there and x.cpu() is x and x.to(further).place == SECOND
    back.sum().backward()
    assert (x.grad.place, set(x.grad.tolist())) == (CPU, {6})
    x.clear_grad()
    with paddle.no_grad():
        pinned = x.pin_memory()
        x.zero_()
    assert (pinned.place, (pinned + there).place, set(pinned.tolist())) == (PINNED, FIRST, {1})
    assert paddle.zeros([size], pin_memory=True).place == PINNED
    assert "place=Place(gpu:1)" in str(further)


@pytest.mark.parametrize(
    "cross",
    [
        lambda y: paddle.ones([1]) * y.sum(),
        lambda y: paddle.assign(y, paddle.zeros([3])),
        lambda y: y.pin_memory() * paddle.ones([3], device=SECOND),
    ],
)
def test_gradients_come_back_from_implicit_copies(cross):
    x = paddle.ones([3], device=CPU, requires_grad=True)
    (grad,) = paddle.grad(cross(x * x).abs().sum(), x)
    assert (grad.place, grad.tolist()) == (CPU, [2, 2, 2])
    assert paddle.grad(x.sum(), x)[0].place == CPU


def test_results_stay_with_their_operands():
    x = paddle.to_tensor([[0.0, 2.0], [2.0, 1.0]], place=SECOND)
    x[0] = np.array([0.0, 3.0])
    results = [
        x * paddle.to_tensor(2.0, place=CPU),
        x + np.ones(2),
        x @ np.ones((2, 2)),
        x[[1, 0]],
        x[x > 1],
        x.T.reshape([-1]),
        x.new_ones([2]),
        paddle.zeros_like(x),
        paddle.nonzero(x),
        paddle.tril(x),
        paddle.histogram(x, 2),
        paddle.linalg.inv(x),
        copy.deepcopy(x),
        *paddle.unique(x, return_counts=True),
        nn.functional.interpolate(x[None, None], scale_factor=2, mode="bilinear"),
    ]
    assert [y.place for y in results] == [SECOND] * len(results)


def test_writes_cross_devices_and_keep_the_place(tmp_path):
    x = paddle.zeros([2], device=SECOND)
    x.set_value(paddle.ones([2], device=CPU))
    assert (x.place, x.tolist()) == (SECOND, [1, 1])
    x.copy_(paddle.full([3], 4.0))
    assert (x.place, x.tolist()) == (SECOND, [4, 4, 4])
    paddle.save({"x": x}, str(tmp_path / "x"))
    loaded = paddle.load(str(tmp_path / "x"))["x"]
    assert (loaded.place, loaded.tolist()) == (FIRST, [4, 4, 4])


@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_delivers_to_its_place(workers):
    samples = [(np.full(2, i, "float32"), paddle.full([1], i)) for i in range(4)]
    for places, place in ((None, FIRST), ([SECOND], SECOND), (CPU, CPU)):
        *_, last = paddle.io.DataLoader(samples, places=places, batch_size=2, num_workers=workers)
        assert [(x.place, x[:, 0].tolist()) for x in last] == [(place, [2, 3])] * 2


def test_memory_is_counted_for_each_device():
    before = [paddle.device.memory_allocated(i) for i in (0, 1)]
    paddle.device.reset_peak_memory_stats(0)
    x = paddle.ones([1 << 18], device=SECOND)
    assert paddle.device.memory_allocated(x.place) == before[1] + (1 << 20)
    assert paddle.device.max_memory_allocated(0) == before[0]


def test_a_guard_of_another_devices_stream_switches_device():
    stream = paddle.device.Stream(SECOND)
    with paddle.device.stream_guard(stream):
        assert paddle.ones([1]).place == SECOND and paddle.device.current_stream() is stream
    assert paddle.get_device() == "gpu:0" and paddle.device.current_stream(1) is not stream


def test_dlpack_offers_host_memory():
    x = paddle.arange(3) * 2
    assert (x.__dlpack_device__(), np.from_dlpack(x).tolist()) == ((1, 0), [0, 2, 4])
    assert paddle.from_dlpack(np.ones(2)).place == CPU
    assert paddle.from_dlpack(np.ones(2), device=SECOND).place == SECOND


def trained(place, captured=False):
    paddle.seed(1)
    net = nn.Sequential(nn.Linear(4, 8, bias_attr=False), nn.BatchNorm1D(8), nn.Linear(8, 3))
    clip = nn.ClipGradByGlobalNorm(1.0)
    optimizer = paddle.optimizer.Adam(0.01, parameters=net.parameters(), grad_clip=clip)
    net.to(place)
    x, label = paddle.rand([6, 4], device=place), paddle.to_tensor([0, 1, 2] * 2, place=place)

    def step():
        nn.functional.cross_entropy(nn.functional.dropout(net(x)), label).backward()
        optimizer.step()
        optimizer.clear_grad()

    step()
    saved = {name: value.numpy() for name, value in optimizer.state_dict().items()}
    optimizer.set_state_dict(saved)
    if captured:
        graph = CUDAGraph(place)
        graph.capture_begin()
        step()
        graph.capture_end()
        assert len(graph._recording.segments) == 1
    for _ in range(2):
        graph.replay() if captured else step()
    state = [*net.state_dict().values(), *optimizer.state_dict().values(), net[0].weight.grad]
    assert {x.place for x in state} == {place}
    return np.concatenate([x.numpy().ravel() for x in state])


@pytest.mark.parametrize(("place", "captured"), [(SECOND, False), (SECOND, True), (CPU, True)])
def test_training_away_from_the_current_device(place, captured):
    np.testing.assert_allclose(trained(place, captured), trained(FIRST), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("place", [CPU, SECOND])
@pytest.mark.parametrize("index", [[0, 2], [True, False, True]])
def test_an_index_is_copied_to_what_it_indexes(place, index):
    x = paddle.to_tensor([1.0, 2.0, 3.0], place=FIRST)
    index = paddle.to_tensor(index, place=place)
    assert (x[index].tolist(), x[index].place) == ([1, 3], FIRST)
    x[index] = 0
    assert (x.tolist(), x.place) == ([0, 2, 0], FIRST)
