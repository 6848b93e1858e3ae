"""A stand-in for the optimizer whose state is split across ranks."""

from sampan._stand_ins import stand_in

DygraphShardingOptimizer = stand_in(__name__, "DygraphShardingOptimizer")
