"""Damage sound files at random, and read them under a cap on time and memory.

    python tests/formats/fuzz.py READER TRIALS [SEED]

A reader may succeed, or refuse with its own kind of error. Anything else ends the run, and leaves
the file behind.
"""

import json
import random
import resource
import shutil
import signal
import sys
import tempfile
import warnings
from pathlib import Path

import sampan as paddle

STORED = Path(__file__).with_name("stored")
SECONDS, BYTES = 5, 2 << 30  # of processor time for one file, and of address space

NUMBERS = [0, 1, -1, 2, 127, 255, 1 << 16, 1 << 24, (1 << 31) - 1, 1 << 40, (1 << 63) - 1]
ODD_JSON = [*NUMBERS, 1e308, 0.5, True, None, "", "x", [], {}, [[]], [1 << 40] * 3, [-1] * 3]


def damaged_bytes(rng, data):
    at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
    width, number = rng.choice([1, 2, 4, 8]), rng.choice(NUMBERS)
    piece = data[other : other + rng.choice([1, 2, 5, 40])]
    new, skipped = rng.choice(
        [
            (rng.randbytes(1), 1),
            ((number % (1 << 8 * width)).to_bytes(width, "little"), width),
            (b"\xff" * width + b"\x01", 1),  # a long varint
            (piece, len(piece)),
            (piece * rng.choice([1, 1, 300, 5000]), 0),
            (b"", rng.choice([1, 8, len(data)])),
        ]
    )
    return data[:at] + new + data[at + skipped :]


def damaged_json(rng, data):
    """Still JSON, so that it gets past the parser."""
    tree, places = json.loads(data), []
    stack = [tree]
    while stack:
        node = stack.pop()
        for key in node if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            stack += [node[key]] if isinstance(node[key], dict | list) else []
    for node, key in rng.sample(places, rng.choice([1, 1, 3])):
        donor, its_key = rng.choice(places)
        node[key] = json.loads(json.dumps(rng.choice([donor[its_key], rng.choice(ODD_JSON)])))
    return json.dumps(tree).encode()


def stored(*patterns):
    return sorted(path for pattern in patterns for path in STORED.glob(pattern))


def checkpoints(folder):
    sound = stored("*/*.pdparams", "*/*.pdopt", "*/*.pickle", "*/*.pdtensor", "*/*.safetensors")
    return sound, paddle.load, ValueError


def models(folder):
    def read(path):
        paddle.jit.load(str(path.with_suffix("")))
        paddle.inference.create_predictor(paddle.inference.Config(str(path.with_suffix(""))))

    return (
        stored("*/*.json", "*/*.pdmodel", "*/*.pdiparams"),
        read,
        (ValueError, NotImplementedError, FileNotFoundError),
    )


def settings(folder):
    sound = folder / "sound" / "tuning.json"
    sound.parent.mkdir()
    kernel, loader = {"enable": True, "tuning_range": [1, 3]}, {"tuning_steps": 5}
    sound.write_text(
        json.dumps({"kernel": kernel, "layout": {"enable": True}, "dataloader": loader})
    )
    return [sound], paddle.incubate.autotune.set_config, ()


def out_of_time(*_):
    raise SystemExit(f"reading took more than {SECONDS} s")


def main(reader, trials, seed="0"):
    folder, rng, refused = Path(tempfile.mkdtemp(prefix="fuzz-")), random.Random(seed), 0
    files, read, errors = {f.__name__: f for f in (checkpoints, models, settings)}[reader](folder)
    print(f"the file that fails stays in {folder}", file=sys.stderr)
    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
    signal.signal(signal.SIGPROF, out_of_time)
    for _ in range(int(trials)):
        sound = rng.choice(files)
        copies = [Path(shutil.copy(x, folder)) for x in sound.parent.glob(f"{sound.stem}.*")]
        data = sound.read_bytes()
        if sound.suffix == ".json" and rng.random() < 0.8:
            data = damaged_json(rng, data)
        else:
            for _ in range(rng.choice([1, 1, 2, 5])):
                data = damaged_bytes(rng, data)
        (folder / sound.name).write_bytes(data)
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        with warnings.catch_warnings(record=True, action="always") as warned:
            try:
                read(folder / sound.name)
                refused += bool(warned)
            except errors:
                refused += 1
        for copy in copies:
            copy.unlink()
    signal.setitimer(signal.ITIMER_PROF, 0)
    shutil.rmtree(folder)
    print(f"{refused} of {trials} refused")


if __name__ == "__main__":
    main(*sys.argv[1:])
