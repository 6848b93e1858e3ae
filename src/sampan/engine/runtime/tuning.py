"""Choosing a product's blocks by timing them. Blocks decide who computes what, and never a bit."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable

from sampan.engine import settings
from sampan.engine.codegen.kernels import FIRST_BUFFER, NO_SHIFT, PRODUCT_WORDS, SCRATCH_BYTES
from sampan.engine.codegen.target import Target
from sampan.engine.compiler.blocking import ceil_div, round_up
from sampan.engine.compiler.plan import Launch, Plan
from sampan.engine.runtime import debug, disk_cache
from sampan.engine.runtime.buffers import Buffer, aligned_memory
from sampan.engine.runtime.devices import CPU
from sampan.engine.runtime.replay import Executable, Run
from sampan.engine.runtime.streams import default_stream
from sampan.engine.runtime.threads import thread_count

CANDIDATES = 4

_ROUNDS = 5
_MARGIN = 0.97  # the estimate's choice stands unless another is clearly faster
_ITEM_BYTES = 8  # the widest element

_choices: dict[str, int] = {}


def choose(tiles: int, target: Target, candidate: Callable[[int], Launch]) -> Launch:
    """One of a product's launches, which are numbered from the best estimate on."""
    estimated = candidate(0)
    if tiles == settings.ESTIMATED:
        return estimated
    trial, _ = _trial(estimated)
    facts = f"blocks {target} {thread_count()} {trial.kernel} {trial.args}"
    key = hashlib.sha256(facts.encode()).hexdigest()
    if key not in _choices:
        if kept := disk_cache.load(key):
            _choices[key] = kept[0]
        elif tiles == settings.TIMED:
            _choices[key] = _fastest([estimated, *map(candidate, range(1, CANDIDATES))], target)
            disk_cache.store(key, bytes([_choices[key]]))
    return candidate(_choices[key]) if _choices.get(key) else estimated


def _trial(launch: Launch) -> tuple[Launch, int]:
    """The product alone, with its three matrices in one buffer, and that buffer's size."""
    words = dict(zip(PRODUCT_WORDS, launch.args[9:], strict=False))
    args, size = launch.args[: words["epilogue_args"]], 0
    for number, matrix in enumerate("abc"):
        reaches = []
        for at in (at for name, at in words.items() if name.startswith(f"{matrix}_")):
            if at > 1:  # a walk, not the flag c_in_scratch
                walk = args[at + 1 : at + 1 + 2 * args[at]]
                reaches += [(n - 1) * step for n, step in zip(walk[::2], walk[1::2], strict=True)]
        if matrix == "c":
            further_parts = ceil_div(words["k"], max(words["part_k"], 1)) - 1
            reaches += [words["n"] * _ITEM_BYTES, max(further_parts, 0) * words["part_bytes"]]
        first = size - sum(reach for reach in reaches if reach < 0)
        args[3 * number : 3 * number + 3] = FIRST_BUFFER, first, NO_SHIFT
        size = round_up(size + sum(map(abs, reaches)) + _ITEM_BYTES, 4096) + 256
    return launch._replace(args=args, epilogue=None), size


def _fastest(launches: list[Launch], target: Target) -> int:
    trials = [_trial(launch) for launch in launches]
    distinct = [i for i, trial in enumerate(trials) if trial not in trials[:i]]
    if len(distinct) == 1:
        return 0
    scratch = Buffer(*aligned_memory(trials[0][1]))
    scratch.memory.fill(0)  # leftovers might be subnormal, which is slow
    plans = {i: Plan([trials[i][0]], [], [], [], SCRATCH_BYTES, [], [], [0]) for i in distinct}
    codes = {i: Executable(plan, target, 1, "") for i, plan in plans.items()}
    rounds = [{i: _seconds(code, scratch) for i, code in codes.items()} for _ in range(_ROUNDS)]
    best = min(distinct, key=lambda i: min(x[i] for x in rounds) * (1 if i else _MARGIN))
    if settings.debug:
        name = debug.step_name(trials[0][0])
        debug.say(f"timed {len(distinct)} blockings of {name}, and chose number {best}")
    return best


def _seconds(code: Executable, scratch: Buffer) -> float:
    stream = default_stream(CPU)
    run = Run(code, [scratch], (), stream, {}, True)
    began = time.perf_counter()
    run.finish(stream.first_board)
    return time.perf_counter() - began
