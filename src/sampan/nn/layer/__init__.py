"""The layers, one family a module."""

import sys
from typing import Any


def __getattr__(name: str) -> Any:
    # Paddle also has each layer class directly in this package.
    if name[0].isupper():
        return getattr(sys.modules["sampan.nn"], name)
    raise AttributeError(f"Sampan has no paddle.nn.layer.{name}")
