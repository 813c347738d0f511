"""The posterior under a Laplace prior, against quadrature and against blackjax."""

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gramian as gm
from gramian._solvers.bayes import gibbs
from gramian._solvers.bayes.draws import diagnose

_i = np.arange(14)
X = np.column_stack([np.sin(_i), 30 * (np.sin(_i) + np.cos(3 * _i)) + 100])
y = 1 + X @ [0.8, 0.005] + np.cos(7 * _i)


def quadrature(noises, scale_of, log_prior):
    """The standardised coefficients' grid, and the posterior's mass on (σ, ratio, w₀, w₁)."""
    Z, r, axis = (X - X.mean(0)) / X.std(0), y - y.mean(), np.linspace(-3, 3, 241)
    w = np.stack(np.meshgrid(axis, axis, indexing="ij"), -1)
    rss, size = r @ r - 2 * w @ (Z.T @ r) + ((w @ (Z.T @ Z)) * w).sum(-1), abs(w).sum(-1)
    noise = np.reshape(noises, (-1, 1, 1, 1))
    scale = scale_of(noise)
    log_density = -13 * np.log(noise) - rss / (2 * noise**2) - size / scale - 2 * np.log(scale)
    return axis, special.softmax(log_density + log_prior)


NOISES, RATIOS = np.geomspace(0.3, 3, 14), np.geomspace(0.02, 50, 14)[:, None, None]
CASES = {
    "learnt": ({}, NOISES, lambda noise: noise * RATIOS, np.log(RATIOS / (1 + RATIOS**2))),
    "given": ({"noise_std": 0.8, "prior_scale": 0.2}, 0.8, lambda _: 0.2, 0),
    "noise": ({"prior_scale": 0.2}, NOISES, lambda _: 0.2, 0),
    "scale": ({"noise_std": 0.8}, 0.8, lambda _: 0.8 * RATIOS, np.log(RATIOS / (1 + RATIOS**2))),
}


@pytest.mark.parametrize(
    "case", ["learnt", *(pytest.param(name, marks=pytest.mark.slow) for name in list(CASES)[1:])]
)
def test_it_agrees_with_quadrature(case):
    options, noises, *rest = CASES[case]
    post = gm.bayes(X, y, prior="laplace", standardize=True, level=0.9, **options)
    axis, mass = quadrature(noises, *rest)
    assert post.status == gm.Status.OK
    assert post.rhat < 1.01
    assert post.ess > 400
    for j, unit in enumerate(X.std(0)):
        own = mass.sum((0, 1, 3 - j))
        std = (own @ (axis - own @ axis) ** 2) ** 0.5
        ends = np.interp([0.05, 0.95], own.cumsum() - own / 2, axis)
        assert_allclose(post.coef[j] * unit, own @ axis, atol=0.03 * std)
        assert_allclose(post.std[j] * unit, std, rtol=0.04)
        assert_allclose([post.lower[j] * unit, post.upper[j] * unit], ends, atol=0.1 * std)
    # A new row one deviation out in the first column.
    band = gm.predictive(post, [X.mean(0) + X.std(0) * [1, 0]], level=0.9)
    spread = np.reshape(noises, (-1, 1)) * (15 / 14) ** 0.5
    below = (mass.sum((1, 3)) * stats.norm.cdf(band.upper, y.mean() + axis, spread)).sum()
    assert_allclose(below, 0.95, atol=0.004)


def test_moments_updates_files_and_draws_give_the_same_posterior(tmp_path):
    options = {"prior": "laplace", "penalty_factor": [1, 0]}
    post = gm.bayes(X, y, **options)
    gm.save(gm.bayes(X[:9], y[:9], **options), tmp_path / "first")
    others = gm.bayes(gm.moments(X, y), **options), gm.bayes(X, y, seed=1, **options)
    for other in (*others, gm.update(gm.load(tmp_path / "first"), X[9:], y[9:])):
        assert_allclose((other.coef - post.coef) / post.std, 0, atol=0.05)
        assert_allclose(other.std, post.std, rtol=0.05)
    assert (others[1].coef != post.coef).all()
    assert (gm.bayes(X, y, **options).upper == post.upper).all()
    draws = gm.sample(post, 8192)
    assert_allclose(np.cov(draws.coef.T, ddof=0), post.cov)
    assert_allclose(draws.intercept.std(), post.intercept_std, rtol=0.02)
    # The free feature is least squares on what the other leaves.
    assert_allclose(post.coef[1], gm.ols(X[:, 1], y - X[:, 0] * post.coef[0]).coef[0])


