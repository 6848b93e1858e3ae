import pytest
from numpy.testing import assert_allclose

import sampan as paddle
from sampan.incubate import nn as fused


@pytest.mark.parametrize("before", [False, True])
def test_a_fused_encoder_layer_is_the_ordinary_one(before):
    plain = paddle.nn.TransformerEncoderLayer(4, 2, 8, normalize_before=before)
    layer = fused.FusedTransformerEncoderLayer(4, 2, 8, normalize_before=before)
    attention = plain.self_attn
    weights = [getattr(attention, f"{x}_proj").weight.T.reshape([2, 2, 4]) for x in "qkv"]
    state = {
        "fused_attn.qkv_weight": paddle.stack(weights),
        "fused_attn.linear_weight": attention.out_proj.weight,
        "ffn._linear1_weight": plain.linear1.weight,
        "ffn._linear2_weight": plain.linear2.weight,
    }
    layer.set_state_dict(layer.state_dict() | state)
    plain.eval()
    layer.eval()
    x, mask = paddle.randn([2, 3, 4]), paddle.ones([3, 3], "bool").tril()
    assert len(layer.state_dict()) == 12
    assert_allclose(layer(x, mask).numpy(), plain(x, mask).numpy(), 1e-4, 1e-5)


def test_the_small_layers():
    x = paddle.ones([50, 4])
    linear = fused.FusedLinear(4, 3, transpose_weight=True)
    assert_allclose(linear(x)[0].numpy(), linear.weight.sum(1).numpy(), 1e-5, 1e-6)
    assert set(fused.FusedDropoutAdd()(x, x).flatten().tolist()) == {1, 3}
    rows = fused.FusedBiasDropoutResidualLayerNorm(2, 0.0)(x[:, :2], paddle.to_tensor([0.0, 4.0]))
    assert_allclose(rows[0].numpy(), [-1, 1], 1e-5)
    with pytest.raises(NotImplementedError, match="quant_scale"):
        fused.functional.fused_rms_norm(x, None, None, 1e-5, quant_scale=0.5)
