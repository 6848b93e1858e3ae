"""The handle that `Tensor.get_tensor` gives."""

from __future__ import annotations

from sampan.engine.eager.tensor import Tensor, detached
from sampan.static.scope import ScopeTensor

DenseTensor = ScopeTensor


class TensorHandle(ScopeTensor):
    """A scope's kind of handle, on a tensor of dynamic mode, which shows whatever it is given."""

    def __init__(self, owner: Tensor) -> None:
        self._owner, self.rate = owner, None

    @property
    def value(self) -> Tensor | None:
        """The tensor's memory, if it has any."""
        return detached(self._owner) if self._owner._is_initialized() else None

    @value.setter
    def value(self, value: Tensor | None) -> None:
        if value is None:
            self._owner._clear_data()
        else:
            self._owner.set_tensor(value)
