"""Objects that `Model.fit`, `evaluate` and `predict` call as they go."""

from sampan.hapi.callbacks import Callback, LRScheduler, ModelCheckpoint, ProgBarLogger
from sampan.hapi.dashboards import VisualDL, WandbCallback
from sampan.hapi.monitoring import EarlyStopping, ReduceLROnPlateau

__all__ = [
    "Callback", "EarlyStopping", "LRScheduler", "ModelCheckpoint", "ProgBarLogger",
    "ReduceLROnPlateau", "VisualDL", "WandbCallback",
]  # fmt: skip
