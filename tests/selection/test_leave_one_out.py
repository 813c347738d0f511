"""The closed form against a refit for every row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose
from selection_support import LAMS, cubic, quiet, ridge_refits
from support import D, problem, seeds, some_weights

import gramian as gm

cross_validate = quiet(gm.cross_validate)


def check(X, y, lams=LAMS, rtol=1e-8, **options):
    cv = cross_validate(X, y, lams, 0, folds="loo", **options)
    expected = ridge_refits(X, y, np.arange(len(y)), lams, **options)
    assert_allclose(
        np.sqrt(cv.errors), np.sqrt(expected), rtol, rtol * np.sqrt(expected.min(1)).mean()
    )
    return cv


def test_integers_at_a_tiny_penalty():
    cv = gm.cross_validate(D[0].astype(int), D[1].astype(int), [1e-15], 0, folds="loo")
    assert_allclose(cv.mean, [1765 / 441], rtol=1e-13)


@given(seeds, st.booleans(), st.booleans(), st.booleans())
def test_ridge_equals_refits(seed, weighted, standardize, fit_intercept):
    weights = some_weights(seed) if weighted else None
    cv = check(
        *problem(seed), weights=weights, standardize=standardize, fit_intercept=fit_intercept
    )
    assert_allclose(cv.mean, np.average(cv.errors, 0, weights[weights > 0] if weighted else None))


def test_least_squares_and_its_fit():
    X, y = problem()
    assert_allclose(check(X, y, [0]).fit.coef, gm.ols(X, y).coef)


@pytest.mark.parametrize("standardize", [False, True])
def test_rows_that_the_others_know_nothing_of(standardize):
    X, y = problem()
    X[:, 1], X[7, 2] = np.arange(60) == 3, 1e7
    weights = np.where(np.arange(60) == 20, 500.0, 1)
    check(X, y, [1, 1e-3, 1e-9, 0], weights=weights, standardize=standardize)


@pytest.mark.parametrize("standardize", [False, True])
def test_dependent_and_constant_columns(standardize):
    X, y = problem()
    X[:, 2], X[:, 3] = X[:, 0] - 3 * X[:, 1], 2
    check(X, y, [1, 1e-2, 1e-4, 1e-12], rtol=1e-7, standardize=standardize)


def test_badly_scaled_columns_over_a_long_grid():
    X, y = problem()
    check(X * [1e-4, 1, 1e2, 1e4], y, np.geomspace(1e-12, 1e10, 4), rtol=1e-7)


def test_a_near_perfect_fit():
    check(*problem(noise=1e-9), np.geomspace(1e-15, 1e-9, 4), rtol=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
def test_wide_rows_down_to_no_penalty(weighted):
    X, y = problem(n=24, p=40)
    check(X, y, [1, 1e-3, 1e-14, 0], weights=some_weights(n=24) if weighted else None)


def test_wide_rows_that_repeat_or_are_standardised():
    X, y = problem(n=24, p=40)
    check(X, y, standardize=True)
    X[1] = X[0]
    check(X, y, [1, 1e-3, 1e-6, 1e-9], rtol=1e-6)


def test_several_blocks_of_rows_and_responses():
    X, y = problem(n=5000, k=2)
    w = 1 + some_weights(n=5000)
    errors = cross_validate(X, y, LAMS, 0, folds="loo", weights=w).errors
    for row in (0, 2048, 4999):
        ids = np.arange(5000) != row
        expected = sum(ridge_refits(X, column, ids, weights=w)[0] for column in y.T)
        assert_allclose(errors[row], expected, rtol=1e-9)


@pytest.mark.slow
def test_degrees():
    x, y = cubic()
    cv = cross_validate(x, y, degrees=[1, 3, 8], folds="loo")
    for row, place in np.ndindex(cv.errors.shape):
        fit = Polynomial.fit(np.delete(x, row), np.delete(y, row), cv.degrees[place])
        assert_allclose(np.sqrt(cv.errors[row, place]), abs(fit(x[row]) - y[row]), atol=1e-10)
    assert cv.fit.degree == cv.degrees[cv.best]


def test_the_lasso_is_refitted():
    X, y = problem()
    cv = cross_validate(X, y, LAMS, folds="loo")
    path = gm.path(X[1:], y[1:], LAMS)
    assert_allclose(cv.errors[0], gm.mse(path, X[:1], y[:1]), rtol=1e-6)
