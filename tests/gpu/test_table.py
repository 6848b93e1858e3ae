"""Every row of the table of operations, on the GPU."""

import os

import pytest
from table import Draw, all_cases

from sampan.testing import check_operation

CASES = all_cases()
# The emulator is slow. In float64 it runs the rows that call libdevice, and a sample of the rest.
IN_FLOAT64 = [
    name
    for number, name in enumerate(CASES)
    if "EMULATOR_FOLDER" not in os.environ or name.startswith("elementwise") or number % 32 == 0
]


def check(name, large, dtype):
    case = CASES[name]
    arrays, tracked = case.inputs(Draw(large)), case.gradients > 0
    options = {"places": ["gpu:0"], "dtypes": [dtype], "modes": ["dynamic"], "gradients": tracked}
    check_operation(case.function, case.expected, arrays, **options)


@pytest.mark.parametrize("name", CASES)
def test_large_in_float32(name):
    check(name, True, "float32")


@pytest.mark.parametrize("name", IN_FLOAT64)
def test_small_in_float64(name):
    check(name, False, "float64")
