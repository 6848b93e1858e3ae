"""The logger that libraries built on `fleet` write to."""

import logging

logger = logging.getLogger("paddle.distributed.fleet")


def set_log_level(level: int | str) -> None:
    """Set the least level that `logger` reports, as a number or a name in either case."""
    logger.setLevel(level.upper() if isinstance(level, str) else level)
