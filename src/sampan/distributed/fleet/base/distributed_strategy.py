"""`DistributedStrategy`. Whatever it cannot do is refused when it is switched on."""

from __future__ import annotations

import copy
from typing import Any

from sampan.static.compiler import BuildStrategy

_HONOURED: dict[str, Any] = {
    "amp": False,
    "bkcl_comm_num": 1,
    "fuse_all_reduce_ops": True,
    "fuse_grad_size_in_MB": 32,
    "hierarchical_allreduce_inter_nranks": 1,
    "last_comm_group_size_MB": 1.0,
    "nccl_comm_num": 1,
    "sync_batch_norm": False,
    "use_hierarchical_allreduce": False,
}
_WITHOUT_EFFECT: dict[str, Any] = {
    "a_sync": True,
    "conv_workspace_size_limit": 512,
    "cudnn_batchnorm_spatial_persistent": False,
    "cudnn_exhaustive_search": False,
    "execution_strategy": None,
    "find_unused_parameters": False,
    "fuse_grad_merge": False,
    "fuse_grad_size_in_num": 8,
    "split_data": True,
    "sync_nccl_allreduce": True,
    "without_graph_optimization": True,
}
_REFUSED = """adam_d2sum adaptive_localsgd asp auto auto_search dgc elastic fp16_allreduce
    gradient_merge heter_ccl_mode is_fl_ps_mode is_with_coordinator lamb lars localsgd pipeline qat
    recompute semi_auto sharding tensor_parallel""".split()  # noqa: SIM905
_DEGREES = [f"{x}_degree" for x in ("mp", "pp", "sharding", "sep", "cp", "ep", "moe_sharding")]
AMP_LISTS = [f"custom_{x}" for x in ("white_list", "black_list", "black_varnames")]
AMP_DEFAULTS: dict[str, Any] = {
    # Which operations are cast.
    **{name: [] for name in AMP_LISTS},
    **{f"use_pure_{half}": False for half in ("fp16", "bf16")},
    "use_fp16_guard": True,
    # Where the loss's scale starts, and then how it grows and how it shrinks.
    "init_loss_scaling": 2.0**15,
    "use_dynamic_loss_scaling": True,
    "incr_ratio": 2.0,
    "incr_every_n_steps": 1000,
    "decr_ratio": 0.8,
    "decr_every_n_nan_or_inf": 2,
}
# Assigning to one of these changes only the keys given. Those of refused strategies are just kept.
_CONFIGS: dict[str, dict[str, Any]] = {
    **{f"{name}_configs": {} for name in (*_REFUSED, "a_sync")},
    "amp_configs": AMP_DEFAULTS,
    "gradient_scale_configs": {"scale_strategy": "avg"},
    "hybrid_configs": {"dp_degree": -1, **dict.fromkeys(_DEGREES, 1)},
}


def _check_configs(name: str, given: dict[str, Any]) -> None:
    for key, value in given.items():
        if name == "hybrid_configs":
            works = key not in _DEGREES or value in (1, -1)
        elif name == "gradient_scale_configs":
            works = value in ("avg", "sum") if key == "scale_strategy" else not value
        else:
            works = name != "amp_configs" or key in AMP_DEFAULTS or not value
        if not works:
            raise NotImplementedError(
                f"DistributedStrategy: {name} {key}={value!r} is not supported"
            )


class DistributedStrategy:
    """How `fleet` averages gradients: buckets, communicators, hierarchy and mixed precision."""

    def __init__(self) -> None:
        vars(self).update(_HONOURED, **_WITHOUT_EFFECT, **dict.fromkeys(_REFUSED, False))
        vars(self).update(copy.deepcopy(_CONFIGS), build_strategy=BuildStrategy())

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"DistributedStrategy has no option {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        before = getattr(self, name)
        if name in _REFUSED and value:
            raise NotImplementedError(f"DistributedStrategy: {name} is not supported")
        if name in _CONFIGS:
            _check_configs(name, dict(value))
            value = before | dict(value)
        elif isinstance(before, int | float) and not isinstance(value, int | float):
            kind = "True or False" if isinstance(before, bool) else "a number"
            raise TypeError(f"DistributedStrategy: {name} must be {kind}, not {value!r}")
        vars(self)[name] = value

    def _check(self) -> None:
        """Again when it is used, since its dicts can be changed in place."""
        for name in _CONFIGS:
            _check_configs(name, getattr(self, name))

    def __repr__(self) -> str:
        options = (f"{name}={getattr(self, name)!r}" for name in _HONOURED)
        return f"DistributedStrategy({', '.join(options)})"
