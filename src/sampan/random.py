"""The state of the random number generator."""

from sampan.framework.random import Generator

__all__ = ["initial_seed"]


def initial_seed() -> int:
    """The seed from which the random numbers were last restarted."""
    return Generator().initial_seed()
