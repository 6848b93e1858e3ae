"""Tools that work on the parameters of existing layers."""

from sampan.lazy import also_called as _also_called
from sampan.nn.utils.clip_grad import *
from sampan.nn.utils.reparameterize import *
from sampan.nn.utils.transform_parameters import *

_also_called(__name__, f"{__name__}.spectral_norm_hook", f"{__name__}.weight_norm_hook")
