"""Decoding a sequence step by step, and beam search."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops import creation, movement
from sampan.engine.ops.elementwise import cast, where
from sampan.engine.ops.indexing import Bounds, take_along
from sampan.engine.ops.normalization import log_softmax
from sampan.framework.framework import in_dynamic_mode
from sampan.nn.functional.extension import gather_tree
from sampan.nn.layer.cells import filled_batch
from sampan.nn.layer.unrolling import chosen_rows, swap_batch_and_time
from sampan.tensor.joining import concat, stack
from sampan.tensor.manipulation import expand, unflatten
from sampan.tensor.search import topk
from sampan.utils.layers_utils import flatten, map_structure, pack_sequence_as

__all__ = ["BeamSearchDecoder", "Decoder", "dynamic_decode"]

_BEAMS = Bounds("beam search", wraps=False, checks=False)
_HOPELESS = -1e9  # a finite score, so that sums and differences of it stay numbers


class Decoder:
    """What `dynamic_decode` drives."""

    def initialize(self, inits: Any) -> tuple[Any, Any, Tensor]:
        """The first inputs, the first states, and which sequences have finished."""
        raise NotImplementedError(f"{type(self).__name__} does not define initialize")

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> Any:
        """The outputs, the next states, the next inputs, and which sequences have finished."""
        raise NotImplementedError(f"{type(self).__name__} does not define step")

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Any) -> Any:
        """The outputs and states to return, given the stacked outputs. It is optional."""
        raise NotImplementedError(f"{type(self).__name__} does not define finalize")

    @property
    def tracks_own_finished(self) -> bool:
        """Whether `step` may reorder the sequences, so that only it knows which have finished."""
        return False


def _for_each_beam(x: Tensor, beam_size: int) -> Tensor:
    return expand(movement.unsqueeze(x, axes=(1,)), [-1, beam_size, *[-1] * (x.ndim - 1)])


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_size` likeliest continuations of each sequence that a cell predicts."""

    class OutputWrapper(NamedTuple):
        """One step's results, each [batch, beam]."""

        scores: Tensor
        predicted_ids: Tensor
        parent_ids: Tensor

    class StateWrapper(NamedTuple):
        """The search so far, each [batch, beam, ...]."""

        cell_states: Any
        log_probs: Tensor
        finished: Tensor
        lengths: Tensor

    def __init__(
        self,
        cell: Any,
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[[Tensor], Any] | None = None,
        output_fn: Callable[[Any], Tensor] | None = None,
    ) -> None:
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """Each row `beam_size` times over, as the cell sees the batch."""
        return movement.flatten(_for_each_beam(x, beam_size), first=0, last=1)

    # Published decoders that derive from this one call and override the next few methods.

    def _expand_to_beam_size(self, x: Tensor) -> Tensor:
        return _for_each_beam(x, self.beam_size)

    def _merge_batch_beams(self, x: Tensor) -> Tensor:
        return movement.flatten(x, first=0, last=1)

    def _split_batch_beams(self, x: Tensor) -> Tensor:
        return unflatten(x, 0, [-1, self.beam_size])

    def _gather(self, x: Tensor, indices: Tensor, batch_size: Any = None) -> Tensor:
        index = movement.unsqueeze(indices, axes=tuple(range(2, x.ndim))) if x.ndim > 2 else indices
        return take_along(x, index, axis=1, bounds=_BEAMS)

    def _mask_probs(self, probs: Tensor, finished: Tensor) -> Tensor:
        """A finished beam can only repeat the end token, at no cost."""
        ends = creation.coordinates(probs, axis=2) == self.end_token
        only_end = where(ends, 0.0, creation.full_like(ends, _HOPELESS, dtype=probs.dtype))
        return where(movement.unsqueeze(finished, axes=(2,)), only_end, probs)

    def _beam_search_step(
        self, time: Tensor, logits: Tensor, next_cell_states: Any, beam_state: Any
    ) -> tuple[OutputWrapper, StateWrapper]:
        self.vocab_size = logits.shape[-1]
        step_log_probs = self._mask_probs(log_softmax(logits, axis=2), beam_state.finished)
        totals = step_log_probs + movement.unsqueeze(beam_state.log_probs, axes=(2,))
        scores, best = topk(movement.flatten(totals, first=1, last=2), self.beam_size)
        parents, tokens = best // self.vocab_size, best % self.vocab_size
        cell_states, finished, lengths = map_structure(
            lambda x: self._gather(x, parents, self.batch_size),
            (next_cell_states, beam_state.finished, beam_state.lengths),
        )
        lengths = lengths + cast(~finished, dtype=lengths.dtype)
        finished = finished | (tokens == self.end_token)
        state = self.StateWrapper(cell_states, scores, finished, lengths)
        return self.OutputWrapper(scores, tokens, parents), state

    def _embedded(self, ids: Tensor) -> Any:
        return self.embedding_fn(ids) if self.embedding_fn else ids

    def initialize(self, initial_cell_states: Any) -> tuple[Any, StateWrapper, Tensor]:
        """Start every beam from the start token; only the first of each sequence counts."""
        like = flatten(initial_cell_states)[0]
        self.kinf, self.batch_size = -_HOPELESS, like.shape[0]
        zeros = filled_batch(like, 0, [self.beam_size], 0, dtypes.int64)
        dtype = dtypes.float64 if like.dtype is dtypes.float64 else dtypes.float32
        log_probs = cast(zeros + creation.coordinates(zeros, axis=1) > 0, dtype=dtype) * _HOPELESS
        cell_states = map_structure(self._expand_to_beam_size, initial_cell_states)
        state = self.StateWrapper(cell_states, log_probs, zeros != 0, zeros)
        return self._embedded(zeros + self.start_token), state, state.finished

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> Any:
        """Run the cell on all beams, and keep the best of their continuations."""
        merged = map_structure(self._merge_batch_beams, (inputs, states.cell_states))
        logits, cell_states = map_structure(self._split_batch_beams, self.cell(*merged, **kwargs))
        if self.output_fn is not None:
            logits = self.output_fn(logits)
        outputs, states = self._beam_search_step(
            time=time, logits=logits, next_cell_states=cell_states, beam_state=states
        )
        return outputs, states, self._embedded(outputs.predicted_ids), states.finished

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Any) -> Any:
        """The tokens of each last beam, [time, batch, beam], and the last states."""
        return gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states

    @property
    def tracks_own_finished(self) -> bool:
        """True, since beams change places."""
        return True


