"""Recurrent networks, the lists of tensors that loops fill, and assertions."""

from __future__ import annotations

import weakref
from typing import Any

import sampan as paddle
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tensor import Tensor
from sampan.formats.operators.meaning import define, means
from sampan.nn import functional as F
from sampan.nn.functional.recurrent import recur


@means(
    "rnn",
    """x pre_state:list weight_list:list sequence_length? dropout_state? | dropout_prob:f32=0.0
    is_bidirec:bool=False num_layers:i32=1 mode:str is_test:bool=False
    | input_size:i32=0 hidden_size:i32=0 seed:i32=0 -> out dropout_state state:list -reserve""",
    is_random=True,
)
def _rnn(
    x: Tensor,
    firsts: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor | None,
    _: Any,
    dropout: float,
    both_ways: bool,
    depth: int,
    mode: str,
    is_test: bool,
) -> Any:
    """`weights` has the two matrices of each cell, and then the two biases of each."""
    ways, lasts = 2 if both_ways else 1, []
    lengths = None if lengths is None else lengths.astype("int64")
    biases: list[Any] = [*weights[2 * ways * depth :], *[None] * len(weights)]
    for layer in range(depth):
        x = F.dropout(x, dropout, training=not is_test) if layer else x
        outputs = []
        for way, cell in enumerate(range(layer * ways, (layer + 1) * ways)):
            h, c = firsts[0][cell], firsts[1][cell] if firsts[1:] else None
            own = weights[2 * cell], weights[2 * cell + 1], biases[2 * cell], biases[2 * cell + 1]
            y, last = recur(x, h, c, *own, None, lengths, mode=mode, reverse=bool(way))
            outputs.append(y)
            lasts.append(last)
        x = paddle.concat(outputs, -1)
    return x, paddle.zeros([0], "uint8"), [paddle.stack(s) for s in zip(*lasts, strict=True)]


@means("assert", "condition data:list | | summarize:i64=20 ->", reads_values=True, has_effects=True)
def _assert(condition: Tensor, data: list[Tensor]) -> None:
    if not condition:
        shown = "".join(f" {x.tolist()!r:.200}" for x in data)
        raise ValueError(f"an assertion of the model fails for this input, with the values:{shown}")


# A program's values are tensors, so an empty one stands for each list while it runs.
_LISTS: weakref.WeakKeyDictionary[Storage, list[Any]] = weakref.WeakKeyDictionary()


def _holding(items: list[Any]) -> Tensor:
    handle = paddle.zeros([0])
    _LISTS[handle._storage] = items
    return handle


def _write(array: Tensor, x: Tensor, position: int) -> Tensor:
    items = _LISTS[array._storage]
    if not 0 <= position <= len(items):
        raise IndexError(f"position {position} is beyond an array of {len(items)} tensors")
    items[position : position + 1] = [x]
    return array


def _pop(array: Tensor, position: int) -> tuple[Tensor, Tensor]:
    return array, _LISTS[array._storage].pop(position)


def _joined(array: Tensor, axis: int, stacks: bool) -> tuple[Tensor, Tensor]:
    items = _LISTS[array._storage]
    extents = paddle.to_tensor([1 if stacks else x.shape[axis] for x in items], "int32")
    return (paddle.stack if stacks else paddle.concat)(items, axis), extents


for _name, _signature, _rule in (
    ("create_array", "| | dtype:dtype=None", lambda: _holding([])),
    ("assign_array", "array", lambda array: _holding(list(_LISTS[array._storage]))),
    ("array_length", "array", lambda array: paddle.to_tensor([len(_LISTS[array._storage])])),
    ("array_read", "array i:number", lambda array, i: _LISTS[array._storage][i]),
    ("slice_array_dense", "array i:number", lambda array, i: _LISTS[array._storage][i]),
    ("array_pop", "array | index:i32 -> array out", _pop),
    ("array_write_", "array x i:number", _write),
    ("array_to_tensor", "array | axis:i32=0 use_stack:bool=False -> out extents", _joined),
):
    define(_name, _signature, _rule, reads_values=True, has_effects=True)


define("gather_tree", "ids parents", F.gather_tree)
define(
    "sequence_mask",
    "x max_len:number | out_dtype:dtype",
    lambda x, most, dtype: F.sequence_mask(x, None if most < 0 else most, dtype),
    reads_values=True,
)
define(
    "viterbi_decode",
    "potentials transition_params lengths | include_bos_eos_tag:bool -> scores path",
    lambda *given: paddle.text.viterbi_decode(*given),
    reads_values=True,
)
