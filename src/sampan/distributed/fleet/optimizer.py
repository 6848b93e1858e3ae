"""What `fleet.distributed_optimizer` gives for a static program."""

from __future__ import annotations

from typing import Any

from sampan import static
from sampan.distributed import environment, programs
from sampan.distributed.averaging import Options
from sampan.distributed.fleet.base.distributed_strategy import (
    AMP_DEFAULTS,
    AMP_LISTS,
    DistributedStrategy,
)
from sampan.engine.eager.tensor import Tensor
from sampan.nn.clip import Pairs
from sampan.static.backward import block_of


def _mixed(optimizer: Any, configs: dict[str, Any]) -> Any:
    options = {key: x for key, x in configs.items() if key in AMP_DEFAULTS}
    use_bf16 = options.pop("use_pure_bf16")
    names = [options.pop(name) for name in AMP_LISTS]
    lists = static.amp.AutoMixedPrecisionLists(*names, "bfloat16" if use_bf16 else "float16")
    options["use_pure_fp16"] |= use_bf16
    return static.amp.decorate(optimizer, lists, **options, use_bf16=use_bf16)


class DistributedOptimizer:
    """Averages gradients before its optimizer applies them. Other attributes are that one's."""

    def __init__(self, optimizer: Any, strategy: DistributedStrategy, options: Options) -> None:
        if strategy.sync_batch_norm:
            raise NotImplementedError(
                "DistributedStrategy: in a program, use nn.SyncBatchNorm instead of sync_batch_norm"
            )
        self._optimizer = _mixed(optimizer, strategy.amp_configs) if strategy.amp else optimizer
        self._options = options

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_optimizer"), name)

    def backward(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameter_list: Any = None,
        no_grad_set: Any = None,
        callbacks: Any = None,
    ) -> Pairs:
        """Append the backward pass and its averaging, and start all ranks from the same weights."""
        pairs = self._optimizer.backward(
            loss, startup_program, parameter_list, no_grad_set, callbacks
        )
        if environment.world_size() == 1:
            return pairs
        startup = startup_program or static.default_startup_program()
        programs.spread_at_startup(block_of("minimize", loss).program, startup)
        return programs.average_gradients(pairs, self._options)

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameter_list: Any = None,
        no_grad_set: Any = None,
    ) -> tuple[list[Any], Pairs]:
        """`backward`, and the updates."""
        pairs = self.backward(loss, startup_program, parameter_list, no_grad_set)
        apply = getattr(self._optimizer, "apply_optimize", None) or self._optimizer._apply_optimize
        return apply(loss, startup_program, pairs), pairs
