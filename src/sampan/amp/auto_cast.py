"""Blocks in mixed precision, and models whose parameters are in half precision."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from sampan.amp.amp_lists import custom_lists, policy_for
from sampan.device.place import device_of
from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.inplace import overwrite, rebind
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ops.elementwise import cast, widen
from sampan.engine.runtime import devices
from sampan.nn.layer import norm
from sampan.nn.layer.layers import Layer

_NORMS = (norm._BatchNormBase, norm.BatchNorm, norm.LayerNorm, norm._InstanceNormBase)

_arguments: ContextVar[dict[str, Any] | None] = ContextVar("auto_cast", default=None)


def is_float16_supported(device: Any = None) -> bool:
    """Whether `auto_cast` honours float16 on a device, by default the current one."""
    return not device_of(device).is_host


def is_bfloat16_supported(device: Any = None) -> bool:
    """Whether `auto_cast` honours bfloat16 on a device, which it does on any that is present."""
    return device_of(device) is not None


def half_dtype(caller: str, dtype: Any) -> DType:
    """The half-precision dtype that an argument names."""
    found = dtypes.BY_LABEL.get(dtype.lower()) if isinstance(dtype, str) else dtype
    if found is not dtypes.float16 and found is not dtypes.bfloat16:
        raise ValueError(f"{caller}: dtype must be float16 or bfloat16, but is {dtype!r}")
    return found


def checked_level(caller: str, level: str, levels: tuple[str, ...]) -> str:
    """A level in capitals."""
    if not isinstance(level, str) or level.upper() not in levels:
        raise ValueError(f"{caller}: level must be one of {', '.join(levels)}, but is {level!r}")
    return level.upper()


def is_honoured(caller: str, dtype: DType, stacklevel: int = 3) -> bool:
    """Whether the current device computes in a dtype; if not, this warns."""
    if dtype is dtypes.float16 and devices.current.is_host:
        warnings.warn(
            f"{caller} has no effect on the CPU, since float16 needs a device; bfloat16 works "
            "here, and needs no loss scaling",
            stacklevel=stacklevel,
        )
        return False
    return True


@contextlib.contextmanager
def auto_cast(
    enable: bool = True,
    custom_white_list: Iterable[str] | None = None,
    custom_black_list: Iterable[str] | None = None,
    level: str = "O1",
    dtype: str = "float16",
    use_promote: bool = True,
) -> Iterator[None]:
    """A block, or a decorated function, in which each operator's operands are cast for it.

    White operators compute in `dtype` and black ones in float32. The others take the widest of
    their operands' dtypes; at OD they take float32, and at O2 without `use_promote`, `dtype`.
    """
    arguments = dict(locals())
    level, policy = checked_level("auto_cast", level, ("O0", "OD", "O1", "O2")), None
    if enable and level != "O0":
        half = half_dtype("auto_cast", dtype)
        lists = custom_lists(custom_white_list, custom_black_list)
        if is_honoured("auto_cast", half, 4):
            policy = policy_for(half, level, bool(use_promote), *lists)
    outside = _arguments.get()
    _arguments.set(arguments)
    try:
        if policy is None and this_thread.trace.autocast is None:
            yield
        else:
            with Precision(policy):
                yield
    finally:
        _arguments.set(outside)


amp_guard = auto_cast


def amp_state() -> dict[str, Any] | None:
    """The arguments of the innermost `auto_cast`, enabled or not; outside any, None."""
    return _arguments.get()


def autocast(
    device_type: str | None,
    dtype: Any = "float16",
    enabled: bool = True,
    cache_enabled: bool = True,
) -> contextlib.AbstractContextManager[None]:
    """`auto_cast` at O1, as PyTorch spells it."""
    return auto_cast(enabled, dtype=dtype)


def is_autocast_enabled(device_type: Any = None) -> bool:
    """Whether this thread is inside an `auto_cast` that has an effect."""
    return this_thread.trace.autocast is not None


def get_autocast_dtype(device_type: Any = None) -> str:
    """The dtype of the `auto_cast` in effect; outside any, float16."""
    policy = this_thread.trace.autocast
    return "float16" if policy is None else policy.dtype.label


get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype


def _listed(x: Any) -> list[Any]:
    return [] if x is None else list(x) if isinstance(x, list | tuple) else [x]


def _with_wrapped(optimizers: Iterable[Any]) -> Iterator[Any]:
    """Some optimizers, and those that they hand their updates to."""
    for optimizer in optimizers:
        yield optimizer
        held = vars(optimizer).values()
        yield from _with_wrapped(x for x in held if hasattr(x, "_multi_precision"))


def _layers_to_cast(models: list[Layer], excluded: list[Any]) -> list[Layer]:
    kinds = tuple(x for x in excluded if isinstance(x, type) and issubclass(x, Layer))
    instances = [x for x in excluded if isinstance(x, Layer)]
    if len(kinds) + len(instances) != len(excluded):
        raise TypeError(f"decorate: excluded_layers must be layers or their classes: {excluded}")
    layers = [x for model in models for x in model.sublayers(include_self=True)]
    roots = [*instances, *(x for x in layers if isinstance(x, kinds))]
    kept = {id(x) for root in roots for x in root.sublayers(include_self=True)}
    return [x for x in layers if id(x) not in kept and not isinstance(x, _NORMS)]


def _cast_variables(layers: list[Layer], dtype: DType) -> None:
    """Have the startup program cast a static program's parameters."""
    from sampan.static.builder import default_main_program
    from sampan.static.parameters import initializing

    every = dict.fromkeys(x for layer in layers for x in layer.parameters(include_sublayers=False))
    wide = [x for x in every if x.dtype is dtypes.float32]
    read = {s for block in default_main_program().blocks for x in block.ops for s in x.reads()}
    for x in wide:
        if getattr(x, "_symbol", None) is None or x._symbol in read:
            raise RuntimeError(
                f"decorate: in static mode '{x.name}' must be a parameter of the program that no "
                "operator has used yet"
            )
    with initializing(), GradMode(False):
        for x in wide:
            overwrite(x, cast(x, dtype=dtype))


