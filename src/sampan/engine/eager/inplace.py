"""In-place writes. A new value is computed like any other, and then becomes the storage's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from sampan.engine import settings
from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.ordering import note_access, unchecked
from sampan.engine.eager.recorder import Trace, forget_reads, placement, this_thread
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tape import GradMode, base_of
from sampan.engine.eager.tensor import Tensor, detached, on_storage, upload
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.views import Order, dense_strides, may_overlap_itself, order_of
from sampan.engine.ops.elementwise import assign, cast
from sampan.engine.ops.movement import arrange, expand_like, transfer, write_back, write_view
from sampan.engine.ops.rules import agree
from sampan.engine.runtime import devices
from sampan.engine.runtime.buffers import Array
from sampan.engine.runtime.devices import ACCELERATORS, Device


def _move(trace: Trace, storage: Storage, source: Storage) -> None:
    """Give a storage the value of a fresh result of its own type, which is then spent."""
    if storage.trace is not trace and storage.trace is not None:
        storage.trace.settle()
    if source.trace is not trace and source.trace is not None:
        source.trace.settle()
    with trace.lock:
        if source.trace is trace or trace.capture is not None:
            trace.overwrite(storage, source.ref if source.trace is trace else trace.read(source))
            source.trace = None
        else:
            if source.buffer is None:
                source.host()  # raises if the value could not be computed
            storage.hold(source.buffer, source.array, source.order)
            forget_reads(storage)
    if storage.exported:
        trace.waits = True
        trace.flush()


def overwrite(target: Tensor, result: Tensor) -> None:
    """Replace the values of `target`, as all its views see them, leaving autograd alone.

    `result` has the target's type, comes straight from an operation and is not used afterwards.
    """
    storage, trace = target._storage, this_thread.trace
    if trace.intercept is not None:
        if trace.builder is not None:
            trace.builder(write_back, (target, result), {})
            return
        result = _delivered(target, result)
    if target._view is not None or result._view is not None or result._storage is storage:
        with GradMode(False), unchecked():
            whole = on_storage(storage, storage.type)
            result = assign(result) if target._view is None else _written(whole, target, result)
    _move(trace, storage, result._storage)
    storage.version += 1
    storage.writer = target._name or target.name


def overwrite_together(writes: Iterable[tuple[Tensor, Tensor]]) -> None:
    """`overwrite` for each (target, result), and a flush: all of them, or on a failure none."""
    trace = this_thread.trace
    at_hand = _defer_writes(trace, writes)  # a failure takes back deferred writes only
    try:
        trace.flush()
        for target, result in at_hand:
            overwrite(target, result)
    except (KeyboardInterrupt, SystemExit):
        for target, result in at_hand:
            overwrite(target, result)
        raise


def _defer_writes(trace: Trace, writes: Iterable[tuple[Tensor, Tensor]]) -> list[Any]:
    """Record the writes whose results are deferred, and return the others."""
    at_hand = []
    with trace.lock:
        plain, code, earlier = trace.intercept is None, trace.code, len(trace.overwritten)
        try:
            for target, result in writes:
                storage, source = target._storage, result._storage
                if source.trace is None:
                    at_hand.append((target, result))
                elif (
                    plain
                    and source.trace is trace
                    and storage.trace is None
                    and not (storage.exported or target._view or result._view)
                ):
                    trace.overwrite(storage, source.ref)
                    source.trace = None
                    storage.version += 1
                    storage.writer = target._name or target.name
                else:
                    overwrite(target, result)
        except BaseException:
            if trace.code is code:
                trace.take_back(earlier)
            raise
    return at_hand


def _delivered(target: Tensor, result: Tensor) -> Tensor:
    """`result` on the target's device, with the write shown to the race checker."""
    device = target._storage.device
    with GradMode(False):
        result = moved(result, device)
    _note_write(target)
    return result


def _note_write(target: Tensor) -> None:
    trace = this_thread.trace
    note_access(trace, trace.stream_of(target._storage.device), target, True, "")


def moved(x: Tensor, device: Device) -> Tensor:
    """`x` if it is on a device, or else a copy there."""
    source = x._storage.device
    return x if source is device else transfer(x, source=source, target=device)


def placed(x: Tensor, device: Device | None = None) -> Tensor:
    """`moved`, by default to the current device, for a user: the result no longer roams.

    A static program's variables have no place until it runs.
    """
    if ACCELERATORS and this_thread.trace.builder is None:
        x = moved(x, device or devices.current)
        x._storage.roams = False
    return x


