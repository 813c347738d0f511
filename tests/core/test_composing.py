"""Empty, scaled and stacked summaries."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import problem

import gramian as gm


def assert_same(ours, theirs, rtol=1e-10):
    for a, b in zip(*(jax.tree.leaves(gm.moments(m)) for m in (ours, theirs)), strict=True):
        assert np.shape(a) == np.shape(b)
        assert_allclose(a, b, rtol=rtol, atol=rtol)


@pytest.mark.parametrize("summarise", [gm.moments, gm.qr_factor])
@pytest.mark.parametrize("k", [None, 2])
def test_a_scaled_stack_merges_to_the_weighted_rows(summarise, k):
    (X, y), factors = problem(k=k), np.array([[0.5, 0], [2, 1], [3, 0.1]])
    parts = [summarise(X[i::6], y[i::6]) for i in range(6)]
    stack = jax.tree.map(lambda *a: np.reshape(a, (3, 2, *np.shape(a[0]))), *parts)
    whole = gm.moments(X, y, weights=np.tile(factors.ravel(), 10))
    assert_same(gm.merge(stack.scaled(factors)), whole)
    assert_same(gm.merge(gm.Moments.empty(4, k), whole), whole)


def test_a_scan_from_empty_moments_forgets():
    X, y = problem()

    def update(past, batch):
        return gm.merge(past.scaled(0.5), gm.moments(*batch)), None

    last = jax.lax.scan(update, gm.Moments.empty(4), (X.reshape(3, 20, 4), y.reshape(3, 20)))[0]
    whole = gm.moments(X, y, weights=np.repeat([0.25, 0.5, 1], 20))
    assert_same(jax.device_get(last), whole, 1e-4)


@pytest.mark.parametrize("factor", [-1, np.nan, [1, 2]])
def test_a_bad_factor_is_refused(factor):
    with pytest.raises(ValueError, match="factor must be"):
        gm.moments(*problem()).scaled(factor)
