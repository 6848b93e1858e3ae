import subprocess
import sys

import public_names
import pytest


def test_no_public_name_or_argument_has_gone():
    done = subprocess.run([sys.executable, public_names.__file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "new, fits",
    [
        (lambda x, axis=1, *, out=None: 0, True),
        (lambda x=0, axis=1, name=None, out=None, *, more=0, **rest: 0, True),
        (lambda y, axis=1, *, out=None: 0, False),
        (lambda x, axis=2, *, out=None: 0, False),
        (lambda x, axis, *, out=None: 0, False),
        (lambda x, name=None, axis=1, *, out=None: 0, False),
        (lambda x, *, axis=1, out=None: 0, False),
        (lambda x, axis=1: 0, False),
        (lambda x, axis=1, *, out=None, needed: 0, False),
    ],
)
def test_only_compatible_changes_pass(new, fits):
    assert (
        public_names.accepts(public_names.parameters(new), ["x", "axis=1", "*", "out=None"]) == fits
    )


def test_a_name_that_has_gone_is_reported():
    assert [*public_names.broken("[sampan.nn:Linear]\nforward\nbackward_twice\n")] == [
        "sampan.nn.Linear.backward_twice is gone"
    ]
