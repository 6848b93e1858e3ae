"""Adding a kind of device from another package.

Subclass `Backend`, and name the class in the entry-point group `sampan.backends`; the entry
point's name is the kind. Sampan hands it graphs of primitives, and `evaluate` computes in NumPy
any primitive that the device lacks.
"""

from sampan.engine.backends.interface import Properties
from sampan.engine.backends.plugin import Plugin as Backend
from sampan.engine.backends.plugin import evaluate
from sampan.engine.ir.graph import Graph, Node

__all__ = ["Backend", "Graph", "Node", "Properties", "evaluate"]
