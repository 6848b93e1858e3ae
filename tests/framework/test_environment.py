import pytest

import sampan as paddle


def test_the_cpu_is_the_only_device():
    assert paddle.set_device("cpu") == paddle.CPUPlace() == paddle.ones([1]).place
    assert (paddle.get_device(), paddle.device.cuda.device_count()) == ("cpu", 0)
    assert not paddle.is_compiled_with_cuda()
    assert not paddle.is_compiled_with_custom_device("npu")
    for device in ("gpu", "npu:1", paddle.CUDAPlace(0)):
        with pytest.raises(ValueError, match="not available"):
            paddle.set_device(device)


def test_synchronize_runs_deferred_work(compiled):
    x = paddle.ones([2]) + 1
    paddle.device.synchronize()
    assert x._storage.trace is None


def test_the_version_is_paddles():
    assert paddle.__version__.split(".") == ["3", paddle.version.minor, "1"]
    paddle.utils.require_version("2.5", "3.3.1")
    with pytest.raises(RuntimeError, match=r"3\.10"):
        paddle.utils.require_version("3.10")


def test_flags_are_kept_and_unknown_ones_refused():
    name = "FLAGS_cudnn_deterministic"
    paddle.set_flags({name: True})
    with pytest.raises(ValueError, match="FLAGS_unheard_of"):
        paddle.set_flags({"FLAGS_unheard_of": True})
    with pytest.raises(NotImplementedError, match="FLAGS_check_nan_inf"):
        paddle.set_flags({name: False, "FLAGS_check_nan_inf": True})
    assert paddle.get_flags(name) == {name: True}
    paddle.set_flags({name: False})
