import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy import stats
from support import D, problem, ridge_oracle, seeds, some_weights

import gramian as gm


def with_fixed_noise(params, X, y):
    return gm.gaussian_nll(params, X, y, 2.0) / len(y)


def with_learnt_noise(theta, X, y):
    return gm.gaussian_nll(theta["line"], X, y, jnp.exp(theta["log_std"])) / len(y)


def test_the_value_on_four_points():
    assert_allclose(gm.gaussian_nll(gm.Params([1.4], 0.9), *D, 1.05**0.5), 5.773334, atol=5e-7)


def test_is_the_normal_density_from_rows_and_from_summaries():
    (X, y), w, sigma = problem(k=2), some_weights(), np.array([0.5, 2])
    params, kept = gm.Params(np.ones((4, 2)), np.zeros(2)), w > 0
    spread = sigma / np.sqrt(w[kept] / w[kept].mean())[:, None]
    exact = -stats.norm.logpdf(y[kept], X[kept] @ params.coef, spread).sum()
    assert_allclose(gm.gaussian_nll(params, X, y, sigma, weights=w), exact, rtol=1e-12)
    for summarise in (gm.moments, gm.qr_factor):
        assert_allclose(gm.gaussian_nll(params, summarise(X, y, weights=w), sigma), exact, 1e-12)


@settings(max_examples=5)
@given(seed=seeds)
def test_descent_with_fixed_noise_reaches_least_squares(seed):
    X, y = problem(seed)
    fit = gm.descend(X, y, 1.0, loss=with_fixed_noise)
    assert_allclose(np.append(*fit.params), np.append(*ridge_oracle(X, y)), atol=1e-6)


@settings(max_examples=5)
@given(seed=seeds)
def test_descent_learns_the_noise_too(seed):
    X, y = problem(seed)
    init = {"line": gm.Params(np.zeros(4), 0.0), "log_std": np.log(y.std())}
    theta = gm.descend(X, y, 0.01, 50_000, loss=with_learnt_noise, init=init).params
    coef, intercept = ridge_oracle(X, y)
    assert_allclose(np.append(*theta["line"]), np.append(coef, intercept), atol=1e-6)
    assert_allclose(np.exp(2 * theta["log_std"]), np.mean((X @ coef + intercept - y) ** 2), 1e-6)


def test_a_bad_noise_level_is_refused():
    with pytest.raises(ValueError, match="noise_std must be positive"):
        gm.gaussian_nll(gm.Params([1.4], 0.9), *D, 0)
    with pytest.raises(ValueError, match="2 values but y has 1"):
        gm.gaussian_nll(gm.Params([1.4], 0.9), *D, [1, 2])


def test_float32_keeps_the_likelihood_of_a_close_fit_or_gives_none():
    X, y = problem(n=3000, noise=0.003)
    fit, m = gm.ols(X, y), gm.moments(X, y)
    rounded = gm.Params(*map(jnp.float32, fit.params))
    found = jax.jit(lambda params: gm.gaussian_nll(params, m, 0.003))(rounded)
    assert_allclose(found, gm.gaussian_nll(fit, X, y, 0.003), atol=0.05)
    in_float32 = jax.tree.map(jnp.float32, m)
    assert np.isnan(gm.gaussian_nll(rounded, in_float32, 0.003))
    assert_allclose(gm.gaussian_nll(rounded, in_float32, 1), gm.gaussian_nll(fit, m, 1), 1e-5)
    with pytest.raises(ValueError, match="moments cannot resolve"):
        gm.gaussian_nll(fit, m, 1e-9)
