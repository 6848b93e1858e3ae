"""Quantization, which Sampan lacks, but which PaddleNLP imports as it loads."""

from sampan._stand_ins import stand_in as _stand_in

weight_dequantize = _stand_in(__name__, "weight_dequantize")
weight_only_linear = _stand_in(__name__, "weight_only_linear")
weight_quantize = _stand_in(__name__, "weight_quantize")
