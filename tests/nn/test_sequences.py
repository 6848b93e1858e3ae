import itertools

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn, static
from sampan.nn.functional.flash_attention import flash_attention

RNG = np.random.default_rng(0)
LOGITS = RNG.standard_normal((4, 2, 3))


def ctc(logits=LOGITS, labels=((1, 1), (2, 0)), frames=(4, 3), lengths=(2, 1), **options):
    """The loss, and its gradient."""
    x = paddle.to_tensor(logits, stop_gradient=False)
    loss = F.ctc_loss(x, *map(paddle.to_tensor, (labels, frames, lengths)), **options)
    return loss.numpy(), paddle.grad(loss.sum(), x)[0].numpy()


def test_ctc_sums_over_every_path_that_spells_the_labels():
    chances = F.softmax(paddle.to_tensor(LOGITS[:, 0])).numpy()
    paths = itertools.product(range(3), repeat=4)
    spelled = [p for p in paths if [c for c, _ in itertools.groupby(p) if c] == [1, 1]]
    right = -np.log(sum(chances[range(4), p].prod() for p in spelled))
    losses = ctc(reduction="none")[0]
    assert losses[0] == pytest.approx(right)
    assert ctc()[0] == pytest.approx((losses / [2, 1]).mean())


def test_norm_by_times_scales_the_gradient_alone():
    (plain, slopes), (normed, scaled) = ctc(), ctc(norm_by_times=True)
    assert plain == normed
    np.testing.assert_allclose(scaled, slopes / [[4], [3]])


def test_labels_that_cannot_fit_cost_nothing_and_impossible_ones_everything():
    losses, slopes = ctc(frames=(2, 3), reduction="none")
    assert losses[0] == 0
    assert not slopes[:, 0].any()
    never = np.where(np.arange(3) == 2, -np.inf, LOGITS)
    assert ctc(never, reduction="none")[0][1] == np.inf
    losses, slopes = ctc(never, reduction="none", zero_infinity=True)
    assert losses[1] == 0
    assert not slopes[:, 1].any()


def test_ctc_survives_confident_mistakes():
    logits = np.tile([200.0, 0, 0], (50, 1, 1)).astype("float32")
    loss, slopes = ctc(logits, [[1, 2] * 10], [50], [20], reduction="sum")
    assert 3900 < loss < 4000
    assert slopes[..., 0].sum() == pytest.approx(20, rel=1e-4)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"frames": (5, 3)}, "input length 5 is outside"),
        ({"lengths": (3, 1)}, "label length 3 is outside"),
        ({"labels": ((1, 3), (2, 0))}, "index 3 is outside"),
        ({"blank": 3}, "blank 3 is outside"),
        ({"frames": (4,)}, "each of 2 sequences"),
    ],
)
def test_bad_ctc_input_is_named(bad, message, exec_mode):
    with pytest.raises(ValueError, match=message):
        ctc(**bad)


def test_fastemit_strengthens_the_gradient_of_labels_alone():
    x = paddle.to_tensor(RNG.standard_normal((1, 3, 2, 2)), stop_gradient=False)
    targets = [paddle.to_tensor(z) for z in ([[1]], [3], [1])]
    plain, hasty = (nn.RNNTLoss(fastemit_lambda=h)(x, *targets) for h in (0, 0.5))
    assert plain.item() == hasty.item()
    np.testing.assert_allclose(
        paddle.grad(hasty, x)[0], paddle.grad(plain, x)[0].numpy() * [1, 1.5]
    )


def searcher(beams):
    paddle.seed(3)
    return nn.BeamSearchDecoder(nn.GRUCell(4, 4), 0, 1, beams, nn.Embedding(3, 4), nn.Linear(4, 3))


def test_a_wide_beam_finds_the_likeliest_sequences():
    decoder, first = searcher(9), paddle.to_tensor(LOGITS.reshape(-1, 4)[:1], "float32")

    def log_prob(tokens):
        total, h = 0.0, first
        for before, token in itertools.pairwise([0, *tokens]):
            if before == 1:
                return total if tokens[-1] == token == 1 else -np.inf
            h = decoder.cell(decoder.embedding_fn(paddle.to_tensor([before])), h)[0]
            total += F.log_softmax(decoder.output_fn(h))[0, token].item()
        return total

    ids, states, lengths = nn.dynamic_decode(decoder, first, 2, return_length=True)
    best = sorted(itertools.product(range(3), repeat=3), key=log_prob, reverse=True)[:9]
    assert list(map(tuple, ids[0].T.tolist())) == best
    np.testing.assert_allclose(states.log_probs[0], list(map(log_prob, best)), rtol=1e-5)
    assert lengths[0].tolist() == [min((*row, 1).index(1) + 1, 3) for row in best]


def test_a_program_searches_like_dynamic_mode():
    first, decoder = LOGITS.reshape(-1, 4).astype("float32"), searcher(2)
    ids, states = nn.dynamic_decode(decoder, paddle.to_tensor(first), 4)
    program, startup = static.Program(), static.Program()
    paddle.enable_static()
    try:
        with static.program_guard(program, startup):
            twin = searcher(2)
            found, last = nn.dynamic_decode(twin, static.data("first", [None, 4]), 4)
        static.Executor().run(startup)
        for part in ("cell", "embedding_fn", "output_fn"):
            getattr(twin, part).set_state_dict(getattr(decoder, part).state_dict())
        found, scores = static.Executor().run(program, {"first": first}, [found, last.log_probs])
    finally:
        paddle.disable_static()
    assert found.tolist() == ids.tolist()
    np.testing.assert_allclose(scores, states.log_probs, rtol=1e-5)


def test_a_plain_decoder_has_its_lengths_counted_and_its_states_held():
    class Countdown(nn.decode.Decoder):
        def initialize(self, inits):
            return inits, inits, inits == 0

        def step(self, time, inputs, states):
            return states, states - 1, inputs, states == 1

    outputs, states, lengths = nn.dynamic_decode(
        Countdown(), paddle.to_tensor([1, 3]), impute_finished=True, return_length=True
    )
    assert outputs.tolist() == [[1, 0, 0], [3, 2, 1]]
    assert (states.tolist(), lengths.tolist()) == ([0, 0], [1, 3])


def test_padded_sequences_attend_alone_and_their_padding_is_zero():
    qkv, offsets = paddle.randn([6, 3, 2, 4]), paddle.to_tensor([0, 2, 5], "int32")
    found = F.flash_attn_varlen_qkvpacked(qkv, offsets, offsets, 3, 3, 0.5)[0]
    for start, stop in (0, 2), (3, 6):
        right = F.flash_attn_qkvpacked(qkv[None, start:stop])[0][0]
        np.testing.assert_allclose(found[start:stop], right, atol=1e-6)
    assert not found[2].numpy().any()


def test_a_window_and_its_row_indices_hide_the_same_keys():
    q, k, v = paddle.randn([3, 1, 5, 2, 4])
    ends = (paddle.arange(5) + 2).reshape([1, 1, 5, 1])
    by_rows = F.flashmask_attention(q, k, v, ends, causal=True)
    np.testing.assert_allclose(by_rows, F.flashmask_attention(q, k, v, causal=True, window_size=1))
    whole = flash_attention(q, k, v, causal=True, return_softmax=True)[0]
    np.testing.assert_allclose(by_rows[:, :2], whole[:, :2], atol=1e-6)
    assert not np.allclose(by_rows[:, 2:], whole[:, 2:])
