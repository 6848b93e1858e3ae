import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import sampan.nn.functional

EXAMPLE = str(Path(__file__).parent.parent / "examples" / "recommend.py")
LINE = "\t".join(["1", "", "-3", *"0" * 11, "68fd1e64", *[""] * 25])


@pytest.fixture
def read(monkeypatch, tmp_path):
    for name in ("", ".nn", ".nn.functional"):
        monkeypatch.setitem(sys.modules, f"paddle{name}", sys.modules[sampan.__name__ + name])
    example = runpy.run_path(EXAMPLE)

    def read(text, encoding="utf-8"):
        (path := tmp_path / "clicks.txt").write_bytes(text.encode(encoding))
        return list(example["Clicks"](path, 100, held_out=False))

    return read


def test_the_models_learn_the_synthetic_clicks(run_code):
    code = f"import runpy, sys; del sys.argv[1:]; runpy.run_path({EXAMPLE!r}, run_name='__main__')"
    found = dict(re.findall(r"(\w+): held-out AUC (\S+) on synthetic", run_code(code).stdout))
    assert list(found) == ["FM", "DNN", "DeepFM"]
    assert min(map(float, found.values())) > 0.8


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_right(read, encoding):
    [(ids, numbers, label)] = read(f"\r\n{LINE}\r\n", encoding)
    assert ids[0] > 0 and not ids[1:].any() and label == 1
    np.testing.assert_allclose(numbers, [0, -np.log(4), *[0] * 11], rtol=1e-6)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (LINE.replace("\t", ","), "expected 40 fields"),
        (f"2{LINE[1:]}", "label must be 0 or 1"),
        (LINE.replace("-3", "nan"), "'nan' is not a finite number"),
        (LINE.replace("-3", "1,5"), "'1,5'"),
    ],
)
def test_a_bad_line_is_named(read, line, cause):
    with pytest.raises(Exception, match=f"line 3: .*{cause}"):
        read(f"{LINE}\n\n{line}\n")
