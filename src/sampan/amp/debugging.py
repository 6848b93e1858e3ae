"""Finding the operation that first makes a NaN, and counting operations by precision."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sampan._stand_ins import stand_in
from sampan.amp.amp_lists import own_names
from sampan.engine.eager.autocast import name_of
from sampan.engine.eager.inplace import upload_beside
from sampan.engine.eager.recorder import this_thread, user_line
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.ir import dtypes
from sampan.engine.ops.operation import Operation
from sampan.framework._observing import observe, observers, stop_observing

__all__ = [
    "DebugMode", "TensorCheckerConfig", "check_layer_numerics", "check_numerics",
    "collect_operator_stats", "disable_operator_stats_collection", "disable_tensor_checker",
    "enable_operator_stats_collection", "enable_tensor_checker",
]  # fmt: skip

compare_accuracy = stand_in(__name__, "compare_accuracy")

_HALF_MAX = float(np.finfo("float16").max)
_SHORT = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64"}


class DebugMode(enum.Enum):
    """What a check reports: each mode includes the findings of those before it."""

    CHECK_NAN_INF_AND_ABORT = 0  # the only one that raises
    CHECK_NAN_INF = 1
    CHECK_ALL_FOR_OVERFLOW = 2  # values beyond float16's range
    CHECK_ALL = 3


def _examined(
    tensor: Tensor, op_type: str, var_name: str, mode: DebugMode, write: Callable[[str], Any]
) -> tuple[list[int], list[float]]:
    """The counts of NaNs, infinities and zeros; and the maximum, minimum and mean."""
    values = host_array(tensor)
    values = np.abs(values) if tensor.dtype.is_complex else values
    values = values.astype(np.float64 if values.itemsize == 8 else np.float32, copy=False)
    nans, infinities, zeros = (
        int(x.sum()) for x in (np.isnan(values), np.isinf(values), values == 0)
    )
    most = least = mean = 0.0
    if values.size:
        with np.errstate(all="ignore"):
            most, least = (float(f.reduce(values, None)) for f in (np.fmax, np.fmin))
            mean = float(values.mean(dtype="float64"))
    bad = bool(nans or infinities)
    overflows = mode is DebugMode.CHECK_ALL_FOR_OVERFLOW and max(most, -least) > _HALF_MAX
    if bad or overflows or mode is DebugMode.CHECK_ALL:
        label = tensor.dtype.label
        where = f"[device={tensor._storage.device}, op={op_type}, tensor={var_name}, "
        where += f"dtype={_SHORT.get(label, label)}]"
        counts = f"num_nan={nans}, num_inf={infinities}, " * bad + f"num_zero={zeros}"
        write(
            f"[PRECISION] {'[ERROR] ' * bad}in {where}, numel={values.size}, {counts}, "
            f"max={most:e}, min={least:e}, mean={mean:e}"
        )
        if bad and mode is DebugMode.CHECK_NAN_INF_AND_ABORT:
            raise RuntimeError(f"NaN or infinity ({counts}) in {where}, at {user_line()}")
    return [nans, infinities, zeros], [most, least, mean]


def check_numerics(
    tensor: Tensor,
    op_type: str,
    var_name: str,
    debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT,
) -> tuple[Tensor, Tensor]:
    """Check a tensor now. Returns its counts of NaN, infinity and 0, and its max, min and mean."""
    if this_thread.trace.builder is not None:
        raise NotImplementedError("check_numerics needs dynamic mode")
    counts, values = _examined(tensor, op_type, var_name, debug_mode, print)
    with np.errstate(over="ignore"):
        summary = upload_beside(tensor, np.array(values), dtypes.float32)
    return upload_beside(tensor, np.array(counts), dtypes.int64), summary


def check_layer_numerics(func: Callable[..., Any]) -> Callable[..., Any]:
    """Make a layer's `forward` raise if its first input or a result has a NaN or an infinity."""

    @functools.wraps(func)
    def checked(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not args or not isinstance(args[0], Tensor):
            raise RuntimeError("check_layer_numerics: the first argument must be a tensor")
        check_numerics(args[0], type(self).__name__, "input")
        result = func(self, *args, **kwargs)
        for x in result if isinstance(result, list | tuple) else [result]:
            if isinstance(x, Tensor):
                check_numerics(x, type(self).__name__, "output")
        return result

    return checked


class TensorCheckerConfig:
    """Which operations `enable_tensor_checker` checks, and where it reports.

    `debug_step` is a range, without its end, of calls to that function counted from 1.
    """

    current_step_id = 0

    def __init__(
        self,
        enable: bool,
        debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT,
        output_dir: str | None = None,
        checked_op_list: Sequence[str] | None = None,
        skipped_op_list: Sequence[str] | None = None,
        debug_step: Sequence[int] | None = None,
        stack_height_limit: int = 1,
    ) -> None:
        if debug_step is not None and (len(debug_step) != 2 or debug_step[0] >= debug_step[1]):
            raise ValueError(f"debug_step must be a start and a later end, not {debug_step!r}")
        for names in (checked_op_list, skipped_op_list):
            if not isinstance(names, list | tuple | None):
                raise ValueError(f"a list of operators' names was expected, not {names!r}")
        self.enable, self.debug_mode, self.output_dir = enable, debug_mode, output_dir
        self.checked_op_list, self.skipped_op_list = checked_op_list, skipped_op_list
        self.debug_step, self.stack_height_limit = debug_step, stack_height_limit

    def update_and_check_step_id(self) -> bool:
        """Count a step, and say whether it is one to check."""
        if not self.enable:
            return False
        step = TensorCheckerConfig.current_step_id = TensorCheckerConfig.current_step_id + 1
        return self.debug_step is None or self.debug_step[0] <= step < self.debug_step[1]

    def start_check_nan_inf(self) -> None:
        """Check this thread's operations from now on."""
        disable_tensor_checker()
        if self.enable:
            observe(_Checker(self))

    def stop_check_nan_inf(self) -> None:
        """Stop checking."""
        disable_tensor_checker()


class _Checker:
    def __init__(self, config: TensorCheckerConfig) -> None:
        self.mode, self.folder = config.debug_mode, config.output_dir
        self.checked = own_names(config.checked_op_list or ())
        self.skipped = own_names(config.skipped_op_list or ())

    def __call__(self, op: Operation, operands: Any, attrs: Any, results: Sequence[Tensor]) -> None:
        name = name_of(op, operands, attrs) or op.name
        names = {name, name.removesuffix("_grad")}
        wanted = names.isdisjoint(self.skipped) and not (
            self.checked and names.isdisjoint(self.checked)
        )
        # A capture computes nothing, and a view makes no new numbers.
        if wanted and op.alias is None and not this_thread.trace.replayed:
            for number, x in enumerate(results):
                if x.dtype.kind in "fc":
                    _examined(x, name, f"out_{number}", self.mode, self._write)

    def _write(self, line: str) -> None:
        if self.folder is None:
            return print(line)
        os.makedirs(self.folder, exist_ok=True)
        with open(os.path.join(self.folder, f"worker_{os.getpid()}.log"), "a") as file:
            print(line, file=file)


def _stopped(kind: type) -> list[Any]:
    found = [x for x in observers() if isinstance(x, kind)]
    for observer in found:
        stop_observing(observer)
    return found


def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """Check the results of each of this thread's operations at once, so that none of them fuse."""
    if checker_config.update_and_check_step_id():
        checker_config.start_check_nan_inf()
    else:
        checker_config.stop_check_nan_inf()


def disable_tensor_checker() -> None:
    """Undo `enable_tensor_checker`."""
    _stopped(_Checker)


class _Counter:
    COLUMNS = ("FP16", "BF16", "FP32", "Other")

    def __init__(self) -> None:
        self.calls: dict[str, collections.Counter[str]] = collections.defaultdict(
            collections.Counter
        )

    def __call__(self, op: Operation, operands: Any, attrs: Any, results: Sequence[Tensor]) -> None:
        column = _SHORT.get(results[0].dtype.label, "").upper()
        name = name_of(op, operands, attrs) or op.name
        self.calls[name][column if column in self.COLUMNS else "Other"] += 1

    def table(self) -> str:
        rows = [["Op Name", *(f"{column} Calls" for column in self.COLUMNS)]]
        for name, calls in sorted(self.calls.items()):
            rows.append([name, *(str(calls[column]) for column in self.COLUMNS)])
        lines = [f"{name:<32}" + "".join(f"{x:>13}" for x in cells) for name, *cells in rows]
        return "\n".join([*lines, f"op count: {len(self.calls)}"])


def enable_operator_stats_collection() -> None:
    """Start counting this thread's operations by the dtype of their results."""
    _stopped(_Counter)
    observe(_Counter())


def disable_operator_stats_collection() -> None:
    """Stop counting, and print the counts."""
    for counter in _stopped(_Counter):
        print(counter.table())


@contextlib.contextmanager
def collect_operator_stats() -> Iterator[None]:
    """A block whose operations are counted, and printed at its end."""
    enable_operator_stats_collection()
    try:
        yield
    finally:
        disable_operator_stats_collection()
