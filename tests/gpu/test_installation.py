"""What is said when something is missing, and the prototypes against NVIDIA's headers."""

import ctypes
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sampan.engine.backends.cuda import cublas, driver, nccl

ASK = "import paddle; print(paddle.get_device()); paddle.set_device('gpu')"


def doctor(**variables):
    command = [sys.executable, "-m", "sampan", "doctor"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("variables", "cause", "warns"),
    [
        ({"EMULATED_DRIVER": "11080"}, "supports CUDA 11.8, but 12.1 or later is needed", True),
        ({"EMULATED_GPUS": "8.0,6.1"}, "GPU 1 (Emulated GPU) has compute capability 6.1", True),
        ({"EMULATED_GPUS": ""}, "CUDA_VISIBLE_DEVICES", False),
    ],
)
def test_a_gpu_that_cannot_be_used_is_named(run_code, variables, cause, warns):
    done = run_code(ASK, check=False, **variables)
    assert done.stdout == "cpu\n" and cause in done.stderr.splitlines()[-1]
    assert done.stderr.count("will compute on the CPU") == warns


def test_a_missing_library_or_file_is_named_with_its_package():
    with pytest.raises(driver.Unusable, match=r"libcusparseLt cannot be loaded.*nvidia-"):
        driver.load_library("cusparseLt", {"missing": ()})
    with pytest.raises(driver.Unusable, match=r"other\.bc is missing.*nvidia-cuda-nvcc-cu12"):
        driver.toolkit_file("other.bc")


@pytest.mark.emulated
def test_the_doctor_trains_on_the_gpu():
    done = doctor(EMULATED_GPUS="7.5")
    assert "driver for CUDA 12.9; NCCL 22705" in done.stdout and not done.returncode
    assert "gpu:0 (Emulated GPU)" in done.stdout and "works well on 1 GPU (gpu:0)" in done.stdout


@pytest.mark.emulated
def test_bfloat16_is_widened_for_an_older_gpu_and_kernels_come_from_disk(run_code, tmp_path):
    code = """
import paddle
from sampan.engine.runtime.loader import counts
x = paddle.ones([2, 4, 3, 3], "bfloat16")
print(paddle.nn.functional.conv2d(x, x, padding=1).astype("float32").max().item(), *counts)
"""
    variables = {"EMULATED_GPUS": "7.0", "SAMPAN_CACHE_DIR": str(tmp_path)}
    runs = [run_code(code, **variables).stdout for _ in range(2)]
    assert runs == ["36.0 compiled\n", "36.0 read\n"]


def header(package, name):
    spec = importlib.util.find_spec(f"nvidia.{package}")
    if spec is None:
        pytest.skip(f"needs nvidia-{package}-cu12")
    text = Path(*spec.submodule_search_locations, "include", name).read_text()
    return re.sub(r"/\*.*?\*/", "", text, flags=re.S)


def size_of(parameter):
    if "*" in parameter or re.search(r"size_t|long long|Handle_t|Stream_t|Comm_t", parameter):
        return 8
    return 128 if "ncclUniqueId" in parameter else 4


@pytest.mark.parametrize(("module", "name"), [(cublas, "cublas_api.h"), (nccl, "nccl.h")])
def test_prototypes_match_the_header_and_the_library(module, name):
    text = header(re.match(r"[a-z]+", name)[0], name)
    for function, types in module.PROTOTYPES.items():
        parameters = re.search(rf"\b{function}\((.*?)\)", text, re.S)[1].split(",")
        sizes = [size_of(x) for x in parameters if x.strip() not in ("", "void")]
        assert list(map(ctypes.sizeof, types)) == sizes and getattr(module.library(), function)


def test_constants_match_the_headers():
    def value(text, name):
        return int(re.search(rf"\b{name}\s*=\s*(-?\d+)", text)[1])

    text = header("nccl", "nccl.h")
    for name, number in (nccl.OPS | nccl.DATA_TYPES).items():
        assert value(text, f"nccl{name.capitalize()}") == number
    text = header("cublas", "cublas_api.h")
    for dtype, number in cublas.COMPUTE_TYPES.items():
        assert value(text, f"CUBLAS_COMPUTE_{8 * dtype.itemsize}F") == number
    assert value(text, "CUBLAS_GEMM_DEFAULT") == cublas.DEFAULT_ALGORITHM
    assert value(text, "CUBLAS_STATUS_ALLOC_FAILED") == cublas.ALLOC_FAILED
    from cuda.bindings.runtime import cudaDataType

    for dtype, number in cublas.DATA_TYPES.items():
        name = f"CUDA_R_{8 * dtype.itemsize}{'BF' if dtype.label == 'bfloat16' else 'F'}"
        assert int(getattr(cudaDataType, name)) == number
