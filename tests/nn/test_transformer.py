import numpy as np
import pytest

import sampan as paddle
from sampan import nn


def test_attention_is_the_formula_with_a_bool_mask(exec_mode):
    layer = nn.MultiHeadAttention(6, 2, need_weights=True, bias_attr=False)
    x, allowed = paddle.randn([2, 4, 6]), np.tri(4, dtype=bool)
    result, weights = layer(x, attn_mask=paddle.to_tensor(allowed))
    q, k, v = (
        (x.numpy() @ p.weight.numpy()).reshape(2, 4, 2, 3)
        for p in (layer.q_proj, layer.k_proj, layer.v_proj)
    )
    expected = np.exp(np.einsum("bqhf,bkhf->bhqk", q, k) / np.sqrt(3)) * allowed
    expected /= expected.sum(-1, keepdims=True)
    mixed = np.einsum("bhqk,bkhf->bqhf", expected, v).reshape(2, 4, 6)
    np.testing.assert_allclose(weights.numpy(), expected, atol=1e-5)
    np.testing.assert_allclose(result.numpy(), mixed @ layer.out_proj.weight.numpy(), atol=1e-5)


@pytest.mark.parametrize("normalize_before", [False, True])
def test_decoding_step_by_step_equals_a_masked_pass(normalize_before, exec_mode):
    model = nn.Transformer(8, 2, 1, 2, 12, normalize_before=normalize_before)
    model.eval()
    source, target = paddle.randn([2, 5, 8]), paddle.randn([2, 3, 8])
    whole = model(source, target, tgt_mask=model.generate_square_subsequent_mask(3))
    memory = model.encoder(source)
    cache = model.decoder.gen_cache(memory)
    for i in range(3):
        step, cache = model.decoder(target[:, i : i + 1], memory, cache=cache)
        np.testing.assert_allclose(step.numpy()[:, 0], whole.numpy()[:, i], atol=1e-4)


def test_a_stack_has_weights_of_its_own_under_paddles_keys():
    state = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(4, 2, 8, bias_attr=False), 2
    ).state_dict()
    parts = [*(f"self_attn.{p}_proj" for p in ("q", "k", "v", "out")), "linear1", "linear2"]
    keys = [
        *(f"{p}.weight" for p in parts),
        *(f"norm{i}.{p}" for i in "12" for p in ("weight", "bias")),
    ]
    assert list(state) == [f"layers.{i}.{key}" for i in range(2) for key in keys]
    assert (state["layers.0.linear1.weight"] != state["layers.1.linear1.weight"]).any()
