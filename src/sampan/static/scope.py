"""Scopes: where persistable variables keep their values between runs, by name."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan.device.place import device_of
from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.recorder import flush
from sampan.engine.eager.tensor import Tensor, detached, upload
from sampan.engine.ops.elementwise import assign
from sampan.framework._inherited import Inherited


class ScopeTensor:
    """A handle on a value, which stays valid whatever is put into it."""

    changes = 0  # counts the times that any name came to mean another tensor

    def __init__(self, value: Tensor | None = None) -> None:
        self.value = value
        self.rate: tuple[float, int] | None = None  # that an executor put here, at which version

    def hold(self, value: Tensor | None) -> None:
        """Mean another tensor from now on."""
        self.value = value
        ScopeTensor.changes += 1

    def write(self, fresh: Tensor) -> Tensor:
        """Take an operation's result: into the same storage if it fits, so that replays see it."""
        old = self.value
        if old is not None and old._type.matches(fresh._type):
            overwrite(old, fresh)
            return old
        fresh._storage.roams = False
        self.hold(fresh)
        return fresh

    def set(self, array: Any, place: Any = None, zero_copy: bool = False) -> None:
        """Take a copy of an array's values, on `place`."""
        from sampan.static.builder import dynamic_mode

        if zero_copy:
            raise NotImplementedError("set: zero_copy is not supported")
        old = None if self.value is None else self.value._storage.device
        device = old if place is None and old is not None else device_of(place)
        with dynamic_mode():
            array = np.asarray(array)
            bits = array.dtype == np.uint16  # as Paddle hands over bfloat16
            fresh = upload(array.view("bfloat16") if bits else array, device=device)
            if old is not None and old is not device:
                self.hold(None)
            self.write(fresh)

    def tensor(self) -> Tensor:
        """The tensor that it means now."""
        if self.value is None:
            raise RuntimeError("this tensor has no data yet; set it, or run the program that does")
        return self.value

    def _share_data_with(self, other: ScopeTensor) -> ScopeTensor:
        self.hold(other.tensor())
        return self

    def _copy(self, place: Any = None) -> ScopeTensor:
        from sampan.static.builder import dynamic_mode

        with dynamic_mode():
            source = self.tensor()
            twin = ScopeTensor(assign(detached(source)).to(place or source.place))
            flush()  # the source may be a feed, which the next run fills without asking
            return twin

    def _clear(self) -> None:
        self.hold(None)

    def _is_initialized(self) -> bool:
        return self.value is not None

    def _dtype(self) -> Any:
        return self.tensor().dtype

    def _place(self) -> Any:
        return self.tensor().place

    def shape(self) -> list[int]:
        """Its extents; [0] while it has no data."""
        return [0] if self.value is None else list(self.value.shape)

    _get_dims = shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.tensor().__array__(dtype)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self).__reduce__()  # a checkpoint holds plain arrays

    def __repr__(self) -> str:
        if self.value is None:
            return "DenseTensor(not initialized)"
        return f"DenseTensor({self.value._type}, {self._place()},\n{np.array(self)})"


class ScopeVariable:
    """A name in a scope."""

    def __init__(self) -> None:
        self._tensor = ScopeTensor()

    def get_tensor(self) -> ScopeTensor:
        """The handle on its value."""
        return self._tensor


class Scope:
    """Values by name. A scope also sees those of the one that it was made from."""

    def __init__(self) -> None:
        self._variables: dict[str, ScopeVariable] = {}
        self._parent: Scope | None = None

    def var(self, name: str) -> ScopeVariable:
        """This scope's own variable of a name, made if need be."""
        if name not in self._variables:
            self._variables[name] = ScopeVariable()
            ScopeTensor.changes += 1
        return self._variables[name]

    def find_var(self, name: str) -> ScopeVariable | None:
        """The variable of a name, here or further out, or None."""
        found = self._variables.get(name)
        return self._parent.find_var(name) if found is None and self._parent else found

    def handle(self, name: str) -> ScopeTensor:
        """The handle that a run reads and writes for a name."""
        return (self.find_var(name) or self.var(name)).get_tensor()

    def peek(self, name: str) -> Tensor | None:
        """The tensor that a name means now, if any."""
        found = self.find_var(name)
        return None if found is None else found.get_tensor().value

    def local_var_names(self) -> list[str]:
        """The names of its own variables."""
        return list(self._variables)

    def size(self) -> int:
        """How many of them there are."""
        return len(self._variables)

    def erase(self, names: list[str]) -> None:
        """Forget some of them."""
        for name in names:
            self._variables.pop(name, None)
        ScopeTensor.changes += 1

    def new_scope(self) -> Scope:
        """A scope inside this one."""
        inner = Scope()
        inner._parent = self
        return inner


_global = Inherited(Scope())


def global_scope() -> Scope:
    """The scope that runs use unless they are given another."""
    return _global.get()


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """A block in which `scope` is the global one."""
    if not isinstance(scope, Scope):
        raise TypeError(f"scope_guard: expected a Scope, but got {type(scope).__name__}")
    before = _global.swap(scope)
    try:
        yield
    finally:
        _global.swap(before)
