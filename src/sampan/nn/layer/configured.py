"""The base of layers that only remember the options of a function."""

from __future__ import annotations

from typing import Any

from sampan.nn.layer.layers import Layer


def another_name(attribute: str) -> Any:
    """A property that reads and writes another attribute."""
    return property(
        lambda layer: getattr(layer, attribute), lambda layer, x: setattr(layer, attribute, x)
    )


class Configured(Layer):
    """Keeps each option as an attribute, under Paddle's name for it, and prints them."""

    _option_prefix = ""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._options = tuple(options)
        for key, value in options.items():
            setattr(self, self._option_prefix + key, value)

    def extra_repr(self) -> str:
        values = {key: getattr(self, self._option_prefix + key) for key in self._options}
        return ", ".join(f"{key}={value}" for key, value in values.items() if value is not None)
