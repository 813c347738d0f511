"""Mini-batch descent on sparse rows takes the steps that it takes on the array."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gramian as gm
from gramian._data.host import ArrayRows

pytestmark = pytest.mark.filterwarnings("ignore::gramian.FitWarning")

RNG = np.random.default_rng(0)
A = RNG.normal(size=(2100, 1100)) * (RNG.random((2100, 1100)) < 0.01)
A[:, 0], A[:, 1], A[7] = 1e9 + RNG.normal(size=2100), 0, A[7] + 1
Y, W = A[:, 2:].sum(1) + RNG.normal(size=2100), RNG.integers(4, size=2100) * 1.0


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"batch_size": 64, "lam": 0.01, "l1_ratio": 0.5}, {"batch_size": 1, "loss": "huber"}],
    ids=["batches", "rows"],
)
def test_the_steps_are_those_of_the_array(options, stream, monkeypatch):
    dense, X = gm.descend(A, Y, weights=W, epochs=2, **options), sparse.csr_array(A)

    def refuse(rows, index):
        assert rows.stored is None or index.stop <= 8, "the rows were made dense"
        return original(rows, index)

    original = ArrayRows._dense
    monkeypatch.setattr(ArrayRows, "_dense", refuse)
    if stream:
        batches = [(X[s], Y[s], W[s]) for s in np.split(np.arange(2100), [300, 1000])]
        ours = gm.descend(batches, epochs=2, **options)
    else:
        ours = gm.descend(X, Y, weights=W, epochs=2, **options)
    assert ours.status == dense.status
    assert_allclose(ours.history, dense.history, 1e-7)
    assert_allclose(ours.coef, dense.coef, 0, 1e-7)
