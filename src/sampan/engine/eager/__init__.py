"""Dynamic mode: tensors, their storage, the recorder and the autograd tape."""

from sampan.engine.eager import dispatch  # makes operations callable
