"""`sampan inspect`: what an exported model takes and gives, and whether Sampan can run it."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable

from sampan.formats import files, passes


def _printable(text: str) -> str:
    """A name from the file, which must not steer the terminal."""
    return text if text.isprintable() else ascii(text)


def _section(title: str, rows: Iterable[tuple[str, object]]) -> None:
    named = [(_printable(name), value) for name, value in rows]
    width = max((len(name) for name, _ in named), default=0)
    print(f"\n{title}", *(f"  {name:{width}}  {value}" for name, value in named), sep="\n")


def _by_count(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda row: (-row[1], row[0]))


def inspect(path: str) -> int:
    """Describe a model. The status is 1 if it has operators that Sampan lacks, 2 if it is bad."""
    try:
        found = files.locate(path)
        model = files.read_program(found.program)
        print(f"{found.program}: {model.format}")
        _section("inputs", ((x.name, x.type) for x in model.body.arguments))
        _section(
            "outputs", zip(model.output_names, (x.type for x in model.body.results), strict=True)
        )
        _section(f"operators ({model.counts.total()})", _by_count(model.counts))
        if lacking := passes.unsupported(model):
            _section("unsupported", _by_count(lacking))
        arrays = files.arrays_of(files.fill_weights(model, found.weights)).values()
    except (ValueError, OSError) as error:
        print(f"sampan: {_printable(str(error))}", file=sys.stderr)
        return 2
    numbers, size = sum(x.size for x in arrays), sum(x.nbytes for x in arrays)
    print(f"\n{len(arrays)} weights with {numbers:,} numbers, {size / 1e6:.1f} MB")
    print("Sampan cannot run this model." if lacking else "Sampan has all of its operators.")
    return int(bool(lacking))
