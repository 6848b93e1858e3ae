"""What every model goes through, after it is read and before it is written."""

from __future__ import annotations

import itertools
from collections import ChainMap, Counter
from typing import Any

from sampan.formats.model import Body, Model, Op, Value, values_in, with_values
from sampan.formats.operators import MEANINGS, Slot
from sampan.formats.operators.meaning import REQUIRED

Current = ChainMap[Value, Value]  # what each variable holds by now

CONTROL = ("if", "while")
NUMERIC = ("number", "numbers", "ints", "scalars")  # inputs that are read as Python's numbers


def _mentioned(body: Body) -> Counter[Value]:
    return body.uses() + Counter(x for op in body.walk() for x in op.writes())


def _assigned(op: Op) -> list[Value]:
    """The variables that an operator's bodies give new values. A list changes in place instead."""
    inner = (x for body in op.bodies for x in body.walk() if x.kind != "array_write_")
    return list(dict.fromkeys(value for x in inner for value in x.writes()))


class _Renaming:
    def __init__(self, model: Model) -> None:
        self.mentions = _mentioned(model.body)

    def body(self, body: Body, outer: Current, carried: list[Value], looping: bool) -> Body:
        current, new = outer.new_child(), Body()
        new.arguments = [self._define(x, current) for x in body.arguments + carried * looping]
        for op in body.ops:
            if op.kind in CONTROL:
                new.ops.append(self._control(op, current, new))
            else:
                args = {name: self._read(x, current) for name, x in op.args.items()}
                if op.kind == "assign" and args["x"].type.matches(op.outputs[0].type):
                    current[op.outputs[0]] = args["x"]
                elif op.kind == "array_write_":
                    new.ops.append(Op(op.kind, args, [self._define(op.outputs[0], ChainMap())]))
                else:
                    new.ops.append(Op(op.kind, args, self._define(op.outputs, current)))
        new.results = self._read(body.results + carried, current)
        return new

    def _control(self, op: Op, current: Current, into: Body) -> Op:
        inside = sum(map(_mentioned, op.bodies), Counter[Value]())
        carried = [x for x in _assigned(op) if x in current or self.mentions[x] > inside[x]]
        for x in carried:
            if x not in current:  # one path leaves it unset, and then nothing reads it
                into.ops.append(_placeholder(self._define(x, current)))
        args = {name: self._read(x, current) for name, x in op.args.items()}
        if op.kind == "while":
            args["carried"] += self._read(carried, current)
        bodies = [self.body(body, current, carried, op.kind == "while") for body in op.bodies]
        return Op(op.kind, args, self._define(op.outputs + carried, current), bodies)

    @staticmethod
    def _define(nest: Any, current: Current) -> Any:
        def define(x: Value) -> Value:
            current[x] = Value(x.type, x.name, x.is_array)
            return current[x]

        return with_values(define, nest)

    @staticmethod
    def _read(nest: Any, current: Current) -> Any:
        return with_values(lambda x: current.get(x, x), nest)


def _placeholder(x: Value) -> Op:
    if x.is_array:
        return Op("create_array", {"dtype": x.type.dtype}, [x])
    shape = [max(n, 0) for n in x.type.shape]
    return Op("full", {"shape": shape, "value": 0, "dtype": x.type.dtype}, [x])


def assign_once(model: Model) -> None:
    """Give each write a value of its own, and drop the copies that this makes needless.

    What a branch or a loop writes outside itself becomes one more of its results.
    """
    for op in model.body.walk():
        if kept := [x.name for x in op.writes() if x in model.weights]:
            op.kind = f"{op.kind} that writes the weight '{kept[0]}'"
    weights = ChainMap({x: x for x in model.weights})
    model.body = _Renaming(model).body(model.body, weights, [], False)


def inline_numbers(model: Model) -> None:
    """Put the constants that are read as numbers, such as shapes and axes, in their readers."""
    constants: dict[Value, list[Any]] = {}
    for op in model.body.walk():
        if op.kind == "full_int_array":
            constants[op.outputs[0]] = op.args["value"]
        elif op.kind == "full" and op.args["shape"] in ([], [1]):
            value, dtype = op.args["value"], op.args["dtype"]
            constants[op.outputs[0]] = [
                dtype.numpy.type(value).item() if dtype.is_float else int(value)
            ]
        for slot in MEANINGS[op.kind].inputs if op.kind in MEANINGS else ():
            given = op.args[slot.name]
            if slot.kind in NUMERIC and type(given) is list:
                op.args[slot.name] = with_values(lambda x: constants.get(x, [x])[0], given)
            elif slot.kind in NUMERIC and type(given) is Value and given in constants:
                numbers = constants[given]
                op.args[slot.name] = numbers[0] if slot.kind == "number" else numbers


