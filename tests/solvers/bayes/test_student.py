"""The posterior with its noise integrated out."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from support import problem

import gramian as gm

X, y = (part[:10] for part in problem())


def test_a_flat_prior_gives_students_intervals():
    weights = 1.0 + np.arange(10) % 3
    post = gm.bayes(X, y, prior_cov=np.inf, weights=weights, student=True)
    inference = gm.infer(gm.ols(X, y, weights=weights), X, y, weights=weights)
    assert post.dof == inference.dof == 5
    for name in ("lower", "intercept_upper", "noise_std"):
        assert_allclose(getattr(post, name), getattr(inference, name))
    assert_allclose(post.cov, inference.cov * 5 / 3)
    ours, theirs = (gm.predictive(model, X) for model in (post, inference))
    assert_allclose([ours.upper, ours.std], [theirs.upper, theirs.std * (5 / 3) ** 0.5])


def test_it_is_the_mixture_of_the_normal_posteriors():
    cov = np.array([2, 0.5, np.inf, 1])
    post = gm.bayes(X, y, prior_mean=0.3, prior_cov=cov, student=True)
    grid = np.log(post.noise_std) + np.linspace(-1.6, 5, 67)
    given = [
        gm.bayes(X, y, prior_mean=0.3, prior_cov=cov * s**2, noise_std=s) for s in np.exp(grid)
    ]
    density = np.exp([one.log_evidence for one in given])
    assert_allclose(np.log(integrate.trapezoid(density, grid)), post.log_evidence)
    share = density / density.sum()
    assert_allclose(share @ [stats.norm.cdf(post.upper, p.coef, p.std) for p in given], 0.975)
    assert_allclose(share @ [one.std**2 for one in given], post.std**2)


@pytest.mark.parametrize("rows", [6, 10])
def test_draws_have_students_tails(rows):
    post = gm.bayes(X[:rows], y[:rows], prior_cov=np.inf, student=True)
    draws = gm.sample(post, 20_000)
    scale = (post.intercept_upper - post.intercept) / stats.t.ppf(0.975, post.dof)
    assert stats.kstest((draws.intercept - post.intercept) / scale, "t", (post.dof,)).pvalue > 0.01
    assert np.isinf(post.std).all() == (post.dof <= 2)


def test_under_jit_and_grad():
    def measure(y):
        post = gm.bayes(X, y, prior_cov=2.0, student=True)
        return post.upper.sum() + post.log_evidence + gm.sample(post, 3).coef.sum()

    way = np.cos(np.arange(10))
    with jax.enable_x64(True):
        value, slope = jax.jit(lambda y: jax.jvp(measure, (y,), (way,)))(y)
    assert_allclose(value, measure(y))
    assert_allclose(slope, (measure(y + 1e-6 * way) - measure(y - 1e-6 * way)) / 2e-6, rtol=1e-6)


def test_what_leaves_no_noise_says_so():
    with pytest.warns(gm.FitWarning, match="no posterior"):
        assert np.isnan(gm.bayes(X[:5], y[:5], prior_cov=np.inf, student=True).upper).all()
    with pytest.warns(gm.FitWarning, match="fit y exactly"):
        gm.bayes(X, X.sum(1), prior_cov=np.inf, student=True)
    with pytest.raises(TypeError, match="no noise_std"):
        gm.bayes(X, y, noise_std=1, student=True)
