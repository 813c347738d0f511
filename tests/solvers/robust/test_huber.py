import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import problem, reference_file, seeds, some_weights

import gramian as gm


@given(seeds, st.sampled_from([0.8, 1.345, 3.0]), st.booleans())
def test_the_fit_and_its_scale_solve_their_equations(seed, threshold, fit_intercept):
    (X, y), w = problem(seed), some_weights(seed)
    y += np.random.default_rng(seed).standard_cauchy(60)
    fit = gm.huber(X, y, threshold=threshold, weights=w, fit_intercept=fit_intercept)
    r, delta = y - gm.predict(fit, X), threshold * fit.scale
    assert fit.status is gm.Status.OK
    assert_allclose(fit.scale, sm.robust.mad(np.repeat(r, w.astype(int)), center=0))
    A = np.c_[np.full(60, fit_intercept), X]
    assert_allclose((w * np.clip(r, -delta, delta)) @ A, 0, atol=1e-10)


@pytest.mark.filterwarnings("ignore:the noise is uneven")
@pytest.mark.parametrize("name", ["engel", "stackloss"])
def test_it_agrees_with_statsmodels(name):
    data = getattr(sm.datasets, name).load_pandas()
    theirs = sm.RLM(data.endog, sm.add_constant(data.exog)).fit(tol=1e-12, conv="coefs")
    fit = gm.infer(gm.huber(data.exog, data.endog), data.exog, data.endog, cov_type="classical")
    assert_allclose(fit.to_frame()[["coef", "stderr"]].T, [theirs.params, theirs.bse], rtol=1e-9)
    assert_allclose(fit.scale, theirs.scale, rtol=1e-9)
    assert_allclose(fit.cov, theirs.cov_params().iloc[1:, 1:], rtol=1e-9)
    assert f"scale {theirs.scale:.6g}" in repr(fit)


def test_with_a_wide_threshold_it_is_least_squares():
    X, y = problem()
    fit, squares = gm.huber(X, y, threshold=100), gm.infer(gm.ols(X, y), X, y)
    classical = gm.infer(fit, X, y, cov_type="classical")
    assert_allclose(classical.to_frame().iloc[:, 1:], squares.to_frame().iloc[:, 1:])
    assert_allclose(fit.stderr, gm.infer(gm.ols(X, y), X, y, cov_type="HC2").stderr)
    assert_allclose(fit.loss, squares.rss / 60)


def test_a_line_through_most_rows_has_no_scale():
    X, noise = problem()
    y = X @ [1, 2, 3, 4] + 5 + noise * (np.arange(60) < 12)
    with pytest.warns(gm.FitWarning, match="scale is zero"):
        fit = gm.huber(X, y)
    assert (fit.scale, fit.status) == (0, gm.Status.OK)
    assert_allclose([*fit.coef, fit.intercept], [1, 2, 3, 4, 5], rtol=1e-12)
    assert np.isnan(fit.stderr).all()


def test_a_bare_majority_of_ties_keeps_its_scale():
    y = np.r_[np.zeros(33), np.arange(1.0, 28)]
    theirs = sm.RLM(y, np.ones(60)).fit(tol=1e-12, conv="coefs", maxiter=500)
    assert_allclose(gm.huber(np.empty((60, 0)), y).scale, theirs.scale)


def test_a_short_budget_and_a_bad_threshold_are_reported():
    with pytest.warns(gm.FitWarning, match="max_iter"):
        assert gm.huber(*problem(), max_iter=0).status is gm.Status.NOT_CONVERGED
    with pytest.raises(ValueError, match="threshold must be positive"):
        gm.huber(*problem(), threshold=0)


@pytest.mark.filterwarnings("ignore:X has rank")
@pytest.mark.parametrize("seed", [1, 4])
def test_a_rare_column_whose_rows_are_all_outliers_gives_no_wild_step(seed):
    houses = pd.read_csv(reference_file("ames-train.csv")).drop(columns="Id")
    houses = houses.select_dtypes("number").fillna(0)
    fit = gm.huber(houses[np.random.default_rng(seed).random(len(houses)) < 0.6], "SalePrice")
    assert fit.status == gm.Status.RANK_DEFICIENT
    assert np.abs(fit.coef).max() < 1e5
