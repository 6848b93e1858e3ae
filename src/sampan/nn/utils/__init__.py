"""Tools that work on the parameters of existing layers."""

from sampan.nn.utils.clip_grad import *
from sampan.nn.utils.reparameterize import *
from sampan.nn.utils.transform_parameters import *
