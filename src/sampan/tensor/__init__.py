"""Functions on tensors, which `paddle` exports and which are also attached as methods."""

from sampan.engine.eager.tensor import Tensor
from sampan.tensor import borrowed, conversion, gradients, indexing, methods
from sampan.tensor.array import *
from sampan.tensor.attach import publish
from sampan.tensor.attribute import *
from sampan.tensor.creation import *
from sampan.tensor.decomposition import *
from sampan.tensor.einsum import *
from sampan.tensor.factors import *
from sampan.tensor.gathering import *
from sampan.tensor.joining import *
from sampan.tensor.linalg import *
from sampan.tensor.logic import *
from sampan.tensor.manipulation import *
from sampan.tensor.math import *
from sampan.tensor.memory import *
from sampan.tensor.norms import *
from sampan.tensor.ops import *
from sampan.tensor.random import *
from sampan.tensor.reduction import *
from sampan.tensor.search import *
from sampan.tensor.special import *
from sampan.tensor.stat import *
from sampan.tensor.to_string import *

__all__ = publish(__name__)
