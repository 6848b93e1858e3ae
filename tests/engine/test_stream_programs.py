"""Random programs on several streams, with no wait of their own, against serial NumPy."""

import random

import numpy as np
import pytest
from engine.stalls import delay, held

import sampan as paddle
from sampan.device import Stream, stream_guard
from sampan.engine.codegen import queues
from sampan.engine.runtime import streams

TENSORS, STREAMS, STATEMENTS, STEPS, SIZE = 5, 3, 10, 5, 2048
MODULUS = 1_000_003  # integers, so that any change of order shows and rounding does not

FORMULAS = [
    lambda a, b: (a * 3 + b) % MODULUS,
    lambda a, b: (a * b + 1) % MODULUS,
    lambda a, b: (a + b.sum()) % MODULUS,
]


def draw(seed):
    """Initial values, and statements: a stream (None: the default), a formula, three tensors."""
    rng = random.Random(seed)
    lanes = [*range(STREAMS), *[None] * (seed % 2)]
    statements = [
        (rng.choice(lanes), rng.choice(FORMULAS), *rng.choices(range(TENSORS), k=3))
        for _ in range(STATEMENTS)
    ]
    return np.random.default_rng(seed).integers(MODULUS, size=(TENSORS, SIZE)), statements


def serial(values, statements):
    values = values.copy()
    for _, formula, target, a, b in statements * STEPS:
        values[target] = formula(values[a], values[b])
    return values


def dynamic(values, statements, before_step):
    tensors = [paddle.to_tensor(row) for row in values]
    lanes = {None: None} | {lane: Stream(priority=1 + lane % 2) for lane in range(STREAMS)}
    for _ in range(STEPS):
        before_step()
        for lane, formula, target, a, b in statements:
            with stream_guard(lanes[lane]):
                paddle.assign(formula(tensors[a], tensors[b]), tensors[target])
    return [tensor.numpy() for tensor in tensors]


def static(values, statements, before_step):
    main, startup, scope = paddle.static.Program(), paddle.static.Program(), paddle.static.Scope()
    paddle.enable_static()
    try:
        with paddle.static.program_guard(main, startup):
            state = [paddle.static.create_global_var([SIZE], 0, "int64", True) for _ in values]
            for lane, formula, target, a, b in statements:
                first = len(main.global_block().ops)
                paddle.assign(formula(state[a], state[b]), state[target])
                for op in main.global_block().ops[first:] if lane is not None else ():
                    op.dist_attr.execution_stream = f"lane {lane}"
        executor = paddle.static.Executor()
        executor.run(startup, scope=scope)
        handles = [scope.var(variable.name).get_tensor() for variable in state]
        for handle, row in zip(handles, values, strict=True):
            handle.set(row, paddle.CPUPlace())
        for _ in range(STEPS):
            before_step()
            executor.run(main, scope=scope)
        return [np.array(handle) for handle in handles]
    finally:
        paddle.disable_static()


@pytest.fixture
def matches_serial(monkeypatch, compiled):
    """Run a seed's program, with a delay before some of the plans."""
    rng, post = random.Random(), streams.Stream.post

    def delayed(stream, fields, *more):
        if queues.STEPS in fields and rng.random() < 0.3:
            delay(stream, rng.choice([200, 2000, 8000]))
        return post(stream, fields, *more)

    def matches(run, seed, before_step=lambda: None):
        rng.seed(seed)
        return np.array_equal(run(*draw(seed), before_step), serial(*draw(seed)))

    monkeypatch.setattr(streams.Stream, "post", delayed)
    yield matches
    paddle.device.synchronize()


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("run", [dynamic, static])
def test_a_program_matches_serial_execution(matches_serial, run, seed):
    assert matches_serial(run, seed)


@pytest.mark.parametrize("run", [dynamic, static])
def test_it_does_not_without_the_waits_from_one_step_to_the_next(matches_serial, monkeypatch, run):
    hazards, earlier = streams.hazards, {}

    def within_the_step(*buffers):
        return [t for t in hazards(*buffers) if t.number > earlier.get(t.stream, 0)]

    def before_step():
        earlier.update({s: s.last.number for s in streams.all_streams() if s.last})

    monkeypatch.setattr(streams, "hazards", within_the_step)
    assert matches_serial(run, 0), "the waits within a step are still there"
    assert not all(matches_serial(run, seed, before_step) for seed in range(0, 20, 2))


def test_a_wait_that_others_imply_is_dropped(monkeypatch, compiled):
    a, b, c = Stream(), Stream(), Stream()
    waits, post = [], streams.Stream.post

    def counting(stream, fields, *more):
        if queues.AWAITED in fields:
            waits.append((stream, more[0].stream))
        return post(stream, fields, *more)

    monkeypatch.setattr(streams.Stream, "post", counting)
    with held(a):
        with stream_guard(a):
            early = paddle.ones([SIZE])
        with stream_guard(a):
            late = early + 1
        with stream_guard(b):
            both = early + late  # two writes of one stream: the later is enough
        with stream_guard(c):
            total = late + both  # b has waited for a
        with stream_guard(c):
            total = total + early + both  # c has waited already
    assert waits == [(b._queue, a._queue), (c._queue, b._queue)]
    assert float(total.mean()) == 9
