"""The posterior under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import problem, product_precisions, some_weights

import gramian as gm

X, y = problem()


def test_float32_under_jit_and_vmap_with_a_status_for_each_lane():
    noise = np.random.default_rng(0).standard_normal(60)
    ys = np.stack([y, y * 1e-9, noise, np.where(np.arange(60) == 7, np.nan, y), y])
    factors = np.ones((5, 4)) * [[1], [1], [1], [1], [-1]]
    fit = jax.jit(jax.vmap(lambda y, factor: gm.bayes(X, y, penalty_factor=factor)))
    posts, host = fit(jnp.asarray(ys), jnp.asarray(factors)), gm.bayes(X, y)
    S = gm.Status
    assert list(posts.status) == [S.OK, S.OK, S.OK, *[S.NONFINITE_INPUT] * 2]
    assert posts.cov.dtype == jnp.float32
    for name in ("coef", "intercept_std", "noise_std", "prior_scale"):
        assert_allclose(getattr(posts, name)[0], getattr(host, name), rtol=2e-5)
        assert_allclose(getattr(posts, name)[1], getattr(host, name) * 1e-9, rtol=2e-5)
    assert_allclose(gm.predict(posts, X)[0], gm.predict(host, X), atol=1e-4)


@pytest.mark.heavy
@pytest.mark.slow
def test_derivatives_follow_the_learnt_noise_and_prior_even_at_dependent_columns():
    def summary(X, y, weights, mean):
        post = gm.bayes(X, y, weights=weights, prior_mean=mean)
        band = gm.predictive(post, X[:2] + 1)
        fields = post.coef, post.cov, post.intercept_std, post.prior_scale, post.log_evidence
        fields += post.upper, band.lower, band.mean_std
        return sum(
            (field * (1 + np.arange(field.size).reshape(field.shape))).sum() for field in fields
        )

    point = X[:, [0, 0, 1, 2]], y, some_weights() + 1, np.full(4, 0.1)
    with jax.enable_x64(True):
        gradients = jax.jit(jax.grad(summary, (0, 1, 2, 3)))(*point)
    for i, gradient in enumerate(gradients):
        step = 1e-6 * np.random.default_rng(i).standard_normal(gradient.shape)
        up, down = (
            [a + sign * step if j == i else a for j, a in enumerate(point)] for sign in (1, -1)
        )
        change = (summary(*up) - summary(*down)) / 2
        assert_allclose((np.asarray(gradient) * step).sum(), change, rtol=1e-6)


@pytest.mark.heavy
@pytest.mark.slow
def test_a_scan_of_updates_is_differentiable_in_the_prior_and_the_rows():
    def evidence(X, cov, noise):
        first = gm.bayes(X[:2], y[:2], prior_cov=cov, noise_std=noise)
        batches = X[2:].reshape(29, 2, 4), y[2:].reshape(29, 2)
        return jax.lax.scan(lambda post, b: (gm.update(post, *b), None), first, batches)[
            0
        ].log_evidence

    def marginal(X, cov, noise):
        S, ones = X @ cov @ X.T + noise**2 * np.eye(60), np.ones(60)
        inverse = np.linalg.inv(S)
        mass = ones @ inverse @ ones
        misfit = y @ inverse @ y - (ones @ inverse @ y) ** 2 / mass
        return -(np.linalg.slogdet(S)[1] + np.log(mass) + misfit + 59 * np.log(2 * np.pi)) / 2

    point = X, np.eye(4) + 0.5, 0.7
    with jax.enable_x64(True):
        value, gradients = jax.jit(jax.value_and_grad(evidence, (0, 1, 2)))(*point)
    assert_allclose(value, marginal(*point))
    steps = 1e-5 * np.cos(X), 1e-5 * np.outer(X[0], X[0]), 1e-5
    up, down = ([a + sign * b for a, b in zip(point, steps, strict=True)] for sign in (1, -1))
    change = sum((np.asarray(g) * step).sum() for g, step in zip(gradients, steps, strict=True))
    assert_allclose(change, (marginal(*up) - marginal(*down)) / 2, rtol=1e-6)


@pytest.mark.slow
def test_every_product_asks_for_full_precision():
    def drawn(X, key):
        return gm.sample(gm.bayes(X, y, prior_cov=np.eye(4)), 3, seed=key).intercept.sum()

    found = product_precisions(jax.grad(drawn), jnp.asarray(X), jax.random.key(0))
    assert found == {str(jax.lax.Precision.HIGHEST)}
