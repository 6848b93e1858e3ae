"""Functions on tensors, which `paddle` exports and which are also attached as methods."""

from sampan.engine.eager.tensor import Tensor
