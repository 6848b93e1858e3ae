"""Methods of `Tensor` that are functions of other modules, which load when one is first used."""

from __future__ import annotations

import importlib
from typing import Any

from sampan.engine.eager.tensor import Tensor

_HOMES = {
    "sampan.signal": "istft stft",
    "sampan.sparse.tensor": """coalesce cols crows dense_dim indices is_coalesced nnz
        sparse_dim to_dense to_sparse_coo to_sparse_csr values""",
}


class _Borrowed:
    def __init__(self, home: str, name: str) -> None:
        self.home, self.name = home, name

    def __get__(self, tensor: Tensor | None, owner: type) -> Any:
        function = getattr(importlib.import_module(self.home), self.name)
        setattr(Tensor, self.name, function)
        return function.__get__(tensor, owner)


for _home, _names in _HOMES.items():
    for _name in _names.split():
        setattr(Tensor, _name, _Borrowed(_home, _name))
