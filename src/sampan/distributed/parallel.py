"""`DataParallel`."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from sampan.distributed import parallel_helper
from sampan.distributed.averaging import Averager, Options, spread_weights
from sampan.distributed.collective import Channel, Group, channel_of, init_parallel_env
from sampan.distributed.environment import ParallelEnv
from sampan.distributed.reducer import Reducer
from sampan.engine.eager.tensor import Tensor
from sampan.framework.framework import in_dynamic_mode
from sampan.nn.layer.layers import Layer

__all__ = ["DataParallel", "ParallelEnv", "init_parallel_env", "parallel_helper"]

# A wrapper may be dropped between the forward and the backward pass.
_kept: weakref.WeakKeyDictionary[Layer, Reducer] = weakref.WeakKeyDictionary()


def _is_shared(x: Tensor) -> bool:
    return not (getattr(x, "is_distributed", False) or getattr(x, "no_sync", False))


def _options(strategy: Any, bucket_mb: float, last_bucket_mb: float) -> Options:
    if isinstance(strategy, Options):  # which `fleet` has worked out
        return strategy
    options = Options.of(strategy) if hasattr(strategy, "nccl_comm_num") else Options()
    return options._replace(bucket_mb=bucket_mb, last_bucket_mb=last_bucket_mb)


def _tables_in(model: Layer, params: list[Tensor]) -> list[Tensor]:
    """The weights of layers that ask for row-sparse gradients. All ranks must agree on them."""
    layers = model.sublayers(include_self=True)
    sparse = [x for x in layers if getattr(x, "_sparse", getattr(x, "_is_sparse", False))]
    ids = {id(getattr(layer, "weight", None)) for layer in sparse}
    return [param for param in params if id(param) in ids]


class DataParallel(Layer):
    """A model of which each rank trains a copy, on data of its own.

    All start from the first rank's weights, and each backward pass leaves them the average of their
    gradients. Those travel in buckets of `comm_buffer_size` megabytes while the pass goes on.
    Parameters that some ranks do not use are always found.
    """

    def __init__(
        self,
        layers: Layer,
        strategy: Any = None,
        comm_buffer_size: float = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: Group | None = None,
    ) -> None:
        if not in_dynamic_mode():
            raise AssertionError(
                "DataParallel needs dynamic mode; for a program, use fleet.distributed_optimizer"
            )
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers, self._strategy, self.group = layers, strategy, group
        self.find_unused_parameters = find_unused_parameters
        self._reducer: Reducer | None = None
        self._pauses = 0
        self._options = _options(strategy, comm_buffer_size, last_comm_buffer_size)
        self.init_reducer()

    def init_reducer(self) -> None:
        """Take in the parameters that the model has now, with the first rank's values."""
        channel, layers = channel_of(self.group), self._layers
        if channel.size == 1:
            return
        params: list[Tensor] = list(filter(_is_shared, layers.parameters()))
        buffers = [x for x in layers.state_dict().values() if isinstance(x, Tensor)]
        weights = list(dict.fromkeys([*params, *filter(_is_shared, buffers)]))
        _require_alike(channel, weights)
        spread_weights(channel, weights)
        averager = self._reducer.averager if self._reducer else Averager(channel, self._options)
        self._reducer = Reducer(averager, params, _tables_in(layers, params))
        _kept[layers] = self._reducer

    def _noted(self, outputs: Any) -> Any:
        if self._reducer is not None:
            self._reducer.note_forward(self._pauses == 0)
        return outputs

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        # Here too, since `to_static` may replace `forward`.
        return self._noted(super().__call__(*inputs, **kwargs))

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._noted(self._layers(*inputs, **kwargs))

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """A block whose gradients only add up here, until a pass outside it averages the sum."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1

    def scale_loss(self, loss: Tensor) -> Tensor:
        """`loss`: gradients are averaged anyway."""
        return loss

    def apply_collective_grads(self) -> None:
        """Nothing: the backward pass has done it."""

    def state_dict(  # type: ignore[override]
        self,
        destination: Any = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        **options: Any,
    ) -> Any:
        """The model's, so that it loads without the wrapper too."""
        return self._layers.state_dict(
            destination, include_sublayers, structured_name_prefix, **options
        )

    def set_state_dict(self, state_dict: Any, use_structured_name: bool = True) -> Any:
        """Load the model's state."""
        return self._layers.set_state_dict(state_dict, use_structured_name)

    set_dict = load_dict = set_state_dict


def _require_alike(channel: Channel, weights: list[Tensor]) -> None:
    every = channel.gather_objects("DataParallel", [str(x._type) for x in weights])
    for rank, types in zip(channel.members, every, strict=True):
        if types != every[0]:
            pairs = zip([*types, "nothing"], [*every[0], "nothing"], strict=False)
            theirs, first = next(pair for pair in pairs if pair[0] != pair[1])
            raise ValueError(
                f"DataParallel: the ranks' models differ; rank {rank} has {theirs} where rank "
                f"{channel.members[0]} has {first}"
            )
