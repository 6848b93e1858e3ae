"""Stands for `sampan.legacy.fluid`, and makes its modules importable under their old names."""

import sys

from sampan.launcher.alias import Alias
from sampan.legacy import fluid

Alias(__name__, fluid._real_name).install()
sys.modules[__name__] = fluid