def upload_beside(x: Tensor, array: Array, dtype: DType | None = None) -> Tensor:
    """`upload`, for a result that was worked out from `x` on the host."""
    return upload(array, dtype, None if x._storage.roams else x._storage.device)


def _written(whole: Tensor, target: Tensor, value: Tensor) -> Tensor:
    assert target._view is not None
    if may_overlap_itself(target._view):
        raise ValueError(f"cannot write to '{target.name}', whose elements share memory")
    start, region = placement(target._view, whole._type.shape)
    return write_view(whole, value, start, region=region)


def gathers_gradient(x: Tensor) -> bool:
    """Whether `x` is a leaf with a `grad` to fill, which a static program's input is not."""
    if x._node is not None or x.stop_gradient:
        return False
    builder = this_thread.trace.builder
    return builder is None or x.persistable or hasattr(builder, "defer")  # as `to_static`'s has


def modify(target: Tensor, compute: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """Set `target` to `compute(target, *args, **kwargs)`, such that gradients flow through it.

    The result must have the target's shape; it is cast to the target's dtype.
    """
    trace = this_thread.trace
    if trace.autocast is not None:  # the target's dtype decides
        with Precision():
            return modify(target, compute, *args, **kwargs)
    base, recording = base_of(target), trace.grad_enabled
    for tensor in (target, base) if recording else ():
        if tensor is not None and gathers_gradient(tensor):
            raise ValueError(
                f"the leaf tensor '{tensor.name}' does not stop gradients, so it can be changed "
                "in place only under no_grad"
            )
    if settings.check_races:
        _note_write(target)  # before the copy below, which is no read of the user's
    old = target
    if recording:
        # Derivatives may need the old value; the compiler makes the copy only if they do.
        old = assign(target)
        args = tuple(_before(x, target, old) for x in args)
        kwargs = {name: _before(x, target, old) for name, x in kwargs.items()}
    result = compute(old, *args, **kwargs)
    if result._type.shape != target._type.shape:
        shapes = result._type.shape, target._type.shape
        if result.ndim != target.ndim or not all(map(agree, *shapes)):
            raise ValueError(
                f"a result of shape {list(result.shape)} does not fit in place into a tensor of "
                f"shape {list(target.shape)}"
            )
        result = expand_like(result, target)  # compares the unknown extents when the program runs
    # A copy, since the result may be an argument, or saved for its own derivative.
    result = assign(result) if result.dtype is target.dtype else cast(result, dtype=target.dtype)
    if ACCELERATORS and not target._storage.roams:
        result = placed(result, target._storage.device)  # here, so that gradients flow back
    if recording and base is not None and not (result.stop_gradient and base.stop_gradient):
        with unchecked():  # only the target's part of the base changes
            whole = _written(base, target, result) if target._view is not None else assign(result)
            _inherit(base, whole)
            overwrite(base, whole)
        _note_write(target)
        base._storage.writer = target.name
    else:
        overwrite(target, result)
    if recording:
        _inherit(target, result)
        target._base_version = target._storage.version
    return target


def _before(x: Any, target: Tensor, old: Tensor) -> Any:
    if x is target:
        return old
    return assign(x) if isinstance(x, Tensor) and x._storage is target._storage else x


def _inherit(tensor: Tensor, result: Tensor) -> None:
    tensor._node, tensor._index = result._node, result._index
    tensor.stop_gradient = result.stop_gradient


def rebind(target: Tensor, source: Tensor) -> None:
    """Make `target` another name for `source`'s memory and type; its old views keep the old."""
    target._storage, target._type, target._view = source._storage, source._type, source._view
    target._base, target._base_version = None, source._storage.version
    if target.persistable:
        target._storage.is_weight = True


def prefer_layout(weight: Tensor, order: Order) -> None:
    """Keep a parameter's memory in the order in which its operation reads it fastest."""
    trace = this_thread.trace
    if weight.persistable and not trace.replayed:
        arrange_memory(weight, order)
    elif weight.persistable and trace.builder is not None:
        weight._storage.wish = order


def arrange_memory(weight: Tensor, order: Order) -> None:
    """`prefer_layout` for any real tensor, outside a capture."""
    storage, shape, trace = weight._storage, weight._type.shape, this_thread.trace
    if storage.arranged == (order, storage.order):
        return
    wanted = order_of(shape, dense_strides(shape, order))
    storage.arranged = order, wanted
    movable = weight._view is None and not storage.exported and settings.exec_mode != "reference"
    if movable and (storage.trace is not None or storage.order != wanted):
        with unchecked():
            _move(trace, storage, arrange(detached(weight), order=order)._storage)
