"""Finding a model's files and reading them. Nothing in them is ever run as Python."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sampan.engine.ir.dtypes import as_dtype, bfloat16
from sampan.engine.ir.types import tensor_type
from sampan.engine.runtime.buffers import Array
from sampan.formats import passes
from sampan.formats.json_reader import read_json
from sampan.formats.json_writer import write_json
from sampan.formats.model import Model, Value
from sampan.formats.protobuf_reader import read_protobuf
from sampan.framework._atomic import replacing
from sampan.framework._tensor_file import read_tensor, write_tensor
from sampan.static.calls import fits

PathLike = str | os.PathLike[str]

MAX_PROGRAM_BYTES = 256 << 20
PROGRAM_SUFFIXES = (".json", ".pdmodel")
WEIGHTS_SUFFIX = ".pdiparams"


class Files(NamedTuple):
    """Where a model is. Its `weights` are one file, or a folder with a file for each."""

    program: Path
    weights: Path


def is_program(path: Path) -> bool:
    """Whether a file looks like a program. A model's folder often has other JSON too."""
    if path.suffix != ".json" or not path.is_file():
        return path.suffix == ".pdmodel"
    with open(path, "rb") as file:
        return b'"base_code"' in file.read(64) or path.with_suffix(WEIGHTS_SUFFIX).exists()


def _in_folder(folder: Path) -> Files:
    if (folder / "__model__").is_file():
        together = folder / "__params__"
        return Files(folder / "__model__", together if together.is_file() else folder)
    prefixes = {x.with_suffix("") for x in folder.iterdir() if is_program(x)}
    if len(prefixes) != 1:
        found = ", ".join(sorted(x.name for x in prefixes)) or "none"
        raise ValueError(f"the folder '{folder}' must hold one model, but holds: {found}")
    return locate(prefixes.pop())


def locate(path: PathLike, program: str | None = None, weights: str | None = None) -> Files:
    """The files for a prefix, a program's file or a folder; in a folder they may be named."""
    path = Path(path)
    if program or weights:
        folder = path if path.is_dir() else path.parent
        named = folder / (program or "__model__")
        found = Files(named, folder) if named.is_file() else locate(named if program else path)
        beside = named.with_suffix(WEIGHTS_SUFFIX)
        stored = folder / weights if weights else beside if beside.is_file() else found.weights
        return Files(found.program, stored)
    for suffix in PROGRAM_SUFFIXES:
        if Path(f"{path}{suffix}").is_file():
            return Files(Path(f"{path}{suffix}"), Path(f"{path}{WEIGHTS_SUFFIX}"))
    if path.is_dir():
        return _in_folder(path)
    if not path.is_file():
        raise ValueError(f"there is no model at '{path}', nor at '{path}.json' or '{path}.pdmodel'")
    if path.suffix == WEIGHTS_SUFFIX:
        return locate(path.with_suffix(""))
    if path.name == "__model__":
        return _in_folder(path.parent)
    return Files(path, path.with_suffix(WEIGHTS_SUFFIX))


@contextlib.contextmanager
def _blaming(source: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot load '{source}': {error}") from None
    except RecursionError:
        raise ValueError(f"cannot load '{source}': it is nested too deeply") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, StopIteration) as error:
        raise ValueError(
            f"cannot load '{source}': its program is malformed ({error!r:.100})"
        ) from error


def parse_program(data: bytes, source: object) -> Model:
    """The model in a program of either format. It may have operators that Sampan lacks."""
    with _blaming(source):
        if len(data) > MAX_PROGRAM_BYTES:
            raise ValueError(f"a program may have at most {MAX_PROGRAM_BYTES >> 20} MB")
        # A protocol buffer starts with a newline, and its next byte may look like a brace.
        text = data.removeprefix(b"\xef\xbb\xbf")
        is_json = text.lstrip()[:1] in (b"{", b"[") and not (
            data[:1] == b"\n" and b"\0" in data[:16]
        )
        return passes.normalize(read_json(text) if is_json else read_protobuf(data))


def parse_supported(data: bytes) -> Model:
    """The model in a program that is in memory, which Sampan must be able to run."""
    return require_support(parse_program(data, "the program in memory"), "the program in memory")


