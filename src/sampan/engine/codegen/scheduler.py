"""The native loops that walk a plan and share its kernels' tasks among threads.

A thread that runs a plan takes a board of the pool and posts each parallel step there. It takes
tasks from the front and the workers from the back, so that with few threads each keeps to its own
end of the data from one kernel to the next. Nobody waits for a worker that has taken no task.
"""

from __future__ import annotations

import time

from sampan.engine.codegen.kernels import ARENA, CLOCK, FAILED, FIRST_STEP
from sampan.engine.codegen.writer import Module, Value, Writer, constant, word

# The pool, in words. Fields that different threads write lie in different cache lines.
WORKER_COUNT, ACQUIRE, RELEASE, SLEEPERS, BOARDS_USED, MUTEX, CONDITION = 0, 1, 2, 16, 17, 32, 48
BOARDS, BOARD_COUNT, BOARD_WORDS = 64, 12, 32
WORKERS, WORKER_WORDS = BOARDS + BOARD_COUNT * BOARD_WORDS, 16
# A board. TASKS holds the first unclaimed task in its low half, and their end in its high half.
TASKS, FUNCTION, ARGS, TABLE, TAKEN, FINISHED = 0, 1, 2, 3, 4, 16
# A worker.
POOL, LOCK, SCRATCH, ASLEEP = 0, 1, 2, 3

STEP_WORDS = 3  # function, args, number of tasks

_SPINS_BEFORE_SLEEP = 1 << 18  # a few milliseconds, which bridge a step's Python
_SPINS_PER_YIELD = 1 << 8  # so that more threads than cores do not starve each other


def first_board(urgent: bool) -> int:
    """Where a stream starts to look for a free board. Workers serve the first boards first."""
    return 0 if urgent else 2


def read_clock(w: Writer, clock: Value | None = None) -> Value:
    """Nanoseconds, by default as `time.monotonic_ns` counts them."""
    now = w.reserve("[2 x i64]")
    monotonic = getattr(time, "CLOCK_UPTIME_RAW", time.CLOCK_MONOTONIC)
    w.call("clock_gettime", clock or constant(monotonic, "i32"), now, element="i32")
    return w.add(w.mul(w.item(now, 0), 1_000_000_000), w.item(now, 1))


def write_scheduler(module: Module) -> None:
    """Define `run`, which walks steps until a check fails, and `work`."""
    with module.function(
        "run", pool="ptr", steps="ptr", count="i64", table="ptr", board="i64"
    ) as w:
        _write_run(w)
    with module.function("work", worker="ptr") as w:
        _write_work(w)


def _at(w: Writer, block: Value, field: int | Value) -> Value:
    return w.offset(block, field, 8)


def _read(w: Writer, address: Value) -> Value:
    return w.emit(f"load atomic i64, {address} acquire, align 8", "i64")


def _publish(w: Writer, x: Value, address: Value) -> None:
    w.lines.append(f"store atomic {x}, {address} release, align 8")


def _change(w: Writer, op: str, address: Value, x: int | Value) -> Value:
    """An atomic update, which gives the value before."""
    return w.emit(f"atomicrmw {op} {address}, {word(x)} seq_cst", "i64")


def _pause(w: Writer, spins: Value) -> None:
    if w.target.triple.startswith("x86_64"):
        w.call("llvm.x86.sse2.pause")
    with w.when(w.compare("eq", w.binary("urem", spins, _SPINS_PER_YIELD), _SPINS_PER_YIELD - 1)):
        w.call("sched_yield", element="i32")


def _take_tasks(w: Writer, board: Value, scratch: Value, from_back: bool) -> Value:
    """Run tasks until none is unclaimed, and count them."""
    tasks, done = _at(w, board, TASKS), w.variable(0)
    with w.forever() as again:
        seen = _read(w, tasks)
        first, end = w.binary("and", seen, 0xFFFFFFFF), w.binary("lshr", seen, 32)
        w.proceed_if(w.compare("ult", first, end), again)
        claimed = w.add(seen, -(1 << 32) if from_back else 1)
        outcome = w.emit(f"cmpxchg {tasks}, {seen}, {claimed} acq_rel acquire", "{i64, i1}")
        with w.when(w.emit(f"extractvalue {outcome}, 1", "i1")):
            # The step cannot end before this task does, so the board is still that step's.
            function, args, table = (w.item(board, f, "ptr") for f in (FUNCTION, ARGS, TABLE))
            w.call(function, args, table, w.sub(end, 1) if from_back else first, scratch)
            w.set(done, w.add(w.get(done), 1))
    return w.get(done)


