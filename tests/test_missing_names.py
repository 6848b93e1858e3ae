import importlib

import pytest


@pytest.mark.parametrize(
    "module",
    ["", ".nn", ".linalg", ".tensor", ".tensor.math", ".optimizer.lr", ".io", ".framework.dtype"],
)
def test_a_missing_name_says_that_sampan_lacks_it(module):
    imported = importlib.import_module(f"sampan{module}")
    with pytest.raises(AttributeError, match=f"^Sampan has no paddle{module}.levitate$"):
        _ = imported.levitate
    with pytest.raises(ImportError, match="levitate"):
        exec(f"from sampan{module} import levitate")
