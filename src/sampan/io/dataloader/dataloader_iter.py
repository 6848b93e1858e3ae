"""A stand-in that PaddleNLP's trainer imports."""

from sampan._stand_ins import stand_in

_DataLoaderIterBase = stand_in(__name__, "_DataLoaderIterBase")
