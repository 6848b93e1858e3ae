"""Predict clicks with a factorization machine, a DNN and DeepFM, and report held-out AUC.

    sampan run examples/recommend.py [FILE] [--epochs N] [--rows N]

FILE is Criteo-format text: on each line a label of 0 or 1, 13 numbers and 26 categories, with tabs
between them. All but the label may be empty. Every fifth sample is held out. Without FILE, a small
synthetic one is generated. The models are those of Rendle (2010) and Guo and others (2017).
"""

import argparse
import codecs
import contextlib
import math
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

NUMBERS, CATEGORIES, WIDTH = 13, 26, 8


class BadFile(Exception):
    pass


def write_synthetic(path, count=8000):
    """Clicks that depend on one number, on two categories, and on a pair of others."""
    rng = np.random.default_rng(0)
    numbers, kinds = rng.poisson(3, (count, NUMBERS)), rng.integers(0, 8, (count, CATEGORIES))
    effects = rng.normal(size=(4, 8))[np.arange(4), kinds[:, :4]].T
    logits = effects[0] + effects[1] + 2 * effects[2] * effects[3] + (numbers[:, 0] - 3) / 2
    labels = logits + rng.logistic(size=count) > 0
    with open(path, "w") as file:
        for label, counts, ids in zip(labels, numbers, kinds, strict=True):
            print(int(label), *counts, *(f"{i:08x}" if i else "" for i in ids), sep="\t", file=file)


def number_in(field):
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(field)):
            return number
    raise ValueError(f"{field!r} is not a finite number")


def scaled(field):
    number = number_in(field or "0")
    return math.copysign(math.log1p(abs(number)), number)


def parse(line, rows):
    """A line's row numbers, scaled numbers and label. Row 0 stands for an empty category."""
    fields = [field.strip().strip('"') for field in line.split("\t")]
    expected = 1 + NUMBERS + CATEGORIES
    if len(fields) < expected or any(fields[expected:]):
        raise ValueError(f"expected {expected} fields with tabs between them, found {len(fields)}")
    label = number_in(fields[0]) if fields[0] else None
    if label not in (0, 1):
        raise ValueError(f"the label must be 0 or 1, not {fields[0]!r}")
    if "\ufffd" in line:
        raise ValueError("the text is not UTF-8")
    ids = [
        1 + zlib.crc32(f"{column} {name}".encode()) % (rows - 1) if name else 0
        for column, name in enumerate(fields[1 + NUMBERS : expected])
    ]
    numbers = [scaled(field) for field in fields[1 : 1 + NUMBERS]]
    return np.array(ids, "int64"), np.array(numbers, "float32"), np.float32([label])


class Clicks(paddle.io.IterableDataset):
    """The samples of a file, read as they are needed: the held-out ones, or the others."""

    def __init__(self, path, rows, held_out):
        self.path, self.rows, self.held_out = path, rows, held_out

    def __iter__(self):
        with open(self.path, "rb") as file:
            wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        with open(self.path, encoding="utf-16" if wide else "utf-8-sig", errors="replace") as file:
            lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
            for position, (number, line) in enumerate(lines):
                if (position % 5 == 4) == self.held_out:
                    try:
                        yield parse(line, self.rows)
                    except ValueError as error:
                        raise BadFile(f"line {number}: {error}") from None


class Model(nn.Layer):
    """A factorization machine (`pairs`), a DNN (`deep`), or both on one table: DeepFM."""

    def __init__(self, rows, pairs, deep):
        super().__init__()
        start = paddle.ParamAttr(initializer=nn.initializer.TruncatedNormal(std=0.01))
        self.vectors = nn.Embedding(rows, WIDTH, padding_idx=0, sparse=True, weight_attr=start)
        self.weights = self.linear = self.deep = None
        if pairs:
            self.weights = nn.Embedding(rows, 1, padding_idx=0, sparse=True, weight_attr=start)
            self.linear = nn.Linear(NUMBERS, 1, start)
        if deep:
            self.deep = nn.Sequential(
                *(nn.Linear(CATEGORIES * WIDTH + NUMBERS, 64), nn.ReLU()),
                *(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1)),
            )

    def forward(self, ids, numbers):
        vectors, logit = self.vectors(ids), 0
        if self.weights is not None:
            pairs = (vectors.sum(1).square() - vectors.square().sum(1)).sum(1, keepdim=True) / 2
            logit = self.weights(ids).sum(1) + self.linear(numbers) + pairs
        if self.deep is not None:
            logit = logit + self.deep(paddle.concat([vectors.flatten(1), numbers], 1))
        return F.sigmoid(logit)


def held_out_auc(model, training, held_out, epochs):
    optimizer = paddle.optimizer.Adam(0.005, parameters=model.parameters(), lazy_mode=True)
    for _ in range(epochs):
        for ids, numbers, labels in training():
            F.log_loss(model(ids, numbers), labels).mean().backward()
            optimizer.step()
            optimizer.clear_grad()
    auc, seen = paddle.metric.Auc(), set()
    with paddle.no_grad():
        for ids, numbers, labels in held_out():
            chance = model(ids, numbers)
            auc.update(paddle.concat([1 - chance, chance], 1).numpy(), labels.numpy())
            seen.update(labels.numpy().ravel())
    if len(seen) < 2:
        raise BadFile("AUC needs both labels among the held-out samples (every fifth)")
    return auc.accumulate()


def report(path, title, args):
    loaders = [
        paddle.io.DataLoader(Clicks(path, args.rows, held_out), batch_size=64)
        for held_out in (False, True)
    ]
    for name, pairs, deep in (("FM", True, False), ("DNN", False, True), ("DeepFM", True, True)):
        paddle.seed(0)
        auc = held_out_auc(Model(args.rows, pairs, deep), *loaders, args.epochs)
        print(f"{name}: held-out AUC {auc:.4f} on {title}", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--rows", type=int, default=1_000_001, help="of each table")
    args = parser.parse_args()
    if args.rows < 2 or args.epochs < 1:
        parser.error("--rows must be at least 2, and --epochs at least 1")
    if args.file is None:
        with tempfile.TemporaryDirectory() as folder:
            write_synthetic(path := Path(folder, "synthetic.txt"))
            report(path, "synthetic data", args)
        return
    try:
        report(args.file, "your file", args)
    except (BadFile, OSError) as error:
        sys.exit(f"{args.file}: {error}")


if __name__ == "__main__":
    main()
