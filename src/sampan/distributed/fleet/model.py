"""Another home of the stand-ins for parallel models."""

from sampan.distributed.fleet.meta_parallel import PipelineParallel, TensorParallel

__all__ = ["PipelineParallel", "TensorParallel"]
