import re
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_demo_learns_its_digits(run_code):
    shown = run_code(f"import runpy; runpy.run_path({str(EXAMPLES / 'digits.py')!r})").stdout
    assert float(re.match(r"test accuracy: ([\d.]+)%", shown)[1]) > 97
