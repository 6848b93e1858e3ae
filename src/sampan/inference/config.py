"""Which model a predictor serves, and how."""

from __future__ import annotations

import enum
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sampan.formats import files
from sampan.formats.files import Files, PathLike
from sampan.formats.model import Model


class PlaceType(enum.Enum):
    """The kinds of device."""

    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM = 4


class PrecisionType(enum.Enum):
    """The precisions that Paddle can serve in. Sampan keeps the model's own."""

    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


def _setter(switch: str, on: bool = True) -> Callable[..., None]:
    def method(self: Config, x: bool = True) -> None:
        self._switches[switch] = bool(x) and on

    method.__doc__ = f"Turn `{switch}` {'on' if on else 'off'}."
    return method


def _getter(switch: str) -> Callable[[Config], bool]:
    def method(self: Config) -> bool:
        return self._switches.get(switch, False)

    method.__doc__ = f"Whether `{switch}` is on."
    return method


def _no_effect(self: Config, *args: Any, **kwargs: Any) -> None:
    """Accepted: it steers a part of Paddle that Sampan does not have."""


def _refused(name: str) -> Callable[..., None]:
    def method(self: Config, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(f"inference.Config.{name} is not supported")

    return method


class Config:
    """A model's files and the options for serving it.

    Give a folder, a program's file and its weights' file, or a folder and the prefix of both.
    """

    Precision = PrecisionType
    Float32, Int8, Half, Bfloat16 = PrecisionType

    def __init__(
        self, model: PathLike | Config | None = None, params: PathLike | None = None
    ) -> None:
        self._folder = self._program = self._weights = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._switches = {"ir_optim": True, "new_ir": True, "onednn": True}
        self._threads: int | None = None
        self._place, self._pool_size = "cpu", 100
        if isinstance(model, Config):
            vars(self).update(vars(model), _switches=dict(model._switches))
        elif model is not None:
            self.set_model(model, params)

    def set_model(self, model: PathLike, params: PathLike | None = None) -> None:
        """Name the model, as to the constructor."""
        self._folder = self._program = self._weights = ""
        self._buffers = None
        if params is None:
            self._folder = os.fspath(model)
        elif os.path.isdir(model):
            self._program, self._weights = map(str, files.locate(Path(model, params)))
        else:
            self._program, self._weights = os.fspath(model), os.fspath(params)

    def set_prog_file(self, path: PathLike) -> None:
        """Name the program's file."""
        self._program = os.fspath(path)

    def set_params_file(self, path: PathLike) -> None:
        """Name the weights' file."""
        self._weights = os.fspath(path)

    def set_model_buffer(
        self, program: bytes, program_size: int, params: bytes, params_size: int
    ) -> None:
        """Give the contents of both files instead of their names."""
        self._buffers = bytes(program[:program_size]), bytes(params[:params_size])

    def model_dir(self) -> str:
        """The folder that was named, if one was."""
        return self._folder

    def prog_file(self) -> str:
        """The program's file, if it was named."""
        return self._program

    def params_file(self) -> str:
        """The weights' file, if it was named."""
        return self._weights

    def model_from_memory(self) -> bool:
        """Whether `set_model_buffer` gave the model."""
        return self._buffers is not None

    def _read(self) -> Model:
        if self._buffers is not None:
            return files.fill_weights(files.parse_supported(self._buffers[0]), self._buffers[1])
        if not (self._program or self._folder):
            raise ValueError("the Config names no model; give it one, or call set_model")
        path = Path(self._program or self._folder)
        # Scripts for one release of Paddle name its suffix, whichever the model has.
        if not path.exists() and path.suffix in files.PROGRAM_SUFFIXES:
            path = path.with_suffix("")
        program_file, weights_file = files.locate(path)
        return files.read_model(Files(program_file, Path(self._weights or weights_file)))

    def set_cpu_math_library_num_threads(self, count: int) -> None:
        """Use at most so many threads. They are the process's, so the first to run decides."""
        if count < 1:
            raise ValueError(f"the number of threads must be positive, but is {count}")
        self._threads = count

    def cpu_math_library_num_threads(self) -> int:
        """The number that was set, or else the number of threads that Sampan uses."""
        from sampan.engine.runtime.threads import thread_count

        return self._threads or thread_count()

    def disable_gpu(self) -> None:
        """Serve on the CPU."""
        self._place = "cpu"

    def enable_use_gpu(
        self,
        memory_pool_init_size_mb: int,
        device_id: int = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:
        """Serve on a GPU. Without one this warns and stays on the CPU, as in Paddle's CPU build."""
        from sampan.device import is_compiled_with_cuda

        if precision_mode is not PrecisionType.Float32:
            raise NotImplementedError(f"enable_use_gpu: {precision_mode} is not supported")
        if is_compiled_with_cuda():
            self._place, self._pool_size = f"gpu:{device_id}", memory_pool_init_size_mb
        else:
            warnings.warn("enable_use_gpu: there is no GPU, so the CPU serves", stacklevel=2)

    def enable_custom_device(
        self,
        device_type: str,
        device_id: int = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:
        """Serve on a custom device."""
        if precision_mode is not PrecisionType.Float32:
            raise NotImplementedError(f"enable_custom_device: {precision_mode} is not supported")
        self._place = f"{device_type}:{device_id}"

    def use_gpu(self) -> bool:
        """Whether a GPU serves."""
        return self._place.startswith("gpu")

    def gpu_device_id(self) -> int:
        """The number of that GPU."""
        return int(self._place[4:]) if self.use_gpu() else 0

    def memory_pool_init_size_mb(self) -> int:
        """What `enable_use_gpu` was given."""
        return self._pool_size

    def summary(self) -> str:
        """The options that matter, one a line."""
        rows = {
            "model": "in memory" if self._buffers else self._program or self._folder,
            "weights": self._weights,
            "place": self._place,
            "cpu_math_thread": self.cpu_math_library_num_threads(),
            "ir_optim": self.ir_optim(),
        }
        return "\n".join(f"{name:16}{value}" for name, value in rows.items() if value != "")

    # Of these switches only `ir_optim` has an effect: without it, nothing is folded at load.
    switch_ir_optim, ir_optim = _setter("ir_optim"), _getter("ir_optim")
    enable_new_ir, new_ir_enabled = _setter("new_ir"), _getter("new_ir")
    disable_glog_info, glog_info_disabled = _setter("quiet"), _getter("quiet")
    switch_use_feed_fetch_ops = _setter("feed_fetch_ops")
    use_feed_fetch_ops_enabled = _getter("feed_fetch_ops")
    switch_specify_input_names, specify_input_name = _setter("by_name"), _getter("by_name")
    enable_onednn = enable_mkldnn = _setter("onednn")
    disable_onednn = disable_mkldnn = _setter("onednn", on=False)
    onednn_enabled = mkldnn_enabled = _getter("onednn")
    use_xpu = tensorrt_engine_enabled = onnxruntime_enabled = _getter("another_engine")
    openvino_engine_enabled = onednn_int8_enabled = mkldnn_int8_enabled = use_xpu

    delete_pass = enable_memory_optim = enable_new_executor = enable_cinn = _no_effect
    set_optimization_level = set_optim_cache_dir = switch_ir_debug = _no_effect
    set_mkldnn_cache_capacity = set_onednn_cache_capacity = _no_effect
    set_mkldnn_op = set_onednn_op = disable_onnxruntime = _no_effect
    disable_mkldnn_fc_passes = disable_onednn_fc_passes = _no_effect


for _name in """
    collect_shape_range_info enable_custom_passes enable_ipu enable_low_precision_io
    enable_mkldnn_bfloat16 enable_mkldnn_int8 enable_onednn_bfloat16 enable_onednn_int8
    enable_onnxruntime enable_openvino_engine enable_profile enable_save_optim_model
    enable_tensorrt_engine enable_tuned_tensorrt_dynamic_shape enable_xpu pass_builder
    set_trt_dynamic_shape_info use_optimized_model
""".split():  # noqa: SIM905
    setattr(Config, _name, _refused(_name))
