"""A stand-in that PaddleOCR-VL imports."""

from sampan._stand_ins import stand_in

create_async_load = stand_in(__name__, "create_async_load")
