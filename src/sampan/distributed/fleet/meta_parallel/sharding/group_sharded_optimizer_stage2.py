"""A stand-in that PaddleNLP's trainer imports."""

from sampan._stand_ins import stand_in

GroupShardedOptimizerStage2 = stand_in(__name__, "GroupShardedOptimizerStage2")
