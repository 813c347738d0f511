"""Measures of fit without an intercept, and tests that cannot be made."""

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import gramian as gm

_rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": _rng.normal(size=36), "g": list("abc") * 12})
FRAME["y"] = 100 + FRAME.x + (FRAME.g == "b") + _rng.normal(size=36)
WEIGHTS = _rng.uniform(0.5, 2, 36)
D = pd.DataFrame({"x": [0, 1, 2, 3], "y": [1, 3, 2, 6]})
MEASURES = "r2", "adjusted_r2", "fvalue", "f_pvalue"


def inferred(*data, fit_intercept=True, cov_type="classical", **options):
    fit = gm.ols(*data, fit_intercept=fit_intercept, **options)
    return gm.infer(fit, *data, cov_type=cov_type, **options)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((FRAME, "y"), {"weights": WEIGHTS}),
        ((FRAME, "y"), {"weights": WEIGHTS, "cov_type": "HC3"}),
        ((gm.moments(FRAME, "y"),), {}),
    ],
)
def test_columns_that_span_a_constant_are_measured_about_the_mean(data, options):
    spanned, usual = inferred(*data, fit_intercept=False, **options), inferred(*data, **options)
    for name in MEASURES:
        assert_allclose(getattr(spanned, name), getattr(usual, name), rtol=1e-9)
    assert "F(3, 32)" in str(spanned)
    assert "uncentred" not in str(spanned)


@pytest.mark.slow
def test_a_column_of_ones_under_jit_and_grad():
    def measure(X, fit_intercept):
        return inferred(X, FRAME.y.to_numpy(), fit_intercept=fit_intercept, cov_type="HC1").fvalue

    with jax.enable_x64():
        x = FRAME[["x"]].to_numpy()
        spanned = jax.jit(jax.value_and_grad(lambda x: measure(jax.numpy.c_[x, x**0], False)))(x)
        step = 1e-6 * np.eye(36, 1)
    assert_allclose(spanned[0], measure(x, True))
    assert_allclose(spanned[1][0], (measure(x + step, True) - measure(x - step, True)) / 2e-6, 1e-5)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_other_columns_are_measured_about_zero_and_the_table_says_so(offset):
    x, y = FRAME.x.to_numpy() + offset, FRAME.y.to_numpy()
    inference, peer = inferred(x, y, fit_intercept=False), sm.OLS(y, x, hasconst=False).fit()
    assert_allclose([inference.r2, inference.fvalue], [peer.rsquared, peer.fvalue])
    assert str(inference).count("uncentred") == 2


RARE = pd.DataFrame({"g": list("aaaabbbbcd"), "y": [1, 2, 4, 3, 2, 5, 3, 4, 3, 4]})


@pytest.mark.parametrize("cov_type", ["HC0", "HC1"])
def test_a_singular_robust_covariance(cov_type):
    with pytest.warns(gm.FitWarning, match="singular"):
        usual = inferred(RARE, "y", cov_type=cov_type)
    with pytest.warns(gm.FitWarning, match="singular"):
        means = inferred(RARE, "y", cov_type=cov_type, fit_intercept=False)
    assert np.isnan([usual.fvalue, usual.f_pvalue, means.fvalue]).all()
    assert np.isfinite(usual.stderr).all()
    assert np.isnan(means.pvalue).tolist() == [False, False, True, True]
    assert np.isnan(gm.predictive(usual, RARE).mean_upper).tolist() == [False] * 8 + [True] * 2


def test_a_test_that_can_still_be_made_is_kept():
    with pytest.warns(gm.FitWarning, match="too small"):
        inference = inferred(RARE[:9], "y", cov_type="HC1")
    X = np.c_[np.ones(9), RARE.g[:9] == "b", RARE.g[:9] == "c"]
    assert_allclose(inference.fvalue, sm.OLS(RARE.y[:9], X).fit(cov_type="HC1").fvalue)


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
@pytest.mark.parametrize("slope", [0, 0.1])
def test_a_perfect_fit(slope, cov_type):
    with pytest.warns(gm.FitWarning, match="the fit is perfect"):
        inferred(FRAME.x, 0.3 + slope * FRAME.x, cov_type=cov_type)


def test_small_noise_is_not_a_perfect_fit():
    assert np.isfinite(inferred(FRAME.x, FRAME.x + 1e-12 * WEIGHTS).stderr)


@pytest.mark.parametrize(
    "call",
    [
        lambda: gm.ols(D, D.y),
        lambda: gm.ols([(D[:2], D.y[:2]), (D[2:], D.y[2:])]),
        lambda: gm.ols(gm.moments(D, D.y)),
        lambda: gm.lasso(D, D.y.to_numpy(), 0.1),
        lambda: gm.cross_validate(D, D.y, lams=1, folds=2),
    ],
)
def test_the_target_among_the_features_is_named(call):
    with pytest.warns(gm.FitWarning, match="column 'y' equals the target") as caught:
        call()
    assert len(caught) == 1


def test_inference_names_it_too():
    with pytest.warns(gm.FitWarning, match="column 1 equals"):
        fit = gm.ols(D.to_numpy(), D.y)
    with pytest.warns(gm.FitWarning, match="perfect, as column 1 equals the target"):
        gm.infer(fit, D.to_numpy(), D.y)


def test_a_column_that_differs_in_one_late_row_is_not_the_target():
    close = FRAME.assign(copy=FRAME.y + (FRAME.index == 35))
    assert gm.ols(close, "y").status == gm.Status.OK
