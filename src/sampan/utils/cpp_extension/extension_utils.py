"""Stand-ins for compiling and loading operators."""

from sampan._stand_ins import stand_in

_import_module_from_library = stand_in(__name__, "_import_module_from_library")
_jit_compile = stand_in(__name__, "_jit_compile")
load_op_meta_info_and_register_op = stand_in(__name__, "load_op_meta_info_and_register_op")
