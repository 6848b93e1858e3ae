"""Sequence parallelism, which Sampan lacks. Models name its classes even when they use none."""

from sampan._stand_ins import stand_in

AllGatherOp = stand_in(__name__, "AllGatherOp")
ColumnSequenceParallelLinear = stand_in(__name__, "ColumnSequenceParallelLinear")
GatherOp = stand_in(__name__, "GatherOp")
ReduceScatterOp = stand_in(__name__, "ReduceScatterOp")
RowSequenceParallelLinear = stand_in(__name__, "RowSequenceParallelLinear")
ScatterOp = stand_in(__name__, "ScatterOp")
all_gather = stand_in(__name__, "all_gather")
mark_as_sequence_parallel_parameter = stand_in(__name__, "mark_as_sequence_parallel_parameter")
scatter = stand_in(__name__, "scatter")