def share_repeats(body: Body, seen: ChainMap[Any, Op], same: dict[Value, Value]) -> None:
    """Keep only the first of operators that do the same."""
    seen, kept = seen.new_child(), []
    for op in body.ops:
        op.args = {name: with_values(lambda x: same.get(x, x), x) for name, x in op.args.items()}
        for inner in op.bodies:
            share_repeats(inner, seen, same)
        pure = op.kind in MEANINGS and not (MEANINGS[op.kind].is_random or _has_effects(op))
        key = op.kind, repr(with_values(id, list(op.args.values()))), *op.reads()
        if pure and seen.setdefault(key, op) is not op:
            same.update(zip(op.writes(), seen[key].writes(), strict=False))
        else:
            kept.append(op)
    body.ops, body.results = kept, [same.get(x, x) for x in body.results]


def _has_effects(op: Op) -> bool:
    if op.kind in CONTROL:
        return any(_has_effects(x) for body in op.bodies for x in body.ops)
    if op.kind in MEANINGS:
        return MEANINGS[op.kind].has_effects
    return not op.writes() or op.kind.endswith("_") or " writes " in op.kind


def prune(body: Body, live: set[Value] | None = None) -> None:
    """Drop the operators that no result needs."""
    live, kept = set() if live is None else live, []
    live.update(body.results)
    for op in reversed(body.ops):
        if not live.isdisjoint(op.writes()) or _has_effects(op):
            kept.append(op)
            live.update(op.reads())
            for inner in op.bodies:
                prune(inner, live)
    body.ops = kept[::-1]


def drop_idle_state(model: Model) -> None:
    """Drop what a loop carries although neither its body nor anything after it reads that."""
    uses = model.body.uses()
    for op in model.body.walk():
        if op.kind == "while":
            (body,) = op.bodies
            pairs = zip(body.arguments, op.outputs, strict=True)
            needed = [bool(uses[x] or uses[y] or x.is_array) for x, y in pairs]
            if any(needed):
                for values in (body.arguments, op.outputs, op.args["carried"]):
                    values[:] = itertools.compress(values, needed)
                body.results[1:] = itertools.compress(body.results[1:], needed)


def _admits_input(slot: Slot, given: Any) -> bool:
    if given is None:
        return slot.default is None
    listed = given if type(given) is list else [given]
    if slot.kind in NUMERIC:
        return all(isinstance(x, Value | int | float) for x in listed)
    return (type(given) is list) == (slot.kind == "list") and len(values_in(listed)) == len(listed)


def complete(model: Model) -> None:
    """Give each operator exactly the arguments of its signature, and check their kinds."""
    for op in model.body.walk():
        if op.kind in CONTROL:
            _check_control(op)
        elif op.kind in MEANINGS:
            meaning = MEANINGS[op.kind]
            slots = meaning.parameters + meaning.ignored
            op.args = {slot.name: op.args.get(slot.name, slot.default) for slot in slots}
            for position, slot in enumerate(meaning.parameters):
                given = op.args[slot.name]
                if given is REQUIRED:
                    raise ValueError(f"its operator {op.kind} needs the argument {slot.name!r}")
                if position < len(meaning.inputs):
                    if _admits_input(slot, given):
                        continue
                elif slot.admits(given):
                    continue
                raise ValueError(f"its operator {op.kind} has {given!r:.60} as {slot.name}")
            kinds = [type(x) is list for x in op.outputs[: len(meaning.results)]]
            if kinds != [slot.kind == "list" for slot in meaning.results]:
                raise ValueError(f"its operator {op.kind} has other results than it should")


def _check_control(op: Op) -> None:
    count, looping = len(op.outputs), op.kind == "while"
    found = [(len(body.arguments), len(body.results)) for body in op.bodies]
    wanted = [(count, count + 1)] if looping else [(0, count)] * 2
    if found != wanted or len(op.reads()) != 1 + count * looping:
        raise ValueError(f"its operator {op.kind} does not fit its blocks")


def unsupported(model: Model) -> Counter[str]:
    """The operators that Sampan lacks, with their numbers."""
    lacking, uses = Counter[str](), model.body.uses()
    for op in model.body.walk():
        if op.kind in MEANINGS:
            scratch = values_in(op.outputs[len(MEANINGS[op.kind].results) :])
            lacking.update([f"{op.kind} with its further results"] * any(map(uses.get, scratch)))
        elif op.kind not in CONTROL:
            lacking[op.kind] += 1
    return lacking


def check_order(body: Body, known: set[Value]) -> None:
    """Refuse a value that is read before anything gives it."""
    known = known | set(body.arguments)

    def require(values: list[Value]) -> None:
        for x in values:
            if x not in known:
                raise ValueError(f"its variable {x.name!r} is read before any operator writes it")

    for op in body.ops:
        require(op.reads())
        for inner in op.bodies:
            check_order(inner, known)
        known.update(op.writes())
    require(body.results)


def normalize(model: Model) -> Model:
    """Run all of these passes."""
    complete(model)
    assign_once(model)
    complete(model)
    inline_numbers(model)
    prune(model.body)
    check_order(model.body, set(model.weights))
    return model
