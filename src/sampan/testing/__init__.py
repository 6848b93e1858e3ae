"""Checks for an operation's values and gradients. `sampan.testing.skips` is a pytest plug-in."""

from sampan.testing.operations import check_modes_agree, check_operation, check_second_order

__all__ = ["check_modes_agree", "check_operation", "check_second_order"]
