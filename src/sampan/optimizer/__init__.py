"""Optimizers, and in `lr` the schedules for their learning rates."""

from sampan.optimizer import lr
from sampan.optimizer.adadelta import Adadelta
from sampan.optimizer.adagrad import Adagrad
from sampan.optimizer.adam import Adam
from sampan.optimizer.adamax import Adamax
from sampan.optimizer.adamw import AdamW
from sampan.optimizer.momentum import Momentum
from sampan.optimizer.optimizer import Optimizer
from sampan.optimizer.rmsprop import RMSProp
from sampan.optimizer.sgd import SGD

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Momentum",
    "Optimizer",
    "RMSProp",
]
