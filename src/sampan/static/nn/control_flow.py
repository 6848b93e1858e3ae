"""Branches and loops on tensors: Python's own in dynamic mode, nested blocks in a program."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import TensorType
from sampan.static import builder
from sampan.static.calls import covering, filled, taken_apart
from sampan.static.nn.blocks import Blocks
from sampan.static.nn.callbacks import Assert as Assert
from sampan.static.variable import plain
from sampan.tensor.creation import to_tensor
from sampan.utils.layers_utils import flatten, map_structure, pack_sequence_as

__all__ = ["case", "cond", "switch_case", "while_loop"]

Branch = Callable[[], Any]


def _is_building() -> bool:
    return this_thread.trace.builder is not None


def _require_callable(what: str, function: Any) -> None:
    if not callable(function):
        raise TypeError(f"{what} must be callable, but is a {type(function).__name__}")


def _require_single(what: str, x: Any) -> None:
    if not isinstance(x, Tensor) or any(n not in (1, -1) for n in x._type.shape):
        got = x._type if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(f"{what} must be a tensor of one element, but is a {got}")


def _item(x: Any) -> Any:
    return host_array(x).item() if isinstance(x, Tensor) else x


def _with_tensors(nest: Any) -> Any:
    """A nest whose numbers are tensors, which a program can choose among and change."""
    numbers = int | float | np.generic | np.ndarray
    return map_structure(lambda x: to_tensor(x) if isinstance(x, numbers) else x, nest)


def _covering(what: str, first: Sequence[TensorType], second: Sequence[TensorType]) -> list[Any]:
    for a, b in zip(first, second, strict=True):
        if a.dtype is not b.dtype or a.ndim != b.ndim:
            raise ValueError(f"{what} differ in dtype or in their number of axes: {a} and {b}")
    return list(map(covering, first, second))


def _select(kind: str, chooser: Tensor, keys: Sequence[Any], branches: Sequence[Branch]) -> Any:
    """Append an operator that runs the branch whose key `chooser` equals, or else the last."""
    blocks, nests = Blocks(), []

    def body(branch: Branch) -> list[Tensor]:
        nest, tensors = taken_apart(_with_tensors(branch()))
        nests.append(nest)
        return tensors

    found = [blocks.build(functools.partial(body, branch)) for branch in branches]
    outlines = [(flatten(nest), _keys(nest)) for nest in nests]
    if any(outline != outlines[0] for outline in outlines):
        counts = " and ".join(str(len(types)) for types in found)
        raise ValueError(f"{kind}: the branches' results, of {counts} tensors, differ in structure")
    types = functools.reduce(functools.partial(_covering, f"{kind}: the results"), found)
    return filled(nests[0], append_choice(blocks, kind, chooser, keys, types))


def append_choice(
    blocks: Blocks, kind: str, chooser: Tensor, keys: Sequence[Any], types: Sequence[TensorType]
) -> list[Any]:
    """The operator of `_select`, for blocks that are built."""
    count = len(blocks.blocks)

    def choose(*arguments: Any) -> list[Tensor]:
        value = _item(arguments[count])
        run = arguments[keys.index(value) if value in keys else count - 1]
        return run(*arguments[count + 1 :])

    return blocks.append(kind, choose, [chooser], types, {"keys": list(keys)})


def _keys(nest: Any) -> Any:
    """The containers of a nest, with lists and tuples alike."""
    if isinstance(nest, dict):
        return {key: _keys(part) for key, part in nest.items()}
    return list(map(_keys, nest)) if isinstance(nest, list | tuple) else None


def cond(
    pred: Tensor | bool,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    name: str | None = None,
    return_names: Any = None,
) -> Any:
    """`true_fn()` if `pred` holds, or else `false_fn()`. A program builds both and runs one."""
    if_true, if_false = branches = [fn or (lambda: None) for fn in (true_fn, false_fn)]
    _require_callable("cond: true_fn", if_true)
    _require_callable("cond: false_fn", if_false)
    if isinstance(pred, Tensor):
        _require_single("cond: pred", pred)
        if _is_building():
            return _select("cond", pred, [False], branches[::-1])
    return if_true() if pred else if_false()


def case(
    pred_fn_pairs: Sequence[tuple[Tensor, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """The result of the first function whose predicate holds, else of `default` or of the last."""
    if not isinstance(pred_fn_pairs, list | tuple) or not pred_fn_pairs:
        raise TypeError(f"case: expected a list of (pred, fn) pairs, but got {pred_fn_pairs!r}")
    for pair in pred_fn_pairs:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError(f"case: expected a (pred, fn) tuple, but got {pair!r}")
        _require_single("case: a predicate", pair[0])
        _require_callable("case: a branch", pair[1])
    pairs = list(pred_fn_pairs)
    otherwise = pairs.pop()[1] if default is None else default
    _require_callable("case: default", otherwise)
    for pred, branch in reversed(pairs):
        otherwise = functools.partial(cond, pred, branch, otherwise)
    return otherwise()


def _numbered(branch_fns: Any) -> dict[int, Branch]:
    if not isinstance(branch_fns, list | tuple | dict) or not branch_fns:
        raise TypeError(f"switch_case: expected a list or a dict of branches, got {branch_fns!r}")
    pairs = list(branch_fns.items() if isinstance(branch_fns, dict) else branch_fns)
    numbered: dict[int, Branch] = {}
    for pair in enumerate(pairs) if all(map(callable, pairs)) else pairs:
        if not isinstance(pair, tuple) or len(pair) != 2 or not isinstance(pair[0], int):
            raise TypeError(f"switch_case: expected an (int, fn) tuple, but got {pair!r}")
        if pair[0] in numbered:
            raise ValueError(f"switch_case: the index {pair[0]} has two branches")
        _require_callable("switch_case: a branch", pair[1])
        numbered[pair[0]] = pair[1]
    return numbered


def switch_case(
    branch_index: Tensor, branch_fns: Any, default: Branch | None = None, name: str | None = None
) -> Any:
    """The result of the function with that index, else of `default` or of the highest index."""
    _require_single("switch_case: branch_index", branch_index)
    if not branch_index.dtype.is_integer:
        raise TypeError(f"switch_case: branch_index is {branch_index.dtype.label}, not an integer")
    numbered = _numbered(branch_fns)
    default = numbered.pop(max(numbered)) if default is None else default
    _require_callable("switch_case: default", default)
    if _is_building():
        return _select("switch_case", branch_index, list(numbered), [*numbered.values(), default])
    return numbered.get(_item(branch_index), default)()


def _tested(test: Callable[..., Tensor], state: Any) -> Tensor:
    going = test(*state)
    going = to_tensor(going) if isinstance(going, bool) else going
    _require_single("while_loop: the result of cond", going)
    if going.dtype is not dtypes.bool_:
        raise TypeError(f"while_loop: cond must give a bool, but gives {going.dtype.label}")
    return going


def _stepped(body: Callable[..., Any], state: Any) -> Any:
    result = body(*state)
    result = result if isinstance(result, list | tuple) else [result]
    if _keys(result) != _keys(state):
        raise ValueError(
            f"while_loop: body gives {len(flatten(result))} values, which lack the structure of "
            f"the {len(flatten(state))} in loop_vars"
        )
    return pack_sequence_as(state, flatten(result))


def _repeat(count: int, test: Callable[..., Any], step: Callable[..., Any], *state: Any) -> Any:
    while True:
        going, *carried = test(*state)
        state = (*state[:count], *carried)
        if not _item(going):
            return state
        state = step(*state)


def append_loop(blocks: Blocks, start: Sequence[Tensor], types: Sequence[TensorType]) -> list[Any]:
    """Append an operator that runs the second block for as long as the first gives true."""
    return blocks.append("while", functools.partial(_repeat, len(start)), start, types)


def while_loop(
    cond: Callable[..., Tensor],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> Any:
    """Replace `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` holds.

    In a program, `body` is built a second time if it changes an extent, which is then unknown.
    """
    _require_callable("while_loop: cond", cond)
    _require_callable("while_loop: body", body)
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(f"while_loop: loop_vars is a {type(loop_vars).__name__}, not a list")
    if not loop_vars:
        raise ValueError("while_loop: loop_vars is empty")
    if not _is_building():
        while _item(_tested(cond, loop_vars)):
            loop_vars = _stepped(body, loop_vars)
        return loop_vars
    nest, start = taken_apart(_with_tensors(loop_vars))

    def step(*tensors: Tensor) -> list[Tensor]:
        after, results = taken_apart(_with_tensors(_stepped(body, filled(nest, tensors))))
        if flatten(after) != flatten(nest):
            raise ValueError("while_loop: body changes a loop variable that is no tensor or number")
        return results

    blocks, types = Blocks(), [plain(x._type) for x in start]
    outer = builder.current_block()
    while True:
        count = len(outer.program.widened)
        blocks.build(lambda *tensors: [_tested(cond, filled(nest, tensors))], types)
        found = blocks.build(step, types)
        wider = _covering("while_loop: a variable and its next value", types, found)
        # A later round would read from an outer variable what this one has written to it.
        stale = any(outer.find(symbol) is not None for symbol in outer.program.widened[count:])
        if not stale and all(map(TensorType.matches, wider, types)):
            return filled(nest, append_loop(blocks, start, types))
        blocks.discard()
        types = wider
