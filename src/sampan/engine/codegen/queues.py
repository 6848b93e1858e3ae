"""The native side of a stream: a worker that serves a ring of commands without the GIL.

Progress is counters that only grow. One mutex and one condition guard them all, since they change
once for each plan, not for each kernel.
"""

from __future__ import annotations

from sampan.engine.codegen.scheduler import CONDITION, MUTEX, read_clock
from sampan.engine.codegen.writer import Module, Value, Writer, constant, word

# A queue, in words.
POSTED, DONE, FIRST_BOARD, RING = 0, 1, 2, 8
RING_COMMANDS = 256
# A command waits for another queue's counter, if it names one, and then runs steps, if it has any.
AWAITED, AWAITED_VALUE, STEPS, STEP_COUNT, TABLE, ENDED, COMMAND_WORDS = range(7)
QUEUE_WORDS = RING + RING_COMMANDS * COMMAND_WORDS

_IDLE_NANOSECONDS = 2_000_000_000  # after which a worker ends; new work starts another


def write_queues(module: Module) -> None:
    """Define `advance`, `reach` and `serve`."""
    with module.function("advance", pool="ptr", counter="ptr", value="i64") as w:
        pool, counter, value = w.parameters
        _posix(w, "mutex_lock", pool, MUTEX)
        w.store(value, counter)
        _posix(w, "cond_broadcast", pool, CONDITION)
        _posix(w, "mutex_unlock", pool, MUTEX)
    parameters = {"pool": "ptr", "counter": "ptr", "value": "i64", "nanoseconds": "i64"}
    with module.function("reach", True, "i64", **parameters) as w:
        _write_reach(w)
    with module.function("serve", pool="ptr", queue="ptr") as w:
        _write_serve(w)


def _posix(w: Writer, name: str, pool: Value, field: int, *more: Value) -> Value:
    return w.call(f"pthread_{name}", w.offset(pool, field, 8), *more, element="i32")


def _write_reach(w: Writer) -> None:
    """Sleep until a counter has a value or the time is up; gives 1 if it has."""
    pool, counter, value, nanoseconds = w.parameters
    deadline = w.reserve("[2 x i64]")
    end = w.add(read_clock(w, constant(0, "i32")), nanoseconds)
    for field, part in enumerate(w.divmod(end, 1_000_000_000)):
        w.store(part, w.offset(deadline, field, 8))
    _posix(w, "mutex_lock", pool, MUTEX)
    with w.forever() as again:
        w.proceed_if(w.compare("slt", w.load(counter, "i64"), value), again)
        status = _posix(w, "cond_timedwait", pool, CONDITION, w.offset(pool, MUTEX, 8), deadline)
        w.proceed_if(w.compare("eq", status, 0), again)
    reached = w.compare("sge", w.load(counter, "i64"), value)
    _posix(w, "mutex_unlock", pool, MUTEX)
    w.finish(w.convert("zext", reached, "i64"))


def _write_serve(w: Writer) -> None:
    pool, queue = w.parameters

    def reach(counter: Value, value: Value) -> Value:
        reached = w.call("reach", pool, counter, value, word(_IDLE_NANOSECONDS), element="i64")
        return w.compare("ne", reached, 0)

    with w.forever() as serving:
        done = w.item(queue, DONE)
        w.proceed_if(reach(w.offset(queue, POSTED, 8), w.add(done, 1)), serving)
        slot = w.mul(w.binary("urem", done, RING_COMMANDS), COMMAND_WORDS)
        command = w.offset(queue, w.add(slot, RING), 8)
        with w.when(w.compare("ne", w.item(command, AWAITED), 0)), w.forever() as waiting:
            reached = reach(w.item(command, AWAITED, "ptr"), w.item(command, AWAITED_VALUE))
            w.proceed_if(w.compare("eq", reached, 0), waiting)
        with w.when(w.compare("ne", w.item(command, STEP_COUNT), 0)):
            steps, table = (w.item(command, field, "ptr") for field in (STEPS, TABLE))
            count, board = w.item(command, STEP_COUNT), w.item(queue, FIRST_BOARD)
            w.call("run", pool, steps, count, table, board)
        w.store(read_clock(w), w.offset(command, ENDED, 8))
        w.call("advance", pool, w.offset(queue, DONE, 8), w.add(done, 1))
