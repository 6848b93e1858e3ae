"""Serving exported models: describe one in a `Config`, and run it with a `Predictor`."""

from sampan.inference.config import Config, PlaceType, PrecisionType
from sampan.inference.handles import DataType, Tensor, get_num_bytes_of_data_type
from sampan.inference.predictor import (
    Predictor,
    PredictorPool,
    create_predictor,
    get_trt_compile_version,
    get_trt_runtime_version,
    get_version,
)

__all__ = [
    "Config",
    "DataType",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_trt_compile_version",
    "get_trt_runtime_version",
    "get_version",
]
