"""Optimizers for sharded and hybrid parallelism, which Sampan lacks."""
