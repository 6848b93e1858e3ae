import importlib
import inspect

import numpy as np
import pytest

import sampan as paddle
from sampan import nn


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.Linear(4, 2)(x.numpy()), "linear: expected a tensor, but got ndarray"),
        (lambda x: nn.Linear(4, 2)(None), "linear: expected a tensor, but got NoneType"),
        (lambda x: nn.NLLLoss()(x.numpy(), x), "nll_loss: expected a tensor, but got ndarray"),
        (lambda x: paddle.sum(None), "sum: expected a tensor, but got NoneType"),
        (lambda x: paddle.std(x.numpy()), "std: expected a tensor, but got ndarray"),
        (lambda x: paddle.roll(x, 1, 5), "roll: axis 5 is out of range"),
        (lambda x: x.masked_select(x[0, :2] > 0), r"masked_select: shapes \[3, 4\] and \[2\]"),
    ],
)
def test_an_error_names_the_call_and_the_cause(call, message):
    with pytest.raises(ValueError, match=f"^{message}"):
        call(paddle.ones([3, 4]))


def test_an_attribute_error_in_the_users_own_code_is_left_alone():
    class Own(nn.Layer):
        def forward(self, x):
            return x.unsqueeze(0)

    with pytest.raises(AttributeError, match="unsqueeze"):
        Own()(np.ones(2))


def required(function):
    parameters = inspect.signature(function).parameters.values()
    return [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]


@pytest.mark.parametrize(
    "name", ["", ".nn.functional", ".linalg", ".fft", ".signal", ".vision.ops", ".geometric"]
)
def test_no_function_meets_an_array_with_a_bare_attribute_error(name):
    module, errors = importlib.import_module(f"sampan{name}"), {}
    for function in filter(inspect.isfunction, (getattr(module, x) for x in dir(module))):
        takes_tensor = ["Tensor" in str(p.annotation) for p in required(function)]
        if takes_tensor[:1] == [True]:
            try:
                function(*[np.full((2, 2), 0.5, "float32") if x else 1 for x in takes_tensor])
            except Exception as error:
                errors[function.__name__] = error
    assert errors
    assert not [x for x, error in errors.items() if isinstance(error, AttributeError)]
