"""The expected texts are Paddle 3.3.1's output."""

import pytest

import sampan as paddle


def body(x):
    return "\n".join(line[7:] for line in str(x).splitlines()[1:])[:-1]


def test_the_whole_text():
    assert repr(paddle.to_tensor(1.5, stop_gradient=False)) == (
        "Tensor(shape=[], dtype=float32, place=Place(cpu), stop_gradient=False,\n       1.50000000)"
    )


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ([True, False], "[True , False]"),
        ([[], []], "[[],\n []]"),
        ([1.5, 2], "[1.50000000, 2.        ]"),
        ([-1, 2, 10, 100], "[-1 ,  2 ,  10, 100]"),
        ([[[1]], [[20]]], "[[[1 ]],\n\n [[20]]]"),
        ([-1.5 + 1j, 2], "[(-1.50000000+1.00000000j),  (2.00000000+0.00000000j)]"),
        (list(range(2000)), "[0   , 1   , 2   , ..., 1997, 1998, 1999]"),
    ],
)
def test_values(data, text):
    assert body(paddle.to_tensor(data)) == text


def test_options():
    x = paddle.arange(1.0, 7).reshape([2, 3]) / 3
    try:
        paddle.set_printoptions(2, threshold=5, edgeitems=1, linewidth=20)
        assert body(x) == "[[0.33, ...,\n  1.  ],\n [1.33, ...,\n  2.  ]]"
        paddle.set_printoptions(sci_mode=True)
        assert body(x[1, 2]) == "2.00e+00"
    finally:
        paddle.set_printoptions(8, 1000, 3, False, 80)
