import json

import pytest

import sampan as paddle
from sampan.engine import settings

PROGRAM = """
import paddle
from paddle import device, static
probes = [x for x in ("cuda", "rocm", "xpu", "npu") if getattr(paddle, f"is_compiled_with_{x}")()]
place = paddle.set_device(1)
x = paddle.to_tensor([3.0], stop_gradient=False)
(x * x).backward()
assert x.grad.place == place == paddle.set_device(paddle.get_device().split(":")[0])
assert x.grad.item() == 6 and "virtual" in device.get_device_name()
lists = []
for name in ("cuda", "xpu", "npu"):
    try:
        assert getattr(static, f"{name}_places")()[1] == place
        lists.append(name)
    except AssertionError as error:
        assert "--virtual" in str(error)
print(type(place).__name__, x.device, probes, lists, device.get_all_custom_device_type())
print(device.cuda.device_count(), device.xpu.device_count(), paddle.version.cuda())
"""


@pytest.mark.parametrize(
    ("kind", "shown"),
    [
        ("rocm", "CUDAPlace cuda:1 ['cuda', 'rocm'] ['cuda'] []\n2 0 False\n"),
        ("xpu", "XPUPlace xpu:1 ['xpu'] ['xpu'] []\n0 2 False\n"),
        ("npu", "NPUPlace npu:1 ['npu'] ['npu'] ['npu']\n0 0 False\n"),
        ("metax_gpu", "CustomPlace metax_gpu:1 [] [] ['metax_gpu']\n0 0 False\n"),
    ],
)
def test_each_kind_answers_its_own_probes(run_code, kind, shown):
    assert run_code(PROGRAM, SAMPAN_VIRTUAL=f"{kind}:2").stdout == shown


@pytest.mark.parametrize(
    ("device", "option"),
    [("xpu", "xpu:1"), (paddle.NPUPlace(2), "npu:3"), (paddle.CustomPlace("mlu", 1), "mlu:2")],
)
def test_an_absent_device_says_how_to_get_one(device, option):
    with pytest.raises(ValueError, match=f"this process has 'cpu'.*--virtual {option}"):
        paddle.set_device(device)


@pytest.mark.parametrize("text", ["cpu", "gpu_pinned", "x y", "2", "npu:0", "xpu:65", "gpu,xpu"])
def test_what_names_no_device_is_refused(text):
    with pytest.raises(ValueError, match="KIND:N"):
        settings.parse_virtual(text)


def test_the_other_spellings_of_paddle_device(capsys):
    assert paddle.cuda.LongTensor([1.5]).dtype == paddle.device.LongTensor().dtype == paddle.int64
    assert paddle.XPUPlace(dev_id=1).get_device_id() == 1 and paddle.IPUPlace().is_ipu_place()
    paddle.device.cuda.memory_summary()
    assert f"{paddle.device.memory_allocated():,}" in capsys.readouterr().out


def test_nvtx_ranges_nest_in_a_profile(tmp_path):
    with paddle.profiler.Profiler(on_trace_ready=lambda _: None) as profiler:
        for name in ("outer", "inner"):
            paddle.cuda.nvtx.range_push(name)
        for _ in range(3):
            paddle.cuda.nvtx.range_pop()
    profiler.export(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    times = {event["name"]: event.get("dur") for event in events}
    assert times["outer"] > times["inner"]
