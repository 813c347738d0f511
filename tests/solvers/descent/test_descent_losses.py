import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from sklearn.linear_model import QuantileRegressor
from support import problem, ridge_oracle

import gramian as gm


@pytest.mark.parametrize("n", [60, 5000])
def test_huber_matches_scipy(n):
    X, y = problem(n=n)
    y[::10] += 50
    fit = gm.descend(X, y, loss="huber", delta=0.7)
    exact = least_squares(
        lambda t: X @ t[1:] + t[0] - y, np.zeros(5), loss="huber", f_scale=0.7, ftol=1e-15
    )
    assert_allclose([fit.intercept, *fit.coef], exact.x, atol=1e-5)
    assert_allclose(fit.loss, 2 * exact.cost / n, rtol=1e-9)


@pytest.mark.parametrize(("quantile", "unit"), [(0.5, 1), (0.9, 1e6)])
def test_quantile_loss_matches_the_linear_programme(quantile, unit):
    X, y = problem(n=300)
    fit = gm.descend(X, unit * (y + 100), loss="quantile", quantile=quantile)
    exact = QuantileRegressor(quantile=quantile, alpha=0).fit(X, y + 100)
    assert_allclose(gm.predict(fit, X) / unit, exact.predict(X), atol=0.03)


def test_own_loss_over_a_pytree():
    x = np.linspace(0, 2, 60)

    def loss(params, X, y):
        return jnp.mean((params["height"] * jnp.exp(-params["rates"][0] * X[:, 0]) - y) ** 2)

    init = {"height": 1.0, "rates": [0.5]}
    fit = gm.descend(x, 3 * np.exp(-1.5 * x), 0.3, loss=loss, init=init, record_path=True)
    assert_allclose([fit.params["height"], fit.params["rates"][0]], [3, 1.5], atol=1e-6)
    assert fit.path["height"][0] == 1
    with pytest.raises(TypeError, match="your own pytree"):
        gm.predict(fit, x)


@pytest.mark.slow
def test_an_optimiser_with_a_line_search():
    X, y = problem()
    fit = gm.descend(X, y, 1.0, 100, optimizer=optax.lbfgs, scale=False, tol=1e-6)
    assert_allclose(fit.coef, ridge_oracle(X, y)[0], atol=1e-5)


@pytest.mark.slow
def test_a_line_search_over_more_rows_than_a_block():
    X, y = problem(n=5000)
    fit = gm.descend(X, y, "auto", 100, loss="huber", optimizer=optax.lbfgs, tol=1e-6)
    assert_allclose(fit.coef, gm.descend(X, y, loss="huber").coef, atol=1e-4)
    with pytest.raises(ValueError, match="needs the rows in memory"):
        gm.descend([(X, y)], None, 1.0, loss="huber", optimizer=optax.lbfgs)


def test_an_optimiser_with_a_random_key_can_be_continued():
    X, y = problem()
    options = {"optimizer": optax.noisy_sgd, "optimizer_options": {"key": 1}, "tol": 0}
    rest = gm.descend(X, y, 0.1, 3, init=gm.descend(X, y, 0.1, 2, **options), **options)
    assert_allclose(rest.coef, gm.descend(X, y, 0.1, 5, **options).coef, rtol=1e-12)
