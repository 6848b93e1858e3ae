"""Each public function is reached by a row of the table, or is listed as having no gradient."""

import importlib
import inspect
import sys

import numpy as np
from table import Draw, all_cases

from sampan.engine import settings
from sampan.testing._modes import tensors_of

MODULES = """tensor linalg fft signal special nn.functional sparse sparse.nn.functional geometric
    vision.ops incubate incubate.nn.functional compat compat.nn.functional"""

# Files with nothing to differentiate: their results are whole numbers, truth values or new draws.
EXEMPT_FILES = """tensor.array tensor.attribute tensor.logic tensor.random tensor.to_string
    tensor.attach tensor.options tensor.postponing tensor.variants compat.proxy geometric.reindex
    geometric.sampling vision.ops.files vision.ops.suppression"""
EXEMPT = """argwhere as_tensor asarray broadcast_shape broadcast_shapes create_tensor empty
    empty_like fill_constant from_numpy histogram histogram_bin_edges histogramdd increment isin
    nextafter range resize_ set_ shard_index tolist tril_indices triu_indices
    linalg.fp8_fp8_half_gemm_fused fft.fftfreq fft.rfftfreq nn.functional.class_center_sample
    nn.functional.embedding_renorm_ nn.functional.sdp_kernel sparse.is_same_shape sparse.isnan
    vision.ops.distribute_fpn_proposals vision.ops.prior_box vision.ops.yolo_box compat.equal
    compat.seed compat.unique"""


def identity(code, free):
    """Functions that one factory made share their code, and differ in their free variables."""
    return id(code), *map(id, free)


def public_functions():
    """The names of each function that needs a row, by its identity."""
    found = {}
    for module in MODULES.split():
        owner = importlib.import_module(f"sampan.{module}")
        for name in dir(owner):
            f = getattr(owner, name, None)
            if name[0] == "_" or not inspect.isfunction(f):
                continue
            package, _, file = f.__module__.partition(".")
            if package == "sampan" and file not in EXEMPT_FILES.split():
                key = identity(f.__code__, [cell.cell_contents for cell in f.__closure__ or ()])
                found.setdefault(key, []).append(f"{module}.{name}".removeprefix("tensor."))
    return found


def reached_by(cases, keys):
    codes, reached = {key[0] for key in keys}, set()

    def watch(frame, event, _):
        if event == "call" and id(code := frame.f_code) in codes:
            reached.add(identity(code, [frame.f_locals[name] for name in code.co_freevars]))

    for case in cases:
        tensors, before = (
            tensors_of([*map(np.asarray, case.inputs(Draw(False)))], False),
            sys.getprofile(),
        )
        sys.setprofile(watch)
        try:
            case.function(*tensors)
        finally:
            sys.setprofile(before)
    return reached


def test_each_differentiable_function_has_a_row(monkeypatch):
    monkeypatch.setattr(settings, "exec_mode", "reference")
    functions, exempt = public_functions(), set(EXEMPT.split())
    reached = reached_by(all_cases().values(), functions)
    unreached = [names for key, names in functions.items() if key not in reached]
    assert [names[0] for names in unreached if exempt.isdisjoint(names)] == []
    assert exempt <= {name for names in unreached for name in names}, "the list is out of date"