class _Progress(NamedTuple):
    time: Tensor
    inputs: Any
    states: Any
    finished: Tensor
    lengths: Tensor


def _looped(advance: Any, goes_on: Any, start: _Progress) -> tuple[Any, _Progress]:
    """The stacked outputs and the last progress, as a loop of a program."""
    from sampan.static.nn import while_loop

    def body(outputs: list[Tensor], carried: list[Tensor]) -> list[Any]:
        output, progress = advance(pack_sequence_as(start, carried))
        pairs = zip(outputs, flatten(output), strict=True)
        return [[concat([old, new[None]]) for old, new in pairs], flatten(progress)]

    first, start = advance(start)
    outputs, carried = while_loop(
        lambda _, carried: goes_on(pack_sequence_as(start, carried)),
        body,
        [[x[None] for x in flatten(first)], flatten(start)],
    )
    return pack_sequence_as(first, outputs), pack_sequence_as(start, carried)


def dynamic_decode(
    decoder: Decoder,
    inits: Any = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Step a decoder until all sequences finish, or through the step numbered `max_step_num`.

    The results are the outputs, the last states and, if asked for, the lengths. With
    `impute_finished`, a finished sequence's states stand still.
    """

    def advance(now: _Progress) -> tuple[Any, _Progress]:
        output, states, inputs, finished = decoder.step(now.time, now.inputs, now.states, **kwargs)
        if decoder.tracks_own_finished:
            lengths = getattr(states, "lengths", now.lengths)
        else:
            finished = finished | now.finished
            lengths = now.lengths + cast(~now.finished, dtype=dtypes.int64)
            states = chosen_rows(now.finished, now.states, states) if impute_finished else states
        return output, _Progress(now.time + 1, inputs, states, finished, lengths)

    def goes_on(now: _Progress) -> Tensor:
        unfinished = ~now.finished.all()
        return unfinished if max_step_num is None else unfinished & (now.time <= max_step_num)

    inputs, states, finished = decoder.initialize(inits)
    time = creation.full(0, shape=(1,), dtype=dtypes.int64)
    lengths = creation.full_like(finished, 0, dtype=dtypes.int64)
    progress = _Progress(time, inputs, states, finished, lengths)
    if in_dynamic_mode():
        steps: list[Any] = []
        while not steps or goes_on(progress):
            output, progress = advance(progress)
            steps.append(output)
        outputs = map_structure(lambda *leaves: stack(leaves), *steps)
    else:
        outputs, progress = _looped(advance, goes_on, progress)
    states = progress.states
    with contextlib.suppress(NotImplementedError):
        outputs, states = decoder.finalize(outputs, states, progress.lengths)
    if not output_time_major:
        outputs = map_structure(swap_batch_and_time, outputs)
    return (outputs, states, progress.lengths) if return_length else (outputs, states)
