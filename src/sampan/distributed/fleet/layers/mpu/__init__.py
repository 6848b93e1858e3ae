"""Tensor parallelism, which Sampan lacks."""
