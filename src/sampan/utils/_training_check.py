"""The program that `run_check` starts. It prints a line for each device: name and any fault."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import sampan
from sampan import nn, static
from sampan.distributed.environment import end_job
from sampan.engine import settings
from sampan.engine.runtime.buffers import Array
from sampan.engine.runtime.devices import ACCELERATORS, CPU
from sampan.pir_utils import IrGuard

_STEPS = 3

_rng = np.random.default_rng(0)
_FEED: dict[str, Array] = {
    "images": _rng.random((16, 4, 8, 8), "float32"),
    "labels": _rng.integers(0, 5, 16),
}
_WEIGHTS = [_rng.normal(0, 0.1, shape).astype("float32") for shape in ((8, 4, 3, 3), (288, 5))]


def _model() -> tuple[nn.Layer, Any]:
    filters, matrix = (sampan.ParamAttr(initializer=nn.initializer.Assign(w)) for w in _WEIGHTS)
    layers = nn.Conv2D(4, 8, 3, weight_attr=filters), nn.Tanh(), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(288, 5, matrix))
    return model, sampan.optimizer.Momentum(0.05, parameters=model.parameters())


def _dynamic(shared: bool = False) -> list[Array]:
    """The losses and the final weights. If `shared`, each of two ranks has half the batch."""
    (model, optimizer), losses = _model(), []
    images, labels = map(sampan.to_tensor, _FEED.values())
    if shared:
        model, part = sampan.DataParallel(model), slice(sampan.distributed.get_rank(), None, 2)
        images, labels = images[part], labels[part]
    for _ in range(_STEPS):
        losses.append(nn.functional.cross_entropy(model(images), labels))
        losses[-1].backward()
        optimizer.step()
        optimizer.clear_grad()
    return [x.numpy() for x in (*losses, *model.parameters())]


def _static() -> list[Array]:
    main, startup = static.Program(), static.Program()
    with IrGuard(), static.program_guard(main, startup), static.scope_guard(static.Scope()):
        model, optimizer = _model()
        images, labels = (static.data(name, x.shape, x.dtype) for name, x in _FEED.items())
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.minimize(loss)
        executor = static.Executor(sampan.get_device())
        executor.run(startup)
        runs = [executor.run(main, _FEED, [loss, *model.parameters()]) for _ in range(_STEPS)]
    return [run[0] for run in runs] + runs[-1][1:]


def _fault(train: Callable[[], list[Array]], reference: list[Array]) -> str:
    try:
        pairs = list(zip(train(), reference, strict=True))
    except Exception as error:
        return f"fails with {error!r}"
    if all(np.allclose(found, right, rtol=1e-4, atol=1e-5) for found, right in pairs):
        return ""
    return f"is off the reference by {np.max([np.abs(a - b).max() for a, b in pairs]):.3g}"


def main() -> None:
    """Train with NumPy's kernels, and then with generated ones in each mode on each device."""
    sampan.device.get_available_device()  # which finds other packages' devices
    sampan.set_device("cpu")
    settings.exec_mode = "reference"
    reference = _dynamic()
    settings.exec_mode = "compiled"
    for device in (CPU, *ACCELERATORS):
        sampan.set_device(device.name)
        faults = {"dynamic": _fault(_dynamic, reference), "static": _fault(_static, reference)}
        found = "; ".join(f"{mode} mode {fault}" for mode, fault in faults.items() if fault)
        print(device.name, " ".join(found.split()), flush=True)


def as_a_rank() -> None:
    """Train with another rank, and exit with any fault."""
    sampan.set_device("cpu")
    settings.exec_mode = "reference"
    weights = _dynamic()[_STEPS:]
    settings.exec_mode = "compiled"
    if fault := _fault(lambda: _dynamic(shared=True)[_STEPS:], weights):
        print(f"training {fault}", file=sys.stderr)
        end_job(1)
