"""Operators written in C++, which Sampan lacks, but whose tools PaddleNLP imports as it loads."""

from sampan.lazy import lazy_names as _lazy_names
from sampan.utils.cpp_extension.cpp_extension import *

__getattr__, __dir__ = _lazy_names(
    __name__, {"load_op_meta_info_and_register_op": f"{__name__}.extension_utils"}
)