def _saved_as(dtype: DType, state: dict[str, Any]) -> None:
    for key, x in state.items():
        if isinstance(x, Tensor) and x.dtype.is_float and x.dtype is not dtype:
            state[key] = cast(detached(x), dtype=dtype)
            state[key].name = x.name


def decorate(
    models: Any,
    optimizers: Any = None,
    level: str = "O1",
    dtype: str = "float16",
    master_weight: bool | None = None,
    save_dtype: str | None = None,
    master_grad: bool = False,
    excluded_layers: Any = None,
) -> Any:
    """At O2, cast the models' parameters to `dtype`, but for norms and the excluded layers.

    The optimizers then update float32 copies, unless `master_weight` is False. `master_grad` keeps
    gradients in float32, and `state_dict` gives `save_dtype`. Returns what it was given.
    """
    level, half = checked_level("decorate", level, ("O1", "O2")), half_dtype("decorate", dtype)
    given = models if optimizers is None else (models, optimizers)
    if level == "O1":
        return given
    networks, updaters = _listed(models), _listed(optimizers)
    if not all(isinstance(x, Layer) for x in networks):
        raise TypeError(f"decorate: models must be a layer or a list of layers, not {models!r}")
    if not all(hasattr(x, "_multi_precision") for x in updaters):
        raise TypeError(f"decorate: expected an optimizer or a list of them, not {optimizers!r}")
    if master_weight is not None and not isinstance(master_weight, bool):
        raise ValueError(f"decorate: master_weight must be a bool or None, not {master_weight!r}")
    if save_dtype not in (None, "float16", "bfloat16", "float32", "float64"):
        raise ValueError(f"decorate: save_dtype must be a floating-point dtype, not {save_dtype!r}")
    layers = _layers_to_cast(networks, _listed(excluded_layers))
    if not is_honoured("decorate", half):
        return given
    if this_thread.trace.builder is not None:
        _cast_variables(layers, half)
    elif layers:
        networks[0]._cast(half, layers)
    for optimizer in _with_wrapped(updaters):
        optimizer._multi_precision = master_weight is not False
    for network in networks:
        for parameter in network.parameters() if master_grad else ():
            parameter._wide_grad = True
            if parameter._grad is not None:
                rebind(parameter._grad, widen(parameter._grad))
        if save_dtype is not None:
            saved = dtypes.BY_LABEL[save_dtype]
            network.register_state_dict_hook(functools.partial(_saved_as, saved))
            for tensor in (*network.parameters(), *network.buffers()):
                vars(tensor)["_save_dtype"] = saved if tensor.dtype.is_float else None
    return given


amp_decorate = decorate
