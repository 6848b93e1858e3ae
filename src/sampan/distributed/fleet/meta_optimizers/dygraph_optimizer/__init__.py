"""Stand-ins that PaddleNLP's trainer imports."""

from .dygraph_sharding_optimizer import DygraphShardingOptimizer
from .hybrid_parallel_optimizer import HybridParallelOptimizer