def test_chains_that_have_not_mixed_are_reported(monkeypatch):
    def stuck(target, start, *rest):
        kept = advance(target, start, *rest)
        return kept._replace(xi=kept.xi + np.arange(4)[:, None, None])

    advance = gibbs._advance
    monkeypatch.setattr(gibbs, "_advance", stuck)
    monkeypatch.setattr(gibbs, "_MOST_THINNED", 2)
    with pytest.warns(gm.FitWarning, match="have not mixed: R-hat is"):
        assert gm.bayes(X, y, prior="laplace").status == gm.Status.NOT_CONVERGED


def test_the_effective_size_of_an_autoregression_is_known():
    noise, chains = np.random.default_rng(0).standard_normal((4, 4000, 2)), np.zeros((4, 4000, 2))
    for t in range(4000):
        chains[:, t] = chains[:, t - 1] * [0, 0.8] + noise[:, t]
    rhat, ess = diagnose(chains)
    assert_allclose(ess, [16_000, 16_000 / 9], rtol=0.15)
    assert (rhat < 1.005).all()


@pytest.mark.slow
def test_it_agrees_with_blackjax_on_diabetes():
    X, y = gm.datasets.diabetes()
    post, m = gm.bayes(X, y, prior="laplace"), gm.moments((X - X.mean(0)) / X.std(0), y)
    start = np.r_[post.coef * X.std(0), y.mean(), np.log([post.noise_std, post.prior_scale])]
    root = np.diag([0.0] * 10 + [2.6, 0.035, 0.35])
    root[:10, :10] = np.linalg.cholesky(post.cov * np.outer(X.std(0), X.std(0)))

    def density(z):
        at = start + root @ z
        noise, scale = jnp.exp(at[11:])
        options = {"noise_std": noise, "prior_scale": scale, "prior": "laplace"}
        ratio = scale / noise
        joint = gm.log_posterior(gm.Params(at[:10], at[10]), m, **options)
        return joint + jnp.log(ratio / (1 + ratio**2))

    hmc = blackjax.hmc(density, 0.2, jnp.ones(13), 8)

    def advance(state, key):
        state = hmc.step(key, state)[0]
        return state, state.position

    keys = jax.random.split(jax.random.key(0), 10_000)
    draws = start + np.asarray(jax.lax.scan(advance, hmc.init(jnp.zeros(13)), keys)[1]) @ root.T
    coef = draws[:, :10] / X.std(0)
    assert_allclose((coef.mean(0) - post.coef) / post.std, 0, atol=0.06)
    assert_allclose(coef.std(0), post.std, rtol=0.06)
    assert_allclose((np.quantile(coef, 0.975, 0) - post.upper) / post.std, 0, atol=0.2)
    assert_allclose(np.exp(draws[:, 11:].mean(0)), [post.noise_std, post.prior_scale], rtol=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_cov": 1}, "prior_cov is for a Gaussian prior"),
        ({"family": "poisson"}, "give no family"),
        ({"student": True}, "give no family or student"),
        ({"prior_scale": -1}, "prior_scale must be positive"),
        ({"prior": "cauchy"}, "prior must be one of"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gm.bayes(X, y, **{"prior": "laplace"} | options)


def test_what_cannot_be_had_is_refused():
    with pytest.raises(ValueError, match="would take too long"):
        gm.bayes(np.eye(1000), np.arange(1000), prior="laplace")
    with pytest.raises(TypeError, match="no derivative"):
        jax.eval_shape(jax.grad(lambda y: gm.bayes(X, y, prior="laplace").coef[0]), y)
