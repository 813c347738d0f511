"""``infer`` on quantile and Huber fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import problem

import gramian as gm

X, Y = problem(k=2)
CLUSTERED = {"cov_type": "CR2", "groups": np.arange(60) % 10}


def test_the_sandwich_is_the_asymptotic_one_under_uneven_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.2, 3, 20_000)
    y, A = x * rng.standard_normal(len(x)), np.c_[np.ones(len(x)), x]
    fit, huber = gm.quantile(x, y, 0.8), gm.huber(x, y)
    corner = 1.345 * huber.scale
    parts = {
        fit: (stats.norm.pdf(stats.norm.ppf(0.8)) / x, 0.16),
        huber: (2 * stats.norm.cdf(corner / x) - 1, np.clip(y, -corner, corner) ** 2),
    }
    for found, (slopes, squares) in parts.items():
        bread = np.linalg.inv(A.T * slopes @ A)
        expected = np.diag(bread @ (A.T * squares @ A) @ bread) ** 0.5
        assert_allclose(found.to_frame()["stderr"], expected, rtol=0.06)


@pytest.mark.parametrize(
    "options", [{}, {"cov_type": "HC0"}, CLUSTERED, {"cov_type": "HAC", "lags": 2}]
)
def test_quantiles_and_responses_are_each_inferred_alone(options):
    band = gm.infer(gm.quantile(X, Y, [0.3, 0.6]), X, Y, **options)
    one = gm.infer(gm.quantile(X, Y[:, 0], 0.6), X, Y[:, 0], **options)
    assert_allclose(band[1].pvalue[:, 0], one.pvalue)
    assert_allclose(gm.wald(band[1], "x2").pvalue[0], one.pvalue[2])
    assert band.cov_type == options.get("cov_type", "HC2")


def test_clustered_errors_of_a_wide_huber_fit_are_those_of_least_squares():
    huber, squares = (
        gm.infer(fit, X, Y, **CLUSTERED) for fit in (gm.huber(X, Y, threshold=1e3), gm.ols(X, Y))
    )
    assert_allclose([huber.lower, huber.test_dof], [squares.lower, squares.test_dof], rtol=1e-5)


@pytest.mark.parametrize("solve", [gm.quantile, gm.huber])
def test_a_levels_only_row_has_the_typical_noise(solve):
    fit = solve(np.c_[X, np.arange(60) == 0], Y[:, 0])
    assert 0.3 < fit.stderr[4] < 1.2
    assert_allclose(fit.stderr[:4], solve(X[1:], Y[1:, 0]).stderr, rtol=0.2)


@pytest.mark.parametrize("solve", [gm.quantile, gm.huber])
def test_other_data_and_other_statistics_are_refused(solve):
    fit = solve(X, Y)
    assert_allclose(gm.infer(fit, X, Y).stderr, fit.stderr)
    with pytest.raises(ValueError, match="not the converged fit of these data"):
        gm.infer(fit, X, Y + 1)
    with pytest.raises(TypeError, match="influence is for"):
        gm.influence(fit, X, Y)
    with pytest.raises(ValueError, match=r"use gm\.wald"):
        gm.anova(solve(X[:, :2], Y), fit)
