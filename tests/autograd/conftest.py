import gc

import pytest

import sampan as paddle


@pytest.fixture
def w():
    return paddle.to_tensor([1.0, 2, 3], stop_gradient=False)


@pytest.fixture
def no_collector():
    """Only reference counts free objects."""
    gc.disable()
    yield
    gc.enable()