def _wake_workers(w: Writer, pool: Value, wanted: Value) -> None:
    # A worker that falls asleep just after this misses one step, which costs time and nothing else.
    with (
        w.when(w.compare("sgt", _read(w, _at(w, pool, SLEEPERS)), 0)),
        w.loop(0, w.least(w.item(pool, WORKER_COUNT), wanted)) as i,
    ):
        worker = _at(w, pool, w.add(w.mul(i, WORKER_WORDS), WORKERS))
        with w.when(w.compare("ne", _change(w, "xchg", _at(w, worker, ASLEEP), 0), 0)):
            _change(w, "sub", _at(w, pool, SLEEPERS), 1)
            w.call(w.item(pool, RELEASE, "ptr"), w.item(worker, LOCK, "ptr"))


def _board(w: Writer, pool: Value, number: Value) -> Value:
    return _at(w, pool, w.add(w.mul(number, BOARD_WORDS), BOARDS))


def _note_time(w: Writer, table: Value, step: Value, field: int) -> None:
    with w.when(w.compare("ne", w.item(table, CLOCK), 0)):
        distance = w.sub(w.convert("ptrtoint", step, "i64"), w.item(table, FIRST_STEP))
        entry = w.offset(
            w.item(table, CLOCK, "ptr"), w.binary("udiv", distance, 8 * STEP_WORDS), 16
        )
        w.store(read_clock(w), _at(w, entry, field))


def _write_run(w: Writer) -> None:
    pool, steps, count, table, first = w.parameters
    scratch = w.item(table, ARENA, "ptr")

    tried = w.variable(w.select(w.compare("eq", w.item(pool, WORKER_COUNT), 0), BOARD_COUNT, first))
    with w.forever() as again:
        w.proceed_if(w.compare("slt", w.get(tried), BOARD_COUNT), again)
        taken = _change(w, "xchg", _at(w, _board(w, pool, w.get(tried)), TAKEN), 1)
        w.proceed_if(w.compare("ne", taken, 0), again)
        w.set(tried, w.add(w.get(tried), 1))
    board, has_board = _board(w, pool, w.get(tried)), w.compare("slt", w.get(tried), BOARD_COUNT)
    with w.when(has_board):
        _change(w, "max", _at(w, pool, BOARDS_USED), w.add(w.get(tried), 1))

    number = w.variable(0)
    with w.forever() as again:
        w.proceed_if(w.compare("slt", w.get(number), count), again)
        w.proceed_if(w.compare("eq", w.item(table, FAILED), 0), again)
        step = _at(w, steps, w.mul(w.get(number), STEP_WORDS))
        function, args, tasks = w.item(step, 0, "ptr"), w.item(step, 1, "ptr"), w.item(step, 2)
        _note_time(w, table, step, 0)
        shared = w.binary("and", has_board, w.compare("sgt", tasks, 1))
        with w.loop(0, w.select(shared, 0, tasks)) as task:
            w.call(function, args, table, task, scratch)
        with w.when(shared):
            for field, x in (
                (FUNCTION, function),
                (ARGS, args),
                (TABLE, table),
                (FINISHED, word(0)),
            ):
                w.store(x, _at(w, board, field))
            _publish(w, w.binary("shl", tasks, 32), _at(w, board, TASKS))
            _wake_workers(w, pool, w.sub(tasks, 1))
            others = w.sub(tasks, _take_tasks(w, board, scratch, from_back=False))
            spins = w.variable(0)
            with w.forever() as waiting:
                w.proceed_if(w.compare("ne", _read(w, _at(w, board, FINISHED)), others), waiting)
                _pause(w, w.get(spins))
                w.set(spins, w.add(w.get(spins), 1))
        _note_time(w, table, step, 1)
        w.set(number, w.add(w.get(number), 1))

    with w.when(has_board):
        _publish(w, word(0), _at(w, board, TAKEN))


def _write_work(w: Writer) -> None:
    (worker,) = w.parameters
    pool, scratch = w.item(worker, POOL, "ptr"), w.item(worker, SCRATCH, "ptr")
    idle = w.variable(0)
    with w.forever():
        with w.loop(0, _read(w, _at(w, pool, BOARDS_USED))) as number:
            board = _board(w, pool, number)
            done = _take_tasks(w, board, scratch, from_back=True)
            with w.when(w.compare("ne", done, 0)):
                _change(w, "add", _at(w, board, FINISHED), done)
                w.set(idle, word(0))
        _pause(w, w.get(idle))
        w.set(idle, w.add(w.get(idle), 1))
        with w.when(w.compare("sge", w.get(idle), _SPINS_BEFORE_SLEEP)):
            _change(w, "add", _at(w, pool, SLEEPERS), 1)
            _publish(w, word(1), _at(w, worker, ASLEEP))
            lock, blocking = w.item(worker, LOCK, "ptr"), constant(1, "i32")
            w.call(w.item(pool, ACQUIRE, "ptr"), lock, blocking, element="i32")
            w.set(idle, word(0))
