import numpy as np
from scipy.special import expit

from sampan import nn
from sampan.nn.functional.recurrent import recur
from table import Case

GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def step(mode, from_x, from_h, h, c):
    x, r = (part.reshape(GATES[mode], -1) for part in (from_x, from_h))
    both = x + r
    if mode == "GRU":
        reset, update = expit(both[:2])
        return update * h + (1 - update) * np.tanh(x[2] + reset * r[2]), c
    if mode == "LSTM":
        c = expit(both[1]) * c + expit(both[0]) * np.tanh(both[2])
        return expit(both[3]) * np.tanh(c), c
    return (np.tanh(both[0]) if mode == "RNN_TANH" else np.maximum(both[0], 0)), c


def one_by_one(mode, reverse, x, h, c, w_ih, w_hh, b_ih, b_hh, w_ho=None, lengths=None):
    """Each sequence alone, for just its own steps."""
    y, h, c = np.zeros((len(x), *h.shape)), h.copy(), h.copy() if c is None else c.copy()
    for n in range(x.shape[1]):
        for t in range(len(x) if lengths is None else lengths[n])[:: -1 if reverse else 1]:
            new, c[n] = step(mode, w_ih @ x[t, n] + b_ih, w_hh @ h[n] + b_hh, h[n], c[n])
            y[t, n] = h[n] = new if w_ho is None else new @ w_ho
    return (y, h, c) if mode == "LSTM" else (y, h)


def case(mode, reverse=False, ragged=False, narrow=False):
    given = [True, True, mode == "LSTM", True, True, True, True, narrow, ragged]

    def inputs(d):
        steps, batch, features, hidden = d.pick((3, 2, 4, 3), (4, 13, 19, 35))
        rows, width = GATES[mode] * hidden, hidden - narrow
        data = [d.normal(steps, batch, features), d.normal(batch, width), d.normal(batch, hidden)]
        shapes = [(rows, features), (rows, width), (rows,), (rows,), (hidden, width)]
        weights = [d.normal(*shape) / np.sqrt(hidden) for shape in shapes]
        lengths = (steps - np.arange(batch) * 2) % (steps + 1)
        every = [*data, *weights, lengths.astype("int32" if reverse else "int64")]
        return [x for x, wanted in zip(every, given, strict=True) if wanted]

    def spread(values):
        values = iter(values)
        return [next(values) if wanted else None for wanted in given]

    def function(*tensors):
        y, states = recur(*spread(tensors), mode=mode, reverse=reverse)
        return y, *states

    name = mode.lower() + "_reverse" * reverse + "_ragged" * ragged + "_projected" * narrow
    return Case(name, function, lambda *xs: one_by_one(mode, reverse, *spread(xs)), inputs)


def cell_case(mode, kind):
    """The same sequences, through a cell that `RNN` steps."""
    whole = case(mode)

    def function(x, h, *rest):
        states, weights = ((h, rest[0]), rest[1:]) if mode == "LSTM" else (h, rest)
        cell = kind(x.shape[2], h.shape[1])
        for name, weight in zip(
            [name for name, _ in cell.named_parameters()], weights, strict=True
        ):
            delattr(cell, name)
            vars(cell)[name] = weight
        y, states = nn.RNN(cell, time_major=True)(x, states)
        return y, *(states if mode == "LSTM" else [states])

    return Case(f"{whole.name}_cell", function, whole.expected, whole.inputs, gradients=1)


CASES = [
    cell_case("RNN_TANH", nn.SimpleRNNCell),
    cell_case("GRU", nn.GRUCell),
    cell_case("LSTM", nn.LSTMCell),
    case("RNN_TANH"),
    case("RNN_RELU", ragged=True),
    case("GRU", reverse=True, ragged=True),
    case("LSTM"),
    case("LSTM", reverse=True, ragged=True, narrow=True),
]
