import numpy as np
from scipy import special

import sampan.nn.functional as F
from table import Case


def transcripts(d, batch, steps, width, classes):
    """Labels from 1, some repeated, and lengths that fit even if all are."""
    lengths = (width - np.arange(batch)) % (width + 1)
    frames = np.maximum(steps - np.arange(batch) % 3, 2 * lengths)
    labels = d.integers(1, classes, batch, width)
    labels[0, 1] = labels[0, 0]
    return [np.where(np.arange(width) < lengths[:, None], labels, -1), frames, lengths]


def frames(d):
    batch, steps, width, classes = d.pick((3, 5, 2, 4), (9, 23, 6, 37))
    return [d.normal(steps, batch, classes), *transcripts(d, batch, steps, width, classes)]


def ctc(logits, labels, frames, lengths):
    losses = []
    for chances, row, steps, length in zip(
        special.softmax(logits, -1).swapaxes(0, 1), labels, frames, lengths, strict=True
    ):
        states = np.zeros(2 * length + 1, int)
        states[1::2] = row[:length]
        differs = states[:, None] != states
        moves = sum(np.eye(len(states), k=k) for k in (0, 1)) + np.eye(len(states), k=2) * differs
        reached = np.eye(len(states))[0]
        for t in range(steps):
            reached = reached @ moves * chances[t, states]
        losses.append(-np.log(reached[-2:].sum()))
    return np.array(losses)


def joint(d):
    batch, steps, width, classes = d.pick((3, 4, 2, 3), (5, 11, 5, 19))
    return [
        d.normal(batch, steps, width + 1, classes),
        *transcripts(d, batch, steps, width, classes),
    ]


def rnnt(log_probs, labels, frames, lengths):
    losses = []
    for chances, row, steps, length in zip(np.exp(log_probs), labels, frames, lengths, strict=True):
        reached = np.eye(length + 1)[0]
        for t in range(steps):
            for u in range(length):
                reached[u + 1] += reached[u] * chances[t, u, row[u]]
            reached *= chances[t, : length + 1, 0]
        losses.append(-np.log(reached[-1]))
    return np.mean(losses)


def shifted(x):
    clips, y = x.reshape(-1, 3, *x.shape[1:]), np.zeros_like(x).reshape(-1, 3, *x.shape[1:])
    y[:, 1:, :1], y[:, :-1, 1:3] = clips[:, :-1, :1], clips[:, 1:, 1:3]
    y[:, :, 3:] = clips[:, :, 3:]
    return y.reshape(x.shape)


def traced_back(ids, parents):
    paths = np.empty_like(ids)
    for n, last in np.ndindex(ids.shape[1:]):
        beam = last
        for t in range(len(ids))[::-1]:
            paths[t, n, last], beam = ids[t, n, beam], parents[t, n, beam]
    return paths


CASES = [
    Case("ctc_loss", lambda *xs: F.ctc_loss(*xs, reduction="none"), ctc, frames, gradients=1),
    Case("rnnt_loss", lambda *xs: F.rnnt_loss(*xs, fastemit_lambda=0), rnnt, joint, gradients=1),
    Case(
        "temporal_shift",
        lambda x: F.temporal_shift(x, 3, 0.3),
        shifted,
        lambda d: [d.normal(6, 5, d.rows, 3)],
    ),
    Case(
        "sequence_mask",
        F.sequence_mask,
        lambda n: (np.arange(n.max()) < n[..., None]).astype("int64"),
        lambda d: [d.integers(0, 7)],
        gradients=0,
    ),
    Case(
        "gather_tree",
        F.gather_tree,
        traced_back,
        lambda d: [d.integers(0, 99, 4, d.rows, 3), d.integers(0, 3, 4, d.rows, 3)],
        gradients=0,
    ),
]
