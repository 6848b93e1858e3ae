"""Stand-ins for the collectives of tensor parallelism: language models import this module."""

from sampan._stand_ins import stand_in

_c_concat = stand_in(__name__, "_c_concat")
_c_identity = stand_in(__name__, "_c_identity")
_c_split = stand_in(__name__, "_c_split")
_mp_allreduce = stand_in(__name__, "_mp_allreduce")
