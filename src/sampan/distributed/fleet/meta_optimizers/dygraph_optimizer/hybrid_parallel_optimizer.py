"""A stand-in for the optimizer of tensor and pipeline parallelism."""

from sampan._stand_ins import stand_in

HybridParallelOptimizer = stand_in(__name__, "HybridParallelOptimizer")
