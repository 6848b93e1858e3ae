"""Layer and its containers: members, names, hooks, state and copies."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.engine.eager.recorder import this_thread
from sampan.utils import unique_name


class MyHTTPNet2X(nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(2, 2)
        self.register_buffer("steps", paddle.zeros([1], "int64"))
        self.gain = self.create_parameter([2])
        self.scratch = paddle.ones([2])
        self.same_fc, self.same_gain = self.fc, self.gain
        self.norm = nn.BatchNorm1D(2)

    def forward(self, x):
        return self.norm(self.fc(x)) * self.gain


@pytest.fixture
def net():
    with unique_name.guard():
        return MyHTTPNet2X()


def names(pairs):
    return " ".join(name for name, _ in pairs)


def values(layer):
    return {key: tensor.tolist() for key, tensor in layer.state_dict().items()}


def test_generated_names(net):
    assert " ".join(p.name for p in net.parameters()) == (
        "my_http_net2x_0.w_0 linear_0.w_0 linear_0.b_0 "
        "batch_norm1d_0.w_0 batch_norm1d_0.b_0 batch_norm1d_0.w_1 batch_norm1d_0.w_2"
    )


def test_iterators_skip_shared_members_but_the_state_has_every_path(net):
    norm = "norm.weight norm.bias norm._mean norm._variance"
    assert names(net.named_parameters()) == f"gain fc.weight fc.bias {norm}"
    assert names(net.named_parameters("p", False, False)) == "p.gain p.same_gain"
    assert names(net.named_buffers()) == "steps scratch"
    assert names(net.named_children()) == names(net.named_sublayers()) == "fc norm"
    assert names(net.state_dict().items()) == (
        f"gain same_gain steps fc.weight fc.bias same_fc.weight same_fc.bias {norm}"
    )


@pytest.mark.parametrize("name", ["fc", "gain", "steps"])
def test_a_member_keeps_its_kind_until_it_is_deleted(net, name):
    with pytest.raises(TypeError, match=name):
        setattr(net, name, 3)
    setattr(net, name, None)
    assert getattr(net, name) is None
    delattr(net, name)
    assert not hasattr(net, name)
    setattr(net, name, 3)
    assert getattr(net, name) == 3


def test_attributes_follow_direct_edits_of_the_registries(net):
    other = nn.Identity()
    assert net.fc is not other
    net._sub_layers["fc"] = other
    assert net.fc is other
    net._sub_layers.pop("fc")
    assert not hasattr(net, "fc")
    assert net.norm is not other
    net._sub_layers = {"norm": other}
    assert net.norm is other
    net._sub_layers.clear()
    assert not hasattr(net, "norm")


def test_bad_members(net):
    for name in ("", "a.b", "fc"):
        with pytest.raises(KeyError):
            net.register_buffer(name, paddle.ones([1]))
    with pytest.raises(TypeError, match="Parameter"):
        net.add_parameter("extra", paddle.ones([1]))
    with pytest.raises(ValueError, match="__init__"):
        object.__new__(MyHTTPNet2X).fc = net.fc


def test_a_layer_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        layer = nn.Linear(2, 2)
        weight = weakref.ref(layer.weight)
        del layer
        assert weight() is None
    finally:
        gc.enable()


def test_hooks_change_inputs_and_outputs_until_removed():
    layer = nn.Identity()
    handles = [
        layer.register_forward_pre_hook(lambda _, inputs: inputs[0] + "a"),
        layer.register_forward_pre_hook(
            lambda _, a, k: ((a[0] + "b",), k), prepend=True, with_kwargs=True
        ),
        layer.register_forward_post_hook(lambda _, inputs, output: output + "c"),
        layer.register_forward_post_hook(lambda *_: None),
    ]
    assert layer("") == "bac"
    for handle in handles:
        handle.remove()
    assert layer("") == ""


def test_only_always_call_hooks_see_a_failed_call():
    layer, seen = nn.Layer(), []
    layer.register_forward_post_hook(lambda *_: seen.append("plain"))
    layer.register_forward_post_hook(lambda *_: seen.append("always"), always_call=True)
    with pytest.raises(NotImplementedError):
        layer()
    assert seen == ["always"]


def test_only_the_outermost_call_flushes_and_only_without_gradients(compiled):
    model, pending = nn.Sequential(nn.Linear(2, 2), nn.Identity()), []
    model[1].register_forward_pre_hook(lambda *_: pending.append(bool(this_thread.trace.code)))
    with pytest.raises(ValueError, match="do not fit"):
        model(paddle.ones([1, 3]))
    with paddle.no_grad():
        model(paddle.ones([1, 2]))
    assert pending == [True]
    assert not this_thread.trace.code
    model(paddle.ones([1, 2]))
    assert this_thread.trace.code


def test_state_is_copied_in(net, exec_mode):
    source, weight = MyHTTPNet2X(), net.fc.weight
    assert net.set_state_dict(source.state_dict()) == ([], [])
    assert values(net) == values(source)
    nn.init.zeros_(source.fc.weight)
    assert net.fc.weight is weight
    assert weight.numpy().all()


def test_state_that_does_not_fit():
    layer = nn.Linear(2, 2)
    before = values(layer)
    with pytest.warns(UserWarning, match="Skip loading") as warned:
        keys = layer.set_state_dict({"weight": np.ones((3, 2), "float32"), "z": 1})
    assert (keys, len(warned)) == ((["weight", "bias"], ["weight", "z"]), 2)
    with pytest.raises(AssertionError, match="'bias' is float64"):
        layer.set_state_dict({"weight": np.ones((2, 2), "float32"), "bias": np.ones(2)})
    assert values(layer) == before


def test_a_state_dict_hook_may_replace_the_state(net):
    net.register_state_dict_hook(lambda state: {"only": state["gain"]})
    assert list(net.state_dict()) == ["only"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent_and_keep_sharing(net, clone, exec_mode):
    net.fc.bias.trainable, net.gain.optimize_attr["learning_rate"] = False, 0.5
    before, twin = values(net), clone(net)
    assert values(twin) == before
    assert twin.gain is twin.same_gain
    assert (twin.fc.bias.trainable, twin.gain.optimize_attr) == (False, {"learning_rate": 0.5})
    nn.init.ones_(twin.gain)
    twin.fc = nn.Identity()
    assert isinstance(twin.fc, nn.Identity)
    assert values(net) == before


def test_casts_keep_the_objects_and_spare_integers(net, exec_mode):
    weight = net.fc.weight
    net(paddle.rand([3, 2])).sum().backward()
    net.to(dtype="float64")
    assert net.fc.weight is weight
    assert {weight.dtype, weight.grad.dtype, net.scratch.dtype} == {paddle.float64}
    assert net.steps.dtype == paddle.int64
    net.float().bfloat16()
    assert (weight.dtype, net.norm.weight.dtype) == (paddle.bfloat16, paddle.float32)


def test_float16_casts_only_where_autocast_has_it(net, run_code):
    with pytest.warns(UserWarning, match="float16 is off on the CPU"):
        assert net.float16().fc.weight.dtype == paddle.float32
    assert net.half().fc.weight.dtype == paddle.float16
    code = "import paddle; print(paddle.nn.Linear(2, 2).float16().weight.dtype)"
    assert run_code(code, SAMPAN_VIRTUAL="gpu:1").stdout.strip() == "paddle.float16"


def test_changes_to_the_whole_tree(net):
    assert not any(layer.training for layer in net.eval().sublayers(True))
    assert all(layer.training for layer in net.train().sublayers(True))
    seen = []
    net.apply(seen.append)
    assert seen == [net.fc, net.norm, net]
    net(paddle.rand([3, 2])).sum().backward()
    net.clear_gradients()
    assert net.norm.bias.grad.tolist() == [0, 0]
    net.zero_grad()
    assert net.norm.bias.grad is None


def test_repr():
    model = nn.Sequential(("a", nn.LayerList([nn.Conv2D(1, 2, 3, 2)])), ("b", nn.Linear(2, 3)))
    assert repr(model).splitlines() == [
        "Sequential(",
        "  (a): LayerList(",
        "    (0): Conv2D(1, 2, kernel_size=[3, 3], stride=[2, 2], data_format=NCHW)",
        "  )",
        "  (b): Linear(in_features=2, out_features=3, dtype=float32)",
        ")",
    ]


def test_layer_list_stays_numbered():
    a, b, c = (nn.Identity() for _ in range(3))
    layers = nn.LayerList([a]).extend([b])
    layers.insert(0, c)
    del layers[1]
    assert list(layers.named_children()) == [("0", c), ("1", b)]
    assert (layers[-1], list(layers[:1])) == (b, [c])
    with pytest.raises(IndexError):
        layers[2]


def test_sequential_is_indexed_by_position_whatever_its_names():
    a, b, c = (nn.Identity() for _ in range(3))
    model = nn.Sequential(a, b)
    del model[0]
    assert (model[0], model["1"], list(model.append(c))) == (b, b, [b, c])


def test_dictionaries_and_parameter_lists(net):
    layers = nn.LayerDict({"keys": net.fc, "b": net.norm})
    assert (list(layers.keys()), layers.pop("b"), "b" in layers) == (["keys", "b"], net.norm, False)
    assert nn.ParameterList([net.gain])[-1] is nn.ParameterDict({"g": net.gain})["g"]
    assert list(nn.ParameterList().append(net.gain).state_dict()) == ["0"]


def test_gradients_are_clipped_in_place(exec_mode):
    layer = nn.Linear(2, 1)
    layer(paddle.to_tensor([[2.0, -2.0]])).sum().backward()
    assert nn.utils.clip_grad_norm_(layer.parameters(), 1.5).item() == pytest.approx(3)
    nn.utils.clip_grad_value_(layer.weight, 0.75)
    found = [*layer.weight.grad.flatten().tolist(), layer.bias.grad.item()]
    assert found == pytest.approx([0.75, -0.75, 0.5])
