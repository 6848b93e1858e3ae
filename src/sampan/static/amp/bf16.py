"""The older spelling of static mixed precision in bfloat16."""

from __future__ import annotations

from collections.abc import Iterable

from sampan.optimizer.optimizer import Optimizer
from sampan.static.amp.decorator import OptimizerWithMixedPrecision, decorate
from sampan.static.amp.fp16_lists import AutoMixedPrecisionLists
from sampan.static.amp.fp16_utils import fp16_guard as bf16_guard

__all__ = ["AutoMixedPrecisionListsBF16", "bf16_guard", "decorate_bf16"]


class AutoMixedPrecisionListsBF16(AutoMixedPrecisionLists):
    """`AutoMixedPrecisionLists` for bfloat16."""

    def __init__(
        self,
        custom_bf16_list: Iterable[str] | None = None,
        custom_fp32_list: Iterable[str] | None = None,
        custom_fp32_varnames: Iterable[str] | None = None,
    ) -> None:
        super().__init__(custom_bf16_list, custom_fp32_list, custom_fp32_varnames, "bfloat16")


def decorate_bf16(
    optimizer: Optimizer,
    amp_lists: AutoMixedPrecisionLists | None = None,
    use_pure_bf16: bool = False,
    use_bf16_guard: bool | None = None,
) -> OptimizerWithMixedPrecision:
    """`static.amp.decorate` in bfloat16: at O2 with `use_pure_bf16`, and else at O1."""
    return decorate(
        optimizer, amp_lists, use_pure_fp16=use_pure_bf16, use_fp16_guard=use_bf16_guard,
        use_bf16=True,
    )  # fmt: skip
