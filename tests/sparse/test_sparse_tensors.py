"""The formats, and their gradients. The table has the functions' values."""

import copy
import pickle

import numpy as np
import pytest
import scipy

import sampan as paddle
from sampan import sparse, to_tensor

MATRIX = np.array([[0, 1, 0, 0], [0, 0, 0, 0], [2, 0, 0, -3]], "float32")


def formats(array=MATRIX):
    x = to_tensor(array)
    return [x.to_sparse_coo(1), x.to_sparse_coo(2), x.to_sparse_csr()]


def test_parts_are_scipys(exec_mode):
    hybrid, coo, csr = formats()
    assert (hybrid.indices().tolist(), hybrid.nnz(), hybrid.dense_dim()) == ([[0, 2]], 2, 1)
    np.testing.assert_array_equal(coo.indices(), scipy.sparse.coo_array(MATRIX).coords)
    right = scipy.sparse.csr_array(MATRIX)
    parts = [x.tolist() for x in (right.indptr, right.indices, right.data)]
    assert [x.tolist() for x in (csr.crows(), csr.cols(), csr.values())] == parts
    np.testing.assert_array_equal(sparse.sparse_csr_tensor(*parts).to_dense(), MATRIX)
    batch = sparse.sparse_csr_tensor(*(part * 2 for part in parts))
    assert batch.crows().tolist() == parts[0] * 2
    np.testing.assert_array_equal(batch.to_dense(), [MATRIX, MATRIX])


def test_repeated_places_add_up(exec_mode):
    x = sparse.sparse_coo_tensor(to_tensor([[1, 0, 1]], "int32"), [1.0, 2, 3], [3])
    merged = x.coalesce()
    assert x.to_dense().tolist() == [2, 4, 0] and merged.is_coalesced() and not x.is_coalesced()
    assert merged.values().tolist() == [2, 4] and merged.indices().dtype == paddle.int32


def test_nothing_stored(exec_mode):
    for x in formats(MATRIX * 0):
        results = [x + x, x @ paddle.eye(4), sparse.nn.functional.softmax(x), x.to_sparse_csr()]
        assert x.nnz() == 0 and all(y.to_dense().tolist() == [[0] * 4] * 3 for y in results)
    assert x.crows().tolist() == [0] * 4


@pytest.mark.parametrize("x", range(3))
def test_dense_axes_move_too(x):
    x = formats()[x]
    pairs = [
        (sparse.transpose(x, [1, 0]), MATRIX.T),
        (sparse.reshape(x, [2, -1]), MATRIX.reshape(2, -1)),
        (sparse.slice(x, [0, 1], [1, -1], [9, 4]), MATRIX[1:, -1:]),
        (sparse.sum(x, 0, keepdim=True), MATRIX.sum(0, keepdims=True)),
        (sparse.sum(x, keepdim=True), [[0]]),
        (sparse.addmm(x, x, paddle.eye(4).to_sparse_csr(), 2, 3), 5 * MATRIX),
        (sparse.mv(x, paddle.arange(4.0)), MATRIX @ np.arange(4)),
        *(
            (copied(x), MATRIX)
            for copied in (copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)))
        ),
    ]
    for found, right in pairs:
        assert found.to_dense().tolist() == np.asarray(right).tolist()


def test_a_quotient_stores_every_place():
    x = formats()[1]
    np.testing.assert_array_equal((x / x).values(), np.where(MATRIX.ravel(), 1, np.nan))


def test_gradients_are_sparse(exec_mode):
    values = to_tensor([1.0, 2.0], stop_gradient=False)
    x = sparse.sparse_coo_tensor([[2, 0], [0, 1]], values, [3, 4], stop_gradient=False)
    y, seed = sparse.square(x), formats()[1]
    (grad,) = paddle.grad(y, x, seed, retain_graph=True)
    y.backward(seed)
    assert x.grad.is_sparse_coo() and x.grad.indices().tolist() == [[2, 0], [0, 1]]
    assert values.grad.tolist() == x.grad.values().tolist() == grad.values().tolist() == [4, 4]


@pytest.mark.parametrize(
    "call", [paddle.exp, paddle.sum, paddle.Tensor.numpy, paddle.nn.Linear(4, 1)]
)
def test_dense_functions_refuse(call):
    with pytest.raises(NotImplementedError, match="to_dense"):
        call(formats()[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sparse.sparse_coo_tensor([[0], [3]], [1], [2, 3]), "index 3 is outside"),
        (lambda: sparse.sparse_coo_tensor([[0]], [1, 2]), "do not make a tensor"),
        (lambda: sparse.sparse_csr_tensor([0, 1], [0], [1], [2, 2]), "needs 3 crows"),
        (lambda: sparse.sparse_csr_tensor([0, 2, 1], [0], [1], [2, 2]), "a row -1 values"),
        (lambda: sparse.sparse_csr_tensor([0, 1, 3], [0], [1], [2, 2]), "do not count"),
    ],
)
def test_parts_that_do_not_fit(call, message, exec_mode):
    with pytest.raises(ValueError, match=message):
        call().to_dense().numpy()


def test_printing():
    assert repr(formats()[1]).splitlines()[1:] == [
        "       indices=[[0, 2, 2],",
        "                [1, 0, 3]], ",
        "       values=[ 1.,  2., -3.])",
    ]


def test_pca_lowrank():
    u, s, v = (x.numpy() for x in sparse.pca_lowrank(formats()[2], 2))
    np.testing.assert_allclose(u * s @ v.T, MATRIX - MATRIX.mean(0), atol=1e-5)


def test_attention():
    rng = np.random.default_rng(0)
    query, key, value = rng.normal(size=(3, 2, 2, 4, 3))
    stored, padding, allowed = (rng.random(s) < 0.7 for s in [(4, 4, 4), (2, 4), (4, 4)])
    stored[..., 0] = padding[:, 0] = allowed[:, 0] = True
    kept = stored.reshape(2, 2, 4, 4) & padding[:, None, None] & allowed
    scores = np.where(kept, query @ key.swapaxes(2, 3) / np.sqrt(3), -np.inf)
    q, k, v, mask, *hidden = (
        to_tensor(x * 1.0) for x in (query, key, value, stored, padding, allowed)
    )
    found = sparse.nn.functional.attention(q, k, v, mask.to_sparse_csr(), *hidden)
    np.testing.assert_allclose(found, scipy.special.softmax(scores, -1) @ value)


def test_a_network_on_a_vast_grid_trains():
    paddle.seed(0)
    nn, places = sparse.nn, paddle.randint(0, 4, [4, 40]) * to_tensor([[0], [1], [1], [1]])
    x = sparse.sparse_coo_tensor(places, paddle.randn([40, 2]), [1, 10**5, 10**5, 10**5, 2])
    layers = (
        nn.SubmConv3D(2, 4, 3),
        nn.BatchNorm(4),
        nn.LeakyReLU(),
        nn.MaxPool3D(2),
        nn.Conv3D(4, 1, 2),
    )
    model = nn.SyncBatchNorm.convert_sync_batchnorm(paddle.nn.Sequential(*layers))
    assert type(model[1]) is nn.SyncBatchNorm
    optimizer, losses = paddle.optimizer.SGD(0.05, model.parameters()), []
    for _ in range(8):
        losses.append((model(x).values() - 1).square().mean())
        losses[-1].backward()
        optimizer.step()
        optimizer.clear_grad()
    assert losses[-1] < losses[0] / 2
