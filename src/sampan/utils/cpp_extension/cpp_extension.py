"""Stand-ins for building operators with setuptools."""

import importlib.util
import os
import sys
from unittest import mock

from sampan._stand_ins import stand_in

__all__ = ["BuildExtension", "CUDAExtension", "CppExtension", "setup"]

CUDA_HOME = None  # no toolkit is looked for

BuildExtension = stand_in(__name__, "BuildExtension")
CUDAExtension = stand_in(__name__, "CUDAExtension")
CppExtension = stand_in(__name__, "CppExtension")
setup = stand_in(__name__, "setup")

# Before Python 3.12, setuptools fails to load after pip, unless it uses the standard distutils.
# PaddleNLP imports pip, this module and setuptools, in that order: Paddle loads setuptools first.
if "pip" in sys.modules and sys.version_info < (3, 12) and importlib.util.find_spec("setuptools"):
    with mock.patch.dict(os.environ, SETUPTOOLS_USE_DISTUTILS="stdlib"):
        importlib.import_module("setuptools")