def read_program(path: Path) -> Model:
    """`parse_program` for a file."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_PROGRAM_BYTES:
            raise ValueError(
                f"cannot load '{path}': a program may have at most {MAX_PROGRAM_BYTES >> 20} MB, "
                f"and this has {size >> 20}"
            )
        return parse_program(file.read(size), path)


def require_support(model: Model, source: object) -> Model:
    """Refuse a model that has operators which Sampan lacks, naming them all."""
    if lacking := passes.unsupported(model):
        listed = ", ".join(f"{kind} ({count})" for kind, count in sorted(lacking.items()))
        raise NotImplementedError(f"cannot load '{source}': Sampan lacks these operators: {listed}")
    if not model.body.results:
        raise ValueError(f"cannot load '{source}': its program has no outputs")
    return model


class _Bounded:
    """A file that is never asked for more than it has, so that a false size costs no memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        file.seek(0)

    def read(self, size: int) -> bytes:
        return self._file.read(min(size, self._size))


def _read_weight(file: Any, value: Value) -> Array:
    try:
        array = read_tensor(file)
        array = array.view(bfloat16.numpy) if array.dtype == np.uint16 else array
        if not fits(tensor_type(array.shape, as_dtype(array.dtype)), value.type):
            raise ValueError(
                f"it has {array.dtype}{list(array.shape)}, and the program {value.type}"
            )
    except ValueError as error:
        raise ValueError(f"at the weight '{value.name}', {error}") from None
    return array


def read_arrays(file: BinaryIO, values: Sequence[Value], source: object) -> dict[str, Array]:
    """The weights in one file, which has them in the order of their names and nothing else."""
    with _blaming(source):
        named, bounded = sorted({x.name: x for x in values}.items()), _Bounded(file)
        arrays = {name: _read_weight(bounded, x) for name, x in named}
        if file.read(1):
            raise ValueError(f"it holds more than the program's {len(arrays)} weights")
    return arrays


def joined_arrays(arrays: dict[str, Array]) -> bytes:
    """What `read_arrays` reads."""
    file = io.BytesIO()
    for name in sorted(arrays):
        write_tensor(file, arrays[name])
    return file.getvalue()


def read_folder(folder: Path, values: Sequence[Value]) -> dict[str, Array]:
    """The weights in a folder that has a file for each."""
    arrays: dict[str, Array] = {}
    for value in values:
        if PurePath(value.name).is_absolute() or ".." in PurePath(value.name).parts:
            raise ValueError(
                f"cannot load '{folder}': the weight '{value.name}' names no file in it"
            )
        with open(folder / value.name, "rb") as file:
            arrays |= read_arrays(file, [value], folder / value.name)
    return arrays


def read_any_tensors(folder: Path) -> dict[str, Array]:
    """The tensor in each file under a folder that is one, by its path from there."""
    arrays = {}
    for path in sorted(x for x in folder.rglob("*") if x.is_file()):
        with open(path, "rb") as file, contextlib.suppress(ValueError):
            arrays[path.relative_to(folder).as_posix()] = read_tensor(_Bounded(file))  # type: ignore[arg-type]
    return arrays


def fill_weights(model: Model, weights: Path | bytes) -> Model:
    """Read the values of a model's weights."""
    values = list(model.weights)
    if isinstance(weights, bytes):
        arrays = read_arrays(io.BytesIO(weights), values, "the weights in memory")
    elif weights.is_dir() or not values:
        arrays = read_folder(weights, values)
    else:
        with open(weights, "rb") as file:
            arrays = read_arrays(file, values, weights)
    for value, weight in model.weights.items():
        weight.array = arrays[value.name]
    return model


def read_model(files: Files) -> Model:
    """A model that Sampan can run, with its weights."""
    return fill_weights(require_support(read_program(files.program), files.program), files.weights)


def arrays_of(model: Model) -> dict[str, Array]:
    """The values of a model's weights, by name."""
    return {x.name: w.array for x, w in model.weights.items() if w.array is not None}


def checked_prefix(path: PathLike) -> str:
    """A path to which suffixes can be added."""
    if not isinstance(path, str | os.PathLike) or not os.path.basename(path):
        raise ValueError(f"expected a path such as 'folder/model', but got {path!r}")
    return os.fspath(path)


def write_model(model: Model, prefix: str) -> None:
    """Write both files of a model. Neither replaces an older one until both are complete."""
    program, arrays = write_json(model), arrays_of(model)
    weights = Path(f"{prefix}{WEIGHTS_SUFFIX}")
    with replacing(f"{prefix}.json") as first:
        first.write(program)
        first.flush()
        if not arrays:  # Paddle refuses an empty file
            weights.unlink(missing_ok=True)
            return
        with replacing(weights) as second:
            for name in sorted(arrays):
                write_tensor(second, arrays[name])
