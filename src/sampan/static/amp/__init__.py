"""Mixed precision for a program that was built in float32."""

from sampan.static.amp import bf16
from sampan.static.amp.decorator import decorate
from sampan.static.amp.fp16_lists import AutoMixedPrecisionLists, CustomOpLists
from sampan.static.amp.fp16_utils import cast_model_to_fp16, fp16_guard

__all__ = [
    "AutoMixedPrecisionLists", "CustomOpLists", "bf16", "cast_model_to_fp16", "decorate",
    "fp16_guard",
]  # fmt: skip
