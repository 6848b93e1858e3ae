"""Sharded data parallelism, which Sampan lacks."""
