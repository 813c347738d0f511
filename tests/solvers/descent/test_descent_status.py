"""Data on which a careless test of convergence or divergence gives the wrong verdict."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import QuantileRegressor
from support import problem, ridge_oracle

import gramian as gm


@pytest.mark.parametrize("outlier", [1e5, 1e9])
def test_an_outlier_does_not_end_quantile_descent(outlier):
    X, y = problem(n=300)
    y[0] = 1e3
    exact = QuantileRegressor(alpha=0).fit(X, y)
    y[0] = outlier
    fit = gm.descend(X, y, loss="quantile")
    assert_allclose(gm.predict(fit, X), exact.predict(X), atol=0.03)


def test_zeros_in_y_do_not_end_quantile_descent_at_its_start():
    X, _ = problem(n=300)
    y = np.maximum(X[:, 0] - np.quantile(X[:, 0], 0.55), 0)
    best = np.abs(QuantileRegressor(alpha=0).fit(X, y).predict(X) - y).mean() / 2
    assert best < 0.99 * y.mean() / 2
    assert_allclose(gm.descend(X, y, loss="quantile").loss, best, rtol=1e-3)


def test_an_outlier_does_not_end_huber_descent():
    X, y = problem()
    y[0] = 1e3
    expected = gm.descend(X, y, loss="huber")
    y[0] = 1e20
    assert_allclose(gm.descend(X, y, loss="huber").coef, expected.coef, atol=1e-6)


def test_a_large_constant_in_y_excuses_no_coefficient():
    X, y = problem()
    X[:, 1] = X[:, 0] + 0.3 * X[:, 1] * X[:, 0].std() / X[:, 1].std()
    y = (y + 1e12) - 1e12
    expected = ridge_oracle(X, y)[0]
    assert_allclose(gm.descend(X, y + 1e12).coef, expected, atol=1e-5)
    beside = gm.descend(X, np.c_[np.full(len(y), 1e9), 1e-6 * y])
    assert_allclose(1e6 * beside.coef[:, 1], expected, atol=1e-4)


@pytest.mark.parametrize(("unit", "level"), [(1e6, 0), (1, 1e6)])
def test_a_run_continued_on_other_data_has_not_diverged(unit, level):
    X, y = problem()
    fit = gm.descend(X, unit * y + level, init=gm.descend(X, y, epochs=5, tol=0))
    assert fit.status is gm.Status.OK
    assert_allclose(fit.coef / unit, ridge_oracle(X, y)[0], atol=1e-5)


def test_traced_options_out_of_range_are_reported():
    X, y = map(jnp.asarray, problem())

    def status(delta, tol):
        return gm.descend(X, y, 0.01, 1, loss="huber", delta=delta, tol=tol).status

    codes = jax.jit(jax.vmap(status))(jnp.array([1.0, -1, 1]), jnp.array([0.0, 0, -1]))
    assert codes.tolist() == [gm.Status.NOT_CONVERGED, *[gm.Status.NONFINITE_INPUT] * 2]


def test_quantile_descent_judges_each_response_by_its_own_kinks():
    X, y = problem()
    assert gm.descend(X, np.c_[y, 0 * y], loss="quantile").status is gm.Status.OK
