"""The log posterior, its maximum, and what a posterior predicts."""

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import problem, seeds, some_weights

import gramian as gm

X, y = problem()
sizes = st.floats(0.05, 5)


@pytest.mark.parametrize(("prior", "law"), [("gaussian", stats.norm), ("laplace", stats.laplace)])
def test_log_posterior_is_the_sum_of_the_densities(prior, law):
    params, weights = gm.Params(np.array([1.0, -2, 0, 0.5]), 0.3), some_weights() + 1
    scale = np.array([0.5, 2, 1, np.inf])
    noise = stats.norm(X @ params.coef + 0.3, 0.7 * np.sqrt(weights.mean() / weights))
    expected = noise.logpdf(y).sum() + law(0, scale[:3]).logpdf(params.coef[:3]).sum()
    options = {"noise_std": 0.7, "prior_scale": scale, "prior": prior}
    assert_allclose(gm.log_posterior(params, X, y, weights=weights, **options), expected)
    assert_allclose(
        gm.log_posterior(params, gm.moments(X, y, weights=weights), **options), expected
    )


@given(seeds, sizes, sizes)
def test_the_gaussian_maximum_is_ridge_and_the_posterior_mean(seed, noise, scale):
    (X, y), w = problem(seed), some_weights(seed)
    fit = gm.map_estimate(X, y, noise_std=noise, prior_scale=scale, weights=w)
    post = gm.bayes(X, y, noise_std=noise, prior_cov=scale**2, weights=w)
    assert_allclose(fit.coef, gm.ridge(X, y, noise**2 / (w > 0).sum() / scale**2, weights=w).coef)
    assert_allclose(np.append(*fit.params), np.append(*post.params))
    # Bayes' rule at the mode: the joint density is the evidence times the posterior's height.
    volume = np.linalg.slogdet(2 * np.pi * post.cov)[1] + np.log(
        2 * np.pi * noise**2 / (w > 0).sum()
    )
    joint = gm.log_posterior(fit, X, y, noise_std=noise, prior_scale=scale, weights=w)
    assert_allclose(joint, post.log_evidence - volume / 2)


@given(seeds, sizes, sizes)
def test_the_laplace_maximum_is_the_lasso(seed, noise, scale):
    X, y = problem(seed)
    options = {"noise_std": noise, "prior_scale": scale, "prior": "laplace"}
    fit = gm.map_estimate(X, y, tol=1e-12, **options)
    assert_allclose(fit.coef, gm.lasso(X, y, noise**2 / 60 / scale, tol=1e-12).coef, atol=1e-9)
    top = gm.log_posterior(fit, X, y, **options)
    for step in 1e-3 * np.vstack([np.eye(5), -np.eye(5)]):
        moved = gm.Params(fit.coef + step[:4], fit.intercept + step[4])
        assert gm.log_posterior(moved, X, y, **options) < top


@pytest.mark.filterwarnings("ignore:the noise is uneven")
@given(seeds, sizes, st.sampled_from(["gaussian", "laplace"]))
def test_a_flat_prior_is_maximum_likelihood(seed, noise, prior):
    X, y = problem(seed)
    best = np.linalg.lstsq(np.column_stack([X, np.ones(60)]), y)[0]
    fit = gm.map_estimate(X, y, noise_std=noise, prior_scale=np.inf, prior=prior)
    assert_allclose(np.append(*fit.params), best)
    assert_allclose(np.append(*gm.bayes(X, y, noise_std=noise, prior_cov=np.inf).params), best)


def test_a_scale_for_each_feature_and_a_stream_that_is_read_once():
    scale, batches = np.array([0.1, np.inf, 2, 0.01]), iter([(X[:25], y[:25]), (X[25:], y[25:])])
    fit = gm.map_estimate(batches, noise_std=0.7, prior_scale=scale)
    assert_allclose(fit.coef, gm.bayes(X, y, noise_std=0.7, prior_cov=scale**2).coef)


def test_blackjax_samples_the_exact_posterior():
    m, post = gm.moments(X, y), gm.bayes(X, y, noise_std=0.5, prior_cov=0.01)

    def density(params):
        return gm.log_posterior(params, m, noise_std=0.5, prior_scale=0.1)

    mass = jnp.asarray(np.append(post.std, post.intercept_std) ** 2)
    hmc = blackjax.hmc(density, 0.13, mass, 11)

    def advance(state, key):
        state, _ = hmc.step(key, state)
        return state, state.position

    start = hmc.init(gm.Params(*map(jnp.asarray, post.params)))
    _, draws = jax.lax.scan(advance, start, jax.random.split(jax.random.key(0), 4000))
    assert_allclose((draws.coef.mean(0) - post.coef) / post.std, 0, atol=0.1)
    assert_allclose(np.std(draws.coef, 0), post.std, rtol=0.1)
    assert_allclose(np.std(draws.intercept), post.intercept_std, rtol=0.1)


@pytest.mark.parametrize("offset", [0, 1e14])
def test_predictive_spread_is_centred_on_the_data(offset):
    post = gm.bayes(np.array([99, 100, 101]) + offset, [1, 2, 4], prior_cov=1, noise_std=1)
    at = gm.predictive(post, np.array([100, 0]) + offset)
    assert_allclose(at.std**2, [4 / 3, 10004 / 3], rtol=1e-13)
    assert_allclose(at.mean, [7 / 3, 7 / 3 - 100], rtol=1e-13)


def test_credible_intervals_keep_their_level_through_an_update():
    post = gm.update(gm.bayes(X[:30], y[:30], level=0.8, prior_cov=1, noise_std=1), X[30:], y[30:])
    assert_allclose([post.lower, post.upper], stats.norm(post.coef, post.std).interval(0.8))
    ends = stats.norm(post.intercept, post.intercept_std).interval(0.8)
    assert_allclose([post.intercept_lower, post.intercept_upper], ends)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_scale": 0}, "prior_scale must be positive"),
        ({"prior_scale": [1, 2]}, r"prior_scale must be a number or have shape \(4,\)"),
        ({"noise_std": -1}, "noise_std must be positive"),
        ({"prior": "cauchy"}, "prior must be one of 'gaussian', 'laplace'"),
    ],
)
def test_bad_options_are_named(options, message):
    options = {"noise_std": 1, "prior_scale": 1} | options
    with pytest.raises(ValueError, match=message):
        gm.map_estimate(X, y, **options)
    with pytest.raises(ValueError, match=message):
        gm.log_posterior(gm.Params(np.zeros(4), 0), X, y, **options)
