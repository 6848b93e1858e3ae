"""Many parameters as one vector, and back."""

from __future__ import annotations

from collections.abc import Iterable

from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ops import elementwise, movement

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """A new leaf with the values of all the parameters, end to end."""
    pieces = [movement.reshape(detached(p), shape=(p._type.size,)) for p in parameters]
    if not pieces:
        raise ValueError("parameters_to_vector: there are no parameters")
    vector = movement.concat(*pieces, axis=0)
    vector.stop_gradient = False
    return vector


def vector_to_parameters(
    vec: Tensor, parameters: Iterable[Tensor], name: str | None = None
) -> None:
    """Copy consecutive pieces of `vec` into the parameters."""
    parameters, start = list(parameters), 0
    total = sum(p._type.size for p in parameters)
    if vec.shape != [total]:
        raise ValueError(f"vector_to_parameters: {list(vec.shape)} is not [{total}]")
    for parameter in parameters:
        stop = start + parameter._type.size
        piece = movement.slice_(detached(vec), index=((start, stop, 1),))
        piece = movement.reshape(piece, shape=parameter._type.shape)
        overwrite(parameter, elementwise.cast(piece, dtype=parameter.dtype))
        start = stop
