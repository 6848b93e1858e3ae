"""The dictionaries in which a layer keeps its members and its hooks."""

from __future__ import annotations

import itertools
import weakref
from collections import OrderedDict
from typing import Any

_hook_ids = itertools.count()


class Registry(OrderedDict[str, Any]):
    """A layer's parameters, buffers or sublayers by name.

    A member that is read as an attribute is lent to the layer's `__dict__`, where Python finds it
    ten times sooner. Programs edit these dictionaries directly, so any change takes the loans back.
    """

    def __init__(self, members: Any = (), owner: object = None) -> None:
        self._owner = None if owner is None else weakref.ref(owner)
        self._lent: list[str] = []
        super().__init__(members)

    def lend(self, name: str, layer: object) -> Any:
        """The member of this name, which `layer` has as a plain attribute until the next change."""
        member = self[name]
        if self._owner is not None and self._owner() is layer:
            vars(layer)[name] = member
            self._lent.append(name)
        return member

    def recall(self) -> None:
        """Take back all that was lent."""
        layer = self._owner() if self._lent and self._owner is not None else None
        while layer is not None and self._lent:
            name = self._lent.pop()
            if name in vars(layer) and vars(layer)[name] is self[name]:
                del vars(layer)[name]

    def __setitem__(self, name: str, member: Any) -> None:
        self.recall()
        super().__setitem__(name, member)

    def __delitem__(self, name: str) -> None:
        self.recall()
        super().__delitem__(name)

    def pop(self, *args: Any, **kwargs: Any) -> Any:
        self.recall()
        return super().pop(*args, **kwargs)

    def popitem(self, last: bool = True) -> tuple[str, Any]:
        self.recall()
        return super().popitem(last)

    def clear(self) -> None:
        self.recall()
        super().clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (), None, None, iter(self.items())


class HookRemoveHelper:
    """The handle of a registered hook, which has one id in all of `tables`."""

    def __init__(self, *tables: OrderedDict[int, Any]) -> None:
        self._tables = [weakref.ref(table) for table in tables]
        self._hook_id = next(_hook_ids)
        while any(self._hook_id in table for table in tables):  # after unpickling
            self._hook_id = next(_hook_ids)

    def remove(self) -> None:
        """Stop calling the hook."""
        for table in self._live_tables():
            table.pop(self._hook_id, None)

    def _live_tables(self) -> list[OrderedDict[int, Any]]:
        return [table for ref in self._tables if (table := ref()) is not None]

    # A layer that keeps a handle can be copied, and the copy's handle removes the copy's hook.
    def __getstate__(self) -> tuple[Any, ...]:
        return self._hook_id, self._live_tables()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._hook_id, self._tables = state[0], [weakref.ref(table) for table in state[1]]
