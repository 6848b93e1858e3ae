"""A stand-in for the base of quantized layers."""

from sampan._stand_ins import stand_in

ConvertibleQuantedLayer = stand_in(__name__, "ConvertibleQuantedLayer")
