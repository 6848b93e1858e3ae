"""Every row of the table: values against NumPy in float64, gradients against finite differences."""

import pytest
from table import Draw, all_cases

from sampan.engine import settings
from sampan.testing import check_operation, check_second_order

CASES = all_cases()

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def check(case, large, dtype):
    arrays, tracked = case.inputs(Draw(large)), case.gradients > 0
    check_operation(
        case.function, case.expected, arrays, dtypes=[dtype], modes=["dynamic"], gradients=tracked
    )


@every_case
def test_small_in_float64(case, exec_mode):
    check(case, False, "float64")


@every_case
def test_large_in_float32(case, exec_mode):
    check(case, True, "float32")


@every_case
@pytest.mark.parametrize("isa", ["avx2", "sse"])
def test_narrower_vectors(case, isa, compiled, require_isa, monkeypatch):
    require_isa(isa)
    monkeypatch.setattr(settings, "isa", isa)
    check(case, True, "float32")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.gradients > 1])
def test_second_order(name, monkeypatch):
    monkeypatch.setattr(settings, "exec_mode", "reference")
    check_second_order(CASES[name].function, CASES[name].inputs(Draw(False)))
