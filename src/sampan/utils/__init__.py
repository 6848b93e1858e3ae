"""Small tools that programs and libraries built on Paddle use."""

from sampan.lazy import lazy_names as _lazy_names

__getattr__, __dir__ = _lazy_names(
    __name__,
    {
        "assert_same_structure": "sampan.utils.layers_utils",
        "convert_to_list": "sampan.utils.layers_utils",
        "deprecated": "sampan.utils.versions",
        "flatten": "sampan.utils.layers_utils",
        "is_sequence": "sampan.utils.layers_utils",
        "map_structure": "sampan.utils.layers_utils",
        "pack_sequence_as": "sampan.utils.layers_utils",
        "require_version": "sampan.utils.versions",
        "run_check": "sampan.utils.install_check",
        "try_import": "sampan.utils.lazy_import",
    },
)
